"""A rule on the embedded log, with an SQL target that the test can look into."""

from contextlib import contextmanager

import sqlalchemy as sa

from holdback.client.client import Client
from holdback.connectors import registry
from holdback.connectors.runtime.context import open_context
from holdback.connectors.runtime.foreground import run_sink
from holdback.connectors.targets.config import SqlTargetConfig
from holdback.schemas.settings import SettingsPatch
from holdback.schemas.topics import Topic
from holdback.streams.embedded.runtime import running
from tests.support.events import published

RULE = "staff"


class Database:
    def __init__(self, url):
        self.url = url
        self.is_postgres = url.startswith("postgresql")
        self.engine = sa.create_engine(url, poolclass=sa.NullPool)

    def run(self, *statements):
        """The rows of the last statement."""
        with self.engine.begin() as connection:
            for statement in statements:
                result = connection.exec_driver_sql(statement.replace("%", "%%") if self.is_postgres else statement)
            return [tuple(row) for row in result] if result.returns_rows else None

    def tables(self):
        return set(sa.inspect(self.engine).get_table_names())

    def live(self, table="staff"):
        return {row[0] for row in self.run(f"SELECT id FROM {table} WHERE deleted_at IS NULL")}

    def withdrawn(self, table="staff"):
        return {row[0] for row in self.run(f"SELECT id FROM {table} WHERE deleted_at IS NOT NULL")}

    def target(self, rule=RULE, **options):
        return registry.target(rule, SqlTargetConfig(kind="sql", url=self.url, **{"table": "staff", **options}))


class Rule:
    def __init__(self, runtime):
        self.runtime, self.client = runtime, Client(runtime.bus)

    def send(self, *events):
        self.client.send(*({"rule": RULE, **event} for event in events))
        self.runtime.drain()

    def command(self, kind, **fields):
        self.send({"type": kind, "actor": "test", **fields})

    def listing(self, name, records):
        entries = [{"id": id, "data": data} for id, data in records.items()]
        self.send(
            {"type": "listing.start", "listing": name, "watermark": name, "as_of": "2020-01-01T00:00:00Z"},
            {"type": "listing.page", "listing": name, "records": entries},
            {"type": "listing.end", "listing": name, "count": len(entries), "complete": True},
        )

    def apply(self, target, patience_s=0, **options):
        with open_context(self.runtime.bus, query=self.runtime.query, **options) as context:
            for _ in run_sink(context, target, patience_s):
                pass
        self.runtime.drain()
        return target.tally

    def expire_outcomes(self):
        place, log = (Topic.RECORD_OUTCOMES, 0), self.runtime._log
        while log.expire(place, 2**62, log.spans[place].end):
            pass

    def read(self, kind, topic=Topic.RECORD_OUTCOMES):
        return published(self.client, topic, RULE, kind)

    def ids(self, kind):
        return [outcome["id"] for outcome in self.read(kind)]


@contextmanager
def embedded_rule(folder, **settings):
    patch = SettingsPatch(**{"deletion_delay": 0, "min_count": 100, "assume_known": 1000, **settings})
    with running(folder, partitions=1, configured={RULE: patch}) as runtime:
        yield Rule(runtime)


def change(id, **data):
    return {"type": "change", "id": id, **({"data": data} if data else {})}


def deletion(id):
    return {"type": "deletion", "id": id}
