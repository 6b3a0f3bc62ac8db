"""Publishes the outbox's rows in order, and deletes each once the log has it."""

import logging
from collections import defaultdict
from contextlib import ExitStack
from functools import partial

import sqlalchemy as sa

from ...client.client import Client
from ...client.outbox.events import admit, stamped
from ...schemas.catalog import route
from ...schemas.limits import MAX_EVENT_BYTES
from ...schemas.rejections import InputError
from ...schemas.topics import Topic
from ...streams.clock import wall_ms
from ..runtime.connector import Connector
from ..runtime.context import Context
from .config import OutboxConfig
from .database import exclusive_transaction, existing_table, opened
from .rows import Row, waiting

logger = logging.getLogger(__name__)


class Relay(Connector):
    """Any number may run against one table: they take turns, a batch at a time."""

    pool = "notices"

    def __init__(self, config: OutboxConfig) -> None:
        self._config, self._held = config, ExitStack()
        self._open_database = partial(opened, config.url.get_secret_value(), config.folder)

    def open(self, context: Context) -> None:
        self._client = context.client
        self._held.enter_context(self._open_database())  # Keeps the pool's connection between polls.
        with self._open_database() as engine:
            self._table = existing_table(engine, self._config.table)

    def poll(self) -> float:
        with self._open_database() as engine:
            return 0 if relay_batch(engine, self._table, self._client) else self._config.interval.total_seconds()

    def close(self) -> None:
        self._held.close()


def relay_batch(engine: sa.Engine, table: sa.Table, client: Client) -> int:
    """How many rows it published or set aside. After an exception they are all still there, and may be repeated."""
    with exclusive_transaction(engine, table) as connection:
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
