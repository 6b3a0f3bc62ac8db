"""A task that fails starts again alone. This is what is remembered from one try to the next.

Each try after an exception commits in smaller steps. So all that precedes the cause is committed, and the third
failure names it.
"""

import logging
import time
from contextlib import closing

from ..schemas.topics import Side, Topic
from .backoff import backoff_s
from .bus import Bus
from .runtime import STALLED_S, TaskFailure
from .steps import SetAside, Step, Steps, as_set_aside
from .task import Task

logger = logging.getLogger(__name__)

_FIRST_PAUSE_S = 0.5
_LONGEST_PAUSE_S = 10
_IDLE_S = 2
"""A task that has been running for this long and has nothing to do has got over its failure."""
_ROWS_FIRST = 100
_LOOK_S = 5
_MAX_MESSAGE_CHARACTERS = 1000


class Failures:
    """One task's failures in a row."""

    def __init__(self, side: Side, partition: int, bus: Bus) -> None:
        self._side, self._partition, self._bus = side, partition, bus
        self.last: TaskFailure | None = None
        """None once the task has got past it."""
        self.is_blocked = False
        """It has failed at the same step again, having looked for a command to set that aside."""
        self.is_committing = False
        self.retry_at = self._first_at = 0.0
        self._rows: int | None = None
        self._steps: Steps | None = None
        self._cause: Step | None = None
        self._commits = self._failed_commits = self._commands_read = 0
        self._commands: list[SetAside] = []

    @property
    def have_lasted(self) -> bool:
        """Counted up to the last try, so that a long restore after one failure is not taken for a stall."""
        return self.last is not None and self.retry_at - self._first_at > STALLED_S

    def add(self, error: Exception, *, expected: bool = False) -> None:
        """An error that is `expected` comes from the brokers or the disk, and needs no traceback."""
        before, now, steps = self.last, time.monotonic(), self._steps
        count = before.count + 1 if before else 1
        pause_s = backoff_s(count, _FIRST_PAUSE_S, _LONGEST_PAUSE_S)
        self._first_at, self.retry_at, self._steps = self._first_at if before else now, now + pause_s, None
        # A commit that fails says nothing against the input that happens to be in it, unless a message is too large.
        may_be_input = "too large" in str(error) if self.is_committing else not expected
        step = steps.current if steps and steps.rows == 1 and may_be_input else None
        self._failed_commits = self._failed_commits + 1 if self.is_committing else 0
        self.is_blocked, self.is_committing = step is not None and step == self._cause, False
        if may_be_input:
            self._rows, self._cause = 1 if self._rows else _ROWS_FIRST, step
        elif self._failed_commits > 1:
            # A full commit may not get through a slow link or a quota before its transaction times out.
            self._rows = self._rows or _ROWS_FIRST
        message = str(error)[:_MAX_MESSAGE_CHARACTERS].encode(errors="replace").decode()
        self.last = failure = TaskFailure(type(error).__name__, message, count, step)
        is_new = before is None or before.error != failure.error
        logger.log(
            logging.WARNING if expected else logging.ERROR,
            "Task %s-%d failed, and starts again from its last commit in %g s. %s",
            *(self._side, self._partition, pause_s, failure.explain(self._side, self._partition)),
            exc_info=error if is_new and not expected else None,
        )

    def prepare(self, task: Task) -> None:
        """Call before each try."""
        self._commits, self.is_committing = 0, False
        self._steps = Steps(self._side, self._rows, self._find_command()) if self._rows else None
        task.take_steps(self._steps)

    def note_commit(self, task: Task) -> None:
        self._commits, self._failed_commits, self.is_committing = self._commits + 1, 0, False
        if (steps := self._steps) is not None:
            steps.current = None
            rows_before = _ROWS_FIRST if steps.rows == 1 else task.budget.rows
            # Three times over, since a step counts as a row too, and the lanes take their turns between.
            if not steps.has_set_aside and self._commits * steps.rows < 3 * rows_before:
                return
        self.clear(task)

    def note_idle(self, task: Task, running_for_s: float) -> None:
        cause = self._cause
        is_ahead = cause is not None and cause.topic is not None and task.positions.get(cause.topic, 0) <= cause.offset
        if running_for_s > _IDLE_S and not is_ahead:
            self.clear(task)

    def clear(self, task: Task | None = None) -> None:
        if self.last is not None:
            logger.info("Task %s-%d is processing again.", self._side, self._partition)
            self.last, self.is_blocked, self._rows, self._steps, self._cause = None, False, None, None, None
            if task is not None:
                task.take_steps(None)

    def _find_command(self) -> SetAside | None:
        """A notices task reads no commands, and a records task may fail at an earlier one. So look for it here."""
        if (cause := self._cause) is None or cause.topic is None:
            return None
        partition, deadline = self._partition, time.monotonic() + _LOOK_S
        first, end = self._bus.watermark_offsets(Topic.COMMANDS)[partition]
        if (start := max(first, self._commands_read)) < end:
            with closing(self._bus.read(Topic.COMMANDS, partitions=[partition], start={partition: start})) as reader:
                while self._commands_read < end and time.monotonic() < deadline:
                    self._commands += filter(None, (as_set_aside(message.value) for message in reader.poll(0.05)))
                    self._commands_read = reader.positions()[partition]
        return next(filter(cause.is_named_by, self._commands), None)
