"""Every task in one process, on the embedded log."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta
from os import PathLike
from pathlib import Path
from typing import Any

from ...agents.configured import Configured
from ...agents.context import Budget
from ...schemas.settings import SettingsPatch
from ...schemas.times import to_ms
from ...schemas.topics import Side, Topic
from ...tables.errors import StateError
from ...tables.store import Store
from ..clock import wall_ms
from ..loop import tune_interpreter
from ..runtime import Blocked, Observer, Runtime, T, TaskStatus, Unavailable
from .bus import EmbeddedBus
from .log import Log
from .task_thread import TaskThread

_WATCH_S = 0.02
_DRAIN_POLL_S = 0.005
_EXPIRE_EVERY_S = 60
_EXPIRE_FOR_S = 2
# How long past retention a message is kept for a slow group, such as a monthly sync, before it is removed anyway.
_GROUP_GRACE_MS = 90 * 86_400_000


class EmbeddedRuntime(Runtime):
    def __init__(
        self,
        data: str | PathLike[str],
        *,
        partitions: int | None = None,
        configured: Mapping[str, SettingsPatch] | None = None,
        outbox_wait_ms: int | None = None,
        observer: Observer | None = None,
        retention: timedelta | None = None,
        budget: Budget = Budget(),  # noqa: B008
    ) -> None:
        """Takes the folder until `close`. `partitions` and `retention` default to what the folder has."""
        self._log = log = Log(Path(data), partitions=partitions, retention_ms=to_ms(retention) if retention else None)
        try:
            self._tasks = {
                (side, partition): TaskThread(
                    log, side, partition, Configured.of(configured), observer or Observer(), outbox_wait_ms, budget
                )
                for side in Side
                for partition in range(log.partitions)
            }
        except BaseException:
            log.close()
            raise
        self.bus = EmbeddedBus(log)

    @property
    def ready(self) -> bool:
        return all(task.running and task.failures.last is None for task in self._tasks.values())

    def run(self) -> None:
        """The bus outlives it, so that connectors can save their work before `close`."""
        tune_interpreter()
        stopping = threading.Event()
        threads = [
            threading.Thread(target=task.run, args=(stopping,), name=f"task-{side}-{partition}", daemon=True)
            for (side, partition), task in self._tasks.items()
        ]
        for thread in threads:
            thread.start()
        try:
            expire_at = time.monotonic() + min(_EXPIRE_EVERY_S, self._log.retention_ms / 1000)
            while not self._stop_asked:
                time.sleep(_WATCH_S)
                self._raise_failure()
                if time.monotonic() >= expire_at and self._expire(wall_ms()):
                    expire_at = time.monotonic() + min(_EXPIRE_EVERY_S, self._log.retention_ms / 1000)
        finally:
            stopping.set()
            for task in self._tasks.values():
                task.woken.set()
            for thread in threads:
                thread.join()
        self._raise_failure()
        # For a folder that only short commands use. It uses the log's clock, so that only reading expires nothing.
        self._expire(min(self._log.clock_ms, wall_ms()))

    def close(self) -> None:
        """Give up the folder, after `run` has returned."""
        self._log.close()

    def drain(self, timeout_s: float = 3600) -> None:
        """Wait until all input so far has been processed, and all timers due by now have fired.

        Raises `Blocked` if a task cannot get past a failure, once the others have finished.
        """
        deadline = time.monotonic() + timeout_s
        # The second round is for what the first forwarded, or made due at once.
        for _ in range(2):
            ends = {tp: span.end for tp, span in self._log.spans.items()}
            now_ms = wall_ms()
            while not all(task.failures.is_blocked or task.has_passed(ends, now_ms) for task in self._tasks.values()):
                self._raise_failure()
                if self._stop_asked:
                    raise Unavailable("the tasks were stopped with input left to process")
                if time.monotonic() > deadline:
                    raise TimeoutError(f"input was still being processed after {timeout_s:g} s")
                time.sleep(_DRAIN_POLL_S)
        for (side, partition), task in self._tasks.items():
            if (failure := task.failures.last) and task.failures.is_blocked:
                raise Blocked(f"task {side}-{partition} fails with {failure.explain(side, partition)}")

    def query(self, side: Side, partition: int, read: Callable[[Store], T]) -> T:
        task = self._tasks[side, partition]
        with task.store.lock:
            if not task.running:
                raise Unavailable(f"task {side}-{partition} is not running: try again shortly")
            return read(task.store)

    def statuses(self) -> list[TaskStatus]:
        return [task.status() for task in self._tasks.values()]

    def _raise_failure(self) -> None:
        for failure in (self._log.failure, *(task.fatal for task in self._tasks.values())):
            if failure is not None:
                raise failure

    def _expire(self, now_ms: int) -> bool:
        """Apply retention for a bounded time. True if it finished."""
        log, deadline = self._log, time.monotonic() + _EXPIRE_FOR_S
        unread = {
            (topic, task.partition): offset for task in self._tasks.values() for topic, offset in task.committed.items()
        }
        for tp, span in list(log.spans.items()):
            if tp[0] is Topic.RULE_STATES:
                continue
            processed, expired_ms = unread.get(tp, span.end), now_ms - log.retention_ms
            read_by_all = min(processed, log.slowest_group(tp))
            for before_ms, before_offset in ((expired_ms, read_by_all), (expired_ms - _GROUP_GRACE_MS, processed)):
                while log.expire(tp, before_ms, before_offset):
                    if time.monotonic() > deadline:
                        return False
        return True


@contextmanager
def running(data: str | PathLike[str], **options: Any) -> Iterator[EmbeddedRuntime]:
    """An `EmbeddedRuntime` with these options, processing in a thread for the length of the block."""
    runtime = EmbeddedRuntime(data, **options)

    def run() -> None:
        # It is raised again below, in the caller's thread.
        with suppress(StateError):
            runtime.run()

    thread = threading.Thread(target=run, name="embedded-runtime", daemon=True)
    thread.start()
    try:
        while not runtime.started and thread.is_alive():
            time.sleep(_DRAIN_POLL_S)
        runtime._raise_failure()
        yield runtime
    finally:
        runtime.stop()
        thread.join()
        runtime.close()
    runtime._raise_failure()
