"""Transactions on the target's database, whose errors hold no password and say whether waiting can help."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from ...runtime.errors import ConnectorError, Outage
from ...transport.database import PSYCOPG, UrlError, cause_of, parse_url, postgres_or_sqlite, shared_engine, sqlite_file

_LOCK_TIMEOUT_S = 10
_SQLITE_WITH_UPDATE_FROM = (3, 33)
_SQLITE_MISTAKES = ("SQLITE_ERROR", "SQLITE_NOTADB", "SQLITE_CANTOPEN", "SQLITE_READONLY")


@dataclass(frozen=True)
class Database:
    url: sa.URL
    engine: sa.Engine
    read_only: bool

    @contextmanager
    def transaction(self, *, read_only: bool = False) -> Iterator[sa.Connection]:
        """A database error in the block becomes an `Outage`, or a `ConnectorError` if only a person can mend it."""
        try:
            with self.engine.begin() as connection:
                connection.exec_driver_sql(self._opening(read_only or self.read_only))
                yield connection
        except sa.exc.DBAPIError as error:
            message = f"{self.url.database or self.url.host}: {cause_of(error, self.url)}"
            raise (ConnectorError if _is_mistake(error.orig) else Outage)(message) from None

    def _opening(self, read_only: bool) -> str:
        if self.url.drivername != PSYCOPG:
            # Python's driver begins no transaction for a SAVEPOINT or a CREATE. Only IMMEDIATE waits for a writer.
            return "BEGIN" if read_only else "BEGIN IMMEDIATE"
        # A deferred constraint would fail the commit, where no one row can be blamed.
        settings = f"SET CONSTRAINTS ALL IMMEDIATE; SET LOCAL lock_timeout = '{_LOCK_TIMEOUT_S}s'"
        return f"SET TRANSACTION READ ONLY; {settings}" if read_only else settings


@contextmanager
def connect(address: str, folder: Path, *, read_only: bool) -> Iterator[Database]:
    try:
        url = postgres_or_sqlite(parse_url(address))
        with shared_engine(url if url.drivername == PSYCOPG else _sqlite_url(url, folder, read_only)) as engine:
            yield Database(url, engine, read_only)
    except UrlError as error:
        raise ConnectorError(f"url: {error}") from None


@contextmanager
def savepoint(connection: sa.Connection) -> Iterator[None]:
    """Not `begin_nested`, which keeps a savepoint that it rolls back to: thousands use up PostgreSQL's locks."""
    connection.exec_driver_sql("SAVEPOINT attempt")
    try:
        yield
    except Exception:
        if not connection.invalidated:
            connection.exec_driver_sql("ROLLBACK TO SAVEPOINT attempt")
            connection.exec_driver_sql("RELEASE SAVEPOINT attempt")
        raise
    connection.exec_driver_sql("RELEASE SAVEPOINT attempt")


def _is_mistake(error: Any) -> bool:
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorname", "").startswith(_SQLITE_MISTAKES)
    # Class 42 is names and privileges, but 42P07 is two owners creating one table. 3F is an unknown schema.
    state = error.sqlstate or ""
    return state.startswith(("42", "3F")) and state != "42P07"


def _sqlite_url(url: sa.URL, folder: Path, read_only: bool) -> sa.URL:
    if sqlite3.sqlite_version_info < _SQLITE_WITH_UPDATE_FROM:
        raise ConnectorError(f"an SQLite target needs SQLite 3.33 or later, and Python has {sqlite3.sqlite_version}")
    path = sqlite_file(url, folder, must_exist=False)
    place, options = path.as_uri(), {"uri": "true", "timeout": str(_LOCK_TIMEOUT_S)}
    if read_only and path.parent.is_dir() and not path.exists():
        place = "file::memory:"
    elif read_only:
        options["mode"] = "ro"
    return sa.URL.create("sqlite", database=place, query=options)
