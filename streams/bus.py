"""Holdback's topics as a client sees them, whether they live on Kafka, in the embedded log or behind HTTP."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from ..schemas.topics import Topic
from .messages import Message


class DeliveryError(Exception):
    """The log could not be reached, or did not acknowledge. What was sent may or may not have been appended."""


class PositionLost(Exception):
    """Retention has removed messages that this reader had not read."""


class GroupPartition(NamedTuple):
    group: str
    topic: Topic
    partition: int


class Reader(Protocol):
    """Committed messages of one topic, in order within each partition. For one thread."""

    def poll(self, timeout_s: float, limit: int = 1000) -> list[Message]:
        """What has arrived, waiting up to `timeout_s` only if nothing has."""

    def positions(self) -> dict[int, int]:
        """The next offset to read on each partition, past any offsets that hold no message."""

    def commit(self, positions: Mapping[int, int] | None = None) -> None:
        """Save where the reader's group resumes: by default, after all that was polled."""

    def close(self) -> None: ...


class Bus(Protocol):
    """Safe to share between threads."""

    @property
    def partitions(self) -> int: ...

    def append(self, topic: Topic, messages: Sequence[tuple[bytes, bytes]]) -> None:
        """Append keys and values in order, each on its key's partition. Returns once all are durable."""

    def watermark_offsets(self, topic: Topic) -> dict[int, tuple[int, int]]:
        """For each partition, its first offset and the offset at which committed messages end."""

    def read(
        self,
        topic: Topic,
        *,
        partitions: Sequence[int] | None = None,
        start: Mapping[int, int] | None = None,
        group: str | None = None,
    ) -> Reader:
        """Read these partitions (default: all), each from `start`, else the group's position, else its beginning."""
        chosen = range(self.partitions) if partitions is None else partitions
        return self.assign(topic, {partition: (start or {}).get(partition) for partition in chosen}, group)

    def assign(self, topic: Topic, starts: Mapping[int, int | None], group: str | None) -> Reader: ...

    def join(self, topic: Topic, group: str) -> Reader:
        """Share a topic's partitions with the group's other members, resuming where the group last committed."""

    def close(self) -> None: ...


class DirectBus(Bus, Protocol):
    """A bus straight to the log, which can also reach a group's offset without opening a reader for that group."""

    def committed_offset(self, at: GroupPartition) -> int | None: ...

    def commit_offsets(self, offsets: Mapping[GroupPartition, int]) -> None:
        """Only for groups that have no members, which those of `read` never have."""
