"""Every use of Faust's and aiokafka's private names. Both are pinned, and each class here has tests of its own."""

import asyncio
import time
from contextlib import suppress
from typing import Any, Final

from faust.assignor import PartitionAssignor
from faust.tables import TableManager
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, ConsumerMessage
from mode.threads import WorkerThread

from .changelog_store import ChangelogFetch
from .placement import Share, place

FETCHED: Final = "fetched"
"""The header of a Faust message that holds a whole fetch."""

_FETCH_WAIT_MS = 200
_FETCH_MIN_BYTES = 256 * 1024
_LEAVE_S = 1.5
_HEARTBEAT_S = 2


class _DaemonThread(WorkerThread):
    def start(self) -> None:
        self.daemon = True
        super().start()


class ChangelogThread(driver.AIOKafkaConsumerThread):
    """Reads only what is committed, and says where each fetch began and ended."""

    Worker = _DaemonThread

    def _create_worker_consumer(self, transport: Any) -> Any:
        consumer = super()._create_worker_consumer(transport)
        consumer._isolation_level = "read_committed"
        # A standby takes several commits at a time, and a takeover never waits long behind its fetch.
        consumer._fetch_max_wait_ms, consumer._fetch_min_bytes = _FETCH_WAIT_MS, _FETCH_MIN_BYTES
        return consumer

    async def _fetch_records(
        self, consumer: Any, active_partitions: Any, timeout: Any = None, max_records: Any = None
    ) -> Any:
        if not (found := await self._drain(consumer, active_partitions)):
            waiter = consumer._fetcher._create_fetch_waiter()
            await asyncio.wait([waiter], timeout=timeout)
            waiter.cancel()
            found = await self._drain(consumer, active_partitions)
        return found

    async def _drain(self, consumer: Any, active_partitions: set[TP]) -> dict[TP, list[ChangelogFetch]]:
        """It never yields to the loop, so no seek can come between a fetch and the positions around it."""
        if consumer._subscription.reassignment_in_progress or not self.consumer.flow_active:
            return {}
        assignment = consumer._subscription.subscription.assignment
        states = {tp: assignment.state_value(tp) for tp in list(active_partitions) if tp in assignment.tps}
        begins = {tp: state.position for tp, state in states.items() if state.has_valid_position}
        records = await consumer._fetcher.fetched_records(begins.keys()) if begins else {}
        return {
            tp: [ChangelogFetch(begin, states[tp].position, records.get(tp, []), states[tp].lso or 0)]
            for tp, begin in begins.items()
            if states[tp].position > begin
        }


class ChangelogConsumer(driver.Consumer):
    """Gives Faust one message for each fetch, at its last offset, even if that is a marker or was aborted."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.owner_offsets: dict[TP, int | None] = {}
        """For each active task, where its restore ends. None if it needs none."""
        self._resumed = asyncio.Event()
        self._coordinator_seen_at = time.monotonic()

    async def highwaters(self, *partitions: TP) -> dict[TP, int]:
        """A restore ends at the owner record, whatever is open or committed after it."""
        standbys = [tp for tp in partitions if tp not in self.owner_offsets]
        ends = await super().highwaters(*standbys) if standbys else {}
        ends = {**ends, **{tp: 0 if at is None else at + 1 for tp, at in self.owner_offsets.items()}}
        return {tp: ends[tp] for tp in partitions}

    def resume_partitions(self, tps: Any) -> None:
        """Faust would fetch for every active task while any one of them is restored."""
        super().resume_partitions({tp for tp in tps if self.owner_offsets.get(tp, 0) is not None})
        self._resumed.set()

    @property
    def generation(self) -> int:
        """Negative once the group has said that this worker is no longer a member."""
        return int(self._thread._ensure_consumer()._coordinator.generation)

    async def is_member_of(self, generation: int) -> bool:
        """Ask the group's coordinator, now, whether that generation's assignment still stands."""

        async def ask() -> bool:
            consumer = self._thread._ensure_consumer()
            coordinator = consumer._coordinator
            if coordinator.coordinator_id is None or not await coordinator._do_heartbeat():
                return False
            return coordinator.generation == generation and not coordinator._rejoin_needed_fut.done()

        asked = asyncio.run_coroutine_threadsafe(ask(), self._thread.thread_loop)
        done, _ = await asyncio.wait([asyncio.wrap_future(asked)], timeout=_HEARTBEAT_S)
        return bool(done) and asked.result()

    def check(self) -> float:
        """Raise what Faust would leave unread. Returns for how many seconds the group has been out of reach."""
        if (crash := self._thread.crash_reason) is not None:
            raise crash
        coordinator = self._thread._consumer and self._thread._consumer._coordinator
        if coordinator:
            if coordinator._pending_exception is not None:
                raise coordinator._pending_exception
            if coordinator._coordination_task.done():
                coordinator._coordination_task.result()
            if coordinator.coordinator_id is not None:
                self._coordinator_seen_at = time.monotonic()
        return time.monotonic() - self._coordinator_seen_at

    async def leave(self) -> None:
        """Leave the group and end the thread in bounded time. Faust's own stop waits for ever on a lost broker."""
        thread = self._thread._thread
        if thread is None:
            self._thread.thread_loop.close()
            return
        with suppress(RuntimeError):  # Its loop has closed already.
            self._thread.thread_loop.call_soon_threadsafe(lambda: asyncio.ensure_future(self._leave_in_thread()))
        while thread.is_alive():
            await asyncio.sleep(0.01)

    async def _leave_in_thread(self) -> None:
        thread = self._thread
        if (consumer := thread._consumer) is not None:
            await asyncio.wait([asyncio.ensure_future(consumer.stop())], timeout=_LEAVE_S)
            # It raises whatever ended its background task, and the thread must end all the same.
            with suppress(Exception):
                await consumer._client.close()
        thread._stopped.set()
        if thread._method_queue is not None:
            thread._method_queue._stopped.set()

    def _new_consumer_thread(self) -> ChangelogThread:
        return ChangelogThread(self, loop=self.loop, beacon=self.beacon)

    async def _wait_next_records(self, timeout: float) -> Any:
        if not self._get_active_partitions():
            # Faust would sleep out a whole second of the next takeover.
            self._resumed.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._resumed.wait(), 1)
            return None, None
        return await super()._wait_next_records(timeout)

    def _to_message(self, tp: TP, record: Any) -> ConsumerMessage:
        headers: Any = {FETCHED: record}
        generation = self.app.consumer_generation_id
        return ConsumerMessage(
            tp.topic, tp.partition, record.end - 1, 0.0, 0, headers, b"", b"", None, 0, 0, tp, generation_id=generation
        )


class ChangelogTransport(driver.Transport):
    Consumer = ChangelogConsumer


class Assignor(PartitionAssignor):
    def _global_table_standby_assignments(self, assignments: Any, partitions_by_topic: Any) -> Any:
        """Faust's last word on an assignment. There are no global tables, and both changelogs are assigned alike."""
        for topic in partitions_by_topic:
            shares = {
                member: Share(sorted(given.actives.get(topic, [])), sorted(given.standbys.get(topic, [])))
                for member, given in assignments.items()
            }
            for member, share in place(shares, self._member_urls).items():
                assignments[member].actives[topic], assignments[member].standbys[topic] = share
        return assignments


class Tables(TableManager):
    async def on_start(self) -> None:
        """Faust's own, without its sleep of a second."""
        await self._update_channels()
        await self.recovery.start()
