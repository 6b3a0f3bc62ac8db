"""A task: one partition of one side. It puts its events and commands in order, and only reads its store."""

from collections import deque
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from itertools import islice
from operator import attrgetter
from typing import Any

import msgspec

from ..agents.configured import Configured
from ..agents.context import Agent, Budget, Context
from ..agents.notices.agent import NoticesAgent
from ..agents.records.agent import RecordsAgent
from ..schemas.catalog import Tick
from ..schemas.codec import encode
from ..schemas.rejections import InputError
from ..schemas.settings import SettingsPatch
from ..schemas.topics import Side, Topic, partition_for
from ..tables.errors import PartitionsChanged
from ..tables.header import OutboxWait, write_header
from ..tables.store import Store
from . import outbox_wait
from .applier import Applier, read_command
from .command_queue import CommandQueue, Queued
from .lanes import peek_owner
from .messages import Batch, Message
from .scheduler import Scheduler
from .steps import Steps, as_set_aside

_LATE_MS = 2000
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
        self.budget = budget
        self._queue = CommandQueue(context)
        self._forwards: list[tuple[int, Message]] = []
        if context.header.partitions not in (0, partitions):
            raise PartitionsChanged(context.header.partitions, partitions)
        context.header.partitions = partitions
        self._taken = write_header(context.header)
        if side is Side.NOTICES:
            outbox_wait.expect_relay(context.header, outbox_wait_ms)
        self._agent = agent = _AGENTS[side](context)
        self.urgent_text = agent.urgent_text
        self._own_keys: set[str] = set()
        self._has_doubted_clock = False
        self._apply = Applier(context, agent, side, partition)
        self._scheduler = Scheduler(context, self._apply)
        self._lanes, self._catch_up = self._scheduler.lanes, self._scheduler.catch_up
        self._lanes_go_first = True
        self._follow(configured)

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
        return bool(self._lanes) or self.has_backlog

    @property
    def has_backlog(self) -> bool:
        """Whether it is busy with more than its lanes. If so, a tick would only wait its turn."""
        return bool(self.events or self.commands or self._context.jobs) or self._scheduler.fires_by(self._context.now)

    @property
    def postponed(self) -> int:
        """How many messages lie before its positions and still wait in a lane."""
        return sum(lane.row.end - lane.row.first for lane in self._lanes.values())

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

    def take_steps(self, steps: Steps | None) -> None:
        """From now on, until it is called with None."""
        self._apply.steps = steps
        self._context.budget = replace(self.budget, rows=steps.rows) if steps else self.budget

    def decide(self) -> None:
        """Work in memory until the commit is full, or nothing is left but what the lanes' turn did not reach."""
        context = self._context
        if context.configured.reloaded is not None:
            self._follow(context.configured)
        while self.commands:
            self._admit(self.commands.popleft())
            if context.is_full():
                return
        first, second = self._scheduler.run_lanes, self._run_input
        if not self._lanes_go_first:
            first, second = second, first
        first()
        if context.is_full():
            self._lanes_go_first = not self._lanes_go_first
            if self._apply.steps:
                return
        second()

    def take_batch(self) -> Batch | None:
        """All that was decided since the last call, or None if nothing has changed."""
        context = self._context
        context.header.jobs = msgspec.Raw(msgspec.json.encode(list(context.jobs)))
        writes, header = context.txn.drain(), write_header(context.header)
        if not writes and not context.published and header == self._taken:
            return None
        batch = Batch(
            context.published, self._forwards, [*writes, header], self.positions, self._apply.unknown.take_counted()
        )
        context.published, context.published_bytes, self._forwards, self._taken = [], 0, [], header
        return batch

    def _follow(self, configured: Mapping[str, SettingsPatch] | None) -> None:
        self._context.configured = Configured.of(configured)
        unconfigured = self._agent.unconfigured(lambda key: partition_for(key, self.partitions) == self.partition)
        self._unconfigured = deque(sorted(pair for pair in unconfigured.items() if pair[0] not in self._lanes))
        self._scheduler.unconfigured = {name: unconfigured[name] for name in self._lanes if name in unconfigured}

    def _is_due(self, time_ms: int) -> bool:
        first = self._context.timers.first
        return first is not None and first[0] <= time_ms

    def _run_input(self) -> None:
        context, events = self._context, self.events
        positions, topic = context.header.positions, self.side.inputs[0].value
        while self._catch_up(context.now) and events:
            if self._apply.sets_aside(events[0]):
                positions[topic] = events.popleft().offset + 1
                return
            ahead = 1 if self._apply.steps else _READ_AHEAD_EVENTS
            # None stands for an event with no fast path, which `_consume` decodes.
            coming = self._agent.read_ahead(map(_value_of, islice(events, ahead))) or (None,)
            self._scheduler.allow_for(len(coming))
            for event in coming:
                if not self._consume(events[0], event):
                    return
                positions[topic] = events.popleft().offset + 1
                if context.is_full():
                    return

    def _consume(self, message: Message, event: Any) -> bool:
        """Apply a message after all that precedes it. False if a commit must come first: it is then offered again.

        `event` is its `FastEvent`, if it has one.
        """
        context, time_ms, lanes = self._context, message.time_ms, self._lanes
        may_have_unknown = event is None or event.has_unknown_fields
        if event is not None:
            key = self._apply.owner_of(event)
        elif not lanes or (key := peek_owner(message.value, self.side)) not in lanes:
            if (event := self._apply.decode(message)) is None:
                return True
            if isinstance(event, Tick):
                return self._apply_tick(event, time_ms)
            key = self._apply.owner_of(event)
        if key not in self._own_keys and self._forward(message, key):
            return True
        if (self._queue.first or self._unconfigured) and not self._run_commands(time_ms, 0):
            return False
        first = context.timers.first
        moves = time_ms > context.now or context.jobs or (first is not None and first[0] <= context.now)
        if moves and not self._catch_up(time_ms):
            return False
        if key not in lanes:
            self._scheduler.turns_alone = 0
            self._apply.event(message, event, may_have_unknown)
        elif lanes[key].is_full:
            return False
        else:
            self._scheduler.postpone(key, message)
        return True

    def _apply_tick(self, tick: Tick, time_ms: int) -> bool:
        context, header = self._context, self._context.header
        if tick.clock_ahead and context.is_ahead_of(time_ms):
            if not self._catch_up(0) or self._lanes:
                return False
            self._agent.alert_clock_ahead(time_ms)
            return True
        if tick.late or tick.max_wait is not None or header.outbox is not None:
            for lane in self._lanes.values():
                lane.postpone(None)
        if tick.late:
            header.resumed_ms = time_ms
        if self.side is Side.NOTICES:
            outbox_wait.apply_tick(header, tick, time_ms)
        return self._run_commands(time_ms, tick.commands or 0) and self._catch_up(time_ms)

    def _run_commands(self, time_ms: int, before_offset: int) -> bool:
        """Apply the commands appended before `time_ms` or `before_offset`, each at its own time."""
        if not self._catch_up(0):
            return False
        while self._unconfigured:
            self._start_clock(time_ms)
            name, settings = self._unconfigured.popleft()
            if name in self._lanes:
                self._scheduler.unconfigured[name] = settings
            else:
                self._apply.settings(name, settings, time_ms)
            if not self._catch_up(0) or self._context.is_full():
                return False
        while (first := self._queue.first) and (first[0] < before_offset or first[1].time_ms < time_ms):
            offset, queued = first
            if not self._catch_up(min(queued.time_ms, time_ms)):
                return False
            command = read_command(value := queued.text.encode())
            if self._lanes and isinstance(command, self._agent.partition_wide):
                return False
            self._queue.pop()
            message = Message(Topic.COMMANDS, self.partition, offset, queued.time_ms, None, value)
            if self._apply.sets_aside(message):
                return False
            if command.rule in self._lanes:
                self._scheduler.postpone(command.rule, message, overtaken=queued.overtaken)
            else:
                self._apply.command(command, queued.time_ms, queued.overtaken)
            if self._context.is_full():
                return False
        return True

    def _admit(self, message: Message) -> None:
        """Queue a command, or apply it at once if the agent says that it jumps the queue."""
        self._context.header.positions[message.topic.value] = message.offset + 1
        # A task that fails looks for a `SetAside` itself.
        if as_set_aside(message.value) or self._apply.sets_aside(message):
            return
        try:
            command = read_command(message.value)
        except InputError as error:
            self._apply.reject(message, error)
            return
        if self._forward(message, command.rule):
            return
        if not self._agent.jumps_queue(command):
            self._queue.put(message.offset, Queued(message.time_ms, message.value.decode()))
            return
        self._start_clock(message.time_ms)
        lane = self._lanes.get(command.rule)
        with self._lanes.entered(lane) if lane else nullcontext():
            if not self._agent.command(command, message.time_ms):
                return
            if lane:
                lane.row.overtaker, lane.row.overtaken_before = message.value.decode(), lane.row.end
        for offset, queued in self._queue:
            if self._agent.overtakes(command, read_command(queued.text.encode())):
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
