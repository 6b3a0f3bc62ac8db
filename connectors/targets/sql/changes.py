"""From outcomes to the values that they put into rows."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from operator import attrgetter
from typing import Literal

import msgspec
from msgspec import Raw

from ....schemas.jsontext import NULL, dumps
from ..outcomes import UPSERTS, Outcome
from .columns import Column
from .fields import convert_values, find_values
from .layout import TableLayout
from .spellings import Unfit


class Change(msgspec.Struct, eq=False, gc=False):
    """What one outcome does to its row."""

    outcome: Outcome
    action: Literal["upsert", "withdraw", "purge", "erase"]
    columns: tuple[Column, ...]
    """Those that it sets, the status first."""
    cells: Sequence[Raw]
    """For the key's columns, and then for `columns`."""


def alike(changes: Iterable[Change]) -> Iterator[list[Change]]:
    """Neighbours that set the same columns in the same way."""
    return (list(run) for _, run in groupby(changes, attrgetter("action", "columns")))


def runs(outcomes: Sequence[Outcome]) -> Iterator[list[Outcome]]:
    """Neighbours that one statement can apply: of one kind, and each for a different record."""
    run: dict[str, Outcome] = {}
    kind: object = None
    for outcome in outcomes:
        next_kind = outcome.data == NULL if outcome.type in UPSERTS else outcome.type
        if run and (next_kind != kind or outcome.id in run):
            yield list(run.values())
            run = {}
        kind, run[outcome.id] = next_kind, outcome
    if run:
        yield list(run.values())


def upserts(
    layout: TableLayout, run: Sequence[Outcome], filled: set[str]
) -> tuple[list[Change], list[tuple[Outcome, str]]]:
    """The changes, and the outcomes that do not fit with the reason. Adds to `filled`."""
    unfit: dict[int, Unfit] = {}
    found = find_values(layout, [outcome.data for outcome in run], filled) if run[0].data != NULL else {}
    filled.update(column.name for column in found if column in layout.fields)
    columns, live = (layout.status, *found), _json(int(layout.inverted)) if layout.flagged else NULL
    keys = layout.key.cells_by_column([outcome.id for outcome in run], unfit)
    rows = zip(*keys, [live] * len(run), *convert_values(layout, found, unfit), strict=True)
    changes = [Change(outcome, "upsert", columns, cells) for outcome, cells in zip(run, rows, strict=True)]
    if unfit:
        changes = [change for index, change in enumerate(changes) if index not in unfit]
    return changes, [(run[index], str(error)) for index, error in unfit.items()]


def removals(layout: TableLayout, run: Sequence[Outcome]) -> Iterator[Change]:
    """An id that can have no row needs no change."""
    flag = _json(int(not layout.inverted))
    for outcome in run:
        with suppress(Unfit):
            cells, status = layout.key.cells(outcome.id), flag if layout.flagged else _json(outcome.at)
            if outcome.type == "purged":
                yield Change(outcome, "erase" if outcome.erased else "purge", (), cells)
            elif outcome.type == "merged" and layout.merged:
                cells += [status, _json(outcome.survivor)]
                yield Change(outcome, "withdraw", (layout.status, layout.merged), cells)
            else:
                yield Change(outcome, "withdraw", (layout.status,), [*cells, status])


def _json(value: str | int | None) -> Raw:
    return Raw(dumps(value))
