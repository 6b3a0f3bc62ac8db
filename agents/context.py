"""What an agent is given, and what the task asks of it."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final, Protocol

import msgspec

from ..schemas.codec import AnyCommand
from ..schemas.fast_decoder import FastEvent
from ..schemas.jsontext import dumps
from ..schemas.limits import MAX_AHEAD_MS
from ..schemas.settings import SettingsPatch
from ..schemas.times import format_time
from ..schemas.topics import Topic
from ..tables.header import Header, read_header
from ..tables.store import Store
from ..tables.table import Transaction
from ..tables.timers import Timer, Timers
from .configured import Configured

Published = tuple[Topic, bytes | None, bytes]
"""A message's topic, key and value."""

Work = Iterator[None]
"""A running job. It moves its cursor and then yields after each row, since a commit or a crash may follow any yield."""


@dataclass(frozen=True)
class Budget:
    """How much goes into one commit. It changes where commits fall, but never an outcome."""

    rows: int = 8000
    size_bytes: int = 8 * 1024 * 1024
    turn_steps: int | None = 1000
    """How much of it goes to the rules or tenants that have long jobs. With None, the others wait for those jobs."""


IN_ORDER: Final = Budget(turn_steps=None)
"""For when nobody is waiting, and outcomes should come in the order of the input."""


class Job(msgspec.Struct, omit_defaults=True, tag_field="job"):
    """Work on many rows, with its cursor. Each subclass states its `tag`, which is part of the stored format."""


class Context:
    """One task's time, tables and output. Nothing in it leaves the process until the task commits."""

    def __init__(self, store: Store, budget: Budget) -> None:
        self.header = read_header(store)
        self.txn = Transaction(store)
        self.timers = Timers(self.txn, self.header)
        self.jobs: deque[Job] = deque()
        """Done in order, each to its end, before its owner's next timer or event."""
        self.steps_left: float = math.inf
        """Of the jobs' present turn. A step is one yield."""
        self.budget = budget
        self.configured = Configured({})
        self.published: list[Published] = []
        self.published_bytes = 0
        self.now = self.header.clock_ms
        self.at = format_time(self.now)
        """`now` as outcomes write it."""

    def move_clock(self, time_ms: int) -> None:
        if time_ms > self.now:
            self.now = self.header.clock_ms = time_ms
            self.at = format_time(time_ms)

    def switch_to(self, header: Header, timers: Timers, jobs: deque[Job]) -> None:
        """Go on at another clock: that of a lane, or the task's again."""
        self.header, self.timers, self.jobs = header, timers, jobs
        self.now, self.at = header.clock_ms, format_time(header.clock_ms)

    def is_ahead_of(self, time_ms: int) -> bool:
        """Whether the clock has jumped ahead, if `time_ms` is the present."""
        return self.now > time_ms + MAX_AHEAD_MS

    def set_clock_back(self, time_ms: int) -> None:
        self.now, self.header.resumed_ms = 0, min(self.header.resumed_ms, time_ms)
        self.move_clock(time_ms)

    def outbox_may_cancel(self, due_ms: int) -> bool:
        """Whether the outbox may still hold an event from before `due_ms`. If so, no timer of that time fires yet."""
        wait = self.header.outbox
        return wait is not None and due_ms > wait.relayed_ms and not wait.ran_out

    def publish(self, topic: Topic, key: str, outcome: dict[str, Any] | msgspec.Struct) -> None:
        value = dumps(outcome)
        self.published.append((topic, key.encode(), value))
        self.published_bytes += len(value)

    def publish_tombstone(self, topic: Topic, key: str) -> None:
        self.published.append((topic, key.encode(), b""))

    def is_full(self) -> bool:
        """Whether to commit. It is asked after each event, and after each row of a job."""
        txn, budget = self.txn, self.budget
        return (
            txn.touched >= budget.rows
            or len(self.published) >= budget.rows
            or self.published_bytes + txn.read_bytes >= budget.size_bytes
        )

    def within_budget(self, work: Work) -> bool:
        """Run a job until the commit is full or the turn is over. True if the job has finished."""
        for _ in work:
            self.steps_left -= 1
            if self.steps_left <= 0 or self.is_full():
                return False
        return True


class Agent(Protocol):
    """One side's decisions. The same input and tables always give the same writes and outcomes."""

    job_type: Any
    """The union of its `Job` classes."""
    urgent_text: bytes | None = None
    """An event that holds this is worth committing early. It is not decoded yet: a wrong guess only moves a commit."""
    partition_wide: tuple[type, ...] = ()
    """The commands and jobs that act on every owner. Nothing goes ahead of them, and they go ahead of nothing."""

    def read_ahead(self, values: Iterable[bytes]) -> Sequence[FastEvent]:
        """Decode the leading events that have a fast path, and fetch their rows in one read."""
        return ()

    def handle(self, event: Any) -> None:
        """Apply one valid event at `Context.now`, or raise `InputError` having changed nothing."""

    def fire(self, timer: Timer) -> None:
        """A timer is due, and `Context.now` is its due time, or later if it has waited for the outbox."""

    def work(self, job: Any) -> bool:
        """Advance a job by at least one row, within the budget. True once it is done."""

    def alert_clock_ahead(self, true_ms: int) -> None:
        """The clock is far ahead of the log's time, so no timer will fire."""

    def unconfigured(self, is_own: Callable[[str], bool]) -> Mapping[str, SettingsPatch]:
        """The settings in `Context.configured` that have yet to be applied, by rule."""
        return {}

    def configure(self, name: str, settings: SettingsPatch, issued_ms: int) -> None:
        raise TypeError("this side has no settings")

    def command(self, command: AnyCommand, issued_ms: int, *, overtaken: bool = False) -> bool:
        """Answer a command and carry it out. True if it acted."""
        raise TypeError("this side takes no commands")

    def jumps_queue(self, command: AnyCommand) -> bool:
        """Whether it is applied on arrival, ahead of earlier events and commands."""
        return False

    def overtakes(self, command: AnyCommand, queued: AnyCommand) -> bool:
        """Whether a command that jumped the queue voids one that is still in it."""
        return False
