"""Records as Debezium writes them, topics to put them on, and a Schema Registry."""

import contextlib
import functools
import http.server
import io
import json
import threading
import time
from collections import defaultdict
from typing import NamedTuple

import fastavro
from confluent_kafka import OFFSET_BEGINNING, TopicPartition
from confluent_kafka.admin import NewTopic

from holdback.connectors.debezium.config import Format
from holdback.connectors.debezium.meaning import Interpreter
from holdback.connectors.debezium.payload import Record
from holdback.schemas.commands import Release
from holdback.schemas.topics import Topic
from tests.support.local import eventually

NEW_KEY, OLD_KEY = "__debezium.newkey", "__debezium.oldkey"
UNAVAILABLE = "__debezium_unavailable_value"


def plain(value):
    return None if value is None else json.dumps(value).encode()


def wrapped(value):
    return plain({"schema": {"type": "struct", "fields": [], "optional": False}, "payload": value})


def envelope(op, *, before=None, after=None, **source):
    source = {"connector": "postgresql", "table": "customers", **source}
    return {"before": before, "after": after, "source": source, "op": op, "ts_ms": 1_700_000_000_000}


def record(key, value, *, partition=0, time_ms=0, headers=()):
    key, value = (part if isinstance(part, bytes) else plain(part) for part in (key, value))
    return Record(partition, time_ms, key, value, list(headers))


def change(number, op="c", *, columns=None, **where):
    return record({"id": number}, envelope(op, after={"id": number, **(columns or {})}), **where)


def delete(number, **where):
    """A delete event and its tombstone."""
    return [record({"id": number}, envelope("d"), **where), record({"id": number}, None, **where)]


def truncate(**where):
    return record(None, envelope("t", txId=77), **where)


def mongo(number, op, *, document=None, updated=None):
    event = {
        "before": None,
        "after": document and json.dumps(document),
        "updateDescription": updated and {"removedFields": None, "updatedFields": json.dumps(updated)},
        "source": {"connector": "mongodb", "db": "shop", "collection": "customers", "ord": 1},
        "op": op,
    }
    return record({"id": str(number)}, event)


def read(one, offset=10, **settings):
    return Interpreter(Format(**settings)).read(one, offset)


def create_topic(cluster, name, partitions, **settings):
    """Unless `settings` say otherwise it keeps everything, since tests write old timestamps."""
    config = {key.replace("_", "."): str(value) for key, value in ({"retention_ms": -1} | settings).items()}
    cluster.admin.create_topics([NewTopic(name, partitions, config=config)])[name].result()
    eventually(lambda: cluster.admin.list_topics(name, timeout=10).topics[name].partitions)


def write(cluster, topic, records):
    errors = []
    producer = cluster.producer({"on_delivery": lambda error, _: error and errors.append(error)})
    for one in records:
        producer.produce(topic, one.value, one.key, one.partition, timestamp=one.time_ms, headers=one.headers or None)
    assert producer.flush(60) == 0
    assert not errors


class Seen(NamedTuple):
    partition: int
    time_ms: int
    key: bytes | None
    value: bytes | None
    headers: tuple


class Tap:
    """Reads a topic as a sink does, with none of the gate's code."""

    def __init__(self, cluster, topic, timeout_s=90):
        partitions = eventually(
            lambda: cluster.admin.list_topics(topic, timeout=30).topics[topic].partitions, timeout_s, topic
        )
        self._consumer = cluster.consumer("tap", {"enable.partition.eof": False, "fetch.wait.max.ms": 50})
        self._consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in partitions])
        self._topic, self.seen = topic, []

    def until(self, enough, timeout_s=90):
        """Read until there are that many records, or until `enough(records)` holds."""

        def done():
            while messages := self._consumer.consume(10_000, 0):
                self.seen += [
                    Seen(one.partition(), one.timestamp()[1], one.key(), one.value(), tuple(one.headers() or ()))
                    for one in messages
                    if not one.error()
                ]
            return enough(self.seen) if callable(enough) else len(self.seen) >= enough

        eventually(done, timeout_s, f"{enough} on {self._topic}")
        return self.seen

    def close(self):
        self._consumer.close()


def stamped(records):
    """In the order given, a millisecond apart."""
    for number, one in enumerate(records, start=time.time_ns() // 1_000_000):
        one.time_ms = number
    return records


def rows(seen):
    """Each record's id and operation."""
    return [(json.loads(one.key)["id"], one.value and json.loads(one.value)["op"]) for one in seen]


def afters(seen):
    return [json.loads(one.value)["after"] for one in seen]


def by_key(records):
    """Each key's records in order, with all that a sink can see of them."""
    found = defaultdict(list)
    for one in records:
        found[one.key].append((one.partition, one.time_ms, one.value, tuple(one.headers)))
    return dict(found)


KEY_SCHEMA = {"type": "record", "name": "Key", "fields": [{"name": "id", "type": "int"}]}
ROW_SCHEMA = {
    "type": "record",
    "name": "Value",
    "fields": [
        {"name": "id", "type": "int"},
        {"name": "photo", "type": ["null", "bytes"], "default": None},
        {"name": "seen", "type": {"type": "long", "logicalType": "timestamp-millis"}, "default": 0},
    ],
}
SOURCE_SCHEMA = {"type": "record", "name": "Source", "fields": [{"name": "connector", "type": "string"}]}
ENVELOPE_SCHEMA = {
    "type": "record",
    "name": "Envelope",
    "fields": [
        {"name": "before", "type": ["null", ROW_SCHEMA], "default": None},
        {"name": "after", "type": ["null", "Value"], "default": None},
        {"name": "source", "type": SOURCE_SCHEMA},
        {"name": "op", "type": "string"},
        {"name": "ts_ms", "type": ["null", "long"], "default": None},
    ],
}


class Registry(http.server.ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _RegistryHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers, self.outage, self.requests = {}, None, []

    def frame(self, schema_id, schema, datum):
        self.answers.setdefault(f"/schemas/ids/{schema_id}", {"schema": json.dumps(schema)})
        stream = io.BytesIO()
        fastavro.schemaless_writer(stream, schema, datum)
        return schema_id.to_bytes(5) + stream.getvalue()

    def record(self, number, event, **where):
        return record(self.frame(1, KEY_SCHEMA, {"id": number}), self.frame(2, ENVELOPE_SCHEMA, event), **where)


class _RegistryHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.headers.get("Authorization"))
        found = self.server.answers.get(self.path.partition("?")[0])
        lacking = (404, plain({"error_code": 40403, "message": "Schema not found"}))
        status, body = self.server.outage or ((200, plain(found)) if found else lacking)
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def schema_registry():
    with Registry() as registry:
        threading.Thread(target=registry.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield registry
        finally:
            registry.shutdown()


class Pipeline:
    """One gated rule as its users see it: the raw topic, the sink's topic, and an operator's commands."""

    def __init__(self, client, rule, raw=None, to=None):
        self.client, self.rule, self.cluster = client, rule, client.bus.cluster
        self.raw, self.to = raw or f"{client.bus.prefix}.raw.{rule}", to or f"{client.bus.prefix}.{rule}"

    def toml(self, settings="", gate=""):
        topics = f'from = "{self.raw}"\nto = "{self.to}"'
        return f"[rules.{self.rule}]\n{settings}\n[rules.{self.rule}.debezium]\n{topics}\n{gate}\n"

    def write(self, *records):
        write(self.cluster, self.raw, records)

    @functools.cached_property
    def sink(self):
        return Tap(self.cluster, self.to)

    def messages(self, topic):
        return map(json.loads, self.client.values(topic, key=self.rule, follow=False))

    def outcomes(self, topic, kind, count=1, timeout_s=90):
        def found():
            matching = [outcome for outcome in self.messages(topic) if outcome["type"] == kind]
            return len(matching) >= count and matching

        return eventually(found, timeout_s, f"{count} of {kind}")

    def stop_number(self, number, timeout_s=90):
        return self.outcomes(Topic.RULE_OUTCOMES, "stop.opened", number, timeout_s)[number - 1]

    def command(self, kind, **fields):
        assert self.client.command(kind(rule=self.rule, actor="tester", **fields), timeout_s=90).type == "applied"

    def release(self, stop):
        self.command(Release, stop_id=stop["stop_id"], count=stop["finding"]["waiting"])

    def close(self):
        if "sink" in vars(self):
            self.sink.close()
