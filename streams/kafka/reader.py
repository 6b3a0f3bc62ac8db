"""Committed messages from Kafka, with a position that moves past markers and aborted batches."""

import time
from collections.abc import Mapping
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, TIMESTAMP_LOG_APPEND_TIME, KafkaError, KafkaException, TopicPartition

from ...schemas.topics import INPUTS, Topic
from ..bus import PositionLost
from ..clock import wall_ms
from ..messages import Message
from .cluster import REQUEST_S, Cluster

_TRANSIENT = (KafkaError._MAX_POLL_EXCEEDED, KafkaError._TRANSPORT, KafkaError._TIMED_OUT)
_MOVED = (
    KafkaError.REBALANCE_IN_PROGRESS,
    KafkaError.ILLEGAL_GENERATION,
    KafkaError.UNKNOWN_MEMBER_ID,
    KafkaError._ASSIGNMENT_LOST,
)
_SESSION = {"session.timeout.ms": 10_000, "heartbeat.interval.ms": 1000}


class KafkaReader:
    def __init__(self, cluster: Cluster, topic: Topic, group: str | None) -> None:
        """Follow this with `assign` or `subscribe`."""
        self.consumer = cluster.consumer(group or "reader", _SESSION)
        self._cluster, self._topic, self._group = cluster, topic, group
        self._name = topic.named(cluster.prefix)
        self._positions: dict[int, int] = {}
        self._subscribed = self._closed = False

    def assign(self, starts: Mapping[int, int | None]) -> None:
        """Read each partition from its start; without one, from the group's position, else from its beginning."""
        known = {partition: start for partition, start in starts.items() if start is not None}
        if self._group is not None and (unknown := starts.keys() - known.keys()):
            try:
                saved = self.consumer.committed([TopicPartition(self._name, at) for at in unknown], REQUEST_S)
            except KafkaException as error:
                raise self._cluster.failure(f"find the position of group {self._group}", error.args[0]) from error
            known |= {at.partition: at.offset for at in saved if at.offset >= 0}
        offsets = self._cluster.watermark_offsets(self._name, starts.keys() - known.keys())
        self._positions = known | {partition: first for partition, (first, _) in offsets.items()}
        self.consumer.assign([TopicPartition(self._name, at, known.get(at, OFFSET_BEGINNING)) for at in starts])

    def subscribe(self) -> None:
        def assigned(_: object, partitions: list[TopicPartition]) -> None:
            self.assign(dict.fromkeys(at.partition for at in partitions))

        self._subscribed = True
        self.consumer.subscribe([self._name], on_assign=assigned, on_revoke=lambda *_: self._positions.clear())

    def poll(self, timeout_s: float, limit: int = 1000) -> list[Message]:
        deadline = time.monotonic() + timeout_s
        while not (messages := self.fetch(max(0, deadline - time.monotonic()), limit)) and time.monotonic() < deadline:
            pass
        return messages

    def fetch(self, timeout_s: float, limit: int) -> list[Message]:
        """`poll`, except that it also returns when only the position has moved."""
        try:
            # `consume` would wait out its time-out for a full batch. It counts whole milliseconds, so less would spin.
            fetched = self.consumer.consume(1, max(timeout_s, 0.001)) if timeout_s else []
            if len(fetched) < limit and (fetched or not timeout_s):
                fetched += self.consumer.consume(limit - len(fetched), 0)
        except KafkaException as error:
            raise self._cluster.failure(f"read {self._name}", error.args[0]) from error
        return self._messages(fetched)

    def positions(self) -> dict[int, int]:
        return dict(self._positions)

    def commit(self, positions: Mapping[int, int] | None = None) -> None:
        if self._group is None:
            raise ValueError("this reader has no group to commit to")
        offsets = [
            TopicPartition(self._name, partition, offset)
            for partition, offset in (self._positions if positions is None else positions).items()
            if partition in self._positions or not self._subscribed
        ]
        try:
            if offsets:
                self.consumer.commit(offsets=offsets, asynchronous=False)
        except KafkaException as error:
            # A partition that has moved is read again by its new owner, from the last commit.
            if not (self._subscribed and error.args[0].code() in _MOVED):
                raise self._cluster.failure(f"save a position in {self._name}", error.args[0]) from error

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self.consumer.close()

    def _messages(self, fetched: list[Any]) -> list[Message]:
        topic, positions, new = self._topic, self._positions, tuple.__new__
        # An input can hold events from before its timestamp type was put right. A producer's clock must not count.
        trusted, now_ms = topic not in INPUTS, wall_ms()
        messages, last_offsets = [], {}
        for one in fetched:
            if one.error() is None:
                kind, time_ms = one.timestamp()
                time_ms = time_ms if kind == TIMESTAMP_LOG_APPEND_TIME or trusted else now_ms
                partition = one.partition()
                last_offsets[partition] = offset = one.offset()
                messages.append(new(Message, (topic, partition, offset, time_ms, one.key(), one.value() or b"")))
        ends = {partition: offset + 1 for partition, offset in last_offsets.items()}
        if len(messages) < len(fetched):
            for one in fetched:
                if (error := one.error()) is None or error.code() in _TRANSIENT:
                    continue
                if error.code() != KafkaError._PARTITION_EOF:
                    raise self._failure(one.partition(), error)
                ends[one.partition()] = max(one.offset(), ends.get(one.partition(), 0))
        for partition, end in ends.items():
            if partition in positions:
                positions[partition] = max(end, positions[partition])
        return messages

    def _failure(self, partition: int, error: KafkaError) -> Exception:
        if error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE):
            offset = self._positions.get(partition)
            return PositionLost(f"partition {partition} of {self._name} no longer has offset {offset}")
        return self._cluster.failure(f"read {self._name}", error)
