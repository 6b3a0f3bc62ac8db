"""The embedded log as its clients see it."""

import threading
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence

from ...schemas.limits import MAX_MESSAGE_BYTES
from ...schemas.topics import Topic, partition_for
from ...tables.errors import StateError
from ..bus import DeliveryError, DirectBus, GroupPartition, Reader
from ..messages import Message
from . import layout
from .layout import TopicPartition
from .log import POLL_BYTES, Appends, Log


class EmbeddedBus(DirectBus):
    def __init__(self, log: Log) -> None:
        self._log = log
        self._groups: defaultdict[tuple[Topic, str], list[_Member]] = defaultdict(list)

    @property
    def partitions(self) -> int:
        return self._log.partitions

    def append(self, topic: Topic, messages: Sequence[tuple[bytes, bytes]]) -> None:
        appends: defaultdict[TopicPartition, list[tuple[bytes | None, bytes]]] = defaultdict(list)
        for key, value in messages:
            if len(key) + len(value) > MAX_MESSAGE_BYTES:
                raise DeliveryError(f"a message for {topic} is larger than {MAX_MESSAGE_BYTES} bytes")
            appends[topic, partition_for(key.decode(errors="replace"), self.partitions)].append((key, value))
        if appends:
            self._commit(appends, [])

    def watermark_offsets(self, topic: Topic) -> dict[int, tuple[int, int]]:
        spans = (self._log.spans[topic, partition] for partition in range(self.partitions))
        return {partition: (span.first, span.end) for partition, span in enumerate(spans)}

    def assign(self, topic: Topic, starts: Mapping[int, int | None], group: str | None) -> Reader:
        reader = _Reader(self, topic, group)
        for partition, start in starts.items():
            reader.assign(partition, start)
        return reader

    def join(self, topic: Topic, group: str) -> Reader:
        return _Member(self, topic, group, self._groups[topic, group])

    def committed_offset(self, at: GroupPartition) -> int | None:
        return self._log.group_position((at.topic, at.partition), at.group)

    def commit_offsets(self, offsets: Mapping[GroupPartition, int]) -> None:
        """Offsets never expire here, and each write syncs the disk, so only those that have moved are written."""
        moved = [
            (layout.group_key((at.topic, at.partition), at.group), offset.to_bytes(8))
            for at, offset in offsets.items()
            if self.committed_offset(at) != offset
        ]
        if moved:
            self._commit({}, moved)

    def close(self) -> None:
        """The runtime owns the log."""

    def _commit(self, appends: Appends, writes: Sequence[tuple[bytes, bytes]]) -> None:
        try:
            self._log.commit(appends, writes)
        except StateError as error:
            raise DeliveryError(str(error)) from error


class _Reader:
    def __init__(self, bus: EmbeddedBus, topic: Topic, group: str | None) -> None:
        self.woken = threading.Event()
        self._bus, self._log, self._topic, self._group = bus, bus._log, topic, group
        self._positions: dict[int, int] = {}

    def assign(self, partition: int, offset: int | None = None) -> None:
        tp = self._topic, partition
        if offset is None and self._group is not None:
            offset = self._log.group_position(tp, self._group)
        self._positions[partition] = self._log.spans[tp].first if offset is None else offset

    def poll(self, timeout_s: float, limit: int = 1000) -> list[Message]:
        deadline = time.monotonic() + timeout_s
        with self._log.watch([(self._topic, partition) for partition in range(self._log.partitions)], self.woken):
            while True:
                self.woken.clear()
                if (found := self._read(limit)) or (left_s := deadline - time.monotonic()) <= 0:
                    return found
                self.woken.wait(left_s)

    def positions(self) -> dict[int, int]:
        return dict(self._positions)

    def commit(self, positions: Mapping[int, int] | None = None) -> None:
        if self._group is None:
            raise ValueError("a reader with no group has nowhere to save its positions")
        wanted = self._positions if positions is None else positions
        self._bus.commit_offsets({GroupPartition(self._group, self._topic, at): wanted[at] for at in wanted})

    def close(self) -> None:
        pass

    def _read(self, limit: int) -> list[Message]:
        found: list[Message] = []
        size = 0
        moved = {}
        for partition, offset in self._positions.items():
            if messages := self._log.read((self._topic, partition), offset, limit - len(found), POLL_BYTES - size):
                moved[partition] = messages[-1].offset + 1
                found += messages
                size += sum(len(message.value) for message in messages)
        # Those just served go last, so that a busy partition starves no other.
        self._positions = {at: offset for at, offset in self._positions.items() if at not in moved} | moved
        return found


class _Member(_Reader):
    """Takes every nth partition. A partition moves only when its holder polls again, and so has finished with it."""

    def __init__(self, bus: EmbeddedBus, topic: Topic, group: str, members: list["_Member"]) -> None:
        super().__init__(bus, topic, group)
        self._members = members
        with self._log.store.lock:
            members.append(self)
            self._wake_all()

    def commit(self, positions: Mapping[int, int] | None = None) -> None:
        super().commit(positions and {at: offset for at, offset in positions.items() if at in self._positions})

    def close(self) -> None:
        with self._log.store.lock:
            if self in self._members:
                self._members.remove(self)
                self._positions = {}
                self._wake_all()

    def _read(self, limit: int) -> list[Message]:
        with self._log.store.lock:
            share = range(self._members.index(self), self._log.partitions, len(self._members))
            if surplus := self._positions.keys() - share:
                for partition in surplus:
                    del self._positions[partition]
                self._wake_all()
            for partition in share:
                if not any(partition in member._positions for member in self._members):
                    self.assign(partition)
            return super()._read(limit)

    def _wake_all(self) -> None:
        for member in self._members:
            member.woken.set()
