"""The table beside the ledger, a page at a time. Nothing here writes."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal

import sqlalchemy as sa
from msgspec import Raw

from ....schemas.jsontext import NULL, dumps, same_data
from .columns import Column
from .database import savepoint
from .fields import convert_values, find_values
from .layout import TableLayout
from .spellings import Unfit

Fault = Literal["missing", "differing", "wrongly_live", "wrongly_deleted"]
_Expected = tuple[str, bool, Sequence[Raw]]
"""A record's id, whether it is live, and its row of `r`."""


def compare(
    connection: sa.Connection, layout: TableLayout, filled: set[str], records: Sequence[tuple[str, Raw, bool]]
) -> dict[str, Fault]:
    """The ids at fault, of records given as (id, data, is live). A fault of the row comes before one of its values."""
    faults: dict[str, Fault] = {}
    rowless: dict[int, Unfit] = {}
    keys = zip(*layout.key.cells_by_column([record[0] for record in records], rowless), strict=True)
    groups: dict[tuple[tuple[Column, ...], bool], list[_Expected]] = defaultdict(list)
    with_values, with_data = list[_Expected](), list[Raw]()
    for index, ((record_id, data, live), cells) in enumerate(zip(records, keys, strict=True)):
        if index in rowless:
            if live:
                faults[record_id] = "missing"
        elif live and data != NULL:
            with_values.append((record_id, live, cells))
            with_data.append(data)
        else:
            groups[(), live].append((record_id, live, cells))
    unfit: dict[int, Unfit] = {}
    found = find_values(layout, with_data, filled)
    converted = dict(zip(found, convert_values(layout, found, unfit), strict=True))
    for index, (record_id, live, key) in enumerate(with_values):
        columns = tuple(column for column in found if column.name in filled or found[column][index] is not None)
        if index in unfit:
            faults[record_id], columns = "differing", ()
        groups[columns, live].append((record_id, live, (*key, *(converted[column][index] for column in columns))))
    for (columns, _), expected in groups.items():
        _check(connection, layout, columns, expected, faults)
    return faults


def _check(
    connection: sa.Connection,
    layout: TableLayout,
    columns: tuple[Column, ...],
    expected: list[_Expected],
    faults: dict[str, Fault],
) -> None:
    """Halves a page in which the database refuses a value, until that record stands alone."""
    try:
        with savepoint(connection):
            faults |= _faults(connection, layout, columns, expected)
        return
    except sa.exc.DBAPIError as error:
        if layout.dialect.refusal(error.orig) is None:
            raise
    record_id, live, cells = expected[0]
    if len(expected) > 1:
        _check(connection, layout, columns, expected[: len(expected) // 2], faults)
        _check(connection, layout, columns, expected[len(expected) // 2 :], faults)
    elif columns:
        faults[record_id] = "differing"
        _check(connection, layout, (), [(record_id, live, cells[: -len(columns)])], faults)
    elif live:
        faults[record_id] = "missing"


def _faults(
    connection: sa.Connection, layout: TableLayout, columns: tuple[Column, ...], expected: list[_Expected]
) -> dict[str, Fault]:
    key, dialect = layout.key, layout.dialect
    places = dict(enumerate(columns, len(key.columns)))
    differs = {place: f"({dialect.differs(column, f'r.c{place}')})" for place, column in places.items()}
    # JSON that is kept as text may differ only in spacing or key order, so it is fetched for a second look.
    texts = [place for place, column in places.items() if column.kind == "json" and column.declared != "jsonb"]
    what = [
        "r.n",
        f"t.{key.ids[0].quoted} IS NOT NULL",
        layout.live,
        " OR ".join(condition for place, condition in differs.items() if place not in texts) or "false",
        *(f"{differs[place]}, CAST(t.{places[place].quoted} AS text)" for place in texts),
    ]
    # The records are all live or all withdrawn, and only the rows at fault need come back.
    at_fault = " OR ".join([f"t.{key.ids[0].quoted} IS NULL", f"({layout.live}) IS NOT TRUE", *differs.values()])
    rest = f"LEFT JOIN {layout.table} AS t ON {key.same} WHERE {at_fault if expected[0][1] else layout.live}"
    rows = dialect.select(connection, ", ".join(what), rest, [*key.columns, *columns], [each[2] for each in expected])
    faults: dict[str, Fault] = {}
    for index, exists, is_live, changed, *stored in rows:
        record_id, live, cells = expected[index]
        if not live:
            if exists and is_live:
                faults[record_id] = "wrongly_live"
        elif not exists:
            faults[record_id] = "missing"
        elif not is_live:
            faults[record_id] = "wrongly_deleted"
        elif changed or any(
            differs_as_text and (text is None or not same_data(Raw(text), cells[place]))
            for place, differs_as_text, text in zip(texts, stored[::2], stored[1::2], strict=True)
        ):
            faults[record_id] = "differing"
    return faults


def live_ids(connection: sa.Connection, layout: TableLayout, after: str | None, limit: int) -> list[str]:
    """In the order of the id's index, which need not be that of the ids as text. `after` ended the page before."""
    key, dialect = layout.key, layout.dialect
    condition, scope = key.in_scope
    parameters: list[Any] = list(scope)
    order = ", ".join(f"t.{column.quoted}" for column in key.index_order)
    if after is not None:
        parts, marks = dict(zip(key.ids, key.split(after), strict=True)), []
        for column in key.index_order:
            value = dialect.bind(column, Raw(dumps(parts[column])))
            if column.affinity == "none":
                # The id may be held as a number or as text, and every number sorts first.
                held = f"SELECT max(t.{column.quoted}) FROM {layout.table} AS t WHERE t.{column.quoted} "
                marks.append(f"coalesce(({held} IN (?, CAST(? AS numeric)) AND {dialect.spelling(column)} = ?), ?)")
                parameters += [value] * 4
            else:
                marks.append(dialect.parameter)
                parameters.append(value)
        condition += f" AND ({order}) > ({', '.join(marks)})"
    query = (
        f"SELECT {', '.join(key.spellings)} FROM {layout.table} AS t WHERE {condition} AND {key.has_id} "
        f"AND {layout.live} "
        f"ORDER BY {order} LIMIT {int(limit)}"
    )
    rows = connection.exec_driver_sql(query, tuple(parameters))
    return list(rows.scalars()) if len(key.ids) == 1 else [key.join(list(row)) for row in rows]


def count_live(connection: sa.Connection, layout: TableLayout) -> int:
    """As many as `live_ids` gives: a row with a null in its id is no record's."""
    condition, parameters = layout.key.in_scope
    query = f"SELECT count(*) FROM {layout.table} AS t WHERE {condition} AND {layout.key.has_id} AND {layout.live}"
    return int(connection.exec_driver_sql(query, parameters).scalar_one())
