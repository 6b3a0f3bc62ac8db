"""The little that differs between PostgreSQL and SQLite: how rows travel, and which errors are a row's own."""

import re
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import msgspec
import sqlalchemy as sa
from msgspec import Raw

from ....schemas.jsontext import NULL, dumps

Kind = Literal["text", "json", "integer", "boolean", "time", "uuid", "other"]
Values = Sequence[Raw]
"""A row as JSON text, so that a number reaches the database digit for digit."""

_KINDS: list[tuple[Any, Kind]] = [
    (sa.Enum, "other"),
    (sa.String, "text"),
    (sa.JSON, "json"),
    (sa.Integer, "integer"),
    (sa.Boolean, "boolean"),
    (sa.DateTime | sa.Date, "time"),
    (sa.Uuid, "uuid"),
]
_SMALL_INTEGER = re.compile(rb"-?\d{1,18}")


@dataclass(frozen=True)
class Column:
    name: str
    quoted: str
    kind: Kind
    declared: str
    """Its type, as the database spells it."""


def kind_of(column_type: object) -> Kind:
    return next((kind for base, kind in _KINDS if isinstance(column_type, base)), "other")


class Dialect(Protocol):
    update: str
    insert: str
    differs: str
    """The operator that compares two texts byte for byte, and null as a value."""
    created_types: dict[Kind, str]

    def declared_types(self, connection: sa.Connection, table: str) -> dict[str, str]: ...

    def lock_name(self, connection: sa.Connection, table: str) -> None:
        """Keep others from creating a table of this name until the transaction ends."""

    def rows(self, columns: Sequence[Column]) -> str:
        """A relation `r`, with the columns `c0`, `c1` and so on, that `parameters` fills."""

    def parameters(self, columns: Sequence[Column], rows: Sequence[Values]) -> list[tuple[Any, ...]]: ...

    def as_json(self, value: str) -> str:
        """An expression that gives a plain value as JSON text."""

    def refusal(self, error: BaseException | None) -> str | None:
        """Why the database will not take this row, or None if the fault is not the row's."""


class Postgres:
    """A whole batch is one JSON parameter, which the server casts to the columns' own types."""

    update, insert, differs = "UPDATE", "INSERT", 'COLLATE "C" IS DISTINCT FROM'
    created_types: dict[Kind, str] = {"text": "text", "json": "jsonb", "time": "timestamptz"}
    # SQLSTATE classes: bad data, constraints, triggers, check options, a value too large to index, and RAISE.
    _ROW_FAULTS = ("22", "23", "09", "27", "44", "54", "P0")

    def declared_types(self, connection: sa.Connection, table: str) -> dict[str, str]:
        query = "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = to_regclass(%s)"
        found = connection.exec_driver_sql(query, (table.replace("%%", "%"),))
        return {name: declared.replace("%", "%%") for name, declared in found}

    def lock_name(self, connection: sa.Connection, table: str) -> None:
        connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('holdback.table'), hashtext(%s))", (table,))

    def rows(self, columns: Sequence[Column]) -> str:
        declared = ", ".join(f"c{index} {column.declared}" for index, column in enumerate(columns))
        return f"json_to_recordset(CAST(%s AS json)) AS r({declared})"

    def parameters(self, columns: Sequence[Column], rows: Sequence[Values]) -> list[tuple[Any, ...]]:
        names = [f"c{index}" for index in range(len(columns))]
        return [(dumps([dict(zip(names, row, strict=True)) for row in rows]).decode(),)]

    def as_json(self, value: str) -> str:
        return f"CAST(to_jsonb({value}) AS text)"

    def refusal(self, error: Any) -> str | None:
        # The primary message alone: the detail would copy the whole row into the receipt.
        is_rows = (getattr(error, "sqlstate", None) or "").startswith(self._ROW_FAULTS)
        return str(error.diag.message_primary) if is_rows else None


class Sqlite:
    # OR ABORT overrides a table's ON CONFLICT REPLACE, which would delete another record's row.
    update, insert, differs = "UPDATE OR ABORT", "INSERT OR ABORT", "COLLATE BINARY IS NOT"
    created_types: dict[Kind, str] = {"text": "TEXT", "json": "TEXT", "time": "TEXT"}

    def declared_types(self, connection: sa.Connection, table: str) -> dict[str, str]:
        return {}

    def lock_name(self, connection: sa.Connection, table: str) -> None:
        """A transaction that writes has the whole file."""

    def rows(self, columns: Sequence[Column]) -> str:
        return f"(SELECT {', '.join(f'? AS c{index}' for index in range(len(columns)))}) AS r"

    def parameters(self, columns: Sequence[Column], rows: Sequence[Values]) -> list[tuple[Any, ...]]:
        kinds = [column.kind for column in columns]
        return [tuple(map(_sqlite_value, kinds, row)) for row in rows]

    def as_json(self, value: str) -> str:
        return f"CASE WHEN typeof({value}) <> 'blob' THEN json_quote({value}) END"

    def refusal(self, error: BaseException | None) -> str | None:
        return str(error) if isinstance(error, sqlite3.IntegrityError | sqlite3.DataError) else None


def _sqlite_value(kind: Kind, value: Raw) -> str | int | None:
    """A number that SQLite could round goes as text, which only a numeric column converts."""
    text = bytes(value)
    if value == NULL:
        return None
    if kind != "json" and text.startswith(b'"'):
        return msgspec.json.decode(text, type=str)
    if kind not in ("json", "text"):
        if text in (b"true", b"false"):
            return int(text == b"true")
        if _SMALL_INTEGER.fullmatch(text):
            return int(text)
    return text.decode()


DIALECTS: dict[str, Dialect] = {"postgresql": Postgres(), "sqlite": Sqlite()}
