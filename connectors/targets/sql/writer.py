"""Outcomes as SQL, many to a statement. Values travel only as parameters."""

import re
from collections.abc import Iterator, Sequence

import msgspec
import sqlalchemy as sa
from msgspec import Raw

from ....schemas.jsontext import NULL, dumps
from ....schemas.record_events import Receipt
from ...sources.shape import match
from ..outcomes import UPSERTS, Outcome
from .dialects import Column, Values
from .layout import TableLayout

_ERROR_CHARS = 500
_BLANK = Raw(b'""')
_read_fields = msgspec.json.Decoder(dict[str, Raw]).decode
# A column of these types reads `007` as 7, so two records could share a row and one's withdrawal would hide the other.
_SPELLINGS = {
    "integer": (re.compile(r"0|-?[1-9][0-9]*"), "whole numbers with no leading zeros"),
    "uuid": (re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"), "UUIDs in lower case, with hyphens"),
}


class Writer:
    """Applies one batch inside the caller's transaction, and collects its receipts."""

    def __init__(self, connection: sa.Connection, layout: TableLayout, rule: str, filled: set[str]) -> None:
        """`filled` names the columns whose field some record has had, and grows."""
        self.receipts: list[Receipt] = []
        self.wrote_fields = False
        self._connection, self._layout, self._rule, self._filled = connection, layout, rule, filled

    def write(self, outcomes: Sequence[Outcome]) -> None:
        for run in _runs(outcomes):
            self._try(run)

    def _try(self, run: Sequence[Outcome]) -> None:
        """Halve a run that is refused until the rows at fault stand alone."""
        spelling, description = _SPELLINGS.get(self._layout.id.kind, (None, ""))
        refusal: str | None
        if spelling and not all(spelling.fullmatch(outcome.id) for outcome in run):
            refusal = f"column {self._layout.id.name} takes only {description}"
        else:
            try:
                with self._connection.begin_nested():
                    self._apply(run)
                return
            except sa.exc.DBAPIError as error:
                if (refusal := self._layout.dialect.refusal(error.orig)) is None:
                    raise
        if len(run) > 1:
            self._try(run[: len(run) // 2])
            self._try(run[len(run) // 2 :])
        else:
            error_text = refusal[:_ERROR_CHARS]
            self.receipts.append(Receipt(rule=self._rule, id=run[0].id, seq=run[0].seq, ok=False, error=error_text))

    def _apply(self, run: Sequence[Outcome]) -> None:
        layout, kind = self._layout, run[0].type
        if kind in UPSERTS:
            self._upsert(run)
        elif kind == "purged":
            doomed = f"t.{layout.id.quoted} IN (SELECT c0 FROM {layout.dialect.rows([layout.id])})"
            statement = f"DELETE FROM {layout.table} AS t WHERE {doomed} AND NOT ({layout.live})"
            self._execute(statement, [layout.id], [[_json(outcome.id)] for outcome in run])
        else:
            columns = [layout.id, layout.status]
            flag = _json(int(not layout.inverted))
            rows = [[_json(outcome.id), flag if layout.flagged else _json(outcome.at)] for outcome in run]
            if kind == "merged" and layout.merged:
                columns.append(layout.merged)
                rows = [[*row, _json(outcome.survivor)] for row, outcome in zip(rows, run, strict=True)]
            self._update(columns, rows, layout.live)

    def _upsert(self, run: Sequence[Outcome]) -> None:
        """Not ON CONFLICT, which refuses to update a row if it could not also have inserted it."""
        layout, dialect = self._layout, self._layout.dialect
        filled, values = self._values(run)
        columns, live = [layout.id, layout.status, *filled], _json(int(layout.inverted)) if layout.flagged else NULL
        rows = [[_json(outcome.id), live, *row] for outcome, row in zip(run, values, strict=True)]
        differences = [
            f"CAST(t.{column.quoted} AS text) {dialect.differs} CAST(r.c{index} AS text)"
            for index, column in enumerate(filled, 2)
        ]
        if self._update(columns, rows, " OR ".join([f"NOT ({layout.live})", *differences])) < len(rows):
            statement = (
                f"{dialect.insert} INTO {layout.table} ({', '.join(column.quoted for column in columns)}) "
                f"SELECT * FROM {dialect.rows(columns)} "
                f"WHERE NOT EXISTS (SELECT 1 FROM {layout.table} AS t WHERE t.{layout.id.quoted} = r.c0)"
            )
            self._execute(statement, columns, rows)
        if layout.remote_id:
            self._report_keys(run, layout.remote_id)

    def _values(self, run: Sequence[Outcome]) -> tuple[list[Column], list[list[Raw]]]:
        layout = self._layout
        if run[0].data == NULL:
            return [], [[] for _ in run]
        if layout.data:
            return [layout.data], [[outcome.data] for outcome in run]
        self.wrote_fields = True
        records = [_read_fields(outcome.data) for outcome in run]
        found = {column: [_find(record, field) for record in records] for column, field in layout.fields.items()}
        self._filled.update(column.name for column, values in found.items() if any(v is not None for v in values))
        # A field that no record has ever had is probably misspelt, and must not wipe its column.
        columns = [column for column in found if column.name in self._filled]
        cells = [[_cell(column, value) for value in found[column]] for column in columns]
        return columns, [[cell[index] for cell in cells] for index in range(len(run))]

    def _update(self, columns: Sequence[Column], rows: Sequence[Values], condition: str) -> int:
        layout = self._layout
        assignments = ", ".join(f"{column.quoted} = r.c{index}" for index, column in enumerate(columns[1:], 1))
        statement = (
            f"{layout.dialect.update} {layout.table} AS t SET {assignments} FROM {layout.dialect.rows(columns)} "
            f"WHERE t.{layout.id.quoted} = r.c0 AND ({condition})"
        )
        return self._execute(statement, columns, rows)

    def _report_keys(self, run: Sequence[Outcome], key: Column) -> None:
        layout, outcomes = self._layout, {outcome.id: outcome for outcome in run}
        statement = (
            f"SELECT CAST(r.c0 AS text), CAST(t.{key.quoted} AS text) FROM {layout.dialect.rows([layout.id])} "
            f"JOIN {layout.table} AS t ON t.{layout.id.quoted} = r.c0"
        )
        receipts = [
            Receipt(rule=self._rule, id=id_, seq=outcomes[id_].seq, ok=True, remote_id=remote_id)
            for parameters in layout.dialect.parameters([layout.id], [[_json(id_)] for id_ in outcomes])
            for id_, remote_id in self._connection.exec_driver_sql(statement, parameters)
            if id_ in outcomes and remote_id and remote_id != outcomes[id_].remote_id
        ]
        self.receipts += receipts

    def _execute(self, statement: str, columns: Sequence[Column], rows: Sequence[Values]) -> int:
        return self._connection.exec_driver_sql(statement, self._layout.dialect.parameters(columns, rows)).rowcount


def _runs(outcomes: Sequence[Outcome]) -> Iterator[list[Outcome]]:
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


def _json(value: str | int | None) -> Raw:
    return Raw(dumps(value))


def _cell(column: Column, value: Raw | None) -> Raw:
    """A spreadsheet has no null, and an empty cell is no number or date."""
    return NULL if value is None or (value == _BLANK and column.kind != "text") else value


def _find(record: dict[str, Raw], field: str) -> Raw | None:
    """By its name in any case and spacing, else as a path such as `name.givenName`."""
    if (name := match(field, record)) is not None:
        return record[name]
    head = field
    while head := head.rpartition(".")[0]:
        if (name := match(head, record)) is not None and bytes(record[name]).startswith(b"{"):
            return _find(_read_fields(record[name]), field[len(head) + 1 :])
    return None
