"""One engine's topics, as the benchmark writes and watches them."""

import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TypeVar

import msgspec
from confluent_kafka import KafkaException, Message

from holdback.client.client import Client
from holdback.schemas.topics import Topic
from holdback.streams.kafka.cluster import Cluster
from holdback.streams.kafka.topics import ensure_topics

from .peers.ledger import Json

T = TypeVar("T")

PARTITIONS = 4
PATIENCE_S = 1800


def wait_for(check: Callable[[], T | None], what: str, every_s: float = 0.05) -> T:
    deadline = time.monotonic() + PATIENCE_S
    while not (result := check()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(every_s)
    return result


class Wire:
    def __init__(self, brokers: str, partitions: int = PARTITIONS) -> None:
        self.partitions = partitions
        self.brokers, self.prefix = brokers, f"speed-{uuid.uuid4().hex[:8]}"
        self.cluster = Cluster(brokers, self.prefix, {})
        ensure_topics(self.cluster, partitions)
        self.client = Client.kafka(brokers, prefix=self.prefix)
        self._producer = self.cluster.producer({"queue.buffering.max.messages": 5_000_000, "linger.ms": 5})

    def send(self, topic: Topic, events: Iterable[Json]) -> None:
        name = topic.named(self.prefix)
        for event in events:
            self._producer.produce(name, msgspec.json.encode(event), event.get("rule") or event["tenant"])
        if self._producer.flush(PATIENCE_S):
            raise TimeoutError(f"gave up writing to {name}")

    def pace(self, topic: Topic, events: Iterable[Json], per_second: int) -> list[tuple[Json, float]]:
        """Send events at a steady rate. Gives each with the time at which the broker appended it."""
        appended: list[tuple[Json, float]] = []

        def note(event: Json, _: object, message: Message) -> None:
            appended.append((event, message.timestamp()[1] / 1000))

        started = time.monotonic()
        for sent, event in enumerate(events):
            time.sleep(max(0, started + sent / per_second - time.monotonic()))
            self._producer.produce(
                topic.named(self.prefix),
                msgspec.json.encode(event),
                event.get("rule") or event["tenant"],
                on_delivery=partial(note, event),
            )
            self._producer.poll(0)
        self._producer.flush(PATIENCE_S)
        return appended

    def size(self, name: str) -> int:
        """The committed offsets of the topic `prefix.name`: its messages, and a marker per transaction."""
        return sum(
            end for _, end in self.cluster.watermark_offsets(f"{self.prefix}.{name}", range(self.partitions)).values()
        )

    def read(self, topic: Topic) -> Iterator[Json]:
        return map(msgspec.json.decode, self.client.values(topic, follow=False))

    @contextmanager
    def watch(self, topic: Topic, containing: bytes = b"") -> Iterator[list[tuple[Json, float]]]:
        """A list that fills with what is published from now on, and when a `read_committed` consumer saw it."""
        seen: list[tuple[Json, float]] = []
        done = threading.Event()
        bus = Client.kafka(self.brokers, prefix=self.prefix, options={"fetch.wait.max.ms": 100}).bus
        reader = bus.read(topic, start={at: end for at, (_, end) in bus.watermark_offsets(topic).items()})

        def follow() -> None:
            while not done.is_set():
                messages, now = reader.poll(0.1), time.time()
                seen.extend((msgspec.json.decode(each.value), now) for each in messages if containing in each.value)

        thread = threading.Thread(target=follow, daemon=True)
        thread.start()
        try:
            yield seen
        finally:
            done.set()
            thread.join()
            reader.close()
            bus.close()

    def close(self) -> None:
        self.client.close()
        names = [name for name in self.cluster.admin.list_topics(timeout=30).topics if name.startswith(self.prefix)]
        for deleted in self.cluster.admin.delete_topics(names).values():
            with suppress(KafkaException):
                deleted.result()
        self.cluster.close()
