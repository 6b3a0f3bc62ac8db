"""When a source is next read."""

from typing import Final

from ...streams.backoff import backoff_s

FIRST_RETRY_S: Final = 30


class Schedule:
    """A read that succeeded is followed by the next after the interval, and one that failed by a retry, backing off."""

    def __init__(self, interval_s: float) -> None:
        self._interval_s = interval_s
        self._last_s: float | None = None
        self._failures = 0

    def note(self, at_s: float, *, succeeded: bool) -> None:
        self._last_s = at_s
        self._failures = 0 if succeeded else self._failures + 1

    def recall(self, at_s: float, *, succeeded: bool) -> None:
        """`note`, for a read that the log remembers, unless a later one is known."""
        if self._last_s is None or at_s > self._last_s:
            self.note(at_s, succeeded=succeeded)

    def wait_s(self, now_s: float) -> float:
        """0 if a read is due."""
        if self._last_s is None:
            return 0
        # A broker whose clock is ahead, or a clock set back, must not put reads off for longer than one wait.
        self._last_s = min(self._last_s, now_s)
        wait_s = backoff_s(self._failures, FIRST_RETRY_S, self._interval_s) if self._failures else self._interval_s
        return max(0, self._last_s + wait_s - now_s)
