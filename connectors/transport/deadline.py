"""One time limit for a whole request. A socket's own time-out starts afresh with every byte that arrives."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .failures import SendError

STOP_GRACE_S = 2

_POLL_S = 0.05
_changed = threading.Condition()
_watched: dict["Deadline", socket.socket] = {}


class Deadline:
    """Bounds one request. Another thread may call it off, or cut it short.

    Once `stopping` is set, a request that has not begun to leave is called off, and one in flight has `STOP_GRACE_S`.
    """

    def __init__(self, timeout_s: float, stopping: threading.Event | None = None) -> None:
        self._timeout_s, self._stopping = timeout_s, stopping
        self._ends_s = time.monotonic() + timeout_s
        self._called_off: str | None = None
        self.has_left = False
        """Whether the request has begun to leave."""
        self.is_prepared = threading.Event()
        """Set once the request first needs the network."""

    @property
    def passed(self) -> bool:
        """Also brings the end forward if `stopping` has been set."""
        now_s = time.monotonic()
        if self._stopping is not None and self._stopping.is_set():
            self._called_off = self._called_off or "the worker is stopping, or the partition is moving"
            self._ends_s = min(self._ends_s, now_s + STOP_GRACE_S)
        return now_s >= self._ends_s

    def call_off(self, reason: str) -> None:
        """Stop the request if it has not begun to leave. Otherwise it finishes, so that its result is known."""
        self._called_off = reason

    def cut(self) -> None:
        """End the request now, whatever it has reached."""
        self._ends_s = 0

    def check(self) -> None:
        """For a transport to call as the last thing before the request leaves."""
        self._raise_if_over()
        self.has_left = True
        self.is_prepared.set()

    def timed_out(self) -> SendError:
        cause = self._called_off or f"no complete answer within {self._timeout_s:.3g} s"
        return SendError(cause, maybe_sent=self.has_left)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Encloses the request, and every call of `connect` and `watch`."""
        self._raise_if_over()
        try:
            yield
        finally:
            self.watch(None)

    def watch(self, sock: socket.socket | None) -> None:
        """Have `sock` shut down when the deadline passes, in place of any earlier socket."""
        with _changed:
            if self in _watched:
                _watched.pop(self).close()
            if sock is not None and sock.fileno() >= 0:
                # A duplicate, because a TLS handshake takes the descriptor away from `sock`.
                _watched[self] = socket.fromfd(sock.fileno(), sock.family, sock.type)
                _changed.notify()
                if _watchdog.ident is None:
                    _watchdog.start()

    def connect(self, host: str, port: int) -> socket.socket:
        """Like `socket.create_connection`, but the socket is watched while it connects."""
        self.is_prepared.set()
        for family, kind, protocol, _, address in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM):
            try:
                with socket.socket(family, kind, protocol) as sock:
                    sock.settimeout(max(self._ends_s - time.monotonic(), 0.001))
                    self.watch(sock)
                    sock.connect(address)
                    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    return sock.dup()
            except OSError as error:
                failure = error
        raise failure

    def _raise_if_over(self) -> None:
        if self.passed or self._called_off is not None:
            raise self.timed_out()


def _cut_overdue_requests() -> None:
    """Polls, because one thread cannot wait on many `stopping` events."""
    while True:
        with _changed:
            for deadline, sock in _changed.wait_for(_watched.items):
                if deadline.passed:
                    with suppress(OSError):
                        sock.shutdown(socket.SHUT_RDWR)
        time.sleep(_POLL_S)


_watchdog = threading.Thread(target=_cut_overdue_requests, name="deadlines", daemon=True)
