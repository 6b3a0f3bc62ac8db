"""Runs each connector in a thread of its own, for as long as this worker is the one that should."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from ...client.client import Client
from ...streams.backoff import backoff_s
from ..runtime.connector import Connector

logger = logging.getLogger(__name__)

_FIRST_BACKOFF_S = 0.5
_LONGEST_BACKOFF_S = 60

Makers = dict[str, Callable[[], Connector]]
"""By the connector's key in the configuration file."""


class _Run(NamedTuple):
    thread: threading.Thread
    stopping: threading.Event


class Supervisor:
    """Connectors start and stop in sets: that of a partition, and that of the worker itself, whose owner is None."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._lock = threading.Lock()
        self._runs: dict[tuple[int | None, str], _Run] = {}
        self._failures: Counter[str] = Counter()
        self._closed = False

    def start(self, owner: int | None, makers: Makers) -> None:
        """Does not block."""
        with self._lock:
            for name, make in makers.items():
                last = self._runs.get((owner, name))
                if self._closed or (last and not last.stopping.is_set()):
                    continue
                stopping = threading.Event()
                arguments = (name, make, stopping, last and last.thread)
                thread = threading.Thread(target=self._keep_running, args=arguments, name=name, daemon=True)
                self._runs[owner, name] = _Run(thread, stopping)
                self._failures[name] += 0
                thread.start()

    def stop(self, owner: int | None) -> None:
        """Does not block."""
        with self._lock:
            for (run_owner, _), run in self._runs.items():
                if run_owner == owner:
                    run.stopping.set()

    def close(self, timeout_s: float) -> None:
        """Stop them all, and wait for them to finish what they have in hand."""
        with self._lock:
            self._closed = True
        deadline = time.monotonic() + timeout_s
        for run in self._runs.values():
            run.stopping.set()
        for run in self._runs.values():
            run.thread.join(max(0, deadline - time.monotonic()))
            if run.thread.is_alive():
                logger.warning("%s did not stop in time. It will carry on from what it last saved.", run.thread.name)

    def failures(self) -> dict[str, int]:
        with self._lock:
            return dict(self._failures)

    def _keep_running(
        self, name: str, make: Callable[[], Connector], stopping: threading.Event, last: threading.Thread | None
    ) -> None:
        if last is not None:
            # A partition can come straight back, and two runs of one connector must not overlap.
            last.join()
        connector, in_a_row, wait_s, last_cause = None, 0, 0.0, None
        while not stopping.wait(wait_s):
            began = time.monotonic()
            try:
                if connector is None:
                    connector = make()
                    logger.info("Started %s.", name)
                connector.run(self._client, stopping)
                return
            except Exception as error:
                in_a_row = 1 if time.monotonic() - began > _LONGEST_BACKOFF_S else in_a_row + 1
                wait_s = backoff_s(in_a_row, _FIRST_BACKOFF_S, _LONGEST_BACKOFF_S)
                with self._lock:
                    self._failures[name] += 1
                cause = f"{type(error).__name__}: {error}"
                # Holdback's own errors say what to do, and one traceback is enough for a failure that repeats.
                explained = isinstance(error, OSError) or type(error).__module__.startswith("holdback.")
                traced = not explained and cause != last_cause
                logger.error("%s failed, and starts again in %g s. %s", name, wait_s, cause, exc_info=traced)
                last_cause = cause
