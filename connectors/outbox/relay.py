"""Publishes the outbox's rows in order, and deletes each once the log has it."""

import logging
import time
from collections import defaultdict
from contextlib import ExitStack, closing
from functools import partial
from typing import NamedTuple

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
from .rows import Row, id_range, waiting
from .ticks import Ticks

logger = logging.getLogger(__name__)

_LISTEN_S = 0.2
_ANNOUNCE_EVERY_S = 1
_OTHERS_TURN_S = 0.1


class _Round(NamedTuple):
    """Tasks' `waiting` ticks, and the last row that must be published before they are answered."""

    asked: dict[int, int]
    last_id: int


class Relay(Connector):
    """Any number may run against one table: they take turns, a batch at a time."""

    pool = "notices"

    def __init__(self, config: OutboxConfig) -> None:
        self._config, self._held = config, ExitStack()
        self._open_database = partial(opened, config.url.get_secret_value(), config.folder)
        self._has_worked = True
        """Since it was last opened. A relay that opens and then always fails must not keep the tasks waiting."""

    def open(self, context: Context) -> None:
        self._client = context.client
        self._held.enter_context(self._open_database())  # Keeps the pool's connection between polls.
        with self._open_database() as engine:
            self._table = existing_table(engine, self._config.table)
        self._ticks = self._held.enter_context(closing(Ticks(context.bus, self._config.max_wait)))
        self._round: _Round | None = None
        self._due_s = self._announced_s = 0.0
        if self._has_worked:
            self._has_worked = False
            self._announce()

    def poll(self) -> float:
        ticks = self._ticks
        ticks.read(0 if ticks.waiting else min(max(0, self._due_s - time.monotonic()), _LISTEN_S))
        if not ticks.waiting and time.monotonic() < self._due_s:
            return 0
        with self._open_database() as engine:
            relayed = relay_batch(engine, self._table, self._client)
            if ticks.waiting or not self._has_worked:
                with engine.connect() as connection:
                    left = id_range(connection, self._table)
                self._tell_tasks(relayed, left)
        self.progress += relayed
        self._due_s = 0 if relayed else time.monotonic() + self._config.interval.total_seconds()
        return _OTHERS_TURN_S if ticks.waiting and not relayed else 0

    def close(self) -> None:
        self._held.close()

    def _tell_tasks(self, relayed: int, left: range) -> None:
        """A row is gone only once the log has it, whichever relay published it. Later rows do not hold up a round."""
        ticks = self._ticks
        if ticks.waiting:
            self._round = self._round or _Round(dict(ticks.waiting), left.stop - 1)
            if not left or left.start > self._round.last_id:
                ticks.answer(self._round.asked if left else dict(ticks.waiting))
                self._round = None
        if relayed or not left:
            if (ticks.waiting or not self._has_worked) and time.monotonic() > self._announced_s + _ANNOUNCE_EVERY_S:
                self._announce()
            self._has_worked = True

    def _announce(self) -> None:
        self._ticks.announce()
        self._announced_s = time.monotonic()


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
