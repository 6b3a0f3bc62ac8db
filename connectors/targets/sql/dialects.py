"""The little that differs between PostgreSQL and SQLite: how rows travel, and which errors are a row's own."""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice, starmap
from typing import Any, Literal, Protocol

import msgspec
import sqlalchemy as sa
from msgspec import Raw

from ....schemas.jsontext import dumps
from ...runtime.errors import ConnectorError
from .catalog import read_postgres, read_sqlite
from .columns import Catalog, Column, Kind

Values = Sequence[Raw]
"""A row as JSON text, so that a number reaches the database digit for digit."""

_INTEGER = re.compile(rb"-?\d{1,19}")
_read_text = msgspec.json.Decoder(str).decode
_read_texts = msgspec.json.Decoder(list[str | None]).decode


@dataclass(frozen=True)
class Refusal:
    """Why a row was not taken."""

    message: str
    cause: Literal["value", "unique", "reference", "other"]
    """Unless it is a `value`, the row may be taken once other rows have changed."""
    may_be_a_cast: bool = False
    """A column's type may have refused its value, in which case the message does not say which column."""
    in_cycle: str | None = None
    """Why it was also refused together with the rows that it waits for, which wait for it."""


class Dialect(Protocol):
    update: str
    insert: str
    parameter: str
    bytewise: str
    """The clause that makes a comparison of texts byte for byte."""
    created_types: dict[Kind, str]

    def catalog(self, connection: sa.Connection, schema: str | None, name: str) -> Catalog: ...

    def lock_name(self, connection: sa.Connection, table: str) -> None:
        """Keep others from creating a table of this name until the transaction ends."""

    def deferred(self, connection: sa.Connection) -> AbstractContextManager[None]:
        """Check deferrable constraints only when the block ends. A failure must be rolled back to a savepoint."""

    def rows(self, columns: Sequence[Column]) -> str:
        """A relation `r`, with the columns `c0`, `c1` and so on, that `parameters` fills."""

    def parameters(self, columns: Sequence[Column], rows: Sequence[Values]) -> list[tuple[Any, ...]]: ...

    def select(
        self, connection: sa.Connection, what: str, rest: str, columns: Sequence[Column], rows: Sequence[Values]
    ) -> list[Any]:
        """`SELECT what FROM r rest`, where `r` also has each row's index as `n`."""

    def insert_from(
        self, connection: sa.Connection, into: str, query: str, columns: Sequence[Column], rows: Sequence[Values]
    ) -> int:
        """Insert what a query selects from `holdback_rows`, which has as many rows at a time as the database takes.

        Gives the number inserted.
        """

    def bind(self, column: Column, value: Raw) -> object:
        """One value, as a parameter to compare with the column."""

    def as_json(self, value: str) -> str:
        """An expression that gives a plain value as JSON text, or as a float."""

    def spelling(self, column: Column) -> str:
        """An expression that gives the column of `t` as the text of an id."""

    def differs(self, column: Column, value: str) -> str:
        """The condition that the column of `t` would change if it were set to this value."""

    def refusal(self, error: BaseException | None) -> Refusal | None:
        """None if the fault is not the row's."""


def quoted_table(connection: sa.Connection, schema: str | None, name: str) -> str:
    return ".".join(connection.dialect.identifier_preparer.quote_identifier(part) for part in (schema, name) if part)


@cache
def _row_type(width: int) -> type[msgspec.Struct]:
    """It is encoded as an object, and built much faster than a dict."""
    return msgspec.defstruct("Row", [f"c{index}" for index in range(width)], gc=False)


class Postgres:
    """A whole batch is one JSON parameter, which the server casts to the columns' own types."""

    update, insert, parameter, bytewise = "UPDATE", "INSERT", "%s", 'COLLATE "C"'
    created_types: dict[Kind, str] = {"text": "text", "json": "jsonb", "timestamp": "timestamptz", "integer": "bigint"}
    # SQLSTATE classes: bad data, constraints, triggers, check options, a value too large to index, and RAISE.
    _ROW_FAULTS = ("22", "23", "09", "27", "44", "54", "P0")

    def catalog(self, connection: sa.Connection, schema: str | None, name: str) -> Catalog:
        return read_postgres(connection, quoted_table(connection, schema, name))

    def lock_name(self, connection: sa.Connection, table: str) -> None:
        connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('holdback.table'), hashtext(%s))", (table,))

    @contextmanager
    def deferred(self, connection: sa.Connection) -> Iterator[None]:
        connection.exec_driver_sql("SET CONSTRAINTS ALL DEFERRED")
        yield
        connection.exec_driver_sql("SET CONSTRAINTS ALL IMMEDIATE")

    def rows(self, columns: Sequence[Column]) -> str:
        return f"json_to_recordset(CAST(%s AS json)) AS r({self._declarations(columns)})"

    def parameters(self, columns: Sequence[Column], rows: Sequence[Values]) -> list[tuple[Any, ...]]:
        return [(dumps(list(starmap(_row_type(len(columns)), rows))).decode(),)]

    def select(
        self, connection: sa.Connection, what: str, rest: str, columns: Sequence[Column], rows: Sequence[Values]
    ) -> list[Any]:
        given = f"ROWS FROM (json_to_recordset(CAST(%s AS json)) AS ({self._declarations(columns)})) WITH ORDINALITY"
        query = f"SELECT {what} FROM (SELECT *, ordinality - 1 AS n FROM {given} AS given) AS r {rest}"
        return list(connection.exec_driver_sql(query, self.parameters(columns, rows)[0]))

    def insert_from(
        self, connection: sa.Connection, into: str, query: str, columns: Sequence[Column], rows: Sequence[Values]
    ) -> int:
        given = f"WITH holdback_rows AS (SELECT * FROM {self.rows(columns)})"
        return connection.exec_driver_sql(f"{into} {given} {query}", self.parameters(columns, rows)).rowcount

    def bind(self, column: Column, value: Raw) -> object:
        """The driver gives text no type, so the server reads it as the column's."""
        return _read_text(value) if bytes(value).startswith(b'"') else bytes(value).decode()

    def as_json(self, value: str) -> str:
        return f"CAST(to_jsonb({value}) AS text)"

    def spelling(self, column: Column) -> str:
        """JSON's spelling of a date, unlike a cast's, depends on no setting of the session."""
        value = f"t.{column.quoted}"
        if column.kind in ("text", "integer", "uuid"):
            return f"CAST({value} AS text)"
        if column.kind == "timestamp" and column.zoned:
            return f"((to_json({value} AT TIME ZONE 'UTC') #>> '{{}}') || '+00:00')"
        return f"(to_json({value}) #>> '{{}}')"

    def differs(self, column: Column, value: str) -> str:
        return f"CAST(t.{column.quoted} AS text) {self.bytewise} IS DISTINCT FROM CAST({value} AS text)"

    def refusal(self, error: Any) -> Refusal | None:
        if not (state := getattr(error, "sqlstate", None) or "").startswith(self._ROW_FAULTS):
            return None
        message = str(error.diag.message_primary)
        if state in ("23503", "23505"):
            # Here the detail has only the key. That of any other error would copy the whole row into the receipt.
            message = ": ".join(filter(None, (message, (error.diag.message_detail or "").removesuffix("."))))
            return Refusal(message, "reference" if state == "23503" else "unique")
        if state.startswith(("22", "54", "23502", "23514")):
            return Refusal(message, "value", may_be_a_cast=not error.diag.table_name)
        return Refusal(message, "other")

    def _declarations(self, columns: Sequence[Column]) -> str:
        return ", ".join(f"c{index} {column.declared}" for index, column in enumerate(columns))


class Sqlite:
    # OR ABORT overrides a table's ON CONFLICT REPLACE, which would delete another record's row.
    update, insert, parameter, bytewise = "UPDATE OR ABORT", "INSERT OR ABORT", "?", "COLLATE BINARY"
    created_types: dict[Kind, str] = {"text": "TEXT", "json": "TEXT", "timestamp": "TEXT", "integer": "INTEGER"}
    # Well under SQLite's limit. A statement of the same size is also prepared only once.
    _PARAMETERS_AT_ONCE = 2000

    def catalog(self, connection: sa.Connection, schema: str | None, name: str) -> Catalog:
        return read_sqlite(connection, schema or "main", name)

    def lock_name(self, connection: sa.Connection, table: str) -> None:
        """A transaction that writes has the whole file."""

    def deferred(self, connection: sa.Connection) -> AbstractContextManager[None]:
        """Only foreign keys can be deferred, and they are not enforced."""
        return nullcontext()

    def rows(self, columns: Sequence[Column]) -> str:
        return f"(SELECT {', '.join(f'? AS c{index}' for index in range(len(columns)))}) AS r"

    def parameters(self, columns: Sequence[Column], rows: Sequence[Values]) -> list[tuple[Any, ...]]:
        return list(zip(*_sqlite_columns(columns, rows), strict=True))

    def select(
        self, connection: sa.Connection, what: str, rest: str, columns: Sequence[Column], rows: Sequence[Values]
    ) -> list[Any]:
        found = list[Any]()
        for given, parameters in self._parts(columns, rows):
            found += connection.exec_driver_sql(f"{given} SELECT {what} FROM holdback_rows AS r {rest}", parameters)
        return found

    def insert_from(
        self, connection: sa.Connection, into: str, query: str, columns: Sequence[Column], rows: Sequence[Values]
    ) -> int:
        """The driver gives up the GIL for each execution, and a busy task is slow to hand it back."""
        parts = self._parts(columns, rows)
        return sum(connection.exec_driver_sql(f"{into} {given} {query}", values).rowcount for given, values in parts)

    def _parts(self, columns: Sequence[Column], rows: Sequence[Values]) -> Iterator[tuple[str, tuple[Any, ...]]]:
        """Clauses that each define some of the rows as `holdback_rows`, with their parameters."""
        numbered = zip(*_sqlite_columns(columns, rows), range(len(rows)), strict=True)
        names, marks = "".join(f"c{index}, " for index in range(len(columns))), f"({'?, ' * len(columns)}?)"
        while part := list(islice(numbered, max(1, self._PARAMETERS_AT_ONCE // len(columns)))):
            given = f"WITH holdback_rows({names}n) AS (VALUES {', '.join([marks] * len(part))})"
            yield given, tuple(chain.from_iterable(part))

    def bind(self, column: Column, value: Raw) -> object:
        return _sqlite_value(column.kind, value)

    def as_json(self, value: str) -> str:
        """SQLite would print only 15 digits of a float."""
        return f"CASE typeof({value}) WHEN 'blob' THEN NULL WHEN 'real' THEN {value} ELSE json_quote({value}) END"

    def spelling(self, column: Column) -> str:
        value = f"t.{column.quoted}"
        whole = f"CAST({value} AS integer)"
        return (
            f"CASE typeof({value}) WHEN 'blob' THEN NULL "
            f"WHEN 'real' THEN quote(CASE {value} WHEN {whole} THEN {whole} ELSE {value} END) "
            f"ELSE CAST({value} AS text) END"
        )

    def differs(self, column: Column, value: str) -> str:
        if column.affinity == "none":
            return f"CAST(t.{column.quoted} AS text) {self.bytewise} IS NOT CAST({value} AS text)"
        return f"t.{column.quoted} {self.bytewise} IS NOT {value}"

    def refusal(self, error: BaseException | None) -> Refusal | None:
        if str(error).startswith("no such savepoint"):
            raise ConnectorError(
                "a trigger's RAISE(ROLLBACK) undid the whole batch: use RAISE(ABORT) to refuse one row"
            )
        if not isinstance(error, sqlite3.IntegrityError | sqlite3.DataError):
            return None
        name = getattr(error, "sqlite_errorname", "")
        if name.endswith(("UNIQUE", "PRIMARYKEY")):
            return Refusal(str(error), "unique")
        return Refusal(str(error), "other" if name.endswith("TRIGGER") else "value")


def _sqlite_columns(columns: Sequence[Column], rows: Sequence[Values]) -> list[Sequence[object]]:
    by_column = zip(columns, zip(*rows, strict=True), strict=False)
    return [_sqlite_values(column.kind, values) for column, values in by_column]


def _sqlite_values(kind: Kind, values: Sequence[Raw]) -> Sequence[str | int | float | None]:
    """A column that has only text and nulls is read in one call."""
    if kind != "json":
        with suppress(msgspec.ValidationError):
            return _read_texts(dumps(values))
    return [_sqlite_value(kind, value) for value in values]


def _sqlite_value(kind: Kind, value: Raw) -> str | int | float | None:
    """Outside a column of numbers, one that SQLite could round goes as text."""
    text = bytes(value)
    if text == b"null":
        return None
    if kind != "json" and text.startswith(b'"'):
        return _read_text(text)
    if kind not in ("json", "text"):
        if text in (b"true", b"false"):
            return int(text == b"true")
        if _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63:
            return int(text)
        if kind in ("decimal", "real"):
            return float(text)
    return text.decode()


DIALECTS: dict[str, Dialect] = {"postgresql": Postgres(), "sqlite": Sqlite()}
