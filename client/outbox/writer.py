"""The producer's side of the outbox."""

from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, overload

import sqlalchemy as sa
from sqlalchemy.orm import Session, scoped_session

from ..intake import Sendable, prepare
from . import DEFAULT_TABLE
from .events import admit
from .table import as_sql, outbox_table, statements

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession, async_scoped_session


class DjangoConnection(Protocol):
    vendor: str

    def cursor(self) -> Any: ...


Blocking: TypeAlias = "sa.Connection | Session | scoped_session[Any] | DjangoConnection"
Async: TypeAlias = "AsyncConnection | AsyncSession | async_scoped_session[Any]"
Awaited: TypeAlias = Coroutine[Any, Any, None]


class Outbox:
    """Writes events inside the caller's transaction, and never commits: a rollback leaves nothing.

    Its methods take a SQLAlchemy connection or session, or a Django connection. Await them if that is an async one.
    """

    def __init__(self, table: str = DEFAULT_TABLE) -> None:
        if not isinstance(table, str):
            raise TypeError(f"Outbox takes its table's name, not {type(table).__name__}: the connection goes to `add`")
        self.table = table

    @overload
    def create(self, connection: Blocking) -> None: ...
    @overload
    def create(self, connection: Async) -> Awaited: ...
    def create(self, connection: Any) -> Awaited | None:
        """Create the table, unless it exists."""
        if source := _async_source(connection):
            return _before_commit(source, self.create)
        if _is_django(connection):
            with connection.cursor() as cursor:
                for statement in statements(connection.vendor, self.table):
                    cursor.execute(as_sql(statement, connection.vendor))
        else:
            connection = _connection_of(connection)
            for statement in statements(connection.dialect.name, self.table):
                connection.execute(statement)
        return None

    @overload
    def add(self, connection: Blocking, *events: Sendable) -> None: ...
    @overload
    def add(self, connection: Async, *events: Sendable) -> Awaited: ...
    def add(self, connection: Any, *events: Sendable) -> Awaited | None:
        """Raises `InputError` if an event is not valid, having written nothing and left the transaction usable."""
        if source := _async_source(connection):
            return _before_commit(source, self.add, *events)
        if _is_django(connection):
            insert = outbox_table(connection.vendor, self.table).insert().values(event="").inline()
            rows = [(text,) for text in _texts(events)]
            with connection.cursor() as cursor:
                cursor.executemany(as_sql(insert, connection.vendor, paramstyle="format"), rows)
            return None
        if isinstance(connection, Session | scoped_session) and connection.autoflush:
            # Pending changes take their row locks first, so that events are numbered and stamped in the locks' order.
            connection.flush()
        connection = _connection_of(connection)
        if texts := _texts(events):
            table = outbox_table(connection.dialect.name, self.table)
            connection.execute(table.insert(), [{"event": text} for text in texts])
        return None


def _texts(events: tuple[Sendable, ...]) -> list[str]:
    values = [prepare(event).value for event in events]
    for value in values:
        admit(value)
    return [value.decode() for value in values]


def _async_source(source: Any) -> Any:
    """Known by their attributes, since `sqlalchemy.ext.asyncio` cannot be imported without greenlet."""
    if hasattr(source, "session_factory") and callable(source):
        source = source()
    return source if hasattr(source, "run_sync") else None


def _before_commit(source: Any, write: Callable[..., Any], *events: Sendable) -> Awaited:
    """Until the result is awaited, `source` refuses to commit: it would commit without the events."""
    is_session = hasattr(source, "sync_session")
    target, hook = (source.sync_session, "before_commit") if is_session else (source.sync_connection, "commit")

    def refuse(committing: Any) -> None:
        if not is_session:
            # After a failed commit SQLAlchemy sends no rollback, and the pool would hand on the open transaction.
            committing.connection.rollback()
        raise RuntimeError(f"Outbox.{write.__name__} was called without `await`, so nothing is committed")

    async def run() -> None:
        sa.event.remove(target, hook, refuse)
        await source.run_sync(write, *events)

    if target is None:
        raise TypeError("the AsyncConnection is not open: await it, or use `async with`")
    sa.event.listen(target, hook, refuse)
    return run()


def _is_django(source: object) -> bool:
    return hasattr(source, "vendor") and hasattr(source, "cursor")


def _connection_of(source: object) -> sa.Connection:
    if isinstance(source, sa.Connection):
        return source
    if isinstance(source, Session | scoped_session):
        return source.connection()
    kind = type(source)
    given = "the Engine" if kind.__name__.endswith("Engine") else f"a {kind.__module__}.{kind.__name__}"
    raise TypeError(
        f"pass the SQLAlchemy Connection or Session, or the Django connection, that holds your transaction, not {given}"
    )
