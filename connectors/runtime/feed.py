"""A topic read once for all its subscribers, each of which takes one rule's messages at its own pace.

One reader follows the end of the topic and fills the subscribers' buffers. It never waits for a subscriber: one whose
buffer is full is left behind, and a second reader serves those that are behind as they make room.
"""

import threading
import time
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import closing
from itertools import accumulate, islice
from operator import attrgetter
from typing import Final

from ...schemas.topics import Topic
from ...streams.bus import Bus, Reader
from ...streams.messages import Message

SUBSCRIBER_BYTES: Final = 8 * 1024 * 1024
TOPIC_BYTES: Final = 64 * 1024 * 1024
"""Once all buffers together hold this much, each may fill only up to an equal share of it."""

_OVERHEAD_BYTES = 250
_POLL_MESSAGES = 5000
_POLL_S = 0.05
_CATCH_UP_TURN_S = 1
_REST_FACTOR = 4
_offset_of = attrgetter("offset")


class Subscription:
    """For one thread at a time. Messages stay in its buffer until they are acknowledged."""

    def __init__(
        self, feed: "Feed", partition: int, key: bytes | None, start: int, end: int, wake: Callable[[], None]
    ) -> None:
        self.partition, self.key, self.wake = partition, key, wake
        self.end = end
        """Where the partition ended when the subscription began."""
        self.next_offset = start
        """The offset after all that the feed has looked at for this subscriber."""
        self.buffer: deque[Message] = deque()
        self.size_bytes = 0
        self.served_s = 0.0
        self.error: Exception | None = None
        self._feed = feed

    @property
    def position(self) -> int:
        """The offset of the first message that is not acknowledged."""
        with self._feed.changed:
            return self.buffer[0].offset if self.buffer else self.next_offset

    def peek(self, limit: int, timeout_s: float = 0) -> tuple[list[Message], int]:
        """The oldest messages, and the offset at which the next would begin. Raises what the feed's reader raised."""
        with self._feed.changed:
            if timeout_s and not self.buffer:
                self._feed.changed.wait(timeout_s)
            if self.error is not None:
                raise self.error
            after = self.buffer[limit].offset if len(self.buffer) > limit else self.next_offset
            return list(islice(self.buffer, limit)), after

    def acknowledge(self, before_offset: int) -> None:
        with self._feed.changed:
            done = [self.buffer.popleft() for _ in range(bisect_left(self.buffer, before_offset, key=_offset_of))]
            self._feed.resize(self, -sum(_sizes(done)))

    def close(self) -> None:
        """`position` stays as it is."""
        with self._feed.changed:
            self.next_offset = self.position
            self.acknowledge(2**63)
            self._feed.unsubscribe(self)


class Feed:
    def __init__(self, bus: Bus, topic: Topic) -> None:
        self.changed = threading.Condition()
        self.size_bytes = 0
        self._bus, self._topic = bus, topic
        self._subscribers: dict[int, set[Subscription]] = {}
        self._heads: dict[int, int] = {}
        """Where the first reader is in each partition. Replaced when the partitions change, which restarts it."""
        self._floors: dict[str | None, int] = {}
        self._threads: list[threading.Thread] = []
        self._closed, self._has_new_partition = threading.Event(), threading.Event()

    def subscribe(
        self, partition: int, key: str | None, start: int, end: int, wake: Callable[[], None]
    ) -> Subscription:
        """`wake` is called from the feed's threads when there are new messages, and on reaching `end`."""
        start = max(start, min(self._floors.get(key, 0), end))
        subscriber = Subscription(self, partition, None if key is None else key.encode(), start, end, wake)
        with self.changed:
            if partition not in self._heads:
                self._heads = self._heads | {partition: end}
                self._has_new_partition.set()  # Its first subscriber has nobody to wait for.
            self._subscribers.setdefault(partition, set()).add(subscriber)
            if not self._threads:
                for work, name in ((self._follow, "follow"), (self._catch_up, "catch-up")):
                    thread = threading.Thread(target=work, name=f"{self._topic}-{name}", daemon=True)
                    thread.start()
                    self._threads.append(thread)  # Only now, since `close` cannot join one whose start failed.
        return subscriber

    def head(self, partition: int) -> int:
        """An offset that the partition has reached, without asking the log. 0 if none is known."""
        return self._heads.get(partition, 0)

    def skip_before(self, key: str, offset: int) -> None:
        """Nothing before the offset concerns this key's subscribers, so a new rule need not read the others' past."""
        self._floors[key] = offset

    def unsubscribe(self, subscriber: Subscription) -> None:
        others = self._subscribers.get(subscriber.partition, set())
        others.discard(subscriber)
        if not others and subscriber.partition in self._heads:
            del self._subscribers[subscriber.partition]
            self._heads = {partition: self._heads[partition] for partition in self._subscribers}

    def resize(self, subscriber: Subscription, by_bytes: int) -> None:
        subscriber.size_bytes += by_bytes
        self.size_bytes += by_bytes

    def close(self) -> None:
        self._closed.set()
        self._has_new_partition.set()
        for thread in self._threads:
            thread.join(1)

    def _follow(self) -> None:
        while not self._closed.is_set():
            if not (heads := self._heads):
                self._closed.wait(_POLL_S)
                continue
            try:
                with closing(self._bus.read(self._topic, partitions=list(heads), start=heads)) as reader:
                    while heads is self._heads and not self._closed.is_set():
                        self._deliver(reader, heads)
            except Exception as error:
                self._fail(error, lambda subscriber: True)

    def _catch_up(self) -> None:
        turn, rest_s = 0, 0.0
        while not self._closed.wait(rest_s):
            turn, rest_s = turn + 1, 0
            self._has_new_partition.clear()
            if not (behind := self._behind(0.5)):
                self._has_new_partition.wait(_POLL_S)
            else:
                # The furthest behind gathers the others as it passes them. Alternating keeps it from starving them.
                chosen = min(behind, key=lambda each: each.served_s if turn % 2 else each.next_offset)
                began_s, used = time.thread_time(), self._serve(chosen.partition, chosen.next_offset)
                # After reading much for few, wait for more to gather, as when many rules open one after another.
                rest_s = _REST_FACTOR * (time.thread_time() - began_s) * (1 - used)

    def _serve(self, partition: int, start: int) -> float:
        """Read on for a turn, or until nobody who has come along has room. Returns the share that was wanted."""
        at, taken, until_s = {partition: start}, 0, time.monotonic() + _CATCH_UP_TURN_S

        def is_here(subscriber: Subscription) -> bool:
            return at.get(subscriber.partition) == subscriber.next_offset

        try:
            with closing(self._bus.read(self._topic, partitions=[partition], start=at)) as reader:
                while not self._closed.is_set() and any(map(is_here, behind := self._behind(1))):
                    if time.monotonic() > until_s and not all(map(is_here, behind)):
                        break
                    taken += self._deliver(reader, at)
        except Exception as error:
            self._fail(error, is_here)
        return min(1, taken / max(1, at[partition] - start))

    def _deliver(self, reader: Reader, positions: dict[int, int]) -> int:
        """Poll once for every subscriber whose next offset lies in what is read. Returns how much they took."""
        by_key: defaultdict[tuple[int, bytes | None], list[Message]] = defaultdict(list)
        for message in reader.poll(_POLL_S, _POLL_MESSAGES):
            by_key[message.partition, None].append(message)
            if message.key is not None:
                by_key[message.partition, message.key].append(message)
        moved = {partition: end for partition, end in reader.positions().items() if end > positions[partition]}
        taken, woken = 0, []
        with self.changed:
            for partition, end in moved.items():
                for subscriber in self._subscribers.get(partition, ()):
                    if positions[partition] <= (start := subscriber.next_offset) < end:
                        added = self._fill(subscriber, by_key.get((partition, subscriber.key), []), end)
                        taken += added
                        if added or start < subscriber.end <= subscriber.next_offset:
                            woken.append(subscriber)
            positions.update(moved)
            self.changed.notify_all()
        for subscriber in woken:
            subscriber.wake()
        return taken

    def _fill(self, subscriber: Subscription, messages: list[Message], end: int) -> int:
        """A message is taken if there is any room left before it."""
        taken = 0
        if wanted := messages and messages[bisect_left(messages, subscriber.next_offset, key=_offset_of) :]:
            bytes_before = list(accumulate(_sizes(wanted), initial=0))
            taken = min(len(wanted), bisect_left(bytes_before, self._capacity() - subscriber.size_bytes))
            subscriber.buffer.extend(wanted[:taken])
            self.resize(subscriber, bytes_before[taken])
            end = wanted[taken].offset if taken < len(wanted) else end
        subscriber.next_offset, subscriber.served_s = end, time.monotonic()
        return taken

    def _capacity(self) -> int:
        if self.size_bytes < TOPIC_BYTES:
            return SUBSCRIBER_BYTES
        return min(SUBSCRIBER_BYTES, TOPIC_BYTES // sum(map(len, self._subscribers.values())))

    def _behind(self, fullness: float) -> list[Subscription]:
        """Those that the first reader has passed, and whose buffers are less full than this."""
        with self.changed:
            most_bytes = fullness * self._capacity()
            return [
                subscriber
                for partition, head in self._heads.items()
                for subscriber in self._subscribers[partition]
                if subscriber.next_offset < head and subscriber.size_bytes < most_bytes
            ]

    def _fail(self, error: Exception, affects: Callable[[Subscription], bool]) -> None:
        """Each subscriber's task then starts again from its position, after its own back-off."""
        with self.changed:
            failed = [each for subscribers in self._subscribers.values() for each in subscribers if affects(each)]
            for subscriber in failed:
                subscriber.error = error
                subscriber.close()
        for subscriber in failed:
            subscriber.wake()


def _sizes(messages: list[Message]) -> list[int]:
    return [len(message.value) + _OVERHEAD_BYTES for message in messages]
