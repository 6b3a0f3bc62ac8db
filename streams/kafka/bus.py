"""Holdback's topics on Kafka, for clients."""

import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import Any

from confluent_kafka import (
    OFFSET_INVALID,
    ConsumerGroupTopicPartitions,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)

from ...schemas.topics import DEFAULT_PREFIX, Topic
from ..bus import DeliveryError, DirectBus, GroupPartition, Reader
from .cluster import REQUEST_S, Cluster, DeliveryReports
from .reader import KafkaReader


class KafkaBus(DirectBus):
    def __init__(self, brokers: str, *, prefix: str = DEFAULT_PREFIX, options: Mapping[str, Any] | None = None) -> None:
        """It connects when it is first used. `options` are librdkafka's."""
        self.brokers, self.prefix, self.options = brokers, prefix, dict(options or {})
        self.cluster = Cluster(brokers, prefix, self.options)
        self._counts: dict[str, int] = {}
        self._producer: Producer | None = None
        self._connecting, self._polling = threading.Lock(), threading.Lock()

    @property
    def partitions(self) -> int:
        # A client may be allowed to see only some of the topics, and all have the same count.
        return self._count(next((topic for topic in Topic if topic.named(self.prefix) in self._counts), None))

    def append(self, topic: Topic, messages: Sequence[tuple[bytes, bytes]]) -> None:
        self._count(topic)
        name, producer, deliveries, sent = topic.named(self.prefix), self._shared_producer(), DeliveryReports(), 0
        # Every message is reported within the delivery time-out, so each wait here ends.
        while sent < len(messages) and deliveries.error is None:
            key, value = messages[sent]
            try:
                producer.produce(name, value, key, on_delivery=deliveries)
                sent += 1
            except BufferError:
                with self._polling:
                    producer.poll(0.05)
            except KafkaException as error:
                deliveries.error = error.args[0]
        while deliveries.reported < sent:
            with self._polling:
                try:
                    if deliveries.reported < sent:
                        producer.poll(0.05)
                except KafkaException as error:
                    deliveries.error = error.args[0]
                    break
        if deliveries.error is not None:
            # An idempotent producer does not recover from every failure, and a new one always does.
            self._producer = None
            raise self.cluster.failure(f"append to {name}", deliveries.error)

    def watermark_offsets(self, topic: Topic) -> dict[int, tuple[int, int]]:
        return self.cluster.watermark_offsets(topic.named(self.prefix), range(self._count(topic)))

    def assign(self, topic: Topic, starts: Mapping[int, int | None], group: str | None) -> Reader:
        self._count(topic)
        reader = KafkaReader(self.cluster, topic, group)
        try:
            reader.assign(starts)
        except BaseException:
            reader.close()
            raise
        return reader

    def join(self, topic: Topic, group: str) -> Reader:
        self._count(topic)
        reader = KafkaReader(self.cluster, topic, group)
        reader.subscribe()
        return reader

    def committed_offset(self, at: GroupPartition) -> int | None:
        # `require_stable` waits for a transaction that is committing an offset.
        asked = self.cluster.admin.list_consumer_group_offsets(
            self._group_request(at), require_stable=True, request_timeout=REQUEST_S
        )
        offset = self._group_answer(asked, "read")
        return offset if offset >= 0 else None

    def commit_offsets(self, offsets: Mapping[GroupPartition, int]) -> None:
        # Kafka takes one group in each request, so all are sent before the first answer is awaited.
        alter = self.cluster.admin.alter_consumer_group_offsets
        for asked in [alter(self._group_request(at, offsets[at]), request_timeout=REQUEST_S) for at in offsets]:
            self._group_answer(asked, "commit")

    def close(self) -> None:
        self._producer = None
        self.cluster.close()

    def _group_request(self, at: GroupPartition, offset: int = OFFSET_INVALID) -> list[ConsumerGroupTopicPartitions]:
        partition = TopicPartition(at.topic.named(self.prefix), at.partition, offset)
        return [ConsumerGroupTopicPartitions(f"{self.prefix}.{at.group}", [partition])]

    def _group_answer(self, asked: Mapping[str, "Future[Any]"], verb: str) -> int:
        [(group, future)] = asked.items()
        try:
            [partition] = future.result(REQUEST_S + 1).topic_partitions
            if partition.error:
                raise KafkaException(partition.error)
        except (KafkaException, TimeoutError) as error:
            # An admin client that has seen a group's coordinator go away can wait for it for ever.
            self.cluster.close()
            cause = error.args[0] if error.args else KafkaError(KafkaError._TIMED_OUT)
            raise self.cluster.failure(f"{verb} the offset of group {group}", cause) from error
        return int(partition.offset)

    def _count(self, topic: Topic | None) -> int:
        """The partitions of this topic, or else of any."""
        names = [one.named(self.prefix) for one in ([topic] if topic else Topic)]
        if self._counts.keys().isdisjoint(names):
            _, self._counts = self.cluster.contact()
        for name in names:
            if self._counts.get(name):
                return self._counts[name]
        self._counts = {}
        raise DeliveryError(
            f"Kafka at {self.brokers} has no topic {names[0]}, or hides it from this user: "
            f"check the prefix, or create the topics by starting `holdback serve --brokers {self.brokers}`"
        )

    def _shared_producer(self) -> Producer:
        with self._connecting:
            if (producer := self._producer) is None:
                limits = {"message.timeout.ms": REQUEST_S * 1000, "queue.buffering.max.kbytes": 65_536}
                self._producer = producer = self.cluster.producer(limits)
        return producer
