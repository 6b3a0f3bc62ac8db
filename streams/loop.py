"""The loop that runs one task on a log: read, decide, commit."""

import gc
import logging
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Protocol

from ..schemas.topics import Topic
from .clock import wall_ms
from .failures import Failures
from .messages import Batch, Message
from .outbox_wait import ASK_AGAIN_S
from .runtime import Observer
from .task import Task

logger = logging.getLogger(__name__)

_IDLE_WAIT_S = 0.2
_TICK_AGAIN_S = 0.05
_SKIP_ALONE_S = 1
_WARN_AGAIN_S = 60
_BACKLOG_EVENTS = 1000
_WAIT_FOR_OTHERS_S = 2

_deciding_backlog = threading.Lock()


@cache
def tune_interpreter() -> None:
    """For a process that runs tasks on threads."""
    # A commit takes the GIL back several times, and each time would wait 5 ms for a task that is busy.
    sys.setswitchinterval(0.001)
    # A batch makes many objects and no cycles, so collecting often would walk them to no purpose.
    gc.freeze()
    gc.set_threshold(100_000, 10, 10)


@contextmanager
def _one_at_a_time() -> Iterator[None]:
    """Tasks that swap the GIL each millisecond also empty each other's processor cache, so those with a backlog queue.

    The wait is bounded, since one that hangs must not stop the others.
    """
    is_held = _deciding_backlog.acquire(timeout=_WAIT_FOR_OTHERS_S)
    try:
        yield
    finally:
        if is_held:
            _deciding_backlog.release()


class TaskLog(Protocol):
    """One task's inputs, outputs and store."""

    def poll(self, timeout_s: float, *, events: bool) -> list[Message]:
        """A bounded batch of what follows the stored positions. Without `events`, commands alone."""

    def positions(self) -> Mapping[Topic, int]:
        """The offset after all that `poll` has returned on each input, past any that hold no message."""

    def commit(self, batch: Batch) -> None:
        """Publish the batch and write it to the store, as one. After an exception the task must be dropped."""

    def append_tick(self, value: bytes) -> None:
        """Append to the task's own partition of its first input, outside any transaction."""


class TaskLoop:
    def __init__(self, task: Task, log: TaskLog, observer: Observer, failures: Failures) -> None:
        self.task = task
        self.progressed_at = self.started_at = time.monotonic()
        """When it last committed, or found nothing to do."""
        self._log = log
        self._observer, self._failures = observer, failures
        self._committed_at = self._ticked_at = self._warned_at = float("-inf")
        self._wait_ran_out = False

    def run(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            self.run_once()

    def run_once(self) -> None:
        task = self.task
        commands = Topic.COMMANDS
        for message in self._log.poll(0 if task.busy else self._wait_s(), events=not task.events):
            (task.commands if message.topic is commands else task.events).append(message)
        has_work = task.busy
        with _one_at_a_time() if len(task.events) >= _BACKLOG_EVENTS and not task.commands else nullcontext():
            task.decide()
            # A transactional producer's marker follows each of its batches, and is not worth a commit of its own.
            if has_work or time.monotonic() - self._committed_at >= _SKIP_ALONE_S:
                for topic, offset in self._log.positions().items():
                    task.skip_to(topic, offset)
            batch = task.take_batch()
        if batch:
            self._failures.is_committing = True
            self._log.commit(batch)
            self._committed_at = time.monotonic()
            self._failures.note_commit(task)
            self._observer.committed(task.side, task.partition, batch)
            self._warn_of_forwards(batch)
            self._warn_if_wait_ran_out()
        self.progressed_at = now = time.monotonic()
        if not has_work:
            self._failures.note_idle(task, now - self.started_at)
        unanswered = task.waits_for_outbox and task.outbox is not None and task.outbox.asked_ms is not None
        may_tick = not task.has_backlog and now - self._ticked_at >= (ASK_AGAIN_S if unanswered else _TICK_AGAIN_S)
        if may_tick and (tick := task.wanted_tick(wall_ms(), real_time=True)):
            self._ticked_at = now
            self._log.append_tick(tick)

    def _wait_s(self) -> float:
        due_ms, now_ms = self.task.next_due_ms, wall_ms()
        if self.task.wanted_tick(now_ms):
            return _TICK_AGAIN_S
        return _IDLE_WAIT_S if due_ms is None else min(_IDLE_WAIT_S, (due_ms - now_ms) / 1000)

    def _warn_if_wait_ran_out(self) -> None:
        ran_out = self.task.outbox is not None and self.task.outbox.ran_out
        if ran_out and not self._wait_ran_out:
            logger.error(
                "Partition %d has waited out outbox.max_wait with no word from a relay. Its notifications now go out, "
                "though the outbox may hold their cancellations.",
                self.task.partition,
            )
        self._wait_ran_out = ran_out

    def _warn_of_forwards(self, batch: Batch) -> None:
        if batch.forwards and time.monotonic() - self._warned_at >= _WARN_AGAIN_S:
            self._warned_at = time.monotonic()
            message = batch.forwards[0][1]
            logger.warning(
                "Forwarded %d events, such as one for %r, from partition %d of %s, where they do not belong. "
                "To keep their order, key each by its rule or tenant and use the murmur2 partitioner.",
                len(batch.forwards),
                (message.key or b"").decode(),
                message.partition,
                message.topic,
            )
