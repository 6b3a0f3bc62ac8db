"""A worker on Kafka. What goes wrong beyond one task has one remedy: drop everything, and join the group afresh."""

import asyncio
import gc
import logging
import random
import resource
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from ...agents.configured import Configured
from ...schemas.settings import SettingsPatch
from ...schemas.topics import DEFAULT_PREFIX, Side
from ...tables.errors import StateError
from ...tables.store import Store
from ..backoff import backoff_s
from ..loop import tune_interpreter
from ..runtime import STALLED_S, Observer, OwnedElsewhere, Runtime, T, TaskStatus, Unavailable
from .app import quieten_libraries
from .assigned_task import Setup
from .bus import KafkaBus
from .cluster import Cluster, Refused
from .membership import Membership
from .security import check_certificate, credentials
from .state_directory import StateDirectory
from .task_manager import EXPECTED_ERRORS
from .topics import ensure_topics

logger = logging.getLogger(__name__)

_STOP_S = 6
_FIRST_PAUSE_S = 0.5
_LONGEST_PAUSE_S = 10
_RECOVERED_S = 30


def _allow_more_descriptors() -> None:
    """A partition's clients and stores take about 60 descriptors, and a shell's soft limit can be 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # macOS calls its hard limit infinite, and refuses more than 10,240.
    wanted = 10_240 if hard == resource.RLIM_INFINITY else hard
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


@dataclass
class _RecentFailures:
    """The failures since the worker last ran well for a while."""

    count: int = 0
    first_at: float = 0
    last_at: float = 0

    def add(self) -> None:
        self.last_at = time.monotonic()
        self.first_at = self.first_at or self.last_at
        self.count += 1

    def have_lasted(self, for_s: float) -> bool:
        return self.last_at - self.first_at > for_s and time.monotonic() - self.last_at < for_s


class KafkaRuntime(Runtime):
    def __init__(
        self,
        brokers: str,
        *,
        data: str | PathLike[str],
        prefix: str = DEFAULT_PREFIX,
        partitions: int | None = None,
        options: Mapping[str, Any] | None = None,
        replication_factor: int | None = None,
        url: str = "http://127.0.0.1",
        configured: Mapping[str, SettingsPatch] | None = None,
        outbox_wait_ms: int | None = None,
        observer: Observer | None = None,
    ) -> None:
        """Takes the folder until `close`. `url` is where other workers reach this one; `options` are librdkafka's."""
        self.bus: KafkaBus = KafkaBus(brokers, prefix=prefix, options=options)
        self._login = credentials(self.bus.options)
        cluster, folder = (
            Cluster(brokers, prefix, self.bus.options, replication_factor),
            StateDirectory(Path(data), prefix),
        )
        self._setup = Setup(
            cluster,
            folder,
            partitions,
            url,
            Configured.of(configured),
            outbox_wait_ms,
            observer or Observer(),
            self.bus,
        )
        self._membership: Membership | None = None
        self._last_statuses: list[TaskStatus] = []
        self._failures = _RecentFailures()
        self._has_run = False
        self._fatal: Exception | None = None
        self._thread: threading.Thread | None = None

    @property
    def ready(self) -> bool:
        membership = self._membership
        return membership is not None and membership.ready

    def run(self) -> None:
        """It waits for brokers that are away. Raises `Refused` if they turn down the login before it has ever run."""
        quieten_libraries()
        tune_interpreter()
        _allow_more_descriptors()
        stopping = threading.Event()
        # A daemon thread, so that no wait for a broker delays `stop`. Abandoning it is as safe as a crash.
        self._thread = thread = threading.Thread(target=self._rejoin_loop, args=(stopping,), name="faust", daemon=True)
        thread.start()
        try:
            while thread.is_alive() and not self._stop_asked:
                thread.join(0.1)
        finally:
            stopping.set()
            thread.join(_STOP_S if self._membership else 0.2)
        if self._fatal is not None:
            raise self._fatal

    def close(self) -> None:
        """Give up the folder, after `run` has returned."""
        self.bus.close()
        if self._thread is None or self._membership is None or not self._thread.is_alive():
            self._setup.state_dir.close()

    def query(self, side: Side, partition: int, read: Callable[[Store], T]) -> T:
        membership = self._membership
        task = membership.manager.assigned.get((side, partition)) if membership else None
        if task is not None and task.active:
            return task.query(read)
        if membership is not None and membership.app is not None:
            # In a rebalance this is the last owner, which in most cases stays.
            owner = membership.app.owner(side, partition)
            if owner not in (None, str(membership.app.conf.canonical_url)):
                raise OwnedElsewhere(str(owner))
            if membership.manager.stable:
                raise Unavailable(f"another worker also gives {self._setup.url} as its URL: each needs its own")
        raise Unavailable(f"task {side}-{partition} is waiting for Kafka or for a rebalance: try again shortly")

    def statuses(self) -> list[TaskStatus]:
        membership = self._membership
        statuses = [task.status() for task in membership.manager.assigned.values()] if membership else []
        # Each rejoin resets the stall timers, so a worker that fails every time would never look stalled.
        failing = self._failures.have_lasted(STALLED_S)
        return [
            replace(status, stalled=True) if failing and status.phase == "restoring" else status
            for status in statuses or self._last_statuses
        ]

    def _rejoin_loop(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            try:
                self._join(stopping)
            except Exception as error:
                self._failures.add()
                if self._is_fatal(error):
                    self._fatal = error
                    break
                if not stopping.is_set():
                    pause_s = backoff_s(self._failures.count, _FIRST_PAUSE_S, _LONGEST_PAUSE_S)
                    trace = None if isinstance(error, EXPECTED_ERRORS) else error
                    logger.warning("Joining the group afresh within %g s: %s", pause_s, error, exc_info=trace)
                    stopping.wait(pause_s * random.uniform(0.5, 1))
            # Faust's objects refer to each other, and through them to clients that have threads and sockets.
            gc.collect()
        self._setup.cluster.close()

    def _join(self, stopping: threading.Event) -> None:
        setup = self._setup
        setup.cluster.close()
        setup.state_dir.bind(setup.cluster.contact()[0])
        check_certificate(setup.cluster.brokers, self._login)
        topics = ensure_topics(setup.cluster, setup.partitions)
        if stopping.is_set():
            return
        self._membership = membership = Membership(setup, topics, self._login)
        try:
            asyncio.run(membership.run(stopping, self._on_ready))
        finally:
            assigned = [task.status() for task in membership.manager.assigned.values() if task.active]
            self._last_statuses, self._membership = assigned or self._last_statuses, None
        if membership.manager.failure is not None:
            raise membership.manager.failure

    def _on_ready(self, for_s: float) -> None:
        self._has_run, self._last_statuses = True, []
        if for_s > _RECOVERED_S:
            self._failures = _RecentFailures()

    def _is_fatal(self, error: Exception) -> bool:
        return isinstance(error, StateError) or (isinstance(error, Refused) and not self._has_run)
