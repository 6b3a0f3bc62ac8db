"""Whole Kafka records, headers included, from a topic that is not one of Holdback's."""

import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME, KafkaError, KafkaException, TopicPartition

from ...streams.bus import DeliveryError, PositionLost
from ...streams.kafka.cluster import REQUEST_S, Cluster
from .payload import Record, RecordPointer, checksum

_FETCH_RECORDS = 5000
_OUT_OF_RANGE = (KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE)
_PASSING = (KafkaError._TRANSPORT, KafkaError._TIMED_OUT)


class RawRecord(NamedTuple):
    offset: int
    record: Record
    stamped_by_broker: bool
    whole: bool
    """False if its headers could not be read."""


class RawReader:
    def __init__(self, cluster: Cluster, topic: str, group: str = "reader") -> None:
        self.cluster, self.topic, self._group = cluster, topic, f"{cluster.prefix}.{group}"
        # A resumed or reassigned partition waits for the fetch that is under way.
        self.consumer = cluster.consumer(group, {"fetch.wait.max.ms": 100})
        self.ends: dict[int, int] = {}
        """Where each partition was last seen to end, which may be past offsets that hold no record."""

    def committed(self, partitions: Iterable[int]) -> dict[int, int]:
        try:
            saved = self.consumer.committed(self._named(partitions), REQUEST_S)
            if errors := [at.error for at in saved if at.error]:
                raise KafkaException(errors[0])
        except KafkaException as error:
            raise self.cluster.failure(f"find the position of group {self._group}", error.args[0]) from error
        return {at.partition: at.offset for at in saved if at.offset >= 0}

    def assign(self, starts: Mapping[int, int]) -> None:
        self.ends = {}
        self.consumer.assign([TopicPartition(self.topic, partition, start) for partition, start in starts.items()])

    def set_paused(self, partition: int, paused: bool) -> None:
        (self.consumer.pause if paused else self.consumer.resume)(self._named([partition]))

    def fetch(self, timeout_s: float) -> list[RawRecord]:
        try:
            messages = self.consumer.consume(_FETCH_RECORDS, 0) or self.consumer.consume(1, timeout_s)
        except KafkaException as error:
            raise self.cluster.failure(f"read {self.topic}", error.args[0]) from error
        fetched = []
        for message in messages:
            if message.error() is None:
                fetched.append(_whole(message))
            else:
                self._note(message)
        return fetched

    def look_up(self, place: RecordPointer) -> Record | None:
        """The record, unless retention or compaction has removed it."""
        self.assign({place.partition: place.offset})
        deadline = time.monotonic() + 4 * REQUEST_S
        try:
            while time.monotonic() < deadline:
                for found in self.fetch(0.2):
                    return found.record if checksum(found.record) == place.checksum else None
                if self.ends:
                    return None
        except PositionLost:
            return None
        finally:
            self.consumer.unassign()
        raise DeliveryError(f"could not read offset {place.offset} in partition {place.partition} of {self.topic}")

    def scan(self, partition: int, since_ms: int, reach: int) -> Iterator[Record]:
        """The records from `reach` offsets before that time to the present end."""
        first, end = self.cluster.watermark_offsets(self.topic, [partition])[partition]
        try:
            [since] = self.consumer.offsets_for_times([TopicPartition(self.topic, partition, since_ms)], REQUEST_S)
        except KafkaException as error:
            raise self.cluster.failure(f"read {self.topic}", error.args[0]) from error
        position = max(first, since.offset - reach) if since.offset >= 0 else end
        self.assign({partition: position})
        heard_s = time.monotonic()
        try:
            while position < end and not self.ends:
                if time.monotonic() - heard_s > 4 * REQUEST_S:
                    raise DeliveryError(f"could not read offset {position} in partition {partition} of {self.topic}")
                for found in self.fetch(0.2):
                    position, heard_s = found.offset + 1, time.monotonic()
                    yield found.record
        finally:
            self.consumer.unassign()

    def close(self) -> None:
        self.consumer.close()

    def _named(self, partitions: Iterable[int]) -> list[TopicPartition]:
        return [TopicPartition(self.topic, partition) for partition in partitions]

    def _note(self, event: Any) -> None:
        error = event.error()
        if error.code() == KafkaError._PARTITION_EOF:
            self.ends[event.partition()] = event.offset()
        elif error.code() in _OUT_OF_RANGE:
            raise PositionLost(
                f"partition {event.partition()} of {self.topic} no longer has the next record to read: "
                "retention has removed it, or the topic was made afresh"
            )
        elif error.code() not in _PASSING:
            raise self.cluster.failure(f"read {self.topic}", error)


def _whole(message: Any) -> RawRecord:
    clock, time_ms = message.timestamp()
    try:
        headers, whole = message.headers() or [], True
    except (UnicodeDecodeError, SystemError):  # a name that is not UTF-8, which Kafka's protocol forbids
        headers, whole = [], False
    record = Record(message.partition(), max(time_ms, 0), message.key(), message.value(), headers)
    return RawRecord(message.offset(), record, clock == TIMESTAMP_LOG_APPEND_TIME, whole)
