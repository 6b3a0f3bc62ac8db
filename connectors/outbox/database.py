"""Opening the outbox's database, and taking turns at it."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final

import sqlalchemy as sa

from ...client.outbox.table import OutboxError, outbox_table
from ..transport.database import PSYCOPG, UrlError, cause_of, parse_url, postgres_or_sqlite, shared_engine, sqlite_file

_LOCK_CLASS: Final = 0x686F6C64
"""The first half of the advisory lock's key, "hold" in ASCII. The second is the table's oid."""


@contextmanager
def opened(url_text: str, folder: Path = Path(), *, create: bool = False) -> Iterator[sa.Engine]:
    """An engine whose errors surface as `OutboxError`. Only with `create` may an SQLite file be missing."""
    try:
        url = postgres_or_sqlite(parse_url(url_text))
        if url.drivername != PSYCOPG:
            path = sqlite_file(url, folder, must_exist=not create)
            url = url.set(database=str(path), query={"timeout": "30", **url.query})
        with shared_engine(url) as engine:
            # Under a stricter level, a relay's snapshot could be older than its lock.
            yield engine.execution_options(isolation_level="READ COMMITTED") if url.drivername == PSYCOPG else engine
    except UrlError as error:
        raise OutboxError(str(error)) from None
    except sa.exc.DBAPIError as error:
        raise OutboxError(f"the outbox's database cannot be used: {cause_of(error, url)}") from None


def existing_table(engine: sa.Engine, name: str) -> sa.Table:
    table = outbox_table(engine.dialect.name, name)
    if not sa.inspect(engine).has_table(table.name, table.schema):
        raise OutboxError(f"the table {table.fullname} does not exist: create it with `holdback outbox create`")
    return table


@contextmanager
def exclusive_transaction(engine: sa.Engine, table: sa.Table) -> Iterator[sa.Connection | None]:
    """A transaction during which no other relay works on the table, or None if one does. Producers are not held up."""
    if engine.dialect.name == "sqlite":
        # SQLite's own write lock would stop every producer for as long as the log takes to answer.
        with Path(f"{engine.url.database}-holdback.lock").open("a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                yield None
                return
            with engine.begin() as connection:
                yield connection
        return
    # The time-outs free the lock from a relay that is frozen or cut off, and the relay from a table that is locked.
    take_lock = sa.text(
        "SELECT pg_try_advisory_xact_lock(:kind, CAST(CAST(CAST(:name AS regclass) AS oid) AS integer)),"
        " set_config('idle_in_transaction_session_timeout', '120s', true),"
        " set_config('statement_timeout', '30s', true)"
    )
    name = ".".join('"' + part.replace('"', '""') + '"' for part in (table.schema, table.name) if part)
    with engine.begin() as connection:
        yield connection if connection.scalar(take_lock, {"kind": _LOCK_CLASS, "name": name}) else None
