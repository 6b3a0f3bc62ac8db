"""Which events an outbox carries, and how a stored row becomes one."""

import codecs

import msgspec

from ...schemas.catalog import Event, Tick
from ...schemas.codec import decode
from ...schemas.jsontext import NULL, dumps, read_fields
from ...schemas.notice_events import NoticeEvent, SenderEvent
from ...schemas.record_events import RecordEvent
from ...schemas.rejections import InputError

_read_value = msgspec.json.Decoder().decode


def admit(value: bytes, now_ms: int | None = None) -> Event:
    """Validate an event, or raise `InputError`. The right to INSERT must not allow commands or a sender's events."""
    event = decode(value, None, now_ms)
    if isinstance(event, RecordEvent | NoticeEvent) and not isinstance(event, SenderEvent):
        return event
    kind = "a worker's" if isinstance(event, Tick) else "a sender's" if isinstance(event, NoticeEvent) else "a command"
    name = event.model_dump(include={"type"})["type"]
    raise InputError("forbidden", f"type: {name} is {kind}, and an outbox carries only producers' events")


def stamped(value: bytes, created_at: str | None) -> bytes:
    """Give a notification or cancellation with no `occurred_at` its row's time. All other values stay as written."""
    try:
        fields = read_fields(value.removeprefix(codecs.BOM_UTF8))
        kind = _read_value(fields.get("type", NULL))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return value  # `admit` says what is wrong with it.
    if kind not in ("notification", "cancellation") or fields.get("occurred_at", NULL) != NULL:
        return value
    if created_at is None:
        raise InputError("invalid", "occurred_at: is missing, and the row's created_at is not a time")
    return dumps(fields | {"occurred_at": created_at})
