"""From a database's URL to an engine, for the outbox, sources and targets. No message holds the password."""

from pathlib import Path
from typing import Any, Final

import sqlalchemy as sa

PSYCOPG: Final = "postgresql+psycopg"

_NOTICING_A_DEAD_SERVER = {"connect_timeout": "10", "tcp_user_timeout": "60000", "keepalives_idle": "30"}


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


def create_engine(url: sa.URL, **options: Any) -> sa.Engine:
    if url.drivername == PSYCOPG:
        url = url.set(query={"application_name": "holdback", **_NOTICING_A_DEAD_SERVER, **url.query})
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
