"""What a backup needs of the deployment that it reads, and a load of the one that it fills."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, Protocol

from ...schemas.topics import Side, Topic
from ...streams.bus import Bus, DeliveryError
from ...streams.messages import Message
from ...tables.store import Store
from .groups import Gate, Group

_STALLED_S = 30

Windows = Mapping[int, tuple[int, int]]
"""For each partition, a first offset and the offset after the last."""


class ShowProgress(Protocol):
    def __call__(self, doing: str, fraction: float | None = None) -> None: ...


class StoppedDeployment(Protocol):
    """A deployment that no worker is running. Nothing in it is changed."""

    bus: Bus
    partitions: int
    """How many hold state, or could."""
    cluster_id: str | None

    def copy_state(self, side: Side, partition: int, folder: Path) -> Store:
        """A copy in `folder`, for the caller to change and close."""

    def groups(self) -> tuple[list[Group], list[Gate]]: ...

    def appended(self, topic: Topic) -> Windows:
        """`Bus.watermark_offsets`, but also past an open transaction and whatever that holds up."""

    def check_unchanged(self) -> None:
        """Raises `SetupError` if a worker has run since it was opened."""


class NewMessage(NamedTuple):
    partition: int
    time_ms: int | None
    """None for the present."""
    key: bytes | None
    value: bytes


class Destination(Protocol):
    """A deployment that was empty when it was opened."""

    partitions: int

    def write_rows(self, side: Side, rows: Iterable[tuple[int, bytes, bytes]]) -> None:
        """Each is a partition, a key and a value."""

    def append(self, topic: Topic, messages: Sequence[NewMessage]) -> None: ...

    def commit_groups(self, groups: Iterable[Group], gates: Iterable[Gate]) -> None: ...

    def flush(self) -> None:
        """Returns once all that was written is durable."""

    def check_alone(self) -> None:
        """Raises `SetupError` if a worker got in before the first rows."""


def read_windows(bus: Bus, topic: Topic, windows: Windows, progress: ShowProgress) -> Iterator[Message]:
    ends = {partition: end for partition, (first, end) in windows.items() if first < end}
    if not ends:
        return
    starts = {partition: windows[partition][0] for partition in ends}
    left = total = sum(ends.values()) - sum(starts.values())
    with closing(bus.read(topic, partitions=list(ends), start=starts)) as reader:
        deadline = time.monotonic() + _STALLED_S
        while left:
            yield from (message for message in reader.poll(0.05, 2000) if message.offset < ends[message.partition])
            before, left = left, sum(max(0, ends[partition] - at) for partition, at in reader.positions().items())
            if left < before:
                deadline = time.monotonic() + _STALLED_S
            elif time.monotonic() > deadline:
                raise DeliveryError(f"the topic {topic} could not be read to its end")
            progress(f"Reading {topic}", 1 - left / total)


def scan(store: Store, start: bytes, end: bytes = b"\xff") -> Iterator[list[tuple[bytes, bytes]]]:
    """The rows between two keys, a page at a time."""
    while page := store.scan(start, end, 2000):
        yield page
        start = page[-1][0] + b"\0"
