"""A task: one partition of one side. It orders jobs, timers, commands and events, and only reads its store."""

from collections import deque
from collections.abc import Callable, Mapping
from itertools import islice
from operator import attrgetter
from typing import Any

import msgspec

from ..agents.configured import Configured
from ..agents.context import Agent, Budget, Context
from ..agents.notices.agent import NoticesAgent
from ..agents.records.agent import RecordsAgent
from ..schemas.catalog import Tick
from ..schemas.codec import AnyCommand, MalformedCommand, decode, encode
from ..schemas.commands import Command, RuleDelete
from ..schemas.jsontext import dumps
from ..schemas.rejections import InputError, rejection
from ..schemas.settings import SettingsPatch
from ..schemas.topics import Side, Topic, partition_for
from ..tables.errors import PartitionsChanged
from ..tables.header import OutboxWait, write_header
from ..tables.store import Store
from . import outbox_wait
from .command_queue import CommandQueue, Queued
from .messages import Batch, Message
from .unknown_fields import UnknownFieldCounts

_LATE_MS = 2000
_MAX_KEY_BYTES = 4096
_READ_AHEAD_EVENTS = 128
_MAX_CACHED_KEYS = 20_000
_value_of = attrgetter("value")
_AGENTS: dict[Side, Callable[[Context], Agent]] = {Side.RECORDS: RecordsAgent, Side.NOTICES: NoticesAgent}


class Task:
    """Give it messages in `events` and `commands`, then repeat `decide`, `take_batch` and commit while it is `busy`.

    After any exception, or a batch that was not written to the store, drop the task and make a new one.
    """

    def __init__(
        self,
        side: Side,
        store: Store,
        *,
        partition: int = 0,
        partitions: int = 1,
        configured: Mapping[str, SettingsPatch] | None = None,
        outbox_wait_ms: int | None = None,
        budget: Budget = Budget(),  # noqa: B008
    ) -> None:
        """`configured` holds the settings from the configuration file, which take effect before any backlog.

        So does `outbox_wait_ms`, which is its `outbox.max_wait`.
        """
        self.side, self.partition, self.partitions = side, partition, partitions
        self.events: deque[Message] = deque()
        self.commands: deque[Message] = deque()
        self._context = context = Context(store, budget)
        self._queue = CommandQueue(context)
        self._unknown = UnknownFieldCounts(context.txn)
        self._forwards: list[tuple[int, Message]] = []
        if context.header.partitions not in (0, partitions):
            raise PartitionsChanged(context.header.partitions, partitions)
        context.header.partitions = partitions
        self._taken = write_header(context.header)
        if side is Side.NOTICES:
            outbox_wait.expect_relay(context.header, outbox_wait_ms)
        self._agent = agent = _AGENTS[side](context)
        self._key_of = attrgetter(agent.key_field)
        self._own_keys: set[str] = set()
        self._has_doubted_clock = False
        self._follow(configured)
        job_list = list[self._agent.job_type]  # type: ignore[name-defined]
        context.jobs.extend(msgspec.json.decode(context.header.jobs, type=job_list))

    @property
    def clock_ms(self) -> int:
        return self._context.now

    @property
    def next_due_ms(self) -> int | None:
        first = self._context.timers.first
        return first[0] if first else None

    @property
    def outbox(self) -> OutboxWait | None:
        return self._context.header.outbox

    @property
    def waits_for_outbox(self) -> bool:
        """Whether its next timer cannot fire until a relay has answered."""
        due_ms = self.next_due_ms
        return due_ms is not None and self._context.outbox_may_cancel(due_ms)

    @property
    def positions(self) -> dict[Topic, int]:
        """The next offset to read on each input. A topic that was never read has none: start at its beginning."""
        return {Topic(name): offset for name, offset in self._context.header.positions.items()}

    @property
    def busy(self) -> bool:
        """Whether `decide` has work even if no more input comes."""
        return bool(self.events or self.commands or self._context.jobs) or self._fires_by(self._context.now)

    def wanted_tick(self, wall_ms: int, *, real_time: bool = False) -> bytes | None:
        """The tick that the task's owner should append to its input, if something is waiting for one."""
        if real_time and not self._has_doubted_clock and self._context.is_ahead_of(wall_ms):
            self._has_doubted_clock = True
            return encode(Tick(clock_ahead=True))
        if self.waits_for_outbox:
            return encode(Tick(waiting=True)) if self._is_due(max(wall_ms, self.clock_ms)) else None
        fields: dict[str, Any] = {"late": True} if real_time and self._is_due(wall_ms - _LATE_MS) else {}
        if self._queue.first is not None:
            return encode(Tick(commands=self._context.header.positions[Topic.COMMANDS], **fields))
        return encode(Tick(**fields)) if self._unconfigured or self._is_due(wall_ms) else None

    def skip_to(self, topic: Topic, offset: int) -> None:
        """Move a position past offsets that hold no message, such as transaction markers and aborted batches."""
        positions = self._context.header.positions
        if not (self.commands if topic is Topic.COMMANDS else self.events) and offset > positions.get(topic.value, 0):
            positions[topic.value] = offset

    def decide(self) -> None:
        """Work in memory until the commit is full or nothing is left."""
        context = self._context
        if context.configured.reloaded is not None:
            self._follow(context.configured)
        while self.commands:
            self._admit(self.commands.popleft())
            if context.is_full():
                return
        events, positions, topic = self.events, context.header.positions, self.side.inputs[0].value
        while self._catch_up(context.now) and events:
            # None stands for an event with no fast path, which `_consume` decodes.
            for event in self._agent.read_ahead(map(_value_of, islice(events, _READ_AHEAD_EVENTS))) or (None,):
                if not self._consume(events[0], event):
                    return
                positions[topic] = events.popleft().offset + 1
                if context.is_full():
                    return

    def take_batch(self) -> Batch | None:
        """All that was decided since the last call, or None if nothing has changed."""
        context = self._context
        context.header.jobs = msgspec.Raw(msgspec.json.encode(list(context.jobs)))
        writes, header = context.txn.drain(), write_header(context.header)
        if not writes and not context.published and header == self._taken:
            return None
        batch = Batch(
            context.published, self._forwards, [*writes, header], self.positions, self._unknown.take_counted()
        )
        context.published, context.published_bytes, self._forwards, self._taken = [], 0, [], header
        return batch

    def _follow(self, configured: Mapping[str, SettingsPatch] | None) -> None:
        self._context.configured = Configured.of(configured)
        unconfigured = self._agent.unconfigured(lambda key: partition_for(key, self.partitions) == self.partition)
        self._unconfigured = deque(sorted(unconfigured.items()))

    def _is_due(self, time_ms: int) -> bool:
        first = self._context.timers.first
        return first is not None and first[0] <= time_ms

    def _fires_by(self, time_ms: int) -> bool:
        first = self._context.timers.first
        return first is not None and first[0] <= time_ms and not self._context.outbox_may_cancel(first[0])

    def _catch_up(self, time_ms: int) -> bool:
        """Finish every job, and move the clock to `time_ms` timer by timer. False if a commit must come first."""
        context = self._context
        jobs, timers = context.jobs, context.timers
        while True:
            if jobs:
                if self._agent.work(jobs[0]):
                    jobs.popleft()
            elif timers.first is not None and self._fires_by(max(time_ms, context.now)):
                context.move_clock(timers.first[0])
                self._agent.fire(timers.pop())
            else:
                context.move_clock(time_ms)
                return True
            if context.is_full():
                return False

    def _consume(self, message: Message, event: Any) -> bool:
        """Apply a message after all that precedes it. False if a commit must come first: it is then offered again.

        `event` is its `FastEvent`, if it has one.
        """
        context, time_ms = self._context, message.time_ms
        may_have_unknown = event is None or event.has_unknown_fields
        if event is None:
            try:
                event = decode(message.value, message.topic, max(time_ms, context.now))
            except InputError as error:
                self._reject(message, error)
                return True
            if isinstance(event, Tick):
                if event.clock_ahead and context.is_ahead_of(time_ms):
                    if not self._catch_up(0):
                        return False
                    self._agent.alert_clock_ahead(time_ms)
                    return True
                if event.late:
                    context.header.resumed_ms = time_ms
                if self.side is Side.NOTICES:
                    outbox_wait.apply_tick(context.header, event, time_ms)
                return self._run_commands(time_ms, event.commands or 0) and self._catch_up(time_ms)
        key = self._key_of(event)
        if key not in self._own_keys and self._forward(message, key):
            return True
        if (self._queue.first or self._unconfigured) and not self._run_commands(time_ms, 0):
            return False
        first = context.timers.first
        moves = time_ms > context.now or context.jobs or (first is not None and first[0] <= context.now)
        if moves and not self._catch_up(time_ms):
            return False
        try:
            self._agent.handle(event)
        except InputError as error:
            self._reject(message, error)
            return True
        if may_have_unknown:
            self._unknown.count(key, event.type, message.value, context.now)
        return True

    def _run_commands(self, time_ms: int, before_offset: int) -> bool:
        """Apply the commands appended before `time_ms` or `before_offset`, each at its own time."""
        if not self._catch_up(0):
            return False
        while self._unconfigured:
            self._start_clock(time_ms)
            self._agent.configure(*self._unconfigured.popleft(), time_ms)
            if not self._catch_up(0) or self._context.is_full():
                return False
        while (first := self._queue.first) and (first[0] < before_offset or first[1].time_ms < time_ms):
            if not self._catch_up(min(first[1].time_ms, time_ms)):
                return False
            queued = self._queue.pop()
            command = _read_command(queued.text.encode())
            if self._agent.command(command, queued.time_ms, overtaken=queued.overtaken) and type(command) is RuleDelete:
                self._unknown.forget(command.rule)
            if self._context.is_full():
                return False
        return True

    def _admit(self, message: Message) -> None:
        """Queue a command, or apply it at once if the agent says that it jumps the queue."""
        self._context.header.positions[message.topic.value] = message.offset + 1
        try:
            command = _read_command(message.value)
        except InputError as error:
            self._reject(message, error)
            return
        if self._forward(message, command.rule):
            return
        if not self._agent.jumps_queue(command):
            self._queue.put(message.offset, Queued(message.time_ms, message.value.decode()))
            return
        self._start_clock(message.time_ms)
        if self._agent.command(command, message.time_ms):
            for offset, queued in self._queue:
                if self._agent.overtakes(command, _read_command(queued.text.encode())):
                    queued.overtaken = True
                    self._queue.put(offset, queued)

    def _start_clock(self, time_ms: int) -> None:
        """Before a partition's first event its clock is 0, which must not appear as an outcome's `at`."""
        if not self._context.now:
            self._context.move_clock(time_ms)

    def _forward(self, message: Message, key: str) -> bool:
        home = partition_for(key, self.partitions)
        if home == self.partition:
            if len(self._own_keys) < _MAX_CACHED_KEYS:
                self._own_keys.add(key)
            return False
        self._forwards.append((home, message._replace(key=key.encode())))
        self._context.txn.touched += 1
        self._context.published_bytes += len(message.value)
        return True

    def _reject(self, message: Message, error: InputError) -> None:
        context = self._context
        origin: dict[str, str | int] = {"topic": message.topic, "partition": self.partition, "offset": message.offset}
        value = dumps(rejection(error, message.value, max(message.time_ms, context.now), **origin))
        context.published.append((Topic.REJECTED, message.key and message.key[:_MAX_KEY_BYTES], value))
        context.published_bytes += len(value)


def _read_command(value: bytes) -> AnyCommand:
    try:
        command = decode(value, Topic.COMMANDS)
    except MalformedCommand as malformed:
        return malformed
    assert isinstance(command, Command)
    return command
