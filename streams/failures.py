"""A task that fails starts again alone. This is what is remembered from one try to the next."""

import logging
import time

from ..schemas.topics import Side
from .backoff import backoff_s
from .runtime import STALLED_S, TaskFailure

logger = logging.getLogger(__name__)

_FIRST_PAUSE_S = 0.5
_LONGEST_PAUSE_S = 10
_IDLE_S = 2
"""A task that has been running for this long and has nothing to do has got over its failure."""


class Failures:
    """One task's failures in a row."""

    def __init__(self, side: Side, partition: int) -> None:
        self._name = f"{side}-{partition}"
        self.last: TaskFailure | None = None
        """None once the task has got past it."""
        self.retry_at = 0.0
        self._first_at = 0.0

    @property
    def have_lasted(self) -> bool:
        """Counted up to the last try, so that a long restore after one failure is not taken for a stall."""
        return self.last is not None and self.retry_at - self._first_at > STALLED_S

    def add(self, error: Exception, *, expected: bool = False) -> None:
        """An error that is `expected` comes from the brokers or the disk, and needs no traceback."""
        before, now = self.last, time.monotonic()
        count = before.count + 1 if before else 1
        pause_s = backoff_s(count, _FIRST_PAUSE_S, _LONGEST_PAUSE_S)
        self._first_at, self.retry_at = self._first_at if before else now, now + pause_s
        self.last = failure = TaskFailure(type(error).__name__, str(error), count)
        is_new = before is None or before.error != failure.error
        logger.log(
            logging.WARNING if expected else logging.ERROR,
            "Task %s failed, and starts again from its last commit in %g s. %s: %s",
            *(self._name, pause_s, failure.error, failure.message),
            exc_info=error if is_new and not expected else None,
        )

    def note_progress(self, *, committed: bool, idle_for_s: float) -> None:
        if self.last is not None and (committed or idle_for_s > _IDLE_S):
            logger.info("Task %s is processing again.", self._name)
            self.last = None
