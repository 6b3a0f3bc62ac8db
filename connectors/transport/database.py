"""One pool of connections for each database URL, shared by all connectors. No message holds the password."""

import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Final, Literal

import sqlalchemy as sa

from ...schemas.jsontext import loads
from ..runtime.connector import Quota

PSYCOPG: Final = "postgresql+psycopg"

_NOTICING_A_DEAD_SERVER = {"connect_timeout": "10", "tcp_user_timeout": "60000", "keepalives_idle": "30"}

Use = Literal["targets", "sources", "checks", "outbox"]
CONNECTIONS: Final[Mapping[Use, int]] = {"targets": 4, "sources": 3, "checks": 2, "outbox": 1}
"""To one database. Each use has its own share, so that slow queries of one cannot starve another."""

_lock = threading.Lock()
_engines: dict[sa.URL, sa.Engine] = {}
_users: Counter[sa.URL] = Counter()


class UrlError(Exception):
    """The URL cannot be used, whatever the state of its database."""


def parse_url(text: str) -> sa.URL:
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise UrlError("the database's URL must look like postgresql://user@host/name or sqlite:///file.db") from None
    if "@" in (url.host or ""):  # The driver's error would quote the rest of the password.
        raise UrlError("an @ in the password of the database's URL must be written %40")
    return url.set(drivername=PSYCOPG) if url.drivername in ("postgres", "postgresql") else url


def postgres_or_sqlite(url: sa.URL) -> sa.URL:
    """With Holdback's own driver, whichever the application that shares the URL has named."""
    backend = url.get_backend_name()
    if backend not in ("postgres", "postgresql", "sqlite"):
        raise UrlError(f"the database must be PostgreSQL or SQLite, not {backend}")
    return url.set(drivername="sqlite" if backend == "sqlite" else PSYCOPG)


def sqlite_file(url: sa.URL, folder: Path, *, must_exist: bool) -> Path:
    """A relative path starts at `folder`. Left to itself, SQLite would create a file whose name was mistyped."""
    if url.database is None or url.database in ("", ":memory:"):
        raise UrlError("an SQLite database must be a file, such as sqlite:///app.db")
    try:
        path = (folder / Path(url.database).expanduser()).resolve()
    except (RuntimeError, ValueError) as error:
        raise UrlError(f"the database's path cannot be used: {error}") from None
    if must_exist and not path.is_file():
        raise UrlError(f"there is no file for the database: {path} does not exist")
    return path


def database_quota(text: str, folder: Path, use: Use) -> Quota:
    """The connectors that put one database to the same use. An SQLite file takes one writer at a time."""
    # A URL that cannot be used is reported when its connector opens.
    with suppress(UrlError):
        url = parse_url(text)
        if url.get_backend_name() == "sqlite":
            return Quota(sqlite_file(url, folder, must_exist=False), 1 if use == "targets" else CONNECTIONS[use])
        return Quota(url, CONNECTIONS[use])
    return Quota(text, 1)


@contextmanager
def shared_engine(url: sa.URL) -> Iterator[sa.Engine]:
    """The process's one engine for this URL. Its connections are closed when its last user leaves."""
    with _lock:
        if url not in _engines:
            _engines[url] = _create_engine(url)
        _users[url] += 1
    try:
        yield _engines[url]
    finally:
        with _lock:
            _users[url] -= 1
            if not _users[url]:
                _engines.pop(url).dispose()


def _create_engine(url: sa.URL) -> sa.Engine:
    options: dict[str, Any] = {"poolclass": sa.NullPool}
    if url.get_backend_name() != "sqlite":
        size = sum(CONNECTIONS.values())
        options = {"poolclass": sa.QueuePool, "pool_size": size, "max_overflow": 0, "pool_pre_ping": True}
    if url.drivername == PSYCOPG:
        url = url.set(query={"application_name": "holdback", **_NOTICING_A_DEAD_SERVER, **url.query})
        # A plan that was prepared while a table was small would scan all of it, and PgBouncer may not keep one.
        options |= {"connect_args": {"prepare_threshold": None}, "json_deserializer": loads}
    try:
        return sa.create_engine(url, hide_parameters=True, **options)
    except ImportError as error:
        if url.drivername == PSYCOPG:
            raise UrlError("PostgreSQL needs the postgres extra: pip install 'holdback[postgres]'") from None
        raise UrlError(f"the database's driver is not installed: {error}") from None
    except ValueError:
        raise UrlError("the database's URL has an option that it cannot use") from None


def cause_of(error: sa.exc.SQLAlchemyError, url: sa.URL) -> str:
    """The driver's first line. Later ones quote the statement, or the row."""
    cause = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
    for password in filter(None, (url.password, *url.normalized_query.get("password", ()))):
        cause = cause.replace(password, "***")
    return " ".join(cause.split())
