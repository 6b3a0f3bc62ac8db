"""Timers, which fire in order of their due time and then of when they were set."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from itertools import islice

from .header import Header
from .table import Stored, Table, Transaction

TimerKey = tuple[int, int]
"""The due time, and a number that counts up."""

_CACHED_KEYS = 256


class Timer(Stored):
    kind: str
    owner: str
    """The rule or tenant."""
    subject: str = ""


class Timers:
    def __init__(self, txn: Transaction, header: Header) -> None:
        self._table: Table[TimerKey, Timer] = Table(txn, b"@", (int, int), Timer)
        self._header = header
        # A sorted cache of the first keys in the table, so that firing one timer needs no scan for the next.
        self._earliest: list[TimerKey] = []
        self._has_more = True
        self.first: TimerKey | None = None
        self._find_first()

    def set(self, due_ms: int, kind: str, owner: str, subject: str = "") -> TimerKey:
        """A time that has passed means now: the timer fires before the next event."""
        header, earliest = self._header, self._earliest
        header.timer_count += 1
        key = (max(due_ms, header.clock_ms), header.timer_count)
        self._table.insert(key, Timer(kind, owner, subject))
        if not self._has_more or key < earliest[-1]:
            insort(earliest, key)
            if len(earliest) > 4 * _CACHED_KEYS:
                del earliest[_CACHED_KEYS:]
                self._has_more = True
            self._find_first()
        return key

    def cancel(self, key: TimerKey | None) -> None:
        if key is not None:
            self._table.delete(key)
            index = bisect_left(self._earliest, key)
            if index < len(self._earliest) and self._earliest[index] == key:
                del self._earliest[index]
                self._find_first()

    def scan(self, after: TimerKey) -> Iterator[tuple[TimerKey, Timer]]:
        return self._table.scan(after=max(after, self._header.timer_cursor))

    def pop(self) -> Timer:
        assert self.first is not None
        timer = self._table[self.first]
        self.cancel(self.first)
        return timer

    def _find_first(self) -> None:
        earliest = self._earliest
        if not earliest and self._has_more:
            earliest.extend(key for key, _ in islice(self._table.scan(after=self._header.timer_cursor), _CACHED_KEYS))
            self._has_more = len(earliest) == _CACHED_KEYS
        self.first = earliest[0] if earliest else None
        if earliest:
            self._header.timer_cursor = (earliest[0][0], earliest[0][1] - 1)
