"""The producer's side of the outbox."""

from typing import TYPE_CHECKING

import sqlalchemy as sa

from ..intake import Sendable, prepare
from . import DEFAULT_TABLE
from .events import admit
from .table import outbox_table, statements

if TYPE_CHECKING:
    from sqlalchemy.orm import Session


class Outbox:
    """Writes events inside the caller's transaction, and never commits: a rollback leaves nothing."""

    def __init__(self, table: str = DEFAULT_TABLE) -> None:
        self.table = table

    def create(self, connection: "sa.Connection | Session") -> None:
        """Create the table, unless it exists."""
        connection = _connection_of(connection)
        for statement in statements(connection.dialect.name, self.table):
            connection.execute(statement)

    def add(self, connection: "sa.Connection | Session", *events: Sendable) -> None:
        """Raises `InputError` if an event is not valid, having written nothing and left the transaction usable."""
        if not isinstance(connection, sa.Connection | sa.Engine) and connection.autoflush:
            # Pending changes take their row locks first, so that events are numbered and stamped in the locks' order.
            connection.flush()
        values = [prepare(event).value for event in events]
        for value in values:
            admit(value)
        connection = _connection_of(connection)
        if values:
            table = outbox_table(connection.dialect.name, self.table)
            connection.execute(table.insert(), [{"event": value.decode()} for value in values])


def _connection_of(source: "sa.Connection | Session") -> sa.Connection:
    if isinstance(source, sa.Connection):
        return source
    if isinstance(source, sa.Engine):
        raise TypeError("pass the Connection or Session that holds your transaction, not the Engine")
    return source.connection()
