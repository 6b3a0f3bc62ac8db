"""Which refused changes wait for which: for a row that they refer to, or for a unique value to be given up."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ....schemas.jsontext import loads_outcome
from .changes import Change, alike
from .layout import TableLayout
from .statements import Statements


@dataclass(frozen=True)
class Move:
    """A row's values before and after its change, in the columns that a constraint relates to other rows."""

    change: Change
    before: dict[str, Any]
    """Empty for a new row."""
    after: dict[str, Any]


def read_moves(statements: Statements, changes: Sequence[Change]) -> list[Move]:
    """The database spells both sides, so that equal values look alike."""
    layout, key = statements.layout, statements.layout.key
    catalog, as_json = layout.catalog, layout.dialect.as_json
    related = [index.columns for index in catalog.unique]
    related += [(*each.columns, *each.referenced) for each in catalog.foreign_keys if each.outgoing and each.incoming]
    names = list(dict.fromkeys(name for columns in related for name in columns))
    moves = []
    for run in alike(changes):
        places = {column.name: place for place, column in enumerate([*key.columns, *run[0].columns])}
        written = [name for name in names if name in places]
        what = [
            f"t.{key.ids[0].quoted} IS NOT NULL",
            *(as_json(f"t.{catalog.columns[name].quoted}") for name in names),
            *(as_json(f"r.c{places[name]}") for name in written),
        ]
        rows = statements.select(what, f"LEFT JOIN {layout.table} AS t ON {key.same}", run)
        for index, exists, *cells in sorted(rows, key=lambda row: row[0]):
            values = list(map(_comparable, cells))
            before = dict(zip(names, values, strict=False)) if exists else {}
            after = dict(zip(written, values[len(names) :], strict=True))
            kept = {column.name: before[column.name] for column in key.stored if column.name in before}
            moves.append(Move(run[index], before, before | after | kept))
    return moves


def in_order(layout: TableLayout, moves: Sequence[Move]) -> list[list[Move]]:
    """Each group needs only earlier ones. A group of several is a cycle, and can only be applied as a whole."""
    needs: dict[int, list[int]] = {index: [] for index in range(len(moves))}

    def link(wanted: list[Hashable], offered: list[Hashable]) -> None:
        offering = defaultdict(list)
        for index, value in enumerate(offered):
            offering[value].append(index)
        for index, value in enumerate(wanted):
            needs[index] += offering.get(value, ()) if value is not None else ()

    def values(move: Move, names: tuple[str, ...], plain: bool = True) -> tuple[Hashable, Hashable]:
        return _values(layout, move.before, names, plain), _values(layout, move.after, names, plain)

    for unique in layout.catalog.unique:
        leaving = [len(set(values(move, unique.columns, unique.plain))) > 1 for move in moves]
        # A new row takes defaults that are not known here, so it is compared by the columns that it sets.
        known = [tuple(name for name in unique.columns if name in move.after) for move in moves]
        for names in dict.fromkeys(known):
            pairs = [values(move, names, unique.plain) for move in moves]
            link(
                [after if names and own == names else None for (_, after), own in zip(pairs, known, strict=True)],
                [before if leaves else None for (before, _), leaves in zip(pairs, leaving, strict=True)],
            )
    for reference in layout.catalog.foreign_keys:
        if reference.outgoing and reference.incoming:
            parents = [values(move, reference.referenced) for move in moves]
            children = [values(move, reference.columns) for move in moves]
            link([after for _, after in children], [after if before != after else None for before, after in parents])
    return [[moves[index] for index in sorted(group)] for group in _components(needs)]


def _comparable(cell: str | float | None) -> Hashable:
    value = loads_outcome(cell.encode()) if isinstance(cell, str) else cell
    return cell if isinstance(value, list | dict) or not isinstance(value, Hashable) else value


def _values(layout: TableLayout, row: Mapping[str, Any], names: tuple[str, ...], plain: bool) -> Hashable:
    """None where a null keeps the constraint from applying. An expression is taken for one such as `lower(mail)`."""
    values = [row.get(name) for name in names]
    if values.count(None) >= (1 if plain else len(values)):
        return None
    exact = [plain and layout.catalog.columns[name].exact for name in names]
    return tuple(
        value.strip().casefold() if isinstance(value, str) and not is_exact else value
        for value, is_exact in zip(values, exact, strict=True)
    )


def _components(needs: dict[int, list[int]]) -> Iterator[list[int]]:
    """Tarjan's strongly connected components, without recursion, since a chain can be as long as a batch."""
    entered: dict[int, int] = {}
    lowest: dict[int, int] = {}
    stack: list[int] = []
    for root in needs:
        path = [] if root in entered else [(root, iter(needs[root]), len(stack))]
        while path:
            node, unvisited, height = path[-1]
            if node not in entered:
                entered[node] = lowest[node] = len(entered)
                stack.append(node)
            if (other := next((other for other in unvisited if other not in entered), None)) is not None:
                path.append((other, iter(needs[other]), len(stack)))
                continue
            path.pop()
            lowest[node] = min(lowest[each] for each in [node, *needs[node]] if each in lowest)
            if lowest[node] == entered[node]:
                group, stack[height:] = stack[height:], []
                for member in group:
                    del lowest[member]
                yield group
