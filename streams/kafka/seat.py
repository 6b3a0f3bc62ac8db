"""One partition of one side on this worker, from one rebalance to the next: as a standby, or as its owner."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Final, TypeVar

from ...schemas.jsontext import dumps
from ...schemas.settings import SettingsPatch
from ...schemas.topics import Side, Topic
from ...tables.errors import CorruptState
from ...tables.header import read_header
from ...tables.store import Store
from ..loop import TaskLoop
from ..runtime import Observer, TaskStatus, Unavailable
from ..task import Task
from .appender import Appender
from .cluster import Cluster
from .commit import Committer
from .folder import Folder
from .progress import Input, settle
from .replica import OWNER_KEY, Fetched, Replica
from .task_log import KafkaTaskLog
from .topics import changelog_name

T = TypeVar("T")

STALLED_S: Final = 60


@dataclass(frozen=True)
class Setup:
    """What a worker was started with."""

    cluster: Cluster
    folder: Folder
    partitions: int | None
    url: str
    configured: Mapping[str, SettingsPatch]
    observer: Observer


class Seat:
    def __init__(self, setup: Setup, side: Side, partition: int, replica: Replica, log_end: int) -> None:
        self.side, self.partition, self.replica = side, partition, replica
        self.claimed = False
        self.owner_offset: int | None = None
        self.restored_at = time.monotonic()
        """When the restore last moved, or the task stopped."""
        self.damage: CorruptState | None = None
        self.leaving = threading.Event()
        self._setup, self._log_end = setup, log_end
        self._committer: Committer | None = None
        self._running: tuple[TaskLoop, KafkaTaskLog] | None = None

    @property
    def restoring(self) -> bool:
        return self.owner_offset is not None and self.replica.next_offset <= self.owner_offset

    @property
    def running(self) -> bool:
        return self._running is not None

    def claim(self, appender: Appender, abandoned: threading.Event) -> None:
        cluster, self.claimed = self._setup.cluster, True
        self._committer = Committer(cluster, self.side, self.partition, self.replica, abandoned)
        self._committer.fence()
        # All that earlier owners ever commit now lies before this record, so a store that reaches it is whole.
        owner = dumps({"url": self._setup.url})
        self.owner_offset = appender.append(changelog_name(cluster.prefix, self.side), self.partition, OWNER_KEY, owner)
        self._log_end, self.restored_at = self.owner_offset + 1, time.monotonic()

    def restore(self, fetched: Fetched) -> bool:
        """True when this fetch makes the task ready to run. Later ones would put old rows over its new ones."""
        if self.claimed and not self.restoring:
            return False
        if not self.claimed:
            self._log_end = max(self._log_end, fetched.log_end)
        self.replica.restore(fetched, until=self._log_end if self.claimed else None)
        self.restored_at = time.monotonic()
        return self.claimed and not self.restoring

    def run(self, appender: Appender, inputs: Mapping[Topic, Input], partitions: int) -> None:
        """Process until `leaving` is set."""
        setup, side, partition, store = self._setup, self.side, self.partition, self.replica.store
        assert self._committer is not None
        inputs = {topic: self._brought_up_to_date(topic, found) for topic, found in inputs.items()}
        if opening := settle(store, side, partition, inputs, setup.cluster.prefix):
            self._committer.commit(opening)
        task = Task(side, store, partition=partition, partitions=partitions, configured=setup.configured)
        log = KafkaTaskLog(
            setup.cluster,
            self._committer,
            appender,
            topic=side.inputs[0],
            partition=partition,
            positions=task.positions,
            commands_end=inputs[Topic.COMMANDS].end if Topic.COMMANDS in inputs else 0,
        )
        loop, finished = TaskLoop(task, log, setup.observer), False
        try:
            self._running = loop, log
            setup.observer.task_started(side, partition)
            loop.run(self.leaving)
            finished = True
        finally:
            self.restored_at, self._running = time.monotonic(), None
            try:
                setup.observer.task_stopped(side, partition)
            finally:
                log.close(report=finished)

    def release(self) -> None:
        """Drop the producer, once `run` has returned. The next claim makes a fresh one."""
        if self._committer is not None:
            self._committer.close()
            self._committer = None

    def query(self, read: Callable[[Store], T]) -> T:
        store = self.replica.store
        with store.lock:
            if not self.running or store is not self.replica.store:
                raise Unavailable(f"task {self.side}-{self.partition} is being restored: try again shortly")
            try:
                return read(store)
            except CorruptState as error:
                self.damage = error
                raise Unavailable(f"task {self.side}-{self.partition} is being rebuilt: try again shortly") from error

    def status(self) -> TaskStatus:
        now = time.monotonic()
        if (running := self._running) is not None:
            loop, log = running
            stalled = now - min(loop.progressed_at, log.moved_at) > STALLED_S
            return TaskStatus(self.side, self.partition, "running", log.lag, stalled)
        lag = max(0, self._log_end - self.replica.next_offset)
        if self.claimed:
            return TaskStatus(self.side, self.partition, "restoring", lag, now - self.restored_at > STALLED_S)
        return TaskStatus(self.side, self.partition, "standby", lag, False)

    def _brought_up_to_date(self, topic: Topic, found: Input) -> Input:
        """The last owner may have read on between the look at this input and the fence."""
        if read_header(self.replica.store).positions.get(topic, 0) <= found.end:
            return found
        cluster = self._setup.cluster
        first, end = cluster.watermark_offsets(topic.named(cluster.prefix), [self.partition])[self.partition]
        return found._replace(first=first, end=end)
