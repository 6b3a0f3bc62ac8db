"""Input that could not be used: the `rejected` topic."""

import base64
from typing import Any, Literal

from .fields import Model, Time
from .jsontext import dumps
from .limits import MAX_EVENT_BYTES, MAX_MESSAGE_BYTES
from .times import format_time

Reason = Literal["invalid", "too_large", "forbidden"]

# Escaping can make text six times longer, and a rejection must fit wherever an event does.
_QUOTED_BYTES = MAX_EVENT_BYTES // 8


class InputError(ValueError):
    """An event or command that cannot be used. The message names the field and the cause."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Rejected(Model):
    """Input that could not be used. It changed no state."""

    type: Literal["rejected"]
    at: Time
    reason: Reason
    message: str
    topic: str | None = None
    partition: int | None = None
    offset: int | None = None
    line: int | None = None
    """Stands in for topic, partition and offset when the input came from a file."""
    input: str
    input_base64: str | None = None
    """The exact bytes, when they are not UTF-8, or when an event that was set aside is too large to escape."""
    truncated: bool
    set_aside_by: str | None = None
    """Who had it put here, since it made its task fail. Such an event is here whole."""


def rejection(error: InputError, value: bytes, at_ms: int, **origin: str | int) -> dict[str, Any]:
    return _quoting(value[:_QUOTED_BYTES], error, value, at_ms, origin)


def whole_rejection(error: InputError, value: bytes, at_ms: int, **origin: str | int) -> dict[str, Any]:
    """It holds all of any event that is within the limit: as text, or else in base64."""
    if len(dumps(value.decode(errors="replace"))) <= MAX_MESSAGE_BYTES // 2:
        return _quoting(value, error, value, at_ms, origin)
    exact = {"input_base64": base64.b64encode(value).decode()} if len(value) <= MAX_MESSAGE_BYTES // 2 else {}
    return rejection(error, value, at_ms, **origin) | exact


def _quoting(quoted: bytes, error: InputError, value: bytes, at_ms: int, origin: dict[str, Any]) -> dict[str, Any]:
    outcome = {
        "type": "rejected",
        "at": format_time(at_ms),
        "reason": error.reason,
        "message": str(error),
        **origin,
        "input": quoted.decode(errors="replace"),
        "truncated": len(quoted) < len(value),
    }
    try:
        quoted.decode()
    except UnicodeDecodeError:
        outcome["input_base64"] = base64.b64encode(quoted).decode()
    return outcome
