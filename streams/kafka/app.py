"""The Faust app: the group, a table and an agent for each side, and the restore of owners and standbys."""

import asyncio
import logging
from functools import cached_property
from pathlib import Path
from typing import Any

import faust
from faust.app import base
from faust.types import TP, EventT, StreamT
from faust.types.auth import CredentialsT
from mode import Signal
from mode.utils.queues import FlowControlEvent, ThrowableQueue

from ...schemas.topics import Side
from .assigned_task import AssignedTask, Setup
from .private import FETCHED, Assignor, ChangelogConsumer, ChangelogTransport, Tables
from .task_manager import TaskId, TaskManager
from .topics import ClusterTopics

_SESSION_MS = 6000
_FOR_EVER_S = 10**9


def _uncleared_queue() -> ThrowableQueue[Any]:
    """Faust clears its own queues whenever it resumes, which would lose items. It never clears this one."""
    return ThrowableQueue(maxsize=1 << 16, flow_control=FlowControlEvent(initially_suspended=False))


class _Restored(faust.Channel[Any]):
    """Active tasks whose restore has finished."""

    @cached_property
    def queue(self) -> ThrowableQueue[Any]:
        return _uncleared_queue()


class _State(faust.Table[bytes, bytes]):
    """One side's rows. Each partition is a `ChangelogStore`, which only its task writes to while that runs."""

    app: "App"

    def persisted_offset(self, tp: TP) -> int:
        # Never None: Faust would then use the offset that it remembers, even if the store has been emptied since.
        return self.app.manager.assigned[self.app.task_id(tp)].state.next_offset - 1

    async def on_changelog_event(self, event: EventT[Any]) -> None:
        headers: Any = event.message.headers
        task_id, fetched = self.app.task_id(event.message.tp), headers.pop(FETCHED)
        if not self.app.takeover.is_paused and (task := self.app.manager.restore(task_id, fetched)):
            await self.app.restored[task.side].put(task)  # type: ignore[arg-type]

    def apply_changelog_batch(self, batch: Any) -> None:
        """Each fetch was applied as it came, so that no task waits for a buffer to fill or for another's restore."""


class _Takeover(Tables):
    app: "App"
    assigning: "asyncio.Future[None] | None" = None
    generation = -1
    is_paused = True
    """While this is set, stores are being opened and closed, and what Faust has fetched is dropped."""

    @cached_property
    def changelog_queue(self) -> ThrowableQueue[Any]:
        return _uncleared_queue()

    async def on_rebalance(self, assigned: Any, revoked: Any, newly_assigned: Any, generation_id: int = 0) -> None:
        if generation_id != self.generation + 1:
            # It has missed a generation, in which another worker may have had its partitions.
            self.app.manager.stop_tasks()
        self.generation = generation_id
        # No heartbeat is sent until this returns, and opening stores can outlast a session.
        self.assigning = asyncio.ensure_future(self._assign(assigned, revoked, newly_assigned))

    def restart_failed(self) -> None:
        manager = self.app.manager
        if manager.stable and (self.assigning is None or self.assigning.done()) and manager.due_to_restart():
            self.assigning = asyncio.ensure_future(self._restart())

    async def _assign(self, *change: Any) -> None:
        app, manager = self.app, self.app.manager
        try:
            actives, standbys = app.assignor.assigned_actives(), app.assignor.assigned_standbys()
            self._pause()
            await manager.on_assigned([app.task_id(tp) for tp in actives], [app.task_id(tp) for tp in standbys])
            await self._restore(*change)
            manager.stable = True
        except Exception as error:
            manager.fail(error)

    async def _restart(self) -> None:
        app, manager = self.app, self.app.manager
        try:
            # A task may have failed because its partition has a new owner, whom starting it again would fence.
            if await app.changelogs.is_member_of(self.generation) and manager.stable:
                self._pause()
                await manager.restart(manager.due_to_restart())
                await self._restore(app.changelogs.assignment(), set(), set())
        except Exception as error:
            manager.fail(error)

    def _pause(self) -> None:
        """Faust's last restore may still be fetching, from offsets that the next one makes stale."""
        changelogs = self.app.changelogs
        self.is_paused = True
        changelogs.stop_flow()
        changelogs.pause_partitions(changelogs.assignment())

    async def _restore(self, assigned: Any, revoked: Any, newly_assigned: Any) -> None:
        """Have Faust read on from where each store is, except for the tasks that run or wait to start again."""
        app = self.app
        tasks = {tp: app.manager.assigned[app.task_id(tp)] for tp in app.assignor.assigned_actives()}
        app.changelogs.owner_offsets = {tp: task.owner_offset if task.restoring else None for tp, task in tasks.items()}
        self._pause()
        await super().on_rebalance(assigned, revoked, newly_assigned, self.generation)
        self.changelog_queue.clear()
        self.is_paused = False


class App(faust.App):
    class BootStrategy(base.BootStrategy):
        enable_kafka_producer = False
        enable_web = False

    def __init__(
        self, setup: Setup, topics: ClusterTopics, manager: TaskManager, login: CredentialsT | None, scratch: Path
    ) -> None:
        cluster = setup.cluster
        super().__init__(
            f"{cluster.prefix}.workers",
            loop=asyncio.get_running_loop(),
            env={},
            broker=[f"kafka://{address.strip().rpartition('://')[2]}" for address in cluster.brokers.split(",")],
            broker_credentials=login,
            broker_client_id=str(cluster.options.get("client.id", cluster.prefix)),
            broker_session_timeout=int(cluster.options.get("session.timeout.ms", _SESSION_MS)) / 1000,
            broker_heartbeat_interval=0.5,
            broker_request_timeout=65,
            broker_rebalance_timeout=60,
            # A worker with no standby fetches nothing, and aiokafka would take that for a hang and leave the group.
            broker_max_poll_interval=_FOR_EVER_S,
            broker_commit_interval=_FOR_EVER_S,
            canonical_url=setup.url,
            datadir=scratch,
            store="memory://",
            table_standby_replicas=1,
            topic_allow_declare=False,
            topic_disable_leader=True,
            stream_recovery_delay=0,
            stream_wait_empty=False,
            recovery_consistency_check=False,
            key_serializer="raw",
            value_serializer="raw",
            web_enabled=False,
            PartitionAssignor=Assignor,
            Table=_State,
            TableManager=_Takeover,
        )
        self.manager = manager
        self.finalize()
        self.transport = ChangelogTransport(self.conf.broker_consumer, self)
        self._sides = {changelog.name: side for side, changelog in topics.changelogs.items()}
        self.restored = {side: _Restored(self) for side in Side}
        for name, side in self._sides.items():
            changelog = self.topic(name, key_type=bytes, value_type=bytes, acks=False)
            # At a buffer size of 1, Faust would go on fetching the changelog of a task that runs.
            self.Table(side.value, partitions=topics.partitions, changelog_topic=changelog, recovery_buffer_size=2)
            self.agent(self.restored[side], name=side.value, concurrency=topics.partitions)(self._run_tasks)
        # Faust's own signal keeps its receivers on the class, and with them every app that the worker has dropped.
        self.on_partitions_revoked = Signal(name="on_partitions_revoked", default_sender=self)
        self.on_partitions_revoked.connect(self._on_revoked)

    @property
    def changelogs(self) -> ChangelogConsumer:
        assert isinstance(self.consumer, ChangelogConsumer)
        return self.consumer

    @property
    def takeover(self) -> _Takeover:
        assert isinstance(self.tables, _Takeover)
        return self.tables

    def task_id(self, tp: TP) -> TaskId:
        return self._sides[tp.topic], tp.partition

    def owner(self, side: Side, partition: int) -> str | None:
        """The URL of the worker that the last rebalance gave this partition to."""
        for url, topics in self.assignor.tables_metadata().items():
            if any(self._sides[name] is side and partition in partitions for name, partitions in topics.items()):
                return url
        return None

    async def _run_tasks(self, restored: StreamT[AssignedTask]) -> None:
        # Faust would restart an agent that raised. `TaskManager.run` records the exception instead.
        async for task in restored:
            await self.manager.run(task)

    async def _on_revoked(self, *_: object, **__: object) -> None:
        if self.changelogs.generation != self.takeover.generation:
            # The group has gone on without this worker, so its partitions have other owners by now.
            self.manager.stop_tasks()
        if self.takeover.assigning is not None:
            await asyncio.wait([self.takeover.assigning])
        self.takeover.is_paused = True
        self.manager.on_revoked()


def quieten_libraries() -> None:
    """They log each retry as an error, with tables of offsets between. What matters reaches `TaskManager.failure`."""
    if not logging.getLogger(__name__).isEnabledFor(logging.DEBUG):
        for name in ("faust", "mode", "aiokafka", __name__, Tables.__module__):
            logging.getLogger(name).setLevel(logging.CRITICAL)
