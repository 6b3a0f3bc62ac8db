"""Between bytes on a topic and validated models."""

from collections.abc import Mapping
from typing import Any, Literal, TypedDict, cast

import msgspec
from msgspec import Raw
from pydantic import ValidationError

from .catalog import MODELS, Event, Tick, route
from .commands import Command
from .fast_decoder import fast_decode
from .fast_entries import fast_entries
from .fields import Model, explain
from .jsontext import deeper_than, dumps, loads_outcome
from .limits import MAX_AHEAD_MS, MAX_DEPTH, MAX_EVENT_BYTES, MAX_NAME_BYTES, MAX_PAGE_ENTRIES, MAX_SEND_AT_MS
from .notice_events import Cancellation, Notification
from .record_events import ListingStart
from .rejections import InputError, Reason
from .rule_states import RuleDeleted
from .times import format_time, parse_time, to_ms
from .topics import INPUTS, Topic


class MalformedCommand(InputError):
    """A command that is wrong but names its rule, so that the rule can answer it."""

    def __init__(self, reason: Reason, message: str, fields: Mapping[str, Any]) -> None:
        super().__init__(reason, message)
        self.rule: str = fields["rule"]
        self.type, self.actor, self.note, self.command_id = (
            _short_text(fields.get(name)) for name in ("type", "actor", "note", "command_id")
        )


AnyCommand = Command | MalformedCommand


class _Entry(TypedDict, total=False):
    id: Any
    version: Any
    data: Raw


class _Timing(TypedDict, total=False):
    at: Any


_INPUTS = {name: (topic, model) for topic in reversed(INPUTS) for name, model in MODELS[topic].items()}
# Decoding only the known fields leaves `data` as raw text, and skips unknown fields without building them.
_FIELDS: dict[str, Any] = {field: Any for _, model in _INPUTS.values() for field in model.model_fields}
_Envelope = TypedDict("_Envelope", _FIELDS | {"data": Raw, "records": Raw}, total=False)  # type: ignore[misc]
_read_envelope = msgspec.json.Decoder(cast(type[dict[str, Any]], _Envelope)).decode
_read_entries = msgspec.json.Decoder(list[_Entry]).decode
_read_timing = msgspec.json.Decoder(_Timing).decode
_read_object = msgspec.json.Decoder(dict[str, Any]).decode
_BOM = b"\xef\xbb\xbf"


def encode(event: Model | Mapping[str, Any] | bytes) -> bytes:
    if isinstance(event, bytes):
        return event
    if isinstance(event, Model):
        fields = event.model_dump(include={"type"}) | event.model_dump(exclude_unset=True)
        _blank_unknown(event, fields)
        return dumps(fields)
    return dumps(event)


def _blank_unknown(model: Model, fields: dict[str, Any]) -> None:
    """An unknown field goes as null: its name is counted, and its value may be anything."""
    fields.update(dict.fromkeys(model.model_extra or ()))
    for name, dumped in fields.items():
        if isinstance(dumped, list):
            for item, item_fields in zip(getattr(model, name), dumped, strict=True):
                if isinstance(item, Model) and item.model_extra:
                    _blank_unknown(item, item_fields)


def decode(value: bytes, topic: Topic | None = None, now_ms: int | None = None, *, fast: bool = False) -> Event | Tick:
    """Validate one input, or raise `InputError`.

    With `topic`, it must belong there. With `now_ms`, the times that it states must not lie far ahead.
    With `fast`, a page may hold a `FastEntry` for each `Entry`, so it can be read but not encoded again.
    """
    value = _screened(value)
    fields = _parsed(_read_envelope, value)
    name, entries = fields.get("type"), None
    home, model = _INPUTS.get(name, (None, None)) if isinstance(name, str) else (None, None)
    if home is Topic.COMMANDS:
        if topic is not None and topic is not home:
            raise InputError("forbidden", f"type: {name} is a command, and commands are read only from their own topic")
        fields = _parsed(_read_object, value)
        fields.pop("at", None)
    elif model is None:
        cause = "is required" if name is None else f"{str(name)[:80]!r} is not a known type"
        raise _fault("invalid", f"type: {cause}", fields, topic)
    elif topic is not None and name not in MODELS[topic]:
        raise InputError("invalid", f"type: {name} belongs on the {home} topic, not on {topic}")
    elif name in ("listing.page", "adopt") and "records" in fields:
        entries = fast_entries(fields["records"]) if fast else None
        fields["records"] = [] if entries else _entries(fields["records"])
    assert model is not None
    extra: Literal["forbid", "ignore"] = "forbid" if home is Topic.COMMANDS else "ignore"
    try:
        event = model.__pydantic_validator__.validate_python(_without_nulls(fields), extra=extra)
    except ValidationError as error:
        past_limit = any(mistake["type"] in ("too_large", "too_long") for mistake in error.errors(include_input=False))
        raise _fault("too_large" if past_limit else "invalid", explain(error), fields, home) from None
    if entries:
        event.records = entries
    if now_ms is not None:
        _refuse_future(event, now_ms)
    return cast(Event | Tick, event)


def peek(value: bytes, clock_ms: int, *, started: bool) -> tuple[Topic | None, int]:
    """Validate a line of an event file, and give its topic (None for a tick) and the clock after it.

    Until the clock has `started`, the line's `at` may set it back.
    """
    fields = _parsed(_read_timing, _screened(value))
    if fields.get("at") is not None:
        try:
            at_ms = to_ms(parse_time(fields["at"]))
        except ValueError as error:
            raise InputError("invalid", f"at: {error}") from None
        clock_ms = max(at_ms, clock_ms if started else 1)
    if fast_decode(value) is not None:
        return Topic.RECORDS, clock_ms
    try:
        event = decode(value, None, clock_ms)
    except MalformedCommand:
        return Topic.COMMANDS, clock_ms
    return None if isinstance(event, Tick) else route(event)[0], clock_ms


def decode_outcome(topic: Topic, value: bytes) -> Model | None:
    """The model of a message on an output topic, or None for a type that a later version has added."""
    fields = loads_outcome(value)
    model = RuleDeleted if fields["type"] == "rule.deleted" else MODELS[topic].get(fields["type"])
    return model.model_validate(fields, strict=False, extra="ignore") if model else None


def _screened(value: bytes) -> bytes:
    if len(value) > MAX_EVENT_BYTES:
        raise InputError("too_large", f"the event is larger than {MAX_EVENT_BYTES} bytes")
    if not value.isascii():
        try:
            value.decode()
        except UnicodeDecodeError as error:
            raise InputError("invalid", f"the event is not UTF-8: see byte {error.start}") from None
        value = value.removeprefix(_BOM)
    if deeper_than(value, MAX_DEPTH):
        raise InputError("too_large", f"the event nests deeper than {MAX_DEPTH}")
    if 10 in value or 13 in value:
        # `data` is passed on as it came, and an outcome must fit on one line.
        return cast(bytes, _parsed(lambda text: msgspec.json.format(text, indent=-1), value))
    return value


def _parsed(read: Any, value: bytes) -> Any:
    try:
        return read(value)
    except msgspec.ValidationError as error:
        raise InputError("invalid", f"the event must be a JSON object with usable values: {error}") from None
    except msgspec.DecodeError as error:
        raise InputError("invalid", f"the event is not JSON: {error if value.strip() else 'it is empty'}") from None


def _entries(records: Raw) -> list[_Entry]:
    try:
        entries = _read_entries(records)
    except msgspec.DecodeError as error:
        raise InputError("invalid", f"records: must be a list of objects: {error}") from None
    if len(entries) > MAX_PAGE_ENTRIES:
        raise InputError("too_large", f"records: has {len(entries)} entries; the limit is {MAX_PAGE_ENTRIES}")
    return entries


def _without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    """Many JSON libraries write null for an optional field that was not set."""
    if None in fields.values():
        return {name: value for name, value in fields.items() if value is not None or name not in _FIELDS}
    return fields


def _fault(reason: Reason, message: str, fields: Mapping[str, Any], topic: Topic | None) -> InputError:
    rule = fields.get("rule")
    if topic is Topic.COMMANDS and isinstance(rule, str) and 0 < len(rule.encode()) <= MAX_NAME_BYTES:
        return MalformedCommand(reason, message, fields)
    return InputError(reason, message)


def _short_text(value: object) -> str | None:
    return str(value)[:MAX_NAME_BYTES] if type(value) in (str, int) else None


def refuse_distant_send(event: Model, now_ms: int) -> None:
    if isinstance(event, Notification) and event.send_at is not None and to_ms(event.send_at) > now_ms + MAX_SEND_AT_MS:
        raise InputError("invalid", f"send_at: is more than a year ahead of the clock, {format_time(now_ms)}")


def _refuse_future(event: Model, now_ms: int) -> None:
    refuse_distant_send(event, now_ms)
    if isinstance(event, ListingStart):
        field, stated = "as_of", event.as_of
    elif isinstance(event, Notification | Cancellation):
        field, stated = "occurred_at", event.occurred_at
    else:
        return
    if stated is not None and to_ms(stated) > now_ms + MAX_AHEAD_MS:
        raise InputError("invalid", f"{field}: is more than an hour ahead of the clock, {format_time(now_ms)}")
