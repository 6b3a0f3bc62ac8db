"""Writing a batch and the position after it in one Kafka transaction."""

import contextlib
import time
from collections.abc import Iterable, Mapping
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from ...schemas.jsontext import dumps
from ...schemas.rejections import InputError, rejection
from ...schemas.topics import Topic, partition_for
from ...streams.bus import Bus
from ...streams.clock import wall_ms
from ...streams.kafka.bus import KafkaBus
from ...streams.kafka.cluster import REQUEST_S
from ..runtime.offsets import KEEP_ALIVE_S
from .errors import GateError
from .payload import Record

Write = tuple[str, Record]
"""A topic, and the record for it."""

# It bounds how long a crash keeps readers of the topics waiting.
_TRANSACTION_MS = 10_000
_EMPTY_COMMIT_S = 5
"""How often the position is committed while it moves only past records that give nothing to write."""


def require_kafka(bus: Bus) -> KafkaBus:
    if not isinstance(bus, KafkaBus):
        raise GateError("a Debezium gate reads and writes Kafka topics: start holdback serve with --brokers")
    return bus


class TransactionalWriter:
    """Creating one fences every earlier writer of the same name, so read the committed position only afterwards."""

    def __init__(self, bus: KafkaBus, rule: str, name: str, source: str, tuning: Mapping[str, Any]) -> None:
        self._cluster, self._key, self._home = bus.cluster, rule.encode(), partition_for(rule, bus.partitions)
        self._source = source
        identity = {"transactional.id": f"{bus.prefix}.{name}", "transaction.timeout.ms": _TRANSACTION_MS}
        self._producer = bus.cluster.producer({**identity, "linger.ms": 20, **tuning})
        try:
            self._producer.init_transactions(REQUEST_S)
        except KafkaException as error:
            raise self._failure(error.args[0]) from error
        # A transaction names the group whose offsets it commits in a form that only a consumer can give.
        with contextlib.closing(bus.cluster.consumer(name, {})) as consumer:
            self._group = consumer.consumer_group_metadata()
        self._committed: Mapping[int, int] = {}
        self._committed_s = float("-inf")

    def for_rule(self, topic: Topic, message: Mapping[str, Any]) -> Write:
        return topic.named(self._cluster.prefix), Record(self._home, 0, self._key, dumps(message), [])

    def rejection(self, error: InputError, value: bytes | None, topic: str, partition: int, offset: int) -> Write:
        now_ms = wall_ms()
        rejected = rejection(error, value or b"", now_ms, topic=topic, partition=partition, offset=offset)
        return self.for_rule(Topic.REJECTED, rejected)

    def commit(self, writes: list[Write], positions: Mapping[int, int]) -> None:
        """After an exception the outcome may be unknown, so only a new writer can go on."""
        patience_s = KEEP_ALIVE_S if positions == self._committed else _EMPTY_COMMIT_S
        if not writes and time.monotonic() - self._committed_s < patience_s:
            return
        producer = self._producer
        offsets = [TopicPartition(self._source, at, offset) for at, offset in positions.items()]
        try:
            producer.begin_transaction()
            self._produce(writes)
            producer.send_offsets_to_transaction(offsets, self._group, REQUEST_S)
            producer.commit_transaction(REQUEST_S)
        except KafkaException as error:
            # Left open, the transaction would hold up the topics' readers until it timed out.
            with contextlib.suppress(KafkaException):
                producer.abort_transaction(2)
            raise self._failure(error.args[0]) from error
        self._committed, self._committed_s = positions, time.monotonic()

    def _produce(self, writes: Iterable[Write]) -> None:
        produce = self._producer.produce
        for topic, record in writes:
            # A full queue drains or fails within the transaction's time-out.
            while True:
                try:
                    headers: Any = record.headers or None
                    produce(
                        topic, record.value, record.key, record.partition, timestamp=record.time_ms, headers=headers
                    )
                    break
                except BufferError:
                    self._producer.poll(0.05)

    def _failure(self, error: KafkaError) -> Exception:
        if error.code() == KafkaError.MSG_SIZE_TOO_LARGE:
            return GateError(f"a record is too large for its topic: raise max.message.bytes there ({error.str()})")
        return self._cluster.failure(f"copy from {self._source}", error)
