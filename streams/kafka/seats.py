"""The partitions that the group has given this worker, and what a rebalance does to them."""

import asyncio
import logging
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from functools import partial

from ...schemas.topics import INPUTS, Side, Topic
from ...tables.errors import CorruptState, StateError
from .appender import Appender
from .progress import Input, read_reported
from .replica import Fetched, Replica
from .seat import Seat, Setup
from .threads import Threads, return_free_memory
from .topics import Layout, ensure_topics

logger = logging.getLogger(__name__)

Place = tuple[Side, int]

_RESTORE_STALL_S = 30
_LAST_COMMIT_S = 3


class Stalled(Exception):
    """Something that should take moments has stopped moving."""


class Seats:
    """Changed only from Faust's event loop. After `failure` is set, nothing more starts."""

    def __init__(self, setup: Setup, layout: Layout) -> None:
        self.held: dict[Place, Seat] = {}
        self.settled = False
        """Whether `held` is all that the last rebalance gave."""
        self.failure: Exception | None = None
        self._setup, self._layout = setup, layout
        self._replicas: dict[Place, Replica] = {}
        self._inputs: dict[tuple[Topic, int], Input] = {}
        self._threads = Threads()
        self._leaving = False
        self._abandoned = threading.Event()
        self._appender = Appender(setup.cluster)

    def fail(self, error: Exception) -> None:
        # What only a person can mend must not hide behind the time-outs that came with it.
        if self.failure is None or (isinstance(error, StateError) and not isinstance(self.failure, StateError)):
            self.failure = error

    async def take(self, actives: Collection[Place], standbys: Collection[Place]) -> None:
        """Open the stores and claim the actives. Faust restores them next."""
        await self._threads.run("trim", return_free_memory)
        self._refuse_if_leaving()
        self.held = held = await self._threads.run("open-stores", partial(self._open, actives, standbys))
        self._refuse_if_leaving()
        claims = [partial(held[place].claim, self._appender, self._abandoned) for place in actives]
        await asyncio.gather(*(self._threads.run("claim", claim) for claim in claims))
        self._refuse_if_leaving()
        logger.info(
            "Taking partitions %s, and standing by for %s",
            sorted({partition for _, partition in actives}),
            sorted({partition for _, partition in standbys}),
        )

    def restore(self, place: Place, fetched: Fetched) -> Seat | None:
        """The seat, if its task can now run."""
        seat = self.held.get(place)
        if seat is None or not self.settled or self._leaving or self.failure is not None:
            return None
        try:
            return seat if seat.restore(fetched) else None
        except Exception as error:
            self._blame(seat, error)
            return None

    async def run(self, seat: Seat) -> None:
        if seat.leaving.is_set():
            return
        inputs = {topic: self._inputs[topic, seat.partition] for topic in seat.side.inputs}

        def run() -> None:
            try:
                seat.run(self._appender, inputs, self._layout.partitions)
            except Exception as error:
                self._blame(seat, error)

        await self._threads.run(f"task-{seat.side}-{seat.partition}", run)

    async def vacate(self) -> None:
        """Let each task finish its commit, and stop it."""
        self._ask_to_leave()
        await self._threads.idle()
        for seat in self.held.values():
            self._threads.run("release", seat.release)
        await self._threads.idle()

    async def abandon(self) -> None:
        """`vacate`, without waiting long for brokers that may be gone."""
        self._leaving = True
        self._ask_to_leave()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._threads.idle(), _LAST_COMMIT_S)
        self._abandoned.set()

    async def close(self) -> None:
        await self.vacate()
        self._appender.close()
        for place, replica in self._replicas.items():
            replica.close(keep=place not in self.held or self.held[place].damage is None)

    def check(self) -> None:
        for seat in self.held.values():
            if seat.damage is not None:
                self.fail(seat.damage)
        restoring = [seat for seat in self.held.values() if seat.restoring] if self.settled else []
        if restoring and time.monotonic() - max(seat.restored_at for seat in restoring) > _RESTORE_STALL_S:
            self.fail(Stalled(f"the restore of {restoring[0].replica.folder} has stopped moving"))

    def _refuse_if_leaving(self) -> None:
        """A claim made from outside the group would fence the partition's rightful owner."""
        if self._leaving:
            raise asyncio.CancelledError

    def _ask_to_leave(self) -> None:
        self.settled = False
        for seat in self.held.values():
            seat.leaving.set()

    def _blame(self, seat: Seat, error: Exception) -> None:
        if isinstance(error, CorruptState):
            seat.damage = error
        self.fail(error)

    def _open(self, actives: Collection[Place], standbys: Collection[Place]) -> dict[Place, Seat]:
        setup, cluster, places = self._setup, self._setup.cluster, sorted({*actives, *standbys})
        # An admin client that has seen a group's coordinator go away can wait for it for ever.
        cluster.close()
        layout = ensure_topics(cluster, self._layout.partitions)
        for place in self._replicas.keys() - places:
            self._replicas.pop(place).close()
        retention_s = min(changelog.delete_retention_ms for changelog in layout.changelogs.values()) / 1000
        setup.folder.sweep([setup.folder.store(*place) for place in places], retention_s)
        spans = {
            side: cluster.watermark_offsets(changelog.name, [at for of, at in places if of is side], committed=False)
            for side, changelog in layout.changelogs.items()
        }
        held = {}
        for place in places:
            side, partition = place
            if place not in self._replicas:
                self._replicas[place] = Replica(setup.folder.store(*place), layout.changelogs[side])
            first, end = spans[side][partition]
            self._replicas[place].reconcile(layout.changelogs[side], first, end, cluster.prefix)
            held[place] = Seat(setup, side, partition, self._replicas[place], end)
        self._inputs = self._read_inputs(layout, sorted({partition for _, partition in actives}))
        return held

    def _read_inputs(self, layout: Layout, partitions: list[int]) -> dict[tuple[Topic, int], Input]:
        """Before the owner records, so that whatever is reported here lies before them in the changelog."""
        cluster = self._setup.cluster
        reported = read_reported(cluster, list(INPUTS), partitions) if partitions else {}
        return {
            (topic, at): Input(layout.input_ids[topic], first, end, reported.get((topic, at)))
            for topic in INPUTS
            for at, (first, end) in cluster.watermark_offsets(topic.named(cluster.prefix), partitions).items()
        }
