"""One task on the embedded log, in a thread of its own."""

import threading
import time
from collections import defaultdict
from collections.abc import Mapping

from ...agents.context import Budget
from ...schemas.settings import SettingsPatch
from ...schemas.topics import Side, Topic
from ...tables.errors import StateError
from ...tables.header import read_header
from ..failures import Failures
from ..loop import TaskLoop
from ..messages import Batch, Message
from ..runtime import STALLED_S, Observer, TaskStatus
from ..task import Task
from .bus import EmbeddedBus
from .layout import TaskStore, TopicPartition
from .log import POLL_BYTES, Log

_POLL_MESSAGES = 2000


class TaskThread:
    """It is also the task's `TaskLog`."""

    def __init__(
        self,
        log: Log,
        side: Side,
        partition: int,
        configured: Mapping[str, SettingsPatch],
        observer: Observer,
        outbox_wait_ms: int | None = None,
        budget: Budget = Budget(),  # noqa: B008
    ) -> None:
        self.side, self.partition = side, partition
        self.store = TaskStore(log.store, side, partition)
        self.woken = threading.Event()
        self.running = False
        self.fatal: StateError | None = None
        self.failures = Failures(side, partition, EmbeddedBus(log))
        self.committed = self._stored_positions()
        self._log, self._configured, self._observer = log, configured, observer
        self._outbox_wait_ms, self._budget = outbox_wait_ms, budget
        self._polled = dict(self.committed)
        self._progressed_at, self._postponed = time.monotonic(), 0
        self._idle_at: tuple[dict[Topic, int], int | None] | None = None
        """Its positions and its next timer, if it is idle. A timer that waits for the outbox does not count."""

    def run(self, stopping: threading.Event) -> None:
        with self._log.watch([(topic, self.partition) for topic in self.side.inputs], self.woken):
            while not stopping.wait(max(0, self.failures.retry_at - time.monotonic())):
                try:
                    self._run_task(stopping)
                except StateError as error:
                    self.fatal = error
                    return
                except Exception as error:
                    self.failures.add(error)

    def status(self) -> TaskStatus:
        lag = sum(self._log.spans[topic, self.partition].end - offset for topic, offset in self.committed.items())
        lag += self._postponed
        stalled = time.monotonic() - self._progressed_at > STALLED_S or self.failures.have_lasted
        return TaskStatus(
            self.side, self.partition, "running" if self.running else "restoring", lag, stalled, self.failures.last
        )

    def has_passed(self, ends: Mapping[TopicPartition, int], time_ms: int) -> bool:
        """Whether all input before `ends`, and all timers due by `time_ms`, have had their whole effect."""
        if (idle_at := self._idle_at) is None:
            return False
        positions, due_ms = idle_at
        return (due_ms is None or due_ms > time_ms) and all(
            offset >= ends[topic, self.partition] for topic, offset in positions.items()
        )

    def poll(self, timeout_s: float, *, events: bool) -> list[Message]:
        self.woken.clear()
        found = self._read(events)
        if not found and timeout_s > 0 and self.woken.wait(timeout_s):
            found = self._read(events)
        return found

    def positions(self) -> Mapping[Topic, int]:
        return self._polled

    def commit(self, batch: Batch) -> None:
        appends: defaultdict[TopicPartition, list[tuple[bytes | None, bytes]]] = defaultdict(list)
        for topic, key, value in batch.outputs:
            appends[topic, self.partition].append((key, value))
        for home, message in batch.forwards:
            appends[message.topic, home].append((message.key, message.value))
        with self.store.lock:
            self._log.commit(appends, self.store.prefixed(batch.writes))
        self.committed = self.committed | batch.positions

    def append_tick(self, value: bytes) -> None:
        self._log.commit({(self.side.inputs[0], self.partition): [(None, value)]})

    def _run_task(self, stopping: threading.Event) -> None:
        self.committed = self._stored_positions()
        self._polled = dict(self.committed)
        task = Task(
            self.side,
            self.store,
            partition=self.partition,
            partitions=self._log.partitions,
            configured=self._configured,
            outbox_wait_ms=self._outbox_wait_ms,
            budget=self._budget,
        )
        self.failures.prepare(task)
        loop = TaskLoop(task, self, self._observer, self.failures)
        self.running = True
        self._observer.task_started(self.side, self.partition)
        try:
            while not stopping.is_set():
                waits = task.waits_for_outbox
                idle = not task.busy and (waits or task.wanted_tick(0) is None)
                self._idle_at = (self.committed, None if waits else task.next_due_ms) if idle else None
                loop.run_once()
                self._progressed_at, self._postponed = loop.progressed_at, task.postponed
        finally:
            self.running = False
            self._observer.task_stopped(self.side, self.partition)

    def _stored_positions(self) -> dict[Topic, int]:
        stored = read_header(self.store).positions
        return {topic: stored.get(topic, 0) for topic in self.side.inputs}

    def _read(self, events: bool) -> list[Message]:
        """Commands are read last, so that none is missed which was appended before one of these events."""
        found = []
        for topic in self.side.inputs:
            if (events or topic is Topic.COMMANDS) and self._polled[topic] < self._log.spans[topic, self.partition].end:
                messages = self._log.read((topic, self.partition), self._polled[topic], _POLL_MESSAGES, POLL_BYTES)
                self._polled[topic] += len(messages)
                found += messages
        return found
