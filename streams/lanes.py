"""Lanes, which keep one rule's or tenant's long job from holding up the others on its partition.

The job's owner gets a lane: a header of its own, whose clock stays at the job's time while the task's goes on. Whatever
the task then reads for that owner is stored, with the clock at which it would have been applied. The lane finishes the
job and works through that, so the owner's outcomes are those that it would have had if everyone had waited.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any, Final

import msgspec
from cramjam import zstd

from ..agents.context import Context, Job
from ..schemas.limits import MAX_EVENT_BYTES
from ..schemas.topics import OWNER_FIELD, Side, Topic
from ..tables.header import Header, OutboxWait
from ..tables.table import Stored, Table, Transaction
from ..tables.timers import OwnTimers
from .messages import Message

MAX_LANES: Final = 32
MAX_POSTPONED: Final = 100_000
MAX_POSTPONED_BYTES: Final = 512 * 1024 * 1024
_COMPRESS_FROM_BYTES = 4096
"""The others wait while events are stored, and most of that time goes to writing bytes."""


class Postponed(Stored):
    """The task's time when it read a message. Without a `topic`, the time just before a tick changed the rest of it."""

    clock_ms: int
    resumed_ms: int
    outbox: OutboxWait | None
    topic: Topic | None = None
    offset: int = 0
    time_ms: int = 0
    key: bytes | None = None
    overtaken: bool = False
    is_compressed: bool = False


class LaneRow(Stored):
    header: Header
    first: int = 0
    end: int = 0
    """Its postponed messages are numbered from `first` up to this."""
    size_bytes: int = 0
    overtaker: str = ""
    """The last command that jumped the queue. It came after those numbered below `overtaken_before`."""
    overtaken_before: int = 0


class LaneTables:
    def __init__(self, txn: Transaction) -> None:
        self.lanes: Table[tuple[str], LaneRow] = Table(txn, b"%", (str,), LaneRow)
        self.postponed: Table[tuple[str, int], bytearray] = Table(txn, b"&", (str, int), bytearray)
        """A line of `Postponed`, and then the message's value, which need not be JSON. A large one is in zstd."""


class _Addressed(msgspec.Struct):
    type: str
    rule: Any = None
    tenant: Any = None


_read_postponed = msgspec.json.Decoder(Postponed).decode
_read_addressed = msgspec.json.Decoder(_Addressed).decode


def peek_owner(value: bytes, side: Side) -> str | None:
    """Whose an event is, if that can be told without the cost of validating it.

    A tick is nobody's. Nor is an event that is too large: it is rejected at once, since no lane's row could hold it.
    """
    if len(value) > MAX_EVENT_BYTES:
        return None
    try:
        event = _read_addressed(value)
    except (ValueError, RecursionError):
        return None
    return owner if event.type != "tick" and isinstance(owner := getattr(event, OWNER_FIELD[side]), str) else None


class Lane:
    def __init__(self, context: Context, tables: LaneTables, owner: str, row: LaneRow, jobs: deque[Job]) -> None:
        self.owner, self.row, self.jobs = owner, row, jobs
        self.timers = OwnTimers(context.timers, row.header, owner)
        self._task_header, self._tables = context.header, tables

    @property
    def is_full(self) -> bool:
        return self.row.end - self.row.first >= MAX_POSTPONED or self.row.size_bytes >= MAX_POSTPONED_BYTES

    def postpone(self, message: Message | None, *, overtaken: bool = False) -> None:
        postponed, row, value = self._task_time(), self.row, b""
        if message is not None:
            postponed.topic, postponed.offset, postponed.time_ms = message.topic, message.offset, message.time_ms
            postponed.key, postponed.overtaken, value = message.key, overtaken, message.value
        if len(value) >= _COMPRESS_FROM_BYTES:
            postponed.is_compressed, value = True, bytes(zstd.compress(value, level=1))
        stored = bytearray(b"%b\n%b" % (msgspec.json.encode(postponed), value))
        self._tables.postponed.insert((self.owner, row.end), stored)
        row.end, row.size_bytes = row.end + 1, row.size_bytes + len(stored)
        self.save()

    def peek(self) -> Postponed:
        """What comes next. After the last, that is the task's present time."""
        if self.row.first == self.row.end:
            return self._task_time()
        stored = self._tables.postponed[self.owner, self.row.first]
        return _read_postponed(stored[: stored.index(b"\n")])

    def value_of(self, first: Postponed) -> bytes:
        """The value of the message that `peek` gave."""
        _, _, value = self._tables.postponed[self.owner, self.row.first].partition(b"\n")
        return bytes(zstd.decompress(value) if first.is_compressed else value)

    def pop(self) -> None:
        key = self.owner, self.row.first
        self.row.size_bytes -= len(self._tables.postponed[key])
        self._tables.postponed.delete(key)
        self.row.first += 1

    def save(self) -> None:
        self._tables.lanes.put((self.owner,), self.row)

    def _task_time(self) -> Postponed:
        header = self._task_header
        return Postponed(header.clock_ms, header.resumed_ms, copy(header.outbox))


class Lanes(dict[str, Lane]):
    """The open lanes by owner, in the order of their turns."""

    def __init__(self, context: Context, job_list: Any) -> None:
        self._context, self._tables = context, LaneTables(context.txn)
        for (owner,), row in self._tables.lanes.scan():
            jobs = deque(msgspec.json.decode(row.header.jobs, type=job_list))
            self[owner] = Lane(context, self._tables, owner, row, jobs)

    @property
    def has_room(self) -> bool:
        return len(self) < MAX_LANES

    def open(self, owner: str, jobs: list[Job]) -> None:
        task = self._context.header
        header = Header(
            clock_ms=task.clock_ms,
            timer_cursor=task.timer_cursor,
            jobs=msgspec.Raw(msgspec.json.encode(jobs)),
            resumed_ms=task.resumed_ms,
            outbox=copy(task.outbox),
        )
        self[owner] = Lane(self._context, self._tables, owner, LaneRow(header), deque(jobs))
        self[owner].save()

    def close(self, lane: Lane) -> None:
        del self[lane.owner]
        self._tables.lanes.delete((lane.owner,))
        lane.timers.hand_back()

    @contextmanager
    def entered(self, lane: Lane) -> Iterator[None]:
        """For the length of the block, the agent sees the lane's clock, timers and jobs."""
        context = self._context
        of_task = context.header, context.timers, context.jobs
        lane.timers.refresh()
        context.switch_to(lane.row.header, lane.timers, lane.jobs)
        yield
        context.switch_to(*of_task)
        lane.row.header.jobs = msgspec.Raw(msgspec.json.encode(list(lane.jobs)))
        lane.save()
