"""Readers that stay open between requests, since opening one on Kafka costs far more than a poll."""

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ....streams.bus import Reader
from ..problems import unavailable

MOST_READERS = 64
IDLE_S = 60


@dataclass
class Loan:
    reader: Reader
    key: Hashable | None
    """The key under which the next `borrow` finds it. If the borrower sets None, the reader is closed on return."""
    evictable: bool
    """False for a group member: closing it rebalances the group, and what it had not committed is read again."""
    returned_at: float = 0


class ReaderPool:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[Loan] = []
        self._lent = 0

    @contextmanager
    def borrow(self, key: Hashable, open_reader: Callable[[], Reader], *, evictable: bool = True) -> Iterator[Loan]:
        """The idle reader under `key`, or a new one. After an exception it is closed, as its position is unknown."""
        evicted = None
        with self._lock:
            loan = self._take(lambda idle: idle.key == key)
            if loan is None and self._lent + len(self._idle) >= MOST_READERS:
                evicted = self._take(lambda idle: idle.evictable)
                if evicted is None:
                    raise unavailable(f"this worker already serves {MOST_READERS} readers")
            self._lent += 1
        kept = False
        try:
            if evicted is not None:
                evicted.reader.close()
            loan = loan or Loan(open_reader(), key, evictable)
            yield loan
            kept = loan.key is not None
        finally:
            with self._lock:
                self._lent -= 1
                if loan is not None and kept:
                    loan.returned_at = time.monotonic()
                    self._idle.append(loan)
            if loan is not None and not kept:
                loan.reader.close()

    def discard(self, key: Hashable) -> None:
        self._close(lambda idle: idle.key == key)

    def expire(self, idle_s: float = IDLE_S) -> None:
        now = time.monotonic()
        self._close(lambda idle: now - idle.returned_at >= idle_s)

    def _close(self, chosen: Callable[[Loan], bool]) -> None:
        with self._lock:
            closing = list(iter(lambda: self._take(chosen), None))
        for loan in closing:
            loan.reader.close()

    def _take(self, chosen: Callable[[Loan], bool]) -> Loan | None:
        return next((self._idle.pop(index) for index, idle in enumerate(self._idle) if chosen(idle)), None)
