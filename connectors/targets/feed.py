"""One rule's record outcomes, in order."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Final

import msgspec
from msgspec import Raw

from ...schemas.jsontext import NULL
from ...schemas.topics import Topic, partition_for
from ...streams.bus import Bus, Reader

UPSERTS: Final = frozenset({"created", "updated", "restored"})
FOR_TARGETS: Final = UPSERTS | {"withdrawn", "purged", "merged"}


class TargetError(Exception):
    """The target cannot go on. The message says why, and holds no secret."""


class Outcome(msgspec.Struct, gc=False):
    """The fields that a target acts on, with the message that they came from."""

    type: str
    seq: int
    at: str
    id: str = ""
    data: Raw = NULL
    remote_id: str | None = None
    survivor: str | None = None
    offset: int = 0
    value: bytes = b""


_decode = msgspec.json.Decoder(Outcome).decode


class Feed:
    def __init__(
        self, reader: Reader, rule: str, partition: int, span: tuple[int, int], batch: int, *, lost_from: int | None
    ) -> None:
        self.lost_from = lost_from
        """The group's position, if retention has removed the messages there."""
        self._reader = reader
        self._partition = partition
        self._key = rule.encode()
        self._first, self._end = span
        self._batch = batch
        self._saved: int | None = None

    @property
    def left(self) -> int:
        """How many offsets remain of those that the topic had when the feed was opened."""
        return max(0, self._end - self._reader.positions().get(self._partition, self._first))

    def poll(self, timeout_s: float) -> list[Outcome]:
        outcomes = []
        for message in self._reader.poll(timeout_s, self._batch):
            if message.key == self._key:
                outcome = _decode(message.value)
                outcome.offset, outcome.value = message.offset, message.value
                outcomes.append(outcome)
        return outcomes

    def save(self, through: Outcome | None = None) -> None:
        """Move the group's position past this outcome, or past all that was polled."""
        offset = through.offset + 1 if through else self._reader.positions().get(self._partition)
        if offset is not None and offset != self._saved:
            self._reader.commit({self._partition: offset})
            self._saved = offset


@contextmanager
def open_feed(
    bus: Bus,
    rule: str,
    group: str,
    *,
    topic: Topic = Topic.RECORD_OUTCOMES,
    batch: int = 5000,
    start: int | None = None,
) -> Iterator[Feed]:
    """From `start`, else from the group's position, or if retention has passed that, from the first that is left."""
    partition = partition_for(rule, bus.partitions)
    span = bus.watermark_offsets(topic)[partition]
    reader = bus.read(topic, partitions=[partition], start=None if start is None else {partition: start}, group=group)
    position = reader.positions().get(partition, span[0])
    if overtaken := position < span[0]:
        reader.close()
        reader = bus.read(topic, partitions=[partition], start={partition: span[0]}, group=group)
    with closing(reader):
        yield Feed(reader, rule, partition, span, batch, lost_from=position if overtaken else None)
