"""The tasks that the group has assigned to this worker, and what a rebalance or a failure does to each."""

import asyncio
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import partial

from aiokafka.errors import KafkaError  # type: ignore[import-untyped]
from confluent_kafka import KafkaException

from ...schemas.topics import INPUTS, Side, Topic
from ...tables.errors import CorruptState, StateError
from ..bus import DeliveryError, PositionLost
from ..failures import Failures
from .assigned_task import AssignedTask, Setup
from .changelog_store import ChangelogFetch, ChangelogGap, ChangelogStore
from .cluster import Refused
from .commit import CommitFailed
from .plain_producer import PlainProducer
from .progress import Input, read_reported
from .threads import Threads, return_free_memory
from .topics import ClusterTopics, ensure_topics

logger = logging.getLogger(__name__)

TaskId = tuple[Side, int]

_RESTORE_STALL_S = 30
_LAST_COMMIT_S = 3
_REBUILDS = 3
_RECOVERED_S = 30


class Stalled(Exception):
    """A rebalance or a restore has made no progress for too long."""


EXPECTED_ERRORS = (
    DeliveryError,
    PositionLost,
    CommitFailed,
    ChangelogGap,
    Stalled,
    CorruptState,
    KafkaError,
    KafkaException,
)


class TaskManager:
    """Changed only from Faust's event loop. After `failure`, which is the whole worker's, nothing more starts."""

    def __init__(self, setup: Setup, topics: ClusterTopics) -> None:
        self.assigned: dict[TaskId, AssignedTask] = {}
        self.stable = False
        """Whether `assigned` is all that the last rebalance gave."""
        self.failure: Exception | None = None
        self._setup, self._topics = setup, topics
        self._states: dict[TaskId, ChangelogStore] = {}
        self._rebuilds: Counter[TaskId] = Counter()
        self._threads = Threads()
        self._leaving = False
        self._abandoned = threading.Event()
        self._producer = PlainProducer(setup.cluster)

    def fail(self, error: Exception) -> None:
        # A fatal `StateError` replaces an earlier error that could be retried.
        if self.failure is None or (isinstance(error, StateError) and not isinstance(self.failure, StateError)):
            self.failure = error

    def on_revoked(self) -> None:
        """A rebalance has begun. The tasks go on until it is known which of them move."""
        self.stable = False

    def stop_tasks(self) -> None:
        for task in self.assigned.values():
            task.stopping.set()

    async def on_assigned(self, actives: Collection[TaskId], standbys: Collection[TaskId]) -> None:
        """Leave alone the tasks that run and stay. Stop the rest, and set up what is assigned. Faust restores next."""
        kept = {
            task_id: task
            for task_id, task in self.assigned.items()
            if task_id in actives and task.active and not (task.restoring or task.stopping.is_set())
        }
        await self._start({*actives, *standbys} - kept.keys(), actives, kept)
        logger.info(
            "Taking partitions %s, and standing by for %s",
            sorted({partition for _, partition in actives}),
            sorted({partition for _, partition in standbys}),
        )

    def due_to_restart(self) -> set[TaskId]:
        now = time.monotonic()
        return {task_id for task_id, task in self.assigned.items() if task.failed and task.failures.retry_at <= now}

    async def restart(self, due: Collection[TaskId]) -> None:
        """Take failed tasks over as from another worker, since their last commit may or may not have happened."""
        kept = {task_id: task for task_id, task in self.assigned.items() if task_id not in due}
        try:
            await self._start(due, [task_id for task_id in due if self.assigned[task_id].active], kept)
        except DeliveryError as error:
            for task_id in due:
                self._fail_task(self.assigned[task_id], error)

    def restore(self, task_id: TaskId, fetched: ChangelogFetch) -> AssignedTask | None:
        """Returns the task if it can now run."""
        task = self.assigned.get(task_id)
        if task is None or self._leaving or self.failure is not None:
            return None
        try:
            is_restored = task.restore(fetched)
        except Exception as error:
            self._fail_task(task, error)
            return None
        if not (task.active or task.failed):
            task.failures.clear()
        return task if is_restored else None

    async def run(self, task: AssignedTask) -> None:
        run = partial(task.run, self._producer, self._topics.partitions)
        await self._attempt(task, f"task-{task.side}-{task.partition}", run)

    async def abandon(self) -> None:
        """Stop every task, without waiting long for brokers that may be gone."""
        self._leaving, self.stable = True, False
        self.stop_tasks()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._threads.idle(), _LAST_COMMIT_S)
        self._abandoned.set()

    async def close(self) -> None:
        self.stop_tasks()
        await self._threads.idle()
        await self._close_tasks(self.assigned.values())
        self._producer.close()
        for task_id, state in self._states.items():
            state.close(keep=task_id not in self.assigned or self.assigned[task_id].corruption is None)

    def check(self) -> None:
        for task in self.assigned.values():
            if task.corruption is not None and not task.failed:
                self._fail_task(task, task.corruption)
        restoring = [task for task in self.assigned.values() if task.restoring] if self.stable else []
        if restoring and time.monotonic() - max(task.restored_at for task in restoring) > _RESTORE_STALL_S:
            self.fail(Stalled(f"the restore of {restoring[0].state.folder} has stopped moving"))

    async def _start(
        self, task_ids: Collection[TaskId], actives: Collection[TaskId], kept: dict[TaskId, AssignedTask]
    ) -> None:
        """Replace every task that is not `kept`: open the stores, and fence the last owners of the active ones."""
        await self._close_tasks(task for task_id, task in self.assigned.items() if task_id not in kept)
        await self._threads.run("trim", return_free_memory)
        self._cancel_if_leaving()
        started = await self._threads.run("open-stores", partial(self._open, sorted(task_ids), actives, kept))
        self.assigned = dict(sorted((kept | started).items()))
        self._cancel_if_leaving()
        await asyncio.gather(
            *(
                self._attempt(task, "activate", partial(task.activate, self._producer, self._abandoned))
                for task in started.values()
                if task.active
            )
        )
        self._cancel_if_leaving()

    async def _close_tasks(self, tasks: Iterable[AssignedTask]) -> None:
        await asyncio.gather(*(self._threads.run("close-task", task.close) for task in tasks))

    async def _attempt(self, task: AssignedTask, name: str, work: Callable[[], None]) -> None:
        try:
            await self._threads.run(name, work)
        except Exception as error:
            self._fail_task(task, error)

    def _cancel_if_leaving(self) -> None:
        """Activating a task after leaving the group would fence the partition's rightful owner."""
        if self._leaving:
            raise asyncio.CancelledError

    def _fail_task(self, task: AssignedTask, error: Exception) -> None:
        task_id = task.side, task.partition
        # The next owner may learn of a rebalance's result, and fence this task, before this worker does.
        may_have_moved = not task.failed and (task.stopping.is_set() or (task.ran_for_s > 0 and not self.stable))
        task.failed = True
        task.stopping.set()
        if isinstance(error, CorruptState):
            task.corruption = error
            self._rebuilds[task_id] = 1 if task.ran_for_s > _RECOVERED_S else self._rebuilds[task_id] + 1
            if self._rebuilds[task_id] > _REBUILDS:
                self.fail(error)
                return
        elif isinstance(error, StateError | Refused):
            self.fail(error)
            return
        if may_have_moved and isinstance(error, CommitFailed):
            logger.debug("Task %s-%d lost its last commit to the next owner: %s", *task_id, error)
        else:
            task.failures.add(error, expected=isinstance(error, EXPECTED_ERRORS))

    def _open(
        self, task_ids: list[TaskId], actives: Collection[TaskId], kept: Collection[TaskId]
    ) -> dict[TaskId, AssignedTask]:
        setup, cluster, before = self._setup, self._setup.cluster, self.assigned
        # An admin client that has seen a group's coordinator go away can wait for it for ever.
        cluster.close()
        topics = ensure_topics(cluster, self._topics.partitions)
        for task_id in self._states.keys() - kept:
            is_damaged = task_id in before and before[task_id].corruption is not None
            if is_damaged or task_id not in task_ids:
                self._states.pop(task_id).close(keep=not is_damaged)
        retention_s = min(changelog.delete_retention_ms for changelog in topics.changelogs.values()) / 1000
        setup.state_dir.sweep([setup.state_dir.store(*task_id) for task_id in (*task_ids, *kept)], retention_s)
        offsets = {
            side: cluster.watermark_offsets(changelog.name, [at for of, at in task_ids if of is side], committed=False)
            for side, changelog in topics.changelogs.items()
        }
        inputs = self._read_inputs(topics, sorted({at for side, at in task_ids if (side, at) in actives}))
        started = {}
        for task_id in task_ids:
            side, partition = task_id
            if task_id not in self._states:
                self._states[task_id] = ChangelogStore(setup.state_dir.store(*task_id), topics.changelogs[side])
            first, end = offsets[side][partition]
            self._states[task_id].reconcile(topics.changelogs[side], first, end, cluster.prefix)
            same_role = task_id in before and before[task_id].active == (task_id in actives)
            failures = before[task_id].failures if same_role else Failures(*task_id, setup.bus)
            started[task_id] = task = AssignedTask(setup, side, partition, self._states[task_id], end, failures)
            if task_id in actives:
                task.active, task.inputs = True, {topic: inputs[topic, partition] for topic in side.inputs}
        return started

    def _read_inputs(self, topics: ClusterTopics, partitions: list[int]) -> dict[tuple[Topic, int], Input]:
        """Call before the owner records are appended, so that the restore covers every offset that is reported here."""
        cluster = self._setup.cluster
        reported = read_reported(cluster, list(INPUTS), partitions) if partitions else {}
        return {
            (topic, at): Input(topics.input_ids[topic], first, end, reported.get((topic, at)))
            for topic in INPUTS
            for at, (first, end) in cluster.watermark_offsets(topic.named(cluster.prefix), partitions).items()
        }
