"""One time limit for a whole request. A socket's own time-out starts afresh with every byte that arrives."""

import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from .failures import SendError

STOP_GRACE_S = 2

_POLL_S = 0.05
_STOPPING = "the worker is stopping, or the partition is moving"


class Deadline:
    """Bounds one request. Another thread may call it off, or cut it short.

    Once `stopping` is set, a request that has not begun to leave is called off, and one in flight has `STOP_GRACE_S`.
    """

    def __init__(self, timeout_s: float, stopping: threading.Event | None = None) -> None:
        self._timeout_s, self._stopping = timeout_s, stopping
        self._ends_s = time.monotonic() + timeout_s
        self._called_off: str | None = None
        self._socket: Callable[[], socket.socket | None] = lambda: None

    @property
    def passed(self) -> bool:
        return time.monotonic() >= self._ends_s

    @property
    def left_s(self) -> float:
        return max(self._ends_s - time.monotonic(), 0.001)

    def call_off(self, reason: str) -> None:
        """Stop the request if it has not begun to leave. Otherwise it finishes, so that its result is known."""
        self._called_off = reason

    def cut(self) -> None:
        """End the request now, whatever it has reached."""
        self._ends_s = time.monotonic()
        if (connected := self._socket()) is not None:
            with suppress(OSError):
                # `SSLSocket.shutdown` would also drop TLS state that the sending thread is using.
                socket.socket.shutdown(connected, socket.SHUT_RDWR)

    def check(self) -> None:
        """For a transport to call as the last thing before the request leaves."""
        self._notice_stop()
        if self._called_off is not None or self.passed:
            raise self.timed_out()

    def timed_out(self) -> SendError:
        return SendError(self._called_off or f"no complete answer within {self._timeout_s:.3g} s")

    @contextmanager
    def watching(self, current_socket: Callable[[], socket.socket | None]) -> Iterator[None]:
        self.check()
        self._socket = current_socket
        _watchdog.add(self)
        try:
            yield
        finally:
            with _watchdog.changed:
                _watchdog.deadlines.discard(self)
                self._socket = lambda: None

    def _notice_stop(self) -> None:
        if self._stopping is not None and self._stopping.is_set():
            self._called_off = self._called_off or _STOPPING
            self._ends_s = min(self._ends_s, time.monotonic() + STOP_GRACE_S)


class _Watchdog:
    """The process's one thread that cuts overdue requests. It polls, since it cannot wait on many `stopping` events."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.deadlines: set[Deadline] = set()
        self._thread = threading.Thread(target=self._run, name="deadlines", daemon=True)

    def add(self, deadline: Deadline) -> None:
        with self.changed:
            self.deadlines.add(deadline)
            self.changed.notify()
            if self._thread.ident is None:
                self._thread.start()

    def _run(self) -> None:
        while True:
            with self.changed:
                self.changed.wait_for(lambda: self.deadlines)
                for deadline in self.deadlines:
                    deadline._notice_stop()
                    if deadline.passed:
                        deadline.cut()
            time.sleep(_POLL_S)


_watchdog = _Watchdog()
