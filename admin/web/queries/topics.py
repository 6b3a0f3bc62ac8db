"""Reading a stretch of a topic, and paging through one from its end without keeping anything between requests."""

import heapq
import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice, takewhile
from typing import NamedTuple

from ....schemas.topics import Topic
from ....streams.bus import Bus, PositionLost
from ....streams.messages import Message
from ..problems import invalid, not_found, unavailable

_READ_S = 10
_MAX_OFFSETS = 40_000
"""How far back one request looks, over all partitions."""
_MIN_WINDOW = 64


class Period(NamedTuple):
    """Of append times, with both ends included."""

    since_ms: float = 0
    until_ms: float = math.inf


ALWAYS = Period()


@dataclass
class _Scan:
    """One partition, read from `reached` up to where the request began."""

    first: int
    reached: int
    oldest_ms: float = math.inf
    """Nothing that is still unread was appended later than this."""
    found: list[Message] = field(default_factory=list)

    @property
    def has_more(self) -> bool:
        return self.reached > self.first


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


def reference(message: Message) -> str:
    return f"{message.partition}-{message.offset}"


def read_one(bus: Bus, topic: Topic, ref: str) -> Message:
    """The message that has this `reference`."""
    with suppress(ValueError, KeyError):
        partition, offset = map(int, ref.split("-"))
        first, end = bus.watermark_offsets(topic)[partition]
        if first <= offset < end and (found := list(read_between(bus, topic, {partition: (offset, offset + 1)}))):
            return found[0]
    raise not_found(f"the {topic} topic has no message {ref!r}. If it ever had, retention has removed it")


def read_backwards(
    bus: Bus,
    topic: Topic,
    wanted: Callable[[Message], bool],
    *,
    partition: int | None,
    cursor: str | None,
    limit: int,
    period: Period = ALWAYS,
) -> tuple[list[Message], str | None]:
    """Up to `limit` wanted messages before the cursor, and the cursor for those before them.

    They come newest first over all partitions and all pages, because a message is held back for as long as another
    partition could still have a newer one.
    """
    scans = {at: _Scan(*span) for at, span in sorted(bus.watermark_offsets(topic).items()) if partition in (None, at)}
    if cursor is not None:
        for scan, offset in zip(scans.values(), _offsets(cursor, len(scans)), strict=True):
            scan.reached = min(scan.reached, offset)
    elif period.until_ms < math.inf:
        _skip_later(bus, topic, scans, period.until_ms)

    window, budget = max(_MIN_WINDOW, 4 * limit), _MAX_OFFSETS // len(scans)
    # One more than `limit`, since the first that is left over shows where the next page begins.
    while budget > 0 and (short := {at: s for at, s in scans.items() if len(s.found) <= limit and s.has_more}):
        window = min(window, budget)
        windows = {at: (max(scan.first, scan.reached - window), scan.reached) for at, scan in short.items()}
        latest: dict[int, list[Message]] = {at: [] for at in short}
        for message in read_between(bus, topic, windows):
            scan = short[message.partition]
            scan.oldest_ms = min(scan.oldest_ms, message.time_ms)
            if period.since_ms <= message.time_ms <= period.until_ms and wanted(message):
                latest[message.partition] = [message, *latest[message.partition][: limit - len(scan.found)]]
        for at, scan in short.items():
            scan.found += latest[at]
            scan.reached = scan.first if scan.oldest_ms < period.since_ms else windows[at][0]
        budget, window = budget - window, window * 8

    horizon_ms = max((s.oldest_ms for s in scans.values() if s.has_more and len(s.found) <= limit), default=0)
    merged = heapq.merge(*(scan.found for scan in scans.values()), key=lambda message: -message.time_ms)
    page = list(islice(takewhile(lambda message: message.time_ms >= horizon_ms, merged), limit))
    for at, scan in scans.items():
        if left_over := scan.found[sum(message.partition == at for message in page) :]:
            scan.reached = left_over[0].offset + 1
    more = any(scan.has_more for scan in scans.values())
    return page, ".".join(str(scan.reached) for scan in scans.values()) if more else None


def _skip_later(bus: Bus, topic: Topic, scans: Mapping[int, _Scan], until_ms: float) -> None:
    """Move each scan back to near `until_ms` by bisection, so that a page of an old day is not a long way in."""
    lows = {at: scan.first for at, scan in scans.items()}
    near = max(_MIN_WINDOW, _MAX_OFFSETS // len(scans) // 8)
    while middles := {at: (low + scans[at].reached) // 2 for at, low in lows.items() if scans[at].reached - low > near}:
        windows = {at: (middle, middle + _MIN_WINDOW // 2) for at, middle in middles.items()}
        times: dict[int, int] = {}
        for message in read_between(bus, topic, windows):
            times.setdefault(message.partition, message.time_ms)
        for at, middle in middles.items():
            if times.get(at, 0) > until_ms:
                scans[at].reached = middle
            else:
                lows[at] = middle


def _offsets(cursor: str, count: int) -> list[int]:
    parts = cursor.split(".")
    if len(parts) != count or not all(part.isascii() and part.isdigit() and len(part) < 19 for part in parts):
        raise invalid("cursor: must be the `next` of an earlier page of the same list")
    return [int(part) for part in parts]
