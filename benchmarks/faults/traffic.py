"""The load on its way to Kafka, and a reader that notes when outcomes become visible."""

import json
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import product
from typing import Any

from confluent_kafka import KafkaError, Message, Producer

from .checker.records import Json
from .checker.topics import OUTPUTS, Tail
from .load import Load

_ROUND_S = 0.3
_WATCHED = ("record-outcomes", "notice-outcomes")


def plain_producer(brokers: str, extra: dict[str, Any] | None = None) -> Producer:
    settings = {
        "bootstrap.servers": brokers,
        "partitioner": "murmur2",
        "enable.idempotence": True,
        "reconnect.backoff.max.ms": 1000,
        "log_level": 0,
    }
    return Producer(settings | (extra or {}))


class Traffic:
    def __init__(self, load: Load, brokers: str, prefix: str, partitions: int) -> None:
        self.acknowledged = self.outcomes = 0
        """Both leave out the rules that have targets, and the tenants that have senders."""
        self.for_targets: defaultdict[str, list[Json]] = defaultdict(list)
        """The record outcomes of each of those rules so far."""
        self.kinds: set[str] = set()
        """The types of outcome seen so far, and the causes of withdrawals."""
        self.longest_silence_s = 0.0
        """The longest that one task went without an outcome while the load flowed."""
        self.newest_s = dict.fromkeys(product(_WATCHED, range(partitions)), 0.0)
        """For each task, the `at` of its latest outcome."""
        self._load, self._prefix = load, prefix
        self._heard: dict[tuple[str, int], float] = {}
        self._producer = plain_producer(brokers, {"message.timeout.ms": 0, "linger.ms": 50})
        self._tail = Tail(brokers, prefix, OUTPUTS, partitions)
        self._flowing, self._closing, self._sending = threading.Event(), threading.Event(), threading.Lock()
        self._pool = ThreadPoolExecutor(2)
        self._loops = [self._pool.submit(self._repeat, step) for step in (self._send_round, self._watch)]

    def flow(self) -> None:
        self._heard = dict.fromkeys(self.newest_s, time.monotonic())
        self._flowing.set()

    def pause(self) -> bool:
        """True once the last round has been acknowledged."""
        self._flowing.clear()
        return not self._sending.locked()

    def check(self) -> None:
        for loop in self._loops:
            if loop.done():
                loop.result()

    def close(self) -> None:
        self._closing.set()
        self._pool.shutdown()
        self._producer.purge()
        self._producer.flush(0)
        self._tail.close()

    def _repeat(self, step: Callable[[], None]) -> None:
        while not self._closing.is_set():
            step()

    def _send_round(self) -> None:
        with self._sending:
            for topic, key, event in self._load.round() if self._flowing.is_set() else ():
                self._producer.produce(f"{self._prefix}.{topic}", json.dumps(event), key, on_delivery=self._delivered)
            while self._producer.flush(0.5) and not self._closing.is_set():
                pass
        self._closing.wait(_ROUND_S)

    def _delivered(self, error: KafkaError | None, message: Message) -> None:
        if error is not None and not self._closing.is_set():
            raise RuntimeError(f"the load could not be appended: {error.str()}")
        self.acknowledged += (message.key() or b"").decode() not in self._load.with_targets

    def _watch(self) -> None:
        entries, now = self._tail.poll(), time.monotonic()
        for entry in entries:
            outcome = json.loads(entry.value or b"")
            if outcome.get("rule") in self._load.with_targets:
                if entry.topic == "record-outcomes":
                    self.for_targets[outcome["rule"]].append(outcome)
                continue
            self.outcomes += outcome.get("tenant") not in self._load.with_senders
            self.kinds |= {outcome["type"], outcome.get("cause", "")}
            if outcome["type"] == "stop.ended":
                self._load.releases[outcome["rule"]] = outcome["stop_id"]
            if (task := (entry.topic, entry.partition)) in self.newest_s:
                self.newest_s[task] = datetime.fromisoformat(outcome["at"]).timestamp()
                self._heard[task] = now
        if self._flowing.is_set():
            self.longest_silence_s = max(self.longest_silence_s, now - min(self._heard.values()))
