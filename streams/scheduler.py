"""What a task does between events: it finishes jobs, fires timers, and gives the lanes their turns."""

import math

import msgspec

from ..agents.context import Context
from ..schemas.settings import SettingsPatch
from ..schemas.topics import Topic
from .applier import Applier, read_command
from .lanes import Lane, LaneRow, Lanes
from .messages import Message
from .steps import MAX_KEY_BYTES

_STEPS_PER_EVENT = 32
"""Jobs that take more than this for each event, for a quarter of a turn in all, count as long."""
_TURNS_UNTIL_LONGER = 30
_LONGER_TURN = 3
"""When nobody else has had an event for that many turns, each is this many times as long, to save commits."""


class Scheduler:
    def __init__(self, context: Context, applier: Applier) -> None:
        self._context, self._apply, self._agent = context, applier, applier.agent
        job_list = list[self._agent.job_type]  # type: ignore[name-defined]
        context.jobs.extend(msgspec.json.decode(context.header.jobs, type=job_list))
        self.lanes = Lanes(context, job_list)
        self.unconfigured: dict[str, SettingsPatch] = {}
        """The file's settings for rules that have a lane. Each lane applies them when its jobs are done."""
        self.turns_alone = 0
        """How many turns the lanes have had since the task last applied an event itself."""
        self._lane: Lane | None = None
        """The one whose turn it is."""
        self._postponed_since_turn = 0
        self._turn_steps = math.inf if context.budget.turn_steps is None else context.budget.turn_steps
        self._steps_until_long = context.steps_left = self._turn_steps / 4

    def allow_for(self, events: int) -> None:
        """Call before so many events are applied. Their jobs may take some steps each before they count as long."""
        context = self._context
        context.steps_left = min(context.steps_left, self._steps_until_long) + _STEPS_PER_EVENT * events

    def fires_by(self, time_ms: int) -> bool:
        first = self._context.timers.first
        return first is not None and first[0] <= time_ms and not self._context.outbox_may_cancel(first[0])

    def catch_up(self, time_ms: int) -> bool:
        """Finish every job, and move the clock to `time_ms` timer by timer. False if a commit must come first."""
        context = self._context
        jobs, timers = context.jobs, context.timers
        while True:
            if jobs:
                if self._apply.steps:
                    self._apply.begin_step(f"the job `{jobs[0].__struct_config__.tag}`", self._apply.owner_of(jobs[0]))
                if self._agent.work(jobs[0]):
                    jobs.popleft()
                elif self._lane is None:
                    self._open_lane()
            elif timers.first is not None and self.fires_by(max(time_ms, context.now)):
                context.move_clock(timers.first[0])
                if self._lane is not None:
                    context.steps_left -= 1
                elif self.lanes and timers.peek().owner in self.lanes:
                    timers.skip()
                    continue
                timer = timers.pop()
                if self._apply.steps:
                    self._apply.begin_step(f"the timer `{timer.kind}`", timer.owner)
                self._agent.fire(timer)
            else:
                context.move_clock(time_ms)
                return True
            if not self._may_go_on():
                return False

    def postpone(self, owner: str, message: Message, *, overtaken: bool = False) -> None:
        message = message._replace(key=message.key and message.key[:MAX_KEY_BYTES])
        self.lanes[owner].postpone(message, overtaken=overtaken)
        self._context.published_bytes += len(message.value)
        self._postponed_since_turn += 1

    def run_lanes(self) -> None:
        """A turn grows with what was postponed since the last, so that a lane catches up under any load."""
        context, lanes = self._context, self.lanes
        steps = self._turn_steps * (_LONGER_TURN if self.turns_alone > _TURNS_UNTIL_LONGER else 1)
        of_task, context.steps_left = context.steps_left, steps + 2 * self._postponed_since_turn
        self._postponed_since_turn, self.turns_alone = 0, self.turns_alone + 1
        for lane in list(lanes.values()):
            self._lane = lanes[lane.owner] = lanes.pop(lane.owner)
            with lanes.entered(lane):
                has_caught_up = self._run_lane(lane)
            self._lane = None
            if has_caught_up:
                lanes.close(lane)
            if context.steps_left <= 0 or context.is_full():
                break
        context.steps_left = of_task

    def _run_lane(self, lane: Lane) -> bool:
        """True once it has caught up with the task."""
        context, row = self._context, lane.row
        while self.catch_up(0):
            postponed = lane.peek()
            if (settings := self.unconfigured.pop(lane.owner, None)) is not None:
                self._apply.settings(lane.owner, settings, postponed.clock_ms)
                continue
            context.header.resumed_ms, context.header.outbox = postponed.resumed_ms, postponed.outbox
            if not self.catch_up(postponed.clock_ms):
                break
            if row.first == row.end:
                return True
            if postponed.topic is not None:
                value = lane.value_of(postponed)
                message = Message(
                    postponed.topic, self._apply.partition, postponed.offset, postponed.time_ms, postponed.key, value
                )
                if not self._apply.sets_aside(message):
                    self._apply_postponed(message, row, postponed.overtaken)
            lane.pop()
            context.steps_left -= 1
            if not self._may_go_on():
                break
        return False

    def _apply_postponed(self, message: Message, row: LaneRow, overtaken: bool) -> None:
        if message.topic is Topic.COMMANDS:
            command = read_command(message.value)
            if not overtaken and row.first < row.overtaken_before:
                overtaken = self._agent.overtakes(read_command(row.overtaker.encode()), command)
            self._apply.command(command, message.time_ms, overtaken)
            return
        event = next(iter(self._agent.read_ahead([message.value])), None)
        if decoded := event or self._apply.decode(message):
            self._apply.event(message, decoded, event is None or event.has_unknown_fields)

    def _may_go_on(self) -> bool:
        context = self._context
        return not (context.is_full() or (self._lane is not None and context.steps_left <= 0))

    def _open_lane(self) -> None:
        """The first job is unfinished. If it has had its share, move its owner's jobs out of the others' way."""
        context, jobs = self._context, self._context.jobs
        if context.steps_left > 0 and not (context.is_full() and self._turn_steps < math.inf):
            return
        context.steps_left = self._steps_until_long
        if self.lanes.has_room and not any(isinstance(job, self._agent.partition_wide) for job in jobs):
            owner = self._apply.owner_of(jobs[0])
            own = [job for job in jobs if self._apply.owner_of(job) == owner]
            others = [job for job in jobs if self._apply.owner_of(job) != owner]
            jobs.clear()
            jobs.extend(others)
            self.lanes.open(owner, own)
