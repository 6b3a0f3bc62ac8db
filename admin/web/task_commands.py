"""Seeing which tasks fail, and setting aside an event that is the cause."""

import time
from contextlib import closing
from itertools import count
from typing import Literal

import msgspec
from pydantic import Field

from ...schemas.audit import TaskAction
from ...schemas.codec import decode_outcome
from ...schemas.fields import ClosedModel, Model, Note
from ...schemas.topics import Side, Topic, partition_for
from ...streams.bus import Bus
from ...streams.runtime import TaskFailure
from ...streams.steps import SetAside
from .access import Caller
from .problems import Problem, refused
from .queries.router import QueryRouter
from .queries.state_queries import TaskQuery

_POLL_S = 0.25
_RECOVERED_S = 3


class EventPlace(ClosedModel):
    topic: Literal["records", "commands", "notices"]
    """Without the prefix."""
    partition: int = Field(ge=0, lt=2**31)
    offset: int = Field(ge=0, lt=2**63)


class SetAsideRequest(EventPlace):
    note: Note | None = None
    """For the audit trail."""


class TaskView(Model):
    side: Literal["records", "notices"]
    partition: int
    state: Literal["running", "failing", "unavailable"]
    """`unavailable`: it is moving or being restored, or its worker does not answer."""
    message: str | None = None
    """Why it is not running, and what to do."""
    failures: int = 0
    """How many tries in a row have failed."""
    event: EventPlace | None = None
    """The event that makes it fail, if one does."""
    owner: str | None = None
    """The rule or tenant at which it fails."""


class TaskList(Model):
    tasks: list[TaskView]


class TaskCommands:
    def __init__(self, router: QueryRouter, bus: Bus) -> None:
        self._router, self._bus = router, bus

    def tasks(self, caller: Caller) -> TaskList:
        return TaskList(tasks=[self._view(caller, side, at) for side in Side for at in range(self._bus.partitions)])

    def set_aside(self, caller: Caller, asked: SetAsideRequest, wait_s: float) -> TaskAction:
        """Returns the audit entry, which is committed together with the rejection."""
        topic, partition = Topic(asked.topic), asked.partition
        side = Side.NOTICES if topic is Topic.NOTICES else Side.RECORDS
        task = f"task {side}-{partition}"
        ends = self._bus.watermark_offsets(Topic.RULE_OUTCOMES)
        failure = self._failure(caller, side, partition)
        if failure is None:
            raise refused("not_failing", f"nothing was set aside, since {task} is not failing")
        if (step := failure.step) is None or (step.topic, step.offset) != (topic, asked.offset):
            why = "fails at something else" if step else "has not traced its failure to an event"
            raise refused(
                "not_the_cause", f"nothing was set aside, since {task} {why}. {failure.explain(side, partition)}"
            )
        error = f"{failure.error}: {failure.message}"
        command = SetAside(topic, asked.offset, step.digest, caller.name, asked.note, error)
        key = next(key for n in count() if partition_for(key := f"task:{n}", len(ends)) == partition)
        self._bus.append(Topic.COMMANDS, [(key.encode(), msgspec.json.encode(command))])
        return self._await_entry(caller, side, asked, ends[partition][1], time.monotonic() + wait_s)

    def _await_entry(self, caller: Caller, side: Side, event: EventPlace, start: int, deadline: float) -> TaskAction:
        partition, failing_at = event.partition, time.monotonic()
        task, place = f"{side}-{partition}", event.model_dump(include=set(EventPlace.model_fields))
        with closing(self._bus.read(Topic.RULE_OUTCOMES, partitions=[partition], start={partition: start})) as reader:
            while time.monotonic() < deadline:
                end = self._bus.watermark_offsets(Topic.RULE_OUTCOMES)[partition][1]
                has_recovered = time.monotonic() - failing_at > _RECOVERED_S
                for message in reader.poll(_POLL_S):
                    entry = message.key == f"task:{task}".encode() and decode_outcome(message.topic, message.value)
                    if isinstance(entry, TaskAction) and place.items() <= entry.details.items():
                        return entry
                if self._view(caller, side, partition).state != "running":
                    failing_at = time.monotonic()
                elif has_recovered and reader.positions()[partition] >= end:
                    raise refused("not_failing", f"task {task} is processing again, and has not set the event aside")
        raise Problem(
            504,
            "unanswered",
            f"task {task} has not set the event aside yet. The command stands, and acts if the event fails again: "
            "see `holdback task list` and `holdback audit`",
        )

    def _failure(self, caller: Caller, side: Side, partition: int) -> TaskFailure | None:
        return self._router.ask(caller, TaskQuery(of=side, partition=partition)).failure

    def _view(self, caller: Caller, side: Side, partition: int) -> TaskView:
        view = TaskView(side=side.value, partition=partition, state="running")
        try:
            failure = self._failure(caller, side, partition)
        except Problem as problem:
            if problem.status < 500:
                raise
            return view.model_copy(update={"state": "unavailable", "message": str(problem)})
        if failure is not None:
            view.state, view.message, view.failures = "failing", failure.explain(side, partition), failure.count
            if step := failure.step:
                place = {"topic": str(step.topic), "partition": partition, "offset": step.offset}
                view.owner, view.event = step.owner, EventPlace.model_validate(place) if step.topic else None
        return view
