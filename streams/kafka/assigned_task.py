"""A task that the group has assigned to this worker, as active or as a standby, until it fails or moves."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from ...schemas.jsontext import dumps
from ...schemas.settings import SettingsPatch
from ...schemas.topics import Side, Topic
from ...tables.errors import CorruptState
from ...tables.header import read_header
from ...tables.store import Store
from ..bus import Bus
from ..failures import Failures
from ..loop import TaskLoop
from ..runtime import STALLED_S, Observer, T, TaskStatus, Unavailable
from ..task import Task
from .changelog_store import OWNER_KEY, ChangelogFetch, ChangelogStore
from .cluster import Cluster
from .commit import Committer
from .plain_producer import PlainProducer
from .progress import Input, check_positions
from .state_directory import StateDirectory
from .task_log import BUDGET, KafkaTaskLog
from .topics import changelog_name


@dataclass(frozen=True)
class Setup:
    """What a worker was started with."""

    cluster: Cluster
    state_dir: StateDirectory
    partitions: int | None
    url: str
    configured: Mapping[str, SettingsPatch]
    outbox_wait_ms: int | None
    observer: Observer
    bus: Bus


class AssignedTask:
    def __init__(
        self, setup: Setup, side: Side, partition: int, state: ChangelogStore, log_end: int, failures: Failures
    ) -> None:
        self.side, self.partition, self.state, self.failures = side, partition, state, failures
        self.active = self.failed = False
        self.inputs: Mapping[Topic, Input] = {}
        self.owner_offset: int | None = None
        self.restored_at = time.monotonic()
        """When the restore last moved, or the task stopped."""
        self.ran_for_s = 0.0
        self.corruption: CorruptState | None = None
        self.stopping = threading.Event()
        self._setup, self._log_end = setup, log_end
        self._committer: Committer | None = None
        self._running: tuple[TaskLoop, KafkaTaskLog] | None = None
        self._in_use = threading.Lock()
        self._is_observed, self._observing = False, threading.Lock()

    @property
    def restoring(self) -> bool:
        return not self.failed and self.owner_offset is not None and self.state.next_offset <= self.owner_offset

    @property
    def running(self) -> bool:
        return self._running is not None

    def activate(self, producer: PlainProducer, abandoned: threading.Event) -> None:
        cluster = self._setup.cluster
        self._committer = Committer(cluster, self.side, self.partition, self.state, abandoned)
        self._committer.fence()
        # Earlier owners are fenced, so all their commits precede this record: a store restored up to it is complete.
        owner = dumps({"url": self._setup.url})
        self.owner_offset = producer.append(changelog_name(cluster.prefix, self.side), self.partition, OWNER_KEY, owner)
        self._log_end, self.restored_at = self.owner_offset + 1, time.monotonic()

    def restore(self, fetched: ChangelogFetch) -> bool:
        """True when this fetch makes the task ready to run. Later ones would overwrite its newer rows."""
        if self.stopping.is_set() or (self.active and not self.restoring):
            return False
        if not self.active:
            self._log_end = max(self._log_end, fetched.log_end)
        self.state.restore(fetched, until=self._log_end if self.active else None)
        self.restored_at = time.monotonic()
        return self.active and not self.restoring

    def run(self, producer: PlainProducer, partitions: int) -> None:
        """Process until `stopping` is set."""
        with self._in_use:
            if not self.stopping.is_set():
                self._run(producer, partitions)

    def _run(self, producer: PlainProducer, partitions: int) -> None:
        setup, side, partition, store = self._setup, self.side, self.partition, self.state.store
        assert self._committer is not None
        inputs = {topic: self._refresh_offsets(topic, found) for topic, found in self.inputs.items()}
        if opening := check_positions(store, side, partition, inputs, setup.cluster.prefix):
            self._committer.commit(opening)
        task = Task(
            side,
            store,
            partition=partition,
            partitions=partitions,
            configured=setup.configured,
            outbox_wait_ms=setup.outbox_wait_ms,
            budget=BUDGET,
        )
        self.failures.prepare(task)
        commands_end = inputs[Topic.COMMANDS].end if Topic.COMMANDS in inputs else 0
        log = KafkaTaskLog(setup.cluster, self._committer, producer, task, commands_end)
        loop, finished = TaskLoop(task, log, setup.observer, self.failures), False
        try:
            self._running = loop, log
            self._tell_observer(is_running=True)
            loop.run(self.stopping)
            finished = True
        finally:
            self.restored_at, self._running = time.monotonic(), None
            self.ran_for_s = self.restored_at - loop.started_at
            try:
                self._tell_observer(is_running=False)
            finally:
                log.close(report=finished)

    def close(self) -> None:
        """Wait for the task to finish its commit, and drop its producer."""
        self.stopping.set()
        # Its connectors stop at once, since the next owner may start its own before that commit ends.
        self._tell_observer(is_running=False)
        with self._in_use:
            if self._committer is not None:
                self._committer.close()
                self._committer = None

    def query(self, read: Callable[[Store], T]) -> T:
        store = self.state.store
        with store.lock:
            if not self.running or store is not self.state.store:
                why = "has failed, and is starting again" if self.failures.last else "is being restored"
                raise Unavailable(f"task {self.side}-{self.partition} {why}: try again shortly")
            try:
                return read(store)
            except CorruptState as error:
                self.corruption = error
                raise Unavailable(f"task {self.side}-{self.partition} is being rebuilt: try again shortly") from error

    def status(self) -> TaskStatus:
        status = partial(TaskStatus, self.side, self.partition, failure=self.failures.last)
        now, keeps_failing = time.monotonic(), self.failures.have_lasted
        if (running := self._running) is not None:
            loop, log = running
            return status("running", log.lag, keeps_failing or now - min(loop.progressed_at, log.moved_at) > STALLED_S)
        lag = max(0, self._log_end - self.state.next_offset)
        if not self.active:
            return status("standby", lag, False)
        return status("restoring", lag, keeps_failing or now - self.restored_at > STALLED_S)

    def _tell_observer(self, *, is_running: bool) -> None:
        observer = self._setup.observer
        with self._observing:
            if is_running != self._is_observed:
                self._is_observed = is_running
                (observer.task_started if is_running else observer.task_stopped)(self.side, self.partition)

    def _refresh_offsets(self, topic: Topic, found: Input) -> Input:
        """The last owner may have read further between when these offsets were read and when it was fenced."""
        if read_header(self.state.store).positions.get(topic, 0) <= found.end:
            return found
        cluster = self._setup.cluster
        first, end = cluster.watermark_offsets(topic.named(cluster.prefix), [self.partition])[self.partition]
        return found._replace(first=first, end=end)
