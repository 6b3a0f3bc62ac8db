"""A bounded pool of threads, in which slow calls and calls to one system cannot crowd out the others."""

import threading
from collections import Counter, deque
from collections.abc import Callable

from .connector import Quota

_IDLE_S = 30

_Queue = tuple[Quota | None, bool]
"""A quota, and whether the calls are expected to be slow."""


class ThreadPool:
    """Slow calls get at most three quarters of the threads, and half of any quota."""

    def __init__(self, name: str, size: int) -> None:
        self._name, self._size = name, size
        self._changed = threading.Condition()
        self._queues: dict[_Queue, deque[Callable[[], None]]] = {}
        self._running: Counter[_Queue] = Counter()
        self._threads = self._idle = self._slow = 0

    def submit(self, call: Callable[[], None], quota: Quota | None = None, *, slow: bool = False) -> None:
        with self._changed:
            self._queues.setdefault((quota, slow), deque()).append(call)
            self._rouse()

    def _rouse(self) -> None:
        if self._next_queue() is None:
            return
        if self._idle:
            self._changed.notify()
        elif self._threads < self._size:
            self._threads += 1
            self._idle += 1
            # A daemon, so that a call which is stuck cannot keep the process from exiting.
            threading.Thread(target=self._work, name=self._name, daemon=True).start()

    def _next_queue(self) -> _Queue | None:
        return next(filter(self._has_room, self._queues), None)

    def _has_room(self, queue: _Queue) -> bool:
        quota, slow = queue
        if slow and self._slow >= max(1, self._size * 3 // 4):
            return False
        if quota is None:
            return True
        if slow and self._running[queue] >= max(1, quota.width // 2):
            return False
        return self._running[quota, False] + self._running[quota, True] < quota.width

    def _work(self) -> None:
        with self._changed:
            while queue := self._changed.wait_for(self._next_queue, _IDLE_S):
                calls = self._queues.pop(queue)
                call = calls.popleft()
                if calls:
                    self._queues[queue] = calls  # Now the last, so that the quotas take turns.
                self._count(queue, 1)
                self._rouse()
                self._changed.release()
                try:
                    call()
                finally:
                    self._changed.acquire()
                    self._count(queue, -1)
            self._threads -= 1
            self._idle -= 1

    def _count(self, queue: _Queue, started: int) -> None:
        self._running[queue] += started
        self._slow += started * queue[1]
        self._idle -= started
