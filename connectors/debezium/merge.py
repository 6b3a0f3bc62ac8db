"""The partitions of a topic, put back into the order in which Debezium wrote them.

A truncate has no key and lands on any one partition, and the two halves of a primary-key change land on two. Read as
they come, rows loaded after a truncate could be deleted by it.
"""

import heapq
from collections import deque
from collections.abc import Iterable, Iterator, Mapping

import msgspec

from ...schemas.rejections import InputError
from .meaning import Meaning
from .payload import Record

Order = tuple[int, int, int, int]


class Item(msgspec.Struct, gc=False):
    record: Record
    offset: int
    meaning: Meaning | InputError
    order: Order
    size_bytes: int


def order_of(record: Record, meaning: Meaning | InputError, *, stamped_by_broker: bool) -> Order:
    """One thread sends a table's records, so its timestamps give their order, and finer clues settle ties."""
    time_ms = 0 if stamped_by_broker else record.time_ms
    if isinstance(meaning, InputError):
        return time_ms, 0, 0, 0
    if stamped_by_broker and not meaning.made_ns and not meaning.trailer:
        return 0, record.time_ms * 1_000_000, 0, 0
    return time_ms, meaning.made_ns, meaning.lsn, meaning.moved_in - meaning.move


class PartitionMerger:
    def __init__(self, starts: Mapping[int, int]) -> None:
        self._queues: dict[int, deque[Item]] = {partition: deque() for partition in starts}
        self._heads: list[tuple[Order, int]] = []
        self.fetched = dict(starts)
        """For each partition, the offset before which every record has been added."""
        self.held_bytes = dict.fromkeys(starts, 0)

    def __bool__(self) -> bool:
        return bool(self._heads)

    def add(self, item: Item) -> None:
        partition = item.record.partition
        if not self._queues[partition]:
            heapq.heappush(self._heads, (item.order, partition))
        self._queues[partition].append(item)
        self.held_bytes[partition] += item.size_bytes
        self.fetched[partition] = item.offset + 1

    def take(self, settled: Mapping[int, int], ends: Mapping[int, int]) -> Iterator[Item]:
        """The records that nothing can precede any more.

        That is certain while every partition has one waiting. Beyond it, the caller vouches that whatever precedes a
        record below the offsets `settled` lies below the offsets `ends`.
        """
        dry = [partition for partition, queue in self._queues.items() if not queue]
        certain, caught_up = not dry, self._reached(dry, ends)
        while self._heads:
            partition = self._heads[0][1]
            queue = self._queues[partition]
            if not (certain or (caught_up and queue[0].offset < settled.get(partition, 0))):
                return
            item = queue.popleft()
            self.held_bytes[partition] -= item.size_bytes
            if queue:
                heapq.heapreplace(self._heads, (queue[0].order, partition))
            else:
                heapq.heappop(self._heads)
                certain, caught_up = False, caught_up and self._reached([partition], ends)
            yield item

    def positions(self) -> dict[int, int]:
        """Where to resume so as to read again just what has not been taken."""
        return {at: queue[0].offset if queue else self.fetched[at] for at, queue in self._queues.items()}

    def _reached(self, partitions: Iterable[int], ends: Mapping[int, int]) -> bool:
        return all(self.fetched[partition] >= ends.get(partition, 0) for partition in partitions)
