"""A batch of outcomes applied to a table, with a receipt for each that is refused or has a key to report."""

from collections.abc import Sequence
from functools import partial

import sqlalchemy as sa
from msgspec import Raw

from ....schemas.jsontext import NULL
from ....schemas.record_events import Receipt
from ..outcomes import UPSERTS, Outcome
from .applier import Applier
from .changes import Change, alike, removals, runs, upserts
from .columns import Column
from .dialects import Refusal
from .layout import TableLayout
from .statements import Statements
from .values import unfit

_ERROR_CHARS = 500
_BLANK = Raw(b'""')


class Writer:
    """Applies one batch inside the caller's transaction, and collects its receipts."""

    def __init__(self, connection: sa.Connection, layout: TableLayout, rule: str, filled: set[str]) -> None:
        """`filled` names the columns whose field some record has had, and grows."""
        self.receipts: list[Receipt] = []
        self.wrote_fields = False
        self._connection, self._layout, self._rule, self._filled = connection, layout, rule, filled
        self._statements = Statements(connection, layout)
        self._applier = Applier(self._statements, self._report_keys)

    def write(self, outcomes: Sequence[Outcome]) -> None:
        """A run that is refused waits for the rest of the batch, unless one of its records has a later outcome."""
        waiting: dict[str, Change] = {}
        for run in runs(outcomes):
            if waiting and any(outcome.id in waiting for outcome in run):
                self._settle(list(waiting.values()))
                waiting = {}
            changes = self._changes(run)
            if changes and self._applier.apply(changes):
                waiting |= {change.outcome.id: change for change in changes}
        if waiting:
            self._settle(list(waiting.values()))
        self.receipts.sort(key=lambda receipt: receipt.seq)

    def _changes(self, run: Sequence[Outcome]) -> list[Change]:
        if run[0].type not in UPSERTS:
            return list(removals(self._layout, run))
        self.wrote_fields |= bool(self._layout.fields) and run[0].data != NULL
        changes, refused = upserts(self._layout, run, self._filled)
        for outcome, reason in refused:
            self._refuse(outcome, reason)
        return changes

    def _settle(self, changes: list[Change]) -> None:
        for change, refusal in self._applier.settle(changes).items():
            self._report(change, refusal)

    def _report(self, change: Change, refusal: Refusal) -> None:
        """The database's own message names neither the column that could not read a value, nor a remedy."""
        key, message = self._layout.key, refusal.message
        cells = list(zip([*key.columns, *change.columns], change.cells, strict=True))
        if refusal.may_be_a_cast:
            for column, cell in cells:
                probe = partial(self._layout.dialect.select, self._connection, "r.c0", "", [column], [[cell]])
                if self._statements.attempt(probe):
                    if change.action != "upsert" and column in key.ids:
                        return
                    message = str(unfit(column, cell, message))
                    break
        elif refusal.in_cycle:
            message += (
                f". It can only change together with other records, and that failed too: {refusal.in_cycle}. "
                "If they are all sound, the constraint must be DEFERRABLE"
            )
        elif blank := self._blank_key(cells, refusal):
            message += f". Column {blank.name!r} is empty: set empty_as_null to store that as null"
        elif refusal.cause == "unique":
            message += ". It can be applied once no other row has that value"
        elif refusal.cause == "reference" and change.action != "purge":
            message += ". It can be applied once the other row allows it"
        self._refuse(change.outcome, message)

    def _blank_key(self, cells: list[tuple[Column, Raw]], refusal: Refusal) -> Column | None:
        catalog = self._layout.catalog
        keys = {
            "unique": [index.columns for index in catalog.unique],
            "reference": [each.columns for each in catalog.foreign_keys if each.outgoing],
        }
        names = {name for columns in keys.get(refusal.cause, ()) for name in columns}
        return next((c for c, cell in cells if cell == _BLANK and c.nullable and c.name in names), None)

    def _refuse(self, outcome: Outcome, message: str) -> None:
        error = message[:_ERROR_CHARS]
        self.receipts.append(Receipt(rule=self._rule, id=outcome.id, seq=outcome.seq, ok=False, error=error))

    def _report_keys(self, changes: Sequence[Change]) -> None:
        layout = self._layout
        if (column := layout.remote_id) is None:
            return
        what, rest = [f"CAST(t.{column.quoted} AS text)"], f"JOIN {layout.table} AS t ON {layout.key.same}"
        for run in alike(change for change in changes if change.action == "upsert"):
            for index, remote_id in self._statements.select_by_key(what, rest, run):
                if remote_id and remote_id != (outcome := run[index].outcome).remote_id:
                    receipt = Receipt(rule=self._rule, id=outcome.id, seq=outcome.seq, ok=True, remote_id=remote_id)
                    self.receipts.append(receipt)
