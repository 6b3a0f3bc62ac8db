"""Publishes the outbox's rows in order, and deletes each once the log has it."""

import logging
import threading
from collections import defaultdict
from pathlib import Path

import sqlalchemy as sa

from ...client.client import Client
from ...client.outbox import DEFAULT_TABLE
from ...client.outbox.events import admit, stamped
from ...schemas.catalog import route
from ...schemas.limits import MAX_EVENT_BYTES
from ...schemas.rejections import InputError
from ...schemas.topics import Topic
from ...streams.clock import wall_ms
from .database import existing_table, opened, turn
from .rows import Row, waiting

logger = logging.getLogger(__name__)


class Relay:
    """Any number may run against one table: they take turns, a batch at a time."""

    def __init__(self, url: str, *, table: str = DEFAULT_TABLE, interval_s: float = 0.2, folder: Path = Path()) -> None:
        """A relative SQLite path in `url` starts at `folder`."""
        self._url, self._table, self._folder, self._interval_s = url, table, folder, interval_s

    def run(self, client: Client, stopping: threading.Event) -> None:
        with opened(self._url, self._folder) as engine:
            table = existing_table(engine, self._table)
            while not stopping.is_set():
                if not relay_batch(engine, table, client):
                    stopping.wait(self._interval_s)


def relay_batch(engine: sa.Engine, table: sa.Table, client: Client) -> int:
    """How many rows it published or set aside. After an exception they are all still there, and may be repeated."""
    with turn(engine, table) as connection:
        if connection is None or not (rows := waiting(connection, table)):
            return 0
        messages: dict[Topic, list[tuple[bytes, bytes]]] = defaultdict(list)
        errors: dict[int, str] = {}
        for row in rows:
            try:
                topic, key, value = _message(row)
                messages[topic].append((key, value))
            except InputError as error:
                errors[row.id] = f"{error.reason}: {error}".replace("\0", "\\0")
        for topic, batch in messages.items():
            client.bus.append(topic, batch)
        # The first write comes only now, so that SQLite's producers never wait on the log.
        connection.execute(table.delete().where(table.c.id.in_([row.id for row in rows if row.id not in errors])))
        for row_id, reason in errors.items():
            connection.execute(table.update().where(table.c.id == row_id).values(error=reason))
    for row_id, reason in errors.items():
        logger.warning("row %d of %s was set aside: %r", row_id, table.fullname, reason)
    return len(rows)


def _message(row: Row) -> tuple[Topic, bytes, bytes]:
    if row.event is None:
        raise InputError("too_large", f"the event is larger than {MAX_EVENT_BYTES} bytes")
    value = stamped(row.event, row.created_at)
    topic, key = route(admit(value, now_ms=wall_ms()))
    return topic, key.encode(), value
