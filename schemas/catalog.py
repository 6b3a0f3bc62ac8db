"""Which models travel on which topic, and their JSON Schemas."""

from collections.abc import Mapping
from typing import Any, Final, Literal, get_args

from .audit import TaskAction, TenantAction
from .commands import COMMANDS, Command
from .fields import Count, Duration, Model, Time
from .notice_events import NOTICE_EVENTS, NoticeEvent
from .notice_outcomes import NOTICE_OUTCOMES
from .record_events import RECORD_EVENTS, RecordEvent
from .record_outcomes import RECORD_OUTCOMES
from .rejections import Rejected
from .rule_outcomes import RULE_OUTCOMES
from .rule_states import RuleState
from .topics import Topic

Event = RecordEvent | NoticeEvent | Command


class Tick(Model):
    """Moves a partition's clock to the time at which it was appended. Workers append their own."""

    type: Literal["tick"] = "tick"
    commands: Count | None = None
    """The commands before this offset take effect now."""
    late: bool = False
    """No worker was running when the timers fell due, so `withdraw_rate` does not make up for that time."""
    clock_ahead: bool = False
    """The worker finds the partition's clock far ahead of its own. If the log agrees, every rule is alerted."""
    waiting: bool = False
    """On `notices`: something is due, and waits until a relay has published what the outbox now holds."""
    relayed: Time | None = None
    """From a relay: all that was committed to the outbox before this time precedes this tick."""
    max_wait: Duration | None = None
    """From a relay: how long what is due waits if no relay is heard again."""


def _by_type(*models: type[Model]) -> dict[str, type[Model]]:
    return {name: model for model in models for name in get_args(model.model_fields["type"].annotation)}


MODELS: Final[Mapping[Topic, Mapping[str, type[Model]]]] = {
    Topic.RECORDS: _by_type(*RECORD_EVENTS, Tick),
    Topic.COMMANDS: _by_type(*COMMANDS),
    Topic.NOTICES: _by_type(*NOTICE_EVENTS, Tick),
    Topic.RECORD_OUTCOMES: _by_type(*RECORD_OUTCOMES),
    Topic.RULE_OUTCOMES: _by_type(*RULE_OUTCOMES, TenantAction, TaskAction),
    Topic.RULE_STATES: _by_type(RuleState),
    Topic.NOTICE_OUTCOMES: _by_type(*NOTICE_OUTCOMES),
    Topic.REJECTED: _by_type(Rejected),
}


def route(event: Event) -> tuple[Topic, str]:
    """The topic and the key under which an event is published."""
    if isinstance(event, NoticeEvent):
        return Topic.NOTICES, event.tenant
    return Topic.COMMANDS if isinstance(event, Command) else Topic.RECORDS, event.rule


def json_schema(topic: Topic, name: str) -> dict[str, Any]:
    """The JSON Schema of the message whose `type` is `name`."""
    schema = MODELS[topic][name].model_json_schema()
    schema["properties"]["type"] = {"const": name, "type": "string"}
    schema["required"] = sorted({"type", *schema.get("required", ())})
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": name}
