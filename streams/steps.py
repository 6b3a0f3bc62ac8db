"""Small steps, by which a task that keeps failing finds the very input that is the cause, and sets it aside."""

import hashlib
from dataclasses import dataclass
from typing import Any, Final

import msgspec

from ..agents.context import Published
from ..schemas.jsontext import dumps
from ..schemas.limits import MAX_NAME_BYTES
from ..schemas.rejections import InputError, whole_rejection
from ..schemas.times import format_time
from ..schemas.topics import OWNER_FIELD, Side, Topic
from .lanes import peek_owner
from .messages import Message

MAX_KEY_BYTES: Final = 4096

_TYPE: Final = "task.set_aside"


class SetAside(msgspec.Struct, tag=_TYPE, frozen=True):
    """On `commands`, and only from a worker's API: if this message makes its task fail, it goes to `rejected`."""

    topic: Topic
    offset: int
    digest: str
    actor: str
    note: str | None
    error: str
    """How the task was failing."""


_read_set_aside = msgspec.json.Decoder(SetAside).decode
_MARK = f'{{"type":"{_TYPE}"'.encode()


def as_set_aside(value: bytes) -> SetAside | None:
    try:
        return _read_set_aside(value) if value.startswith(_MARK) else None
    except (ValueError, RecursionError):
        return None


@dataclass(frozen=True)
class Step:
    """One thing that a task does. Only a message has a topic."""

    what: str
    """For people. It names no rule or tenant."""
    owner: str | None
    """The rule or tenant."""
    topic: Topic | None = None
    offset: int = 0
    digest: str = ""

    def is_named_by(self, command: SetAside) -> bool:
        return (self.topic, self.offset, self.digest) == (command.topic, command.offset, command.digest)


class Steps:
    """While a task has these, it commits after `rows` steps or rows at most, and says here what it is doing."""

    def __init__(self, side: Side, rows: int, command: SetAside | None) -> None:
        self.rows, self._side, self._command = rows, side, command
        self.current: Step | None = None
        self.has_set_aside = False

    def begin(self, message: Message, now_ms: int) -> list[Published]:
        """What to publish in place of applying the message, if it is to be set aside."""
        topic, partition, offset = message.topic, message.partition, message.offset
        owner = peek_owner(message.value, self._side)
        owner = owner and owner[:MAX_NAME_BYTES]
        what = f"offset {offset} of partition {partition} of {topic}"
        self.current = step = Step(what, owner, topic, offset, hashlib.sha256(message.value).hexdigest())
        if (command := self._command) is None or not step.is_named_by(command):
            return []
        self.has_set_aside, task, at_ms = True, f"{self._side}-{partition}", max(message.time_ms, now_ms)
        origin: dict[str, Any] = {"topic": topic, "partition": partition, "offset": offset}
        cause = InputError("invalid", f"set aside by {command.actor}, since it made task {task} fail: {command.error}")
        rejected = whole_rejection(cause, message.value, at_ms, **origin, set_aside_by=command.actor)
        # Every message on `rule-outcomes` has `rule`, and readers count on that.
        entry: dict[str, Any] = {"type": "task.action", "at": format_time(at_ms), "rule": None}
        entry[OWNER_FIELD[self._side]] = owner or None
        entry |= {"action": "set_aside", "actor": command.actor, "note": command.note}
        key = message.key or (owner.encode() if owner else None)
        return [
            (Topic.REJECTED, key and key[:MAX_KEY_BYTES], dumps(rejected)),
            (
                Topic.RULE_OUTCOMES,
                f"task:{task}".encode(),
                dumps(entry | {"details": origin | {"error": command.error}}),
            ),
        ]
