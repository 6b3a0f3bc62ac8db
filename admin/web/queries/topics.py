"""Reading a stretch of a topic, and paging through one from its end without keeping anything between requests."""

import heapq
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from itertools import islice

from ....schemas.topics import Topic
from ....streams.bus import Bus, PositionLost
from ....streams.messages import Message
from ..problems import invalid, unavailable

_READ_S = 10
_MAX_OFFSETS = 40_000
"""How far back one request looks, over all partitions."""
_MIN_WINDOW = 64


def read_between(bus: Bus, topic: Topic, windows: Mapping[int, tuple[int, int]]) -> Iterator[Message]:
    """The messages in each partition's `[start, end)`. No `end` may be past the partition's own end."""
    ends = {partition: end for partition, (start, end) in windows.items() if start < end}
    if not ends:
        return
    reader = bus.read(topic, partitions=list(ends), start={partition: windows[partition][0] for partition in ends})
    deadline = time.monotonic() + _READ_S
    try:
        while any(reader.positions().get(partition, -1) < end for partition, end in ends.items()):
            if time.monotonic() > deadline:
                raise unavailable(f"the {topic} topic is still being read: try again shortly")
            yield from (message for message in reader.poll(0.02, 200) if message.offset < ends[message.partition])
    except PositionLost:
        raise unavailable(f"retention trimmed the {topic} topic while it was being read: try again") from None
    finally:
        reader.close()


def read_backwards(
    bus: Bus, topic: Topic, wanted: Callable[[Message], bool], *, partition: int | None, cursor: str | None, limit: int
) -> tuple[list[Message], str | None]:
    """Up to `limit` wanted messages before the cursor, the newest first, and the cursor for those before them."""
    spans = {at: span for at, span in sorted(bus.watermark_offsets(topic).items()) if partition in (None, at)}
    reached = {at: end for at, (_, end) in spans.items()}
    if cursor is not None:
        reached = {at: min(reached[at], offset) for at, offset in zip(spans, _offsets(cursor, len(spans)), strict=True)}
    # Up to `limit + 1` messages for each partition: the first that is left over shows where the next page begins.
    found: dict[int, list[Message]] = {at: [] for at in spans}
    window, budget = max(_MIN_WINDOW, 4 * limit), _MAX_OFFSETS // len(spans)
    while budget > 0:
        window = min(window, budget)
        windows = {
            at: (max(first, reached[at] - window), reached[at])
            for at, (first, _) in spans.items()
            if len(found[at]) <= limit and reached[at] > first
        }
        latest: dict[int, deque[Message]] = {at: deque(maxlen=limit + 1 - len(found[at])) for at in windows}
        for message in filter(wanted, read_between(bus, topic, windows)):
            latest[message.partition].append(message)
        for at, (start, _) in windows.items():
            found[at] += reversed(latest[at])
            reached[at] = start
        budget, window = budget - window, window * 8

    page = list(islice(heapq.merge(*found.values(), key=lambda message: -message.time_ms), limit))
    for at, messages in found.items():
        if left_over := messages[sum(message.partition == at for message in page) :]:
            reached[at] = left_over[0].offset + 1
    more = any(reached[at] > first for at, (first, _) in spans.items())
    return page, ".".join(map(str, reached.values())) if more else None


def _offsets(cursor: str, count: int) -> list[int]:
    parts = cursor.split(".")
    if len(parts) != count or not all(part.isascii() and part.isdigit() and len(part) < 19 for part in parts):
        raise invalid("cursor: must be the `next` of an earlier page of the same list")
    return [int(part) for part in parts]
