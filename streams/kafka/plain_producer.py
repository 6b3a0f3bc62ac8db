"""The two things that a worker appends outside any transaction: owner records and ticks."""

import time

from .cluster import Cluster, DeliveryReports

_DELIVERY_MS = 10_000


class PlainProducer:
    """Shared by a worker's tasks. librdkafka's producer holds no lock while it waits."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._producer = cluster.producer({"message.timeout.ms": _DELIVERY_MS, "linger.ms": 0})

    def send(self, topic: str, partition: int, key: bytes | None, value: bytes) -> DeliveryReports:
        delivery = DeliveryReports()
        self._producer.produce(topic, value, key, partition, on_delivery=delivery)
        return delivery

    def offset(self, delivery: DeliveryReports, doing: str) -> int | None:
        """The message's offset, or None until it is acknowledged."""
        if delivery.last is None:
            self._producer.poll(0)
        # `last` is read first: another thread's poll sets `error` before it.
        message = delivery.last
        if delivery.error is not None:
            raise self._cluster.failure(doing, delivery.error)
        return None if message is None else int(message.offset())

    def append(self, topic: str, partition: int, key: bytes, value: bytes) -> int:
        delivery = self.send(topic, partition, key, value)
        while (offset := self.offset(delivery, f"append to {topic}")) is None:
            time.sleep(0.005)
        return offset

    def close(self) -> None:
        self._producer.purge(blocking=False)
        del self._producer
