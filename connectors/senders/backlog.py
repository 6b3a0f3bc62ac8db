"""This member's share of a channel's work, and how far its group may therefore commit."""

import time
from collections.abc import Container

from ...schemas.codec import decode_outcome
from ...schemas.notice_outcomes import DeliveryRecall
from ...schemas.topics import Topic
from ...streams.bus import Bus, Reader
from ...streams.messages import Message
from ..runtime.offsets import group_name
from ..runtime.sink import poll_group
from .envelope import Key, read_envelope
from .queues import Entry, Queues

_READ_MESSAGES = 1000
_COMMIT_EVERY_S = 1
_LEFT_THE_QUEUE = frozenset({"delivery.granted", "delivery.sent", "delivery.failed", "delivery.cancelled"})
_RECALLS = frozenset({"delivery.recall", "delivery.recall_if_sent"})
_RECALL_ENDED = frozenset({"recall.done", "recall.failed"})


class Backlog:
    """The group's position never passes an entry, so whoever reads on from there finds all that was not done.

    A queued delivery is done once its claim is durable: from then on the processor's timers see it through. A recall
    has no such timer, and is done only when its result has been reported.

    It always reads to the end, so that no amount of one tenant's work hides a recall or another tenant. What does not
    fit in memory is left in the topic, and a second reader replays it when there is room.
    """

    def __init__(self, bus: Bus, channel: str) -> None:
        self._bus, self._channel = bus, channel
        self._reader = bus.join(Topic.NOTICE_OUTCOMES, group_name("sender", channel))
        self._deliveries, self._recalls = Queues(), Queues()
        self._read: dict[int, int] = {}
        self._replay: Reader | None = None
        self._replaying: set[int] = set()
        self._committed: dict[int, int] = {}
        self._committed_s = 0.0

    def read(self, timeout_s: float) -> bool:
        """Read ahead, which also drops what has since been sent or cancelled. True if there may be more."""
        self._start_replay()
        wait_s = 0 if self._replaying else timeout_s
        messages = poll_group(self._bus, Topic.NOTICE_OUTCOMES, self._reader, wait_s, _READ_MESSAGES)
        for message in messages:
            # A partition that was taken away and given back within one poll is read again from the last commit.
            if message.offset >= self._read.get(message.partition, 0):
                self._note(message, replayed=False)
                self._read[message.partition] = message.offset + 1
        for partition in self._read.keys() - self._reader.positions().keys():
            self._forget(partition)
        return self._continue_replay(0 if messages else timeout_s) or bool(messages)

    def next_deliveries(self, limit: int, busy: Container[Key], but_tenants: Container[str] = ()) -> list[Key]:
        """They are not offered again."""
        keys: list[Key] = []
        while len(keys) < limit and (taken := self._deliveries.take(busy, but_tenants)):
            keys.append(taken[0])
        return keys

    def next_recall(self, busy: Container[Key]) -> tuple[Key, DeliveryRecall] | None:
        """A recall that is due. It is not offered again until `put_off`."""
        if (taken := self._recalls.take(busy)) is None:
            return None
        recall = decode_outcome(Topic.NOTICE_OUTCOMES, taken[1].value)
        assert isinstance(recall, DeliveryRecall)
        return taken[0], recall

    def failed(self, key: Key) -> int:
        """Count a failure of a recall, and give the count."""
        if (entry := self._recalls.taken(key)) is None:
            return 1
        entry.failures += 1
        return entry.failures

    def put_off(self, key: Key, wait_s: float) -> None:
        self._recalls.put_off(key, wait_s)

    def done(self, key: Key) -> None:
        (self._recalls if key.recall else self._deliveries).remove(key)

    def commit(self, *, now: bool = False) -> None:
        if not now and time.monotonic() < self._committed_s + _COMMIT_EVERY_S:
            return
        safe = self._reader.positions()
        for queue in (*self._deliveries, *self._recalls):
            safe[queue.partition] = min(safe[queue.partition], queue.first_offset)
        if safe != self._committed:
            self._reader.commit(safe)
            self._committed = safe
        self._committed_s = time.monotonic()

    def close(self) -> None:
        try:
            self._close_replay()
        finally:
            self._reader.close()

    def _note(self, message: Message, *, replayed: bool) -> None:
        envelope, partition, offset = read_envelope(message.value), message.partition, message.offset
        if envelope.channel != self._channel:
            return
        if envelope.type == "delivery.queued":
            self._deliveries.add(envelope.key, partition, Entry(offset, b""), replayed=replayed)
        elif envelope.type in _LEFT_THE_QUEUE:
            self._deliveries.remove(envelope.key, offset)
        elif envelope.type in _RECALLS:
            self._recalls.add(envelope.recall_key, partition, Entry(offset, message.value), replayed=replayed)
        elif envelope.type in _RECALL_ENDED:
            self._recalls.remove(envelope.recall_key, offset)

    def _start_replay(self) -> None:
        if self._replaying:
            return
        starts = self._deliveries.start_refill()
        for partition, offset in self._recalls.start_refill().items():
            starts[partition] = min(offset, starts.get(partition, offset))
        if starts:
            self._replay = self._bus.read(Topic.NOTICE_OUTCOMES, partitions=list(starts), start=starts)
            self._replaying = set(starts)

    def _continue_replay(self, timeout_s: float) -> bool:
        """It goes as far as the group's reader, even once the queues are full, to drop what has been cancelled."""
        if self._replay is None:
            return False
        messages = self._replay.poll(timeout_s, _READ_MESSAGES) if self._replaying else []
        for message in messages:
            if message.partition in self._replaying and message.offset < self._read[message.partition]:
                self._note(message, replayed=True)
        for partition, position in self._replay.positions().items():
            if partition in self._replaying and position >= self._read[partition]:
                self._replaying.remove(partition)
                self._deliveries.end_refill(partition)
                self._recalls.end_refill(partition)
        if not self._replaying:
            self._close_replay()
        return bool(messages)

    def _close_replay(self) -> None:
        if self._replay is not None:
            self._replay.close()
            self._replay = None

    def _forget(self, partition: int) -> None:
        del self._read[partition]
        self._committed = {}
        self._replaying.discard(partition)
        self._deliveries.forget(partition)
        self._recalls.forget(partition)
