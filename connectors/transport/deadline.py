"""One time limit for a whole send. A socket's own time-out starts afresh with every byte that trickles in."""

import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from .failures import SendError


class Deadline:
    """Bounds one send. Another thread may call it off, or cut it short."""

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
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
        """Stop the send if the message has not begun to leave. Otherwise it finishes, so that its result is known."""
        self._called_off = reason

    def cut(self) -> None:
        """End the send now, whatever it has reached."""
        self._ends_s = time.monotonic()
        if (connected := self._socket()) is not None:
            with suppress(OSError):
                # The TLS subclass would also drop state that the sending thread is using.
                socket.socket.shutdown(connected, socket.SHUT_RDWR)

    def check(self) -> None:
        """For a transport to call once it is connected, as the last thing before the message leaves."""
        if self._called_off is not None:
            raise SendError(self._called_off)
        if self.passed:
            raise self.timed_out()

    def timed_out(self) -> SendError:
        return SendError(self._called_off or f"no complete answer within {self._timeout_s:.3g} s")

    @contextmanager
    def watching(self, current_socket: Callable[[], socket.socket | None]) -> Iterator[None]:
        self._socket = current_socket
        timer = threading.Timer(self.left_s, self.cut)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            self._socket = lambda: None
