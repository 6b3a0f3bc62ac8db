"""The tasks that the group has assigned to this worker, and what a rebalance does to them."""

import asyncio
import logging
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from functools import partial

from ...schemas.topics import INPUTS, Side, Topic
from ...tables.errors import CorruptState, StateError
from .assigned_task import AssignedTask, Setup
from .changelog_store import ChangelogFetch, ChangelogStore
from .plain_producer import PlainProducer
from .progress import Input, read_reported
from .threads import Threads, return_free_memory
from .topics import ClusterTopics, ensure_topics

logger = logging.getLogger(__name__)

TaskId = tuple[Side, int]

_RESTORE_STALL_S = 30
_LAST_COMMIT_S = 3


class Stalled(Exception):
    """A rebalance or a restore has made no progress for too long."""


class TaskManager:
    """Changed only from Faust's event loop. After `failure` is set, nothing more starts."""

    def __init__(self, setup: Setup, topics: ClusterTopics) -> None:
        self.assigned: dict[TaskId, AssignedTask] = {}
        self.stable = False
        """Whether `assigned` is all that the last rebalance gave."""
        self.failure: Exception | None = None
        self._setup, self._topics = setup, topics
        self._states: dict[TaskId, ChangelogStore] = {}
        self._inputs: dict[tuple[Topic, int], Input] = {}
        self._threads = Threads()
        self._leaving = False
        self._abandoned = threading.Event()
        self._producer = PlainProducer(setup.cluster)

    def fail(self, error: Exception) -> None:
        # A fatal `StateError` replaces an earlier error that could be retried.
        if self.failure is None or (isinstance(error, StateError) and not isinstance(self.failure, StateError)):
            self.failure = error

    async def on_assigned(self, actives: Collection[TaskId], standbys: Collection[TaskId]) -> None:
        """Open the stores and fence the last owners of the active tasks. Faust restores them next."""
        await self._threads.run("trim", return_free_memory)
        self._cancel_if_leaving()
        self.assigned = assigned = await self._threads.run("open-stores", partial(self._open, actives, standbys))
        self._cancel_if_leaving()
        activations = [partial(assigned[task_id].activate, self._producer, self._abandoned) for task_id in actives]
        await asyncio.gather(*(self._threads.run("activate", activate) for activate in activations))
        self._cancel_if_leaving()
        logger.info(
            "Taking partitions %s, and standing by for %s",
            sorted({partition for _, partition in actives}),
            sorted({partition for _, partition in standbys}),
        )

    def restore(self, task_id: TaskId, fetched: ChangelogFetch) -> AssignedTask | None:
        """Returns the task if it can now run."""
        task = self.assigned.get(task_id)
        if task is None or not self.stable or self._leaving or self.failure is not None:
            return None
        try:
            return task if task.restore(fetched) else None
        except Exception as error:
            self._fail_task(task, error)
            return None

    async def run(self, task: AssignedTask) -> None:
        if task.stopping.is_set():
            return
        inputs = {topic: self._inputs[topic, task.partition] for topic in task.side.inputs}

        def run() -> None:
            try:
                task.run(self._producer, inputs, self._topics.partitions)
            except Exception as error:
                self._fail_task(task, error)

        await self._threads.run(f"task-{task.side}-{task.partition}", run)

    async def on_revoked(self) -> None:
        """Let each task finish its commit, and stop it."""
        self._stop_tasks()
        await self._threads.idle()
        for task in self.assigned.values():
            self._threads.run("close-producer", task.close_producer)
        await self._threads.idle()

    async def abandon(self) -> None:
        """`on_revoked`, without waiting long for brokers that may be gone."""
        self._leaving = True
        self._stop_tasks()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._threads.idle(), _LAST_COMMIT_S)
        self._abandoned.set()

    async def close(self) -> None:
        await self.on_revoked()
        self._producer.close()
        for task_id, state in self._states.items():
            state.close(keep=task_id not in self.assigned or self.assigned[task_id].corruption is None)

    def check(self) -> None:
        for task in self.assigned.values():
            if task.corruption is not None:
                self.fail(task.corruption)
        restoring = [task for task in self.assigned.values() if task.restoring] if self.stable else []
        if restoring and time.monotonic() - max(task.restored_at for task in restoring) > _RESTORE_STALL_S:
            self.fail(Stalled(f"the restore of {restoring[0].state.folder} has stopped moving"))

    def _cancel_if_leaving(self) -> None:
        """Activating a task after leaving the group would fence the partition's rightful owner."""
        if self._leaving:
            raise asyncio.CancelledError

    def _stop_tasks(self) -> None:
        self.stable = False
        for task in self.assigned.values():
            task.stopping.set()

    def _fail_task(self, task: AssignedTask, error: Exception) -> None:
        if isinstance(error, CorruptState):
            task.corruption = error
        self.fail(error)

    def _open(self, actives: Collection[TaskId], standbys: Collection[TaskId]) -> dict[TaskId, AssignedTask]:
        setup, cluster, task_ids = self._setup, self._setup.cluster, sorted({*actives, *standbys})
        # An admin client that has seen a group's coordinator go away can wait for it for ever.
        cluster.close()
        topics = ensure_topics(cluster, self._topics.partitions)
        for task_id in self._states.keys() - task_ids:
            self._states.pop(task_id).close()
        retention_s = min(changelog.delete_retention_ms for changelog in topics.changelogs.values()) / 1000
        setup.state_dir.sweep([setup.state_dir.store(*task_id) for task_id in task_ids], retention_s)
        offsets = {
            side: cluster.watermark_offsets(changelog.name, [at for of, at in task_ids if of is side], committed=False)
            for side, changelog in topics.changelogs.items()
        }
        assigned = {}
        for task_id in task_ids:
            side, partition = task_id
            if task_id not in self._states:
                self._states[task_id] = ChangelogStore(setup.state_dir.store(*task_id), topics.changelogs[side])
            first, end = offsets[side][partition]
            self._states[task_id].reconcile(topics.changelogs[side], first, end, cluster.prefix)
            assigned[task_id] = AssignedTask(setup, side, partition, self._states[task_id], end)
        self._inputs = self._read_inputs(topics, sorted({partition for _, partition in actives}))
        return assigned

    def _read_inputs(self, topics: ClusterTopics, partitions: list[int]) -> dict[tuple[Topic, int], Input]:
        """Call before the owner records are appended, so that the restore covers every offset that is reported here."""
        cluster = self._setup.cluster
        reported = read_reported(cluster, list(INPUTS), partitions) if partitions else {}
        return {
            (topic, at): Input(topics.input_ids[topic], first, end, reported.get((topic, at)))
            for topic in INPUTS
            for at, (first, end) in cluster.watermark_offsets(topic.named(cluster.prefix), partitions).items()
        }
