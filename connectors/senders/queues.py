"""One kind of a sender's work, deliveries or recalls, in a queue for each tenant. Tenants take turns."""

import heapq
import time
from collections import OrderedDict
from collections.abc import Container, Iterator
from dataclasses import dataclass, field

from .envelope import Key

MAX_ENTRIES = 20_000
"""A queue stops growing once it has an equal share of this many."""
MIN_SHARE = 20


@dataclass(slots=True)
class Entry:
    offset: int
    value: bytes
    """The outcome, if it is a recall."""
    failures: int = 0


@dataclass(eq=False)
class Queue:
    partition: int
    fresh: OrderedDict[Key, Entry] = field(default_factory=OrderedDict)
    taken: OrderedDict[Key, Entry] = field(default_factory=OrderedDict)
    """Handed out, and not yet done."""
    retries: list[tuple[float, int, Key]] = field(default_factory=list)
    """A heap of when each is due, its offset and its key."""
    unread_from: int | None = None
    """If it has overflowed, the offset from which the rest of its work is still only in the topic."""
    refilling: bool = False

    def __len__(self) -> int:
        return len(self.fresh) + len(self.taken)

    @property
    def first_offset(self) -> int:
        """Of the oldest work that is not done."""
        firsts = [next(iter(entries.values())).offset for entries in (self.taken, self.fresh) if entries]
        return min(firsts if self.unread_from is None else [*firsts, self.unread_from])

    def take(self, busy: Container[Key]) -> tuple[Key, Entry] | None:
        while self.retries and self.retries[0][0] <= time.monotonic():
            if (key := heapq.heappop(self.retries)[-1]) in self.taken:
                return key, self.taken[key]
        if (fresh := next((key for key in self.fresh if key not in busy), None)) is None:
            return None
        self.taken[fresh] = self.fresh.pop(fresh)
        return fresh, self.taken[fresh]


class Queues:
    def __init__(self) -> None:
        self._by_tenant: OrderedDict[str, Queue] = OrderedDict()
        """The next to be served comes first."""
        self._overflowed: dict[str, Queue] = {}

    def __iter__(self) -> Iterator[Queue]:
        return iter(self._by_tenant.values())

    def add(self, key: Key, partition: int, entry: Entry, *, replayed: bool) -> None:
        """Once a queue has overflowed, it takes entries only from a replay, so that they stay in order."""
        if (queue := self._by_tenant.get(key.tenant)) is None:
            if replayed:
                return
            queue = self._by_tenant[key.tenant] = Queue(partition)
        if not (self._is_refilled_by(queue, entry.offset) if replayed else queue.unread_from is None):
            return
        if len(queue) >= self._share():
            queue.unread_from, queue.refilling = entry.offset, False
            self._overflowed[key.tenant] = queue
        elif key not in queue.taken:
            queue.fresh.setdefault(key, entry)

    def remove(self, key: Key, before_offset: int | None = None) -> None:
        """With `before_offset`, only if it was added from an earlier message."""
        if (queue := self._by_tenant.get(key.tenant)) is None:
            return
        for entries in (queue.fresh, queue.taken):
            if key in entries and (before_offset is None or entries[key].offset < before_offset):
                del entries[key]
        self._drop_if_empty(key.tenant)

    def take(self, busy: Container[Key], but_tenants: Container[str] = ()) -> tuple[Key, Entry] | None:
        """The next tenant's next entry. It is not offered again until `put_off`, and is kept until `remove`."""
        for tenant, queue in self._by_tenant.items():
            if tenant not in but_tenants and (taken := queue.take(busy)):
                self._by_tenant.move_to_end(tenant)
                return taken
        return None

    def taken(self, key: Key) -> Entry | None:
        queue = self._by_tenant.get(key.tenant)
        return None if queue is None else queue.taken.get(key)

    def put_off(self, key: Key, wait_s: float) -> None:
        if entry := self.taken(key):
            heapq.heappush(self._by_tenant[key.tenant].retries, (time.monotonic() + wait_s, entry.offset, key))

    def start_refill(self) -> dict[int, int]:
        """Have the queues that are running low refilled. Returns where the replay must start on each partition."""
        starts: dict[int, int] = {}
        for queue in self._overflowed.values():
            if queue.unread_from is not None and len(queue) <= self._share() // 4:
                queue.refilling = True
                starts[queue.partition] = min(queue.unread_from, starts.get(queue.partition, queue.unread_from))
        return starts

    def end_refill(self, partition: int) -> None:
        """The replay has caught up, so a queue that still has room has all of its tenant's work."""
        for tenant, queue in list(self._overflowed.items()):
            if queue.partition == partition and queue.refilling:
                queue.unread_from, queue.refilling = None, False
                del self._overflowed[tenant]
                self._drop_if_empty(tenant)

    def forget(self, partition: int) -> None:
        for tenant in [tenant for tenant, queue in self._by_tenant.items() if queue.partition == partition]:
            del self._by_tenant[tenant]
            self._overflowed.pop(tenant, None)

    def _share(self) -> int:
        return max(MAX_ENTRIES // len(self._by_tenant), MIN_SHARE)

    def _drop_if_empty(self, tenant: str) -> None:
        queue = self._by_tenant[tenant]
        if not len(queue) and queue.unread_from is None:
            del self._by_tenant[tenant]

    @staticmethod
    def _is_refilled_by(queue: Queue, offset: int) -> bool:
        return queue.refilling and queue.unread_from is not None and offset >= queue.unread_from
