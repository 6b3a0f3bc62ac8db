"""A Debezium topic as one stream of interpreted records, in the order in which they were written."""

import time
from collections import deque
from collections.abc import Callable, Mapping

from ...schemas.rejections import InputError
from .meaning import Meaning
from .merge import Item, PartitionMerger, order_of
from .payload import Record
from .reader import RawReader, RawRecord

_BATCH_BYTES = 16 * 1024 * 1024
_HELD_BYTES = 128 * 1024 * 1024
_OVERHEAD_BYTES = 1000
_LOOK_EVERY_S = 0.1

Offsets = Mapping[int, int]


class Watermark:
    """The partitions' end offsets `skew_s` ago and now. Whatever was written before the first lies below the second."""

    def __init__(self, look: Callable[[], Offsets], skew_s: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._look, self._skew_s, self._clock = look, skew_s, clock
        self._samples: deque[tuple[float, Offsets]] = deque()
        self._settled: Offsets = {}
        self._ends: Offsets = {}
        self._next_s = 0.0

    def __call__(self) -> tuple[Offsets, Offsets]:
        if (asked_s := self._clock()) >= self._next_s:
            self._ends = self._look()
            self._samples.append((self._clock() if self._skew_s else asked_s, self._ends))
            self._next_s = self._clock() + _LOOK_EVERY_S
            while self._samples and self._samples[0][0] <= asked_s - self._skew_s:
                self._settled = self._samples.popleft()[1]
        return self._settled, self._ends


class OrderedStream:
    def __init__(
        self,
        reader: RawReader,
        starts: Offsets,
        interpret: Callable[[Record, int], Meaning],
        watermark: Callable[[], tuple[Offsets, Offsets]],
    ) -> None:
        self._reader, self._interpret, self._watermark = reader, interpret, watermark
        self._merge = PartitionMerger(starts)
        self._share_bytes = max(_HELD_BYTES // len(starts), 2 * 1024 * 1024)
        self._paused: set[int] = set()
        self._more = False
        self.positions = self._merge.positions
        reader.assign(starts)

    def poll(self, timeout_s: float = _LOOK_EVERY_S) -> list[Item]:
        merge = self._merge
        for fetched in self._reader.fetch(0 if self._more else timeout_s):
            merge.add(self._item(fetched))
        for partition, end in self._reader.ends.items():
            merge.fetched[partition] = max(end, merge.fetched[partition])
        items, size_bytes = [], 0
        if merge:
            for item in merge.take(*(self._watermark() if len(merge.fetched) > 1 else ({}, {}))):
                items.append(item)
                size_bytes += item.size_bytes
                if size_bytes >= _BATCH_BYTES:
                    break
        self._more = size_bytes >= _BATCH_BYTES
        self._bound_memory()
        return items

    def _item(self, fetched: RawRecord) -> Item:
        offset, record, stamped_by_broker, whole = fetched
        meaning: Meaning | InputError
        try:
            if not whole:
                raise InputError("invalid", "headers: a name is not UTF-8")
            meaning = self._interpret(record, offset)
        except InputError as error:
            meaning = error
        size_bytes = _OVERHEAD_BYTES + len(record.key or b"") + len(record.value or b"")
        for _, value in record.headers:
            size_bytes += len(value or b"")
        return Item(record, offset, meaning, order_of(record, meaning, stamped_by_broker=stamped_by_broker), size_bytes)

    def _bound_memory(self) -> None:
        """A partition that has run ahead of the others waits on the broker."""
        for partition, held_bytes in self._merge.held_bytes.items():
            paused = partition in self._paused
            if held_bytes < self._share_bytes // 2 if paused else held_bytes > self._share_bytes:
                self._paused ^= {partition}
                self._reader.set_paused(partition, not paused)
