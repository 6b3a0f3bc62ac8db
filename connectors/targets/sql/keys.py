"""How a record's id and the rule's scope name one row, which no other id names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec
from msgspec import Raw

from ....schemas.jsontext import NULL, dumps
from ...sources.errors import quoted
from .columns import Column
from .dialects import Dialect
from .spellings import Unfit
from .values import unfit

# A column of these types reads `007` as 7, so only the spelling that it gives back is taken.
_SPELLINGS = {
    "integer": (re.compile(r"0|-?[1-9][0-9]{0,18}"), "whole numbers with no leading zeros"),
    "uuid": (re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"), "UUIDs in lower case, with hyphens"),
}
_LONG_INTEGER = re.compile(r"\s*[-+]?[0-9]{16,}\s*")
_PART = re.compile(r"((?:[^\\|]|\\[\\|])*+)\|")
_ESCAPE = re.compile(r"\\(.)")
_TEXT = Column("", "", "text", "text")
_read_items = msgspec.json.Decoder(list[Raw]).decode


@dataclass(frozen=True)
class RowKey:
    """Its conditions compare the table `t` with the relation `r`, whose first columns are `columns`.

    A column that is not `exact` takes several ids for one, as `numeric` does 1.1 and 1.10. So a row is a record's only
    if it also spells the id as the record does, and `r` carries that spelling as text.
    """

    dialect: Dialect
    ids: list[Column]
    scope: dict[Column, Raw]
    fold_case: bool
    index_order: list[Column]
    """`ids`, as their unique index has them."""

    @cached_property
    def stored(self) -> list[Column]:
        """The first of `columns`, which a new row takes from `r`."""
        return [*self.ids, *self.scope]

    @cached_property
    def inexact(self) -> list[int]:
        return [index for index, column in enumerate(self.ids) if not column.exact]

    @cached_property
    def columns(self) -> list[Column]:
        """The scope travels in each row: as a constant, it could lead the planner to scan all of the scope's rows."""
        # SQLite's affinity converts an id's text, just as it does when the id is stored.
        ids = [replace(column, kind="text") if column.affinity else column for column in self.ids]
        return [*ids, *self.scope, *[_TEXT] * len(self.inexact)]

    @cached_property
    def _takes_any_id(self) -> bool:
        return len(self.columns) == 1 and self.ids[0].kind == "text" and not self.ids[0].length

    def cells_by_column(self, ids: Sequence[str], refused: dict[int, Unfit]) -> list[Sequence[Raw]]:
        """An id that can have no row is noted in `refused`, under its index."""
        if self._takes_any_id:
            return [_read_items(dumps(ids))]
        rows = []
        for index, record_id in enumerate(ids):
            try:
                rows.append(self.cells(record_id))
            except Unfit as error:
                refused[index] = error
                rows.append([NULL] * len(self.columns))
        return list(zip(*rows, strict=True))

    def cells(self, record_id: str) -> list[Raw]:
        """For `columns`. Raises `Unfit` for an id that can have no row."""
        cells = []
        for column, part in zip(self.ids, self.split(record_id), strict=True):
            cells.append(cell := Raw(dumps(part)))
            if spelling := _SPELLINGS.get(column.kind):
                if not spelling[0].fullmatch(part):
                    raise unfit(column, cell, f"as an id it takes only {spelling[1]}")
                if column.kind == "integer" and len(part) > 18 and not -(2**63) <= int(part) < 2**63:
                    raise unfit(column, cell, "it is too large")
            elif column.affinity == "real" and _LONG_INTEGER.fullmatch(part) and float(part) != int(part):
                # SQLite would store it rounded, but compare it as it is, and so not find the row.
                raise unfit(column, cell, "a floating-point number would round it")
            elif column.length and len(part) > column.length:
                raise unfit(column, cell, f"it has {len(part)} characters, and the column holds {column.length}")
        if self.scope or self.inexact:
            cells += [*self.scope.values(), *(cells[index] for index in self.inexact)]
        return cells

    def split(self, record_id: str) -> list[str]:
        """A source puts `|` between an id's fields, and a backslash before a `|` or a backslash in one."""
        if len(self.ids) == 1:
            return [record_id]
        escaped = "\\" in record_id
        parts = (
            [_ESCAPE.sub(r"\1", part) for part in _PART.findall(record_id + "|")] if escaped else record_id.split("|")
        )
        if len(parts) != len(self.ids) or (escaped and self.join(parts) != record_id):
            names = ", ".join(column.name for column in self.ids)
            raise Unfit(f"the id {quoted(record_id)} must have {len(self.ids)} parts with | between them, for {names}")
        return parts

    def join(self, parts: list[str]) -> str:
        if len(parts) == 1:
            return parts[0]
        return "|".join(part.replace("\\", "\\\\").replace("|", "\\|") for part in parts)

    @cached_property
    def spellings(self) -> list[str]:
        """Expressions for the parts of the id of the row `t`."""
        return list(map(self._spelling, self.ids))

    @cached_property
    def equal(self) -> str:
        """The database takes `t` for the row of `r`."""
        # A column with no affinity may hold the id as a number or as text.
        return " AND ".join(
            f"t.{column.quoted} IN (r.c{index}, CAST(r.c{index} AS numeric))"
            if column.affinity == "none" and column in self.ids
            else f"t.{column.quoted} = r.c{index}"
            for index, column in enumerate(self.stored)
        )

    @cached_property
    def same(self) -> str:
        """`t` is the row of `r`."""
        alike = [
            f"({self.spellings[index]}) {self.dialect.bytewise} = r.c{place}"
            for place, index in enumerate(self.inexact, len(self.stored))
        ]
        return " AND ".join([self.equal, *alike])

    @cached_property
    def occupied(self) -> str:
        """`t` leaves no room to insert `r`."""
        return self.same if any(column.affinity == "none" for column in self.ids) else self.equal

    @cached_property
    def in_scope(self) -> tuple[str, tuple[object, ...]]:
        """The condition that `t` is the rule's, with its parameters."""
        condition = " AND ".join(f"t.{column.quoted} = {self.dialect.parameter}" for column in self.scope)
        return condition or "true", tuple(self.dialect.bind(*each) for each in self.scope.items())

    @cached_property
    def has_id(self) -> str:
        # In SQLite a blob, which is no id, sorts after all else.
        return " AND ".join(
            f"+t.{column.quoted} < x''" if column.affinity else f"t.{column.quoted} IS NOT NULL" for column in self.ids
        )

    def _spelling(self, column: Column) -> str:
        spelling = self.dialect.spelling(column)
        if not self.fold_case or column.exact or column.kind != "text":
            return spelling
        # Where the column ignores case as the source does, the row `Ada` is that of the record `ada`.
        lower = f"lower({spelling})"
        as_column = lower if column.affinity else f"CAST({lower} AS {column.declared})"
        return f"CASE WHEN t.{column.quoted} = {as_column} THEN {lower} ELSE {spelling} END"
