"""One membership of the consumer group: from joining until the worker stops, or loses the group or the brokers."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from faust.types.auth import CredentialsT

from ..bus import DeliveryError
from .app import App
from .assigned_task import Setup
from .task_manager import Stalled, TaskManager
from .topics import ClusterTopics

logger = logging.getLogger(__name__)

_WATCH_S = 0.1
_COORDINATOR_LOST_S = 15
_REBALANCE_S = 150


class Membership:
    def __init__(self, setup: Setup, topics: ClusterTopics, login: CredentialsT | None) -> None:
        self.manager = TaskManager(setup, topics)
        self.app: App | None = None
        self._setup, self._topics, self._login = setup, topics, login

    @property
    def ready(self) -> bool:
        """A rebalance that leaves the tasks where they are does not change this."""
        manager = self.manager
        actives = [task for task in manager.assigned.values() if task.active]
        working = all(task.running and task.failures.last is None for task in actives)
        return working and (manager.stable or bool(actives)) and manager.failure is None

    async def run(self, stopping: threading.Event, on_ready: Callable[[float], None]) -> None:
        """Any failure is left in `manager.failure`. While all tasks run, `on_ready` gets the seconds so far."""
        manager = self.manager
        try:
            self.app = app = App(self._setup, self._topics, manager, self._login, self._setup.state_dir.scratch)
            starting = asyncio.ensure_future(app.start())
            try:
                await self._watch(app, starting, stopping, on_ready)
            finally:
                # Whatever Faust still has under way is about to fail, and nobody will be waiting for it.
                asyncio.get_running_loop().set_exception_handler(lambda _, failure: logger.debug("Left: %s", failure))
                # The tasks first: the group may give their partitions away as soon as this worker has left.
                await manager.abandon()
                await app.changelogs.leave()
                starting.cancel()
                with suppress(Exception):
                    await asyncio.wait_for(app.stop(), 1)
        except Exception as error:
            manager.fail(error)
        finally:
            await manager.close()

    async def _watch(
        self, app: App, starting: "asyncio.Future[None]", stopping: threading.Event, on_ready: Callable[[float], None]
    ) -> None:
        manager = self.manager
        settled_at = unready_at = time.monotonic()
        while manager.failure is None and not stopping.is_set():
            await asyncio.sleep(_WATCH_S)
            now = time.monotonic()
            if starting.done():
                starting.result()
            if isinstance(app.crash_reason, Exception):
                raise app.crash_reason
            if app.changelogs.check() > _COORDINATOR_LOST_S:
                # The group has long since given the partitions away, so the tasks and connectors here must stop.
                raise DeliveryError(f"cannot reach the group on Kafka at {self._setup.cluster.brokers}")
            if manager.stable:
                settled_at = now
            elif now - settled_at > _REBALANCE_S:
                raise Stalled("the group's rebalance has not ended")
            if self.ready:
                on_ready(now - unready_at)
            else:
                unready_at = now
            manager.check()
            app.takeover.restart_failed()
