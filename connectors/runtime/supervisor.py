"""Starts and stops connectors, polls each when it is due, and retries those that fail."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Final

from sortedcontainers import SortedKeyList

from .connector import Connector, PoolName
from .context import Context
from .errors import LONGEST_RETRY_S, Outage, retry_wait_s
from .pool import ThreadPool

logger = logging.getLogger(__name__)

THREADS: Final[Mapping[PoolName, int]] = {"sources": 16, "checks": 8, "targets": 96, "alerts": 8, "notices": 16}
_SLOW_S = 1

Connectors = Mapping[str, Sequence[Connector]]
"""By their table's key in the configuration file. A source and a Debezium gate each run as two."""


class _Run:
    """One connector, from a start to a stop."""

    def __init__(self, name: str, slot: Hashable, connector: Connector) -> None:
        self.name, self.slot, self.connector = name, slot, connector
        self.stopping = threading.Event()
        self.opened_s: float | None = None
        self.due_s: float | None = None
        self.queued = self.running = self.woken = self.slow = False
        self.failures = self.progress = 0
        self.last_cause: str | None = None
        self.successor: _Run | None = None
        """A later run in the same slot, which must not begin until this one has ended."""


class Supervisor:
    """Connectors start and stop in sets, each under its owner, such as a partition."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._pools = {name: ThreadPool(name, size) for name, size in THREADS.items()}
        self._changed = threading.Condition()
        self._owned: dict[Hashable, dict[str, list[_Run]]] = {}
        self._current: dict[Hashable, _Run] = {}
        self._timers: SortedKeyList[_Run, tuple[float, int]] = SortedKeyList(key=lambda run: (run.due_s or 0, id(run)))
        self._failures: Counter[str] = Counter()
        self._closed = False
        threading.Thread(target=self._fire_timers, name="connector-timers", daemon=True).start()

    def start(self, owner: Hashable, connectors: Connectors) -> None:
        """Those whose names the owner does not have yet. Each waits for the last of its name to end. Does not block."""
        with self._changed:
            if self._closed or not (names := [name for name in connectors if name not in self._owned.get(owner, ())]):
                return
            for name in names:
                runs = [_Run(name, (owner, name, part), each) for part, each in enumerate(connectors[name])]
                self._owned.setdefault(owner, {})[name] = runs
                self._failures[name] += 0
                for run in runs:
                    if (earlier := self._current.setdefault(run.slot, run)) is run:
                        self._submit(run)
                    else:
                        earlier.successor = run
        for name in names:
            logger.info("Started %s.", name)

    def stop(self, owner: Hashable, names: Iterable[str] | None = None) -> None:
        """By default, all of the owner's. Does not block."""
        with self._changed:
            owned = self._owned.get(owner, {})
            for run in [run for name in list(owned if names is None else names) for run in owned.pop(name, ())]:
                run.stopping.set()
                if self._current.get(run.slot) is run and not run.running:
                    # In no quota, so that closing does not wait behind other connectors' slow calls.
                    self._cancel_timer(run)
                    run.running = True
                    self._pools[run.connector.pool].submit(partial(self._end, run))
            if not owned:
                self._owned.pop(owner, None)

    def remove(self, owner: Hashable, name: str) -> None:
        """Stop one that is no longer declared, and forget its failures."""
        with self._changed:
            self.stop(owner, [name])
            del self._failures[name]
        logger.info("Stopped %s.", name)

    def close(self, timeout_s: float) -> None:
        """Stop them all, and wait for them to finish what they have in hand."""
        with self._changed:
            self._closed = True
            for owner in list(self._owned):
                self.stop(owner)
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._current, timeout_s)
            for name in dict.fromkeys(run.name for run in self._current.values()):
                logger.warning("%s did not stop in time. It will carry on from what it last saved.", name)

    def failures(self) -> dict[str, int]:
        """How often each has failed, not counting outages."""
        with self._changed:
            return dict(self._failures)

    def _wake(self, run: _Run) -> None:
        with self._changed:
            run.woken = True
            # One that is not open is waiting out its back-off.
            if run.opened_s is not None and not (run.queued or run.running):
                self._submit(run)

    def _submit(self, run: _Run) -> None:
        self._cancel_timer(run)
        run.queued = True
        self._pools[run.connector.pool].submit(partial(self._take_turn, run), run.connector.quota, slow=run.slow)

    def _take_turn(self, run: _Run) -> None:
        with self._changed:
            if run.stopping.is_set():
                return
            run.queued, run.running, run.woken = False, True, False
        began_s = time.monotonic()
        try:
            if run.opened_s is None:
                run.opened_s = began_s
                run.connector.open(replace(self._context, stopping=run.stopping, wake=partial(self._wake, run)))
            wait_s = run.connector.poll()
        except Exception as error:
            wait_s = self._fail(run, error)
        # A connector that was reopened after a failure may well hang again, so it counts as slow until it progresses.
        failing = run.failures > 0 and run.connector.progress == run.progress and not self._has_recovered(run)
        run.slow = failing or time.monotonic() - began_s > _SLOW_S
        with self._changed:
            if not run.stopping.is_set():
                run.running = False
                if wait_s == 0 or (run.woken and run.opened_s is not None):
                    self._submit(run)
                elif wait_s is not None:
                    run.due_s = time.monotonic() + wait_s
                    self._timers.add(run)
                    self._changed.notify_all()
                return
        self._end(run)

    def _has_recovered(self, run: _Run) -> bool:
        return run.opened_s is not None and time.monotonic() - run.opened_s > LONGEST_RETRY_S

    def _fail(self, run: _Run, error: Exception) -> float:
        """Close the connector, and return how long to wait before opening it again."""
        afresh = run.connector.progress != run.progress or self._has_recovered(run)
        run.failures, run.progress = 1 if afresh else run.failures + 1, run.connector.progress
        if not run.stopping.is_set():
            run.connector.on_failure(error)
        self._close(run)
        wait_s, cause = retry_wait_s(run.failures, error), f"{type(error).__name__}: {error}"
        if isinstance(error, Outage):
            if not run.stopping.is_set():
                logger.warning("%s is unavailable, and is tried again in %g s: %s", run.name, wait_s, error)
            return wait_s
        with self._changed:
            if run.name in self._failures:
                self._failures[run.name] += 1
        # Holdback's own errors say what to do, and one traceback is enough for a failure that repeats.
        explained = isinstance(error, OSError) or type(error).__module__.startswith("holdback.")
        trace = error if not explained and cause != run.last_cause else None
        logger.error("%s failed, and starts again in %g s. %s", run.name, wait_s, cause, exc_info=trace)
        run.last_cause = cause
        return wait_s

    def _close(self, run: _Run) -> None:
        if run.opened_s is not None:
            run.opened_s = None
            try:
                run.connector.close()
            except Exception as error:
                logger.warning("%s did not close in good order: %s", run.name, error)

    def _end(self, run: _Run) -> None:
        self._close(run)
        with self._changed:
            del self._current[run.slot]
            if (successor := run.successor) and not successor.stopping.is_set():
                self._current[run.slot] = successor
                self._submit(successor)
            self._changed.notify_all()

    def _cancel_timer(self, run: _Run) -> None:
        if run.due_s is not None:
            self._timers.remove(run)
            run.due_s = None

    def _fire_timers(self) -> None:
        with self._changed:
            while not self._closed:
                wait_s = (self._timers[0].due_s or 0) - time.monotonic() if self._timers else None
                if wait_s is not None and wait_s <= 0:
                    self._submit(self._timers[0])
                else:
                    self._changed.wait(wait_s and min(wait_s, LONGEST_RETRY_S))
