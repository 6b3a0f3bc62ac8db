"""A producer's database, and a log that records what a relay gives it."""

import pytest
import sqlalchemy as sa

from holdback.client.client import Client
from holdback.client.outbox.writer import Outbox
from holdback.connectors import registry
from holdback.connectors.outbox.config import OutboxConfig
from holdback.connectors.outbox.database import existing_table, opened
from holdback.connectors.outbox.relay import relay_batch
from holdback.schemas.jsontext import dumps, loads
from tests.support.connectors import supervised

only_postgres = pytest.mark.parametrize("db", [pytest.param("postgresql", marks=pytest.mark.postgres)], indirect=True)
only_sqlite = pytest.mark.parametrize("db", ["sqlite"], indirect=True)


def change(number, **fields):
    return {"type": "change", "rule": "users", "id": number, **fields}


def notification(request_id, **fields):
    wording = {"definition": "review", "recipients": ["ann"], "title": "Please review"}
    return {"type": "notification", "tenant": "acme", "request_id": request_id, **wording, **fields}


class Log:
    """The one method of a bus that a batch needs. `during` runs once the log has the messages, before it answers."""

    def __init__(self, during=lambda: None):
        self.messages = []
        self._during = during

    def append(self, topic, messages):
        self.messages += [(topic, key, value) for key, value in messages]
        self._during()

    @property
    def events(self):
        return [loads(value) for _, _, value in self.messages]

    @property
    def ids(self):
        return [event["id"] for event in self.events]


class Database:
    def __init__(self, url, engine):
        self.url, self.engine = url, engine

    def execute(self, statement, **parameters):
        with self.engine.begin() as connection:
            result = connection.execute(sa.text(statement), parameters)
            return result.all() if result.returns_rows else None

    def add(self, *events):
        with self.engine.begin() as connection:
            Outbox().add(connection, *events)

    def insert(self, event):
        """As a producer in another language would."""
        text = dumps(event).decode() if isinstance(event, dict) else event
        self.execute("INSERT INTO holdback_outbox (event) VALUES (:event)", event=text)

    def left(self):
        return [tuple(row) for row in self.execute("SELECT id, error FROM holdback_outbox ORDER BY id")]

    def relay(self, log, table="holdback_outbox"):
        """One batch."""
        with opened(self.url) as engine:
            return relay_batch(engine, existing_table(engine, table), Client(log))

    def published(self):
        log = Log()
        while self.relay(log):
            pass
        return log

    def relays(self, client, count=1, **keys):
        config = OutboxConfig(**{"url": self.url, "interval": "10ms", **keys})
        return supervised([registry.relay(config) for _ in range(count)], client)
