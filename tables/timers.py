"""Timers, which fire in order of their due time and then of when they were set."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from itertools import islice

from .header import Header
from .table import Stored, Table, Transaction

TimerKey = tuple[int, int]
"""The due time, and a number that counts up."""

_CACHED_KEYS = 256
_LAST_KEY: TimerKey = (2**63, 0)


class Timer(Stored):
    kind: str
    owner: str
    """The rule or tenant."""
    subject: str = ""


class Timers:
    def __init__(self, txn: Transaction, header: Header) -> None:
        self._table: Table[TimerKey, Timer] = Table(txn, b"@", (int, int), Timer)
        self._begin(header)

    def set(self, due_ms: int, kind: str, owner: str, subject: str = "") -> TimerKey:
        """A time that has passed means now: the timer fires before the next event."""
        key = (max(due_ms, self._header.clock_ms), self._next_number())
        self._table.insert(key, Timer(kind, owner, subject))
        self._cache(key)
        return key

    def cancel(self, key: TimerKey | None) -> None:
        if key is not None:
            self._table.delete(key)
            self._uncache(key)

    def scan(self, after: TimerKey) -> Iterator[tuple[TimerKey, Timer]]:
        return self._table.scan(after=max(after, self._header.timer_cursor))

    def peek(self) -> Timer:
        assert self.first is not None
        return self._table[self.first]

    def pop(self) -> Timer:
        timer = self.peek()
        self.cancel(self.first)
        return timer

    def skip(self) -> None:
        """Leave the first timer in the table, for its owner's `OwnTimers`."""
        assert self.first is not None
        self._header.timer_cursor = self.first
        self._uncache(self.first)

    def _begin(self, header: Header) -> None:
        self._header = header
        # A sorted cache of all the keys up to `_cached_through`, so that firing one timer needs no scan for the next.
        self._earliest: list[TimerKey] = []
        self._cached_through = header.timer_cursor
        self.first: TimerKey | None = None
        self._find_first()

    def _next_number(self) -> int:
        self._header.timer_count += 1
        return self._header.timer_count

    def _cache(self, key: TimerKey) -> None:
        if key <= self._cached_through:
            earliest = self._earliest
            insort(earliest, key)
            if len(earliest) > 4 * _CACHED_KEYS:
                del earliest[_CACHED_KEYS:]
                self._cached_through = earliest[-1]
            self._find_first()

    def _uncache(self, key: TimerKey) -> None:
        index = bisect_left(self._earliest, key)
        if index < len(self._earliest) and self._earliest[index] == key:
            del self._earliest[index]
            self._find_first()

    def _find_first(self) -> None:
        earliest = self._earliest
        if not earliest and self._cached_through != _LAST_KEY:
            self._read_more()
        self.first = earliest[0] if earliest else None
        if earliest:
            self._header.timer_cursor = (earliest[0][0], earliest[0][1] - 1)

    def _read_more(self) -> None:
        earliest = self._earliest
        earliest.extend(key for key, _ in islice(self._table.scan(after=self._cached_through), _CACHED_KEYS))
        self._cached_through = earliest[-1] if len(earliest) == _CACHED_KEYS else _LAST_KEY


class OwnTimers(Timers):
    """The timers of one owner whose clock, in `header`, is behind the task's. It looks no further than the task's."""

    def __init__(self, of_task: Timers, header: Header, owner: str) -> None:
        self._table, self._of_task, self._owner = of_task._table, of_task, owner
        self._begin(header)

    def refresh(self) -> None:
        """Call after the task's clock has moved."""
        self._find_first()

    def hand_back(self) -> None:
        """The owner has caught up. Any of its timers that the task has passed, and that still wait, are the task's."""
        header = self._of_task._header
        if self.first is not None and self.first[0] <= header.clock_ms:
            header.timer_cursor = min(header.timer_cursor, self._header.timer_cursor)
            self._of_task._begin(header)

    def _next_number(self) -> int:
        return self._of_task._next_number()

    def _cache(self, key: TimerKey) -> None:
        if key[0] > self._of_task._header.clock_ms:
            self._of_task._cache(key)
        if key <= self._cached_through:
            super()._cache(key)
        else:
            self._find_first()

    def _uncache(self, key: TimerKey) -> None:
        self._of_task._uncache(key)
        super()._uncache(key)

    def _read_more(self) -> None:
        until_ms = self._of_task._header.clock_ms
        if self._cached_through[0] > until_ms:
            return
        for key, timer in self._table.scan(after=self._cached_through):
            self._cached_through = key
            if timer.owner == self._owner:
                self._earliest.append(key)
            if key[0] > until_ms or len(self._earliest) == _CACHED_KEYS:
                return
        self._cached_through = _LAST_KEY
