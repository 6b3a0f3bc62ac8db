"""A connection to the target's database, whose errors hold no password and say whether waiting can help."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from ...transport.database import PSYCOPG, UrlError, cause_of, create_engine, parse_url, postgres_or_sqlite, sqlite_file
from ..feed import TargetError
from ..target import Outage

_LOCK_TIMEOUT_S = 10
_SQLITE_WITH_UPDATE_FROM = (3, 33)
_SQLITE_MISTAKES = ("SQLITE_ERROR", "SQLITE_NOTADB", "SQLITE_CANTOPEN", "SQLITE_READONLY")


@contextmanager
def connect(address: str, folder: Path, *, read_only: bool) -> Iterator[sa.Connection]:
    """Any database error inside the block becomes an `Outage`, or a `TargetError` if only a person can mend it."""
    try:
        url = postgres_or_sqlite(parse_url(address))
        engine = _postgres(url, read_only) if url.drivername == PSYCOPG else _sqlite(url, folder, read_only)
    except UrlError as error:
        raise TargetError(f"url: {error}") from None
    try:
        with engine.connect() as connection:
            yield connection
    except sa.exc.DBAPIError as error:
        message = f"{url.database or url.host}: {cause_of(error, url)}"
        raise (TargetError if _is_mistake(error.orig) else Outage)(message) from None
    finally:
        engine.dispose()


def _is_mistake(error: Any) -> bool:
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorname", "").startswith(_SQLITE_MISTAKES)
    # Class 42 is names and privileges, but 42P07 is two owners creating one table. 3F is an unknown schema.
    state = error.sqlstate or ""
    return state.startswith(("42", "3F")) and state != "42P07"


def _postgres(url: sa.URL, read_only: bool) -> sa.Engine:
    engine = create_engine(
        url,
        # A plan that was prepared while the table was small would scan all of it for every batch.
        connect_args={"prepare_threshold": None},
        poolclass=sa.NullPool,
        execution_options={"postgresql_readonly": read_only},
    )

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        # A deferred constraint would fail the commit, where no one row can be blamed.
        connection.exec_driver_sql(f"SET CONSTRAINTS ALL IMMEDIATE; SET LOCAL lock_timeout = '{_LOCK_TIMEOUT_S}s'")

    return engine


def _sqlite(url: sa.URL, folder: Path, read_only: bool) -> sa.Engine:
    if sqlite3.sqlite_version_info < _SQLITE_WITH_UPDATE_FROM:
        raise TargetError(f"an SQLite target needs SQLite 3.33 or later, and Python has {sqlite3.sqlite_version}")
    path = sqlite_file(url, folder, must_exist=False)
    place = path.as_uri()
    if read_only:
        place = f"{place}?mode=ro" if path.exists() or not path.parent.is_dir() else "file::memory:"

    def create() -> sqlite3.Connection:
        return sqlite3.connect(place, uri=True, timeout=_LOCK_TIMEOUT_S, isolation_level=None)

    engine = create_engine(sa.URL.create("sqlite"), creator=create, poolclass=sa.NullPool)
    # Python's driver would begin no transaction for a SAVEPOINT or a CREATE, and so would commit them at once.
    sa.event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
    return engine
