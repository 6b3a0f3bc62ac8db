"""This member's share of a channel's work, and how far its group may therefore commit."""

import heapq
import time
from collections import OrderedDict
from collections.abc import Container
from dataclasses import dataclass
from itertools import islice

from ...schemas.codec import decode_outcome
from ...schemas.notice_outcomes import DeliveryRecall
from ...schemas.topics import Topic
from ...streams.bus import Bus
from ...streams.messages import Message
from ..runtime.offsets import group_name
from ..runtime.sink import poll_group
from .envelope import Key, read_envelope

MAX_ENTRIES = 50_000

_COMMIT_EVERY_S = 1
_HEARTBEAT_S = 1
_LEFT_THE_QUEUE = frozenset({"delivery.granted", "delivery.sent", "delivery.failed", "delivery.cancelled"})


@dataclass(slots=True)
class Entry:
    partition: int
    offset: int
    recall: DeliveryRecall | None = None
    failures: int = 0


class Backlog:
    """The group's position never passes an entry, so whoever reads on from there finds all that was not done.

    A queued delivery is done once its claim is durable: from then on the processor's timers see it through. A recall
    has no such timer, and is done only when the provider has taken it.
    """

    def __init__(self, bus: Bus, channel: str) -> None:
        self._bus, self._channel = bus, channel
        self._reader = bus.join(Topic.NOTICE_OUTCOMES, group_name("sender", channel))
        self._queued: OrderedDict[Key, Entry] = OrderedDict()
        self._recalls: dict[Key, Entry] = {}
        self._due: list[tuple[float, int, Key]] = []
        self._read: dict[int, int] = {}
        self._committed: dict[int, int] = {}
        self._polled_s = self._committed_s = 0.0

    def read(self, timeout_s: float) -> bool:
        """Read ahead, which also drops what has since been sent or cancelled. True if there may be more."""
        room = MAX_ENTRIES - len(self._queued) - len(self._recalls)
        # A member that never polls loses its partitions, so when full it reads a message a second, up to a limit.
        if room <= -MAX_ENTRIES or (room <= 0 and time.monotonic() < self._polled_s + _HEARTBEAT_S):
            time.sleep(timeout_s)
            return False
        messages = poll_group(self._bus, Topic.NOTICE_OUTCOMES, self._reader, timeout_s, min(max(room, 1), 1000))
        self._polled_s = time.monotonic()
        owned = self._reader.positions()
        for message in messages:
            # A partition that was taken away and given back within one poll is read again from the last commit.
            if message.offset >= self._read.get(message.partition, 0):
                self._note(message)
                self._read[message.partition] = message.offset + 1
        for partition in self._read.keys() - owned.keys():
            self._forget(partition)
        return bool(messages) and room > len(messages)

    def queued(self, limit: int, busy: Container[Key]) -> list[Key]:
        return list(islice((key for key in self._queued if key not in busy), limit))

    def next_recall(self, busy: Container[Key]) -> tuple[Key, DeliveryRecall] | None:
        """A recall that is due. It is not offered again until `put_off`."""
        while self._due and self._due[0][0] <= time.monotonic():
            key = heapq.heappop(self._due)[-1]
            if key not in busy and (entry := self._recalls.get(key)) and entry.recall:
                return key, entry.recall
        return None

    def failed(self, key: Key) -> int:
        """Count a failure of a recall, and give the count."""
        if (entry := self._recalls.get(key)) is None:
            return 1
        entry.failures += 1
        return entry.failures

    def put_off(self, key: Key, wait_s: float) -> None:
        if entry := self._recalls.get(key):
            heapq.heappush(self._due, (time.monotonic() + wait_s, entry.offset, key))

    def done(self, key: Key) -> None:
        (self._recalls if key.recall else self._queued).pop(key, None)

    def commit(self, *, now: bool = False) -> None:
        if not now and time.monotonic() < self._committed_s + _COMMIT_EVERY_S:
            return
        safe = self._reader.positions()
        for entries in (self._queued, self._recalls):
            for entry in entries.values():
                safe[entry.partition] = min(safe[entry.partition], entry.offset)
        if safe != self._committed:
            self._reader.commit(safe)
            self._committed = safe
        self._committed_s = time.monotonic()

    def close(self) -> None:
        self._reader.close()

    def _note(self, message: Message) -> None:
        envelope = read_envelope(message.value)
        if envelope.channel != self._channel:
            return
        if envelope.type == "delivery.queued":
            self._queued.setdefault(envelope.key, Entry(message.partition, message.offset))
        elif envelope.type in _LEFT_THE_QUEUE:
            self._queued.pop(envelope.key, None)
        elif envelope.type == "delivery.recall":
            recall = decode_outcome(message.topic, message.value)
            assert isinstance(recall, DeliveryRecall)
            key = envelope.key._replace(recall=True, handle=recall.handle or "")
            if key not in self._recalls:
                self._recalls[key] = Entry(message.partition, message.offset, recall)
                self.put_off(key, 0)

    def _forget(self, partition: int) -> None:
        del self._read[partition]
        self._committed = {}
        for entries in (self._queued, self._recalls):
            for key in [key for key, entry in entries.items() if entry.partition == partition]:
                del entries[key]
        self._due = sorted(due for due in self._due if due[-1] in self._recalls)
