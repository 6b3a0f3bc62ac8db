"""Hands an agent one thing at a time, and turns input that it cannot use into rejections."""

from operator import attrgetter
from typing import Any

from ..agents.context import Agent, Context
from ..schemas.codec import AnyCommand, MalformedCommand, decode
from ..schemas.commands import Command, RuleDelete
from ..schemas.jsontext import dumps
from ..schemas.rejections import InputError, rejection
from ..schemas.settings import SettingsPatch
from ..schemas.topics import OWNER_FIELD, Side, Topic
from .messages import Message
from .steps import MAX_KEY_BYTES, Step, Steps
from .unknown_fields import UnknownFieldCounts


class Applier:
    def __init__(self, context: Context, agent: Agent, side: Side, partition: int) -> None:
        self.agent, self.partition = agent, partition
        self.owner_of = attrgetter(OWNER_FIELD[side])
        """The rule or tenant of an event or a job."""
        self.unknown = UnknownFieldCounts(context.txn)
        self.steps: Steps | None = None
        """Only while the task is looking for what makes it fail."""
        self._context = context

    def decode(self, message: Message) -> Any:
        """None if it was rejected."""
        try:
            return decode(message.value, message.topic, max(message.time_ms, self._context.now), fast=True)
        except InputError as error:
            self.reject(message, error)
            return None

    def event(self, message: Message, event: Any, may_have_unknown: bool) -> None:
        try:
            self.agent.handle(event)
        except InputError as error:
            self.reject(message, error)
            return
        if may_have_unknown:
            self.unknown.count(self.owner_of(event), event.type, message.value, self._context.now)

    def command(self, command: AnyCommand, issued_ms: int, overtaken: bool) -> None:
        if self.agent.command(command, issued_ms, overtaken=overtaken) and type(command) is RuleDelete:
            self.unknown.forget(command.rule)

    def settings(self, name: str, settings: SettingsPatch, time_ms: int) -> None:
        self.begin_step("the settings in the configuration file", name)
        self.agent.configure(name, settings, time_ms)

    def reject(self, message: Message, error: InputError) -> None:
        context = self._context
        origin: dict[str, str | int] = {"topic": message.topic, "partition": self.partition, "offset": message.offset}
        value = dumps(rejection(error, message.value, max(message.time_ms, context.now), **origin))
        context.published.append((Topic.REJECTED, message.key and message.key[:MAX_KEY_BYTES], value))
        context.published_bytes += len(value)

    def begin_step(self, what: str, owner: str | None) -> None:
        if self.steps:
            self.steps.current = Step(what, owner)
            self._context.txn.touched += 1

    def sets_aside(self, message: Message) -> bool:
        """Call before anything is done with a message. If it is true, the message has been dealt with."""
        if not self.steps:
            return False
        self._context.txn.touched += 1
        instead = self.steps.begin(message, self._context.now)
        self._context.published += instead
        return bool(instead)


def read_command(value: bytes) -> AnyCommand:
    try:
        command = decode(value, Topic.COMMANDS)
    except MalformedCommand as malformed:
        return malformed
    assert isinstance(command, Command)
    return command
