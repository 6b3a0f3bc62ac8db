"""Connectors' positions, as the offsets of consumer groups."""

import logging
import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Final, Literal

from ...streams.bus import DeliveryError, DirectBus, GroupPartition

logger = logging.getLogger(__name__)

KEEP_ALIVE_S: Final = 20
"""Kafka forgets an offset that is not committed again within `offsets.retention.minutes`, which can be as low as 1."""

_FLUSH_S = 1


def group_name(job: Literal["source", "target", "sync", "sender", "alerts", "gate-in", "gate-out"], name: str) -> str:
    """`name` is that of the rule, the channel or the destination. Offsets are stored under the result."""
    return f"{job}.{name}"


@dataclass
class _Tracked:
    position: Callable[[], int]
    stopping: threading.Event
    due_s: float = 0


class GroupOffsets:
    """Commits the positions that it tracks, whether or not they move, from one thread and with no consumers."""

    def __init__(self, bus: DirectBus, *, read_only: bool = False) -> None:
        self._bus, self._read_only = bus, read_only
        self._tracked: dict[GroupPartition, _Tracked] = {}
        # Held across a commit, so that an older position never overtakes a newer one.
        self._committing, self._changing = threading.Lock(), threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._keep_alive, name="group-offsets", daemon=True).start()

    def load(self, at: GroupPartition) -> int | None:
        if (tracked := self._tracked.get(at)) is not None:
            if not tracked.stopping.is_set():
                return tracked.position()
            self.flush()
        return self._bus.committed_offset(at)

    def track(self, at: GroupPartition, position: Callable[[], int], stopping: threading.Event) -> None:
        """Until `stopping` is set, and so also while the connector is failing."""
        with self._changing:
            self._tracked[at] = _Tracked(position, stopping)

    def commit(self, at: GroupPartition, position: Callable[[], int], *, wait: bool) -> None:
        """Without `wait`, within a second or so."""
        if wait:
            with self._committing:
                self._write({at: position()})
        elif (tracked := self._tracked.get(at)) is not None:
            tracked.due_s = 0

    def flush(self) -> None:
        """Commit those that are due, and for the last time those whose connector has been stopped."""
        with self._committing:
            with self._changing:
                stopped = {at: each for at, each in self._tracked.items() if each.stopping.is_set()}
                now_s = time.monotonic()
                due = {at: each for at, each in self._tracked.items() if each.due_s <= now_s} | stopped
                for at in stopped:
                    del self._tracked[at]
            for tracked in due.values():
                # Spread out, so that thousands of groups are not all due in the same second.
                tracked.due_s = now_s + KEEP_ALIVE_S * random.uniform(0.5, 1)
            try:
                self._write({at: tracked.position() for at, tracked in due.items()})
            except DeliveryError as error:
                logger.warning("The connectors' offsets were not brought up to date: %s", error)

    def close(self) -> None:
        self._closed.set()
        self.flush()

    def _write(self, offsets: dict[GroupPartition, int]) -> None:
        if offsets and not self._read_only:
            self._bus.commit_offsets(offsets)

    def _keep_alive(self) -> None:
        while not self._closed.wait(_FLUSH_S):
            self.flush()
