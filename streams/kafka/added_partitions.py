"""Noticing that partitions were added to the topics, before any task starts on one of them with no state."""

import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, KafkaError, TopicPartition

from ...schemas.topics import partition_for
from ...tables.errors import PartitionsChanged
from ...tables.header import HEADER_KEY, decode_header
from ..bus import DeliveryError
from .cluster import REQUEST_S, Cluster


def refuse_added_partitions(cluster: Cluster, changelogs: Collection[str], count: int) -> None:
    """Every task that starts writes to its changelog. So the changelogs are read only if some partitions are empty."""
    ends = {
        (name, partition): end
        for name in changelogs
        for partition, (_, end) in cluster.watermark_offsets(name, range(count), committed=False).items()
    }
    if all(ends.values()) or not any(ends.values()):
        return
    for partition, key, value in _rows(cluster, {at: end for at, end in ends.items() if end}):
        if key == HEADER_KEY and (written_with := decode_header(value).partitions):
            if written_with != count:
                raise PartitionsChanged(written_with, count)
            return
        # Format 1 does not record the count. There, a rule or tenant that no longer belongs where it is shows a change.
        if key[:1].isalpha() and partition_for(key[1:].partition(b"\xff")[0].decode(), count) != partition:
            raise PartitionsChanged(1 + max(partition for (_, partition), end in ends.items() if end), count)


def _rows(cluster: Cluster, ends: Mapping[tuple[str, int], int]) -> Iterator[tuple[int, bytes, bytes]]:
    unread = set(ends)
    with closing(cluster.consumer("reader", {})) as consumer:
        consumer.assign([TopicPartition(name, partition, OFFSET_BEGINNING) for name, partition in unread])
        deadline = time.monotonic() + REQUEST_S
        while unread:
            if time.monotonic() > deadline:
                raise DeliveryError(f"the changelogs on Kafka at {cluster.brokers} could not be read")
            for message in consumer.consume(1000, 0.05):
                deadline, partition, error = time.monotonic() + REQUEST_S, message.partition() or 0, message.error()
                if error is not None and error.code() != KafkaError._PARTITION_EOF:
                    raise cluster.failure("read the changelogs", error)
                if error is not None:
                    unread.discard((message.topic() or "", partition))
                elif (key := message.key()) and (value := message.value()):
                    yield partition, key, value
