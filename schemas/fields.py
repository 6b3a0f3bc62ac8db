"""The base models and field types that events, commands and outcomes share."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any

from msgspec import Raw
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    WithJsonSchema,
)
from pydantic_core import PydanticCustomError

from .jsontext import NULL, dumps
from .limits import MAX_DATA_BYTES, MAX_DEPTH, MAX_NAME_BYTES, MAX_NOTE_BYTES
from .times import parse_duration, parse_time, to_ms, to_seconds


def too_large(message: str) -> PydanticCustomError:
    """The error to raise in a validator so that the input is rejected as `too_large`, not `invalid`."""
    return PydanticCustomError("too_large", message)  # type: ignore[arg-type, unused-ignore]


def explain(error: ValidationError) -> str:
    """The first few mistakes, each behind the path of its field."""
    lines = []
    for mistake in error.errors(include_url=False, include_input=False)[:5]:
        path = ".".join(str(part)[:80] for part in mistake["loc"])
        cause = {"missing": "is required", "extra_forbidden": "is not a known field"}.get(
            mistake["type"], mistake["msg"].removeprefix("Value error, ").replace("Input should", "must", 1)
        )
        lines.append(f"{path}: {cause}" if path else cause)
    return "; ".join(lines)


def _name(value: object) -> str:
    if not isinstance(value, str) or not value:
        raise ValueError("must be text that is not empty")
    if len(value.encode()) > MAX_NAME_BYTES:
        raise too_large(f"is longer than {MAX_NAME_BYTES} bytes")
    return value


def read_id(value: object) -> str:
    return _name(str(value) if type(value) is int else value)


def _note(value: str) -> str:
    if len(value.encode()) > MAX_NOTE_BYTES:
        raise too_large(f"is longer than {MAX_NOTE_BYTES} bytes")
    return value


def _check_values(value: object, depth: int) -> None:
    """Refuse what the encoder would silently turn into something else."""
    if depth > MAX_DEPTH:
        raise too_large(f"nests deeper than {MAX_DEPTH}")
    if isinstance(value, float | Decimal) and not Decimal(value).is_finite():
        raise ValueError(f"holds {value}, which JSON cannot carry")
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            _check_values(item, depth + 1)


def _data(value: object) -> Mapping[str, Any] | Raw | None:
    if isinstance(value, Raw):
        if value == NULL:
            return None
        text = bytes(value)
    elif isinstance(value, Mapping):
        value = dict(value)
        _check_values(value, 1)
        try:
            text = dumps(value)
        except TypeError as error:
            raise ValueError(f"cannot be written as JSON: {error}") from None
    else:
        raise ValueError("must be an object")
    if text[:1] != b"{":
        raise ValueError("must be an object")
    if len(text) > MAX_DATA_BYTES:
        raise too_large(f"is {len(text)} bytes; the limit is {MAX_DATA_BYTES}")
    return value


_NAME_SCHEMA = {"type": "string", "minLength": 1, "maxLength": MAX_NAME_BYTES}

Name = Annotated[str, PlainValidator(_name), WithJsonSchema(_NAME_SCHEMA)]
Id = Annotated[str, PlainValidator(read_id), WithJsonSchema({"anyOf": [_NAME_SCHEMA, {"type": "integer"}]})]
Note = Annotated[str, AfterValidator(_note)]
Count = Annotated[int, Field(ge=0, lt=2**63)]
Time = Annotated[
    datetime,
    PlainValidator(parse_time),
    PlainSerializer(lambda value: value.isoformat().replace("+00:00", "Z")),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]
Duration = Annotated[
    timedelta,
    PlainValidator(parse_duration),
    PlainSerializer(lambda value: to_seconds(to_ms(value))),
    WithJsonSchema(
        {"anyOf": [{"type": "number", "minimum": 0}, {"type": "string", "pattern": r"^\d+(\.\d+)? ?(ms|s|m|h|d)?$"}]}
    ),
]
# A producer gives a mapping. The codec gives the text as it arrived, so that no value in it is altered.
Data = Annotated[
    Mapping[str, Any] | Raw,
    PlainValidator(_data),
    PlainSerializer(lambda value: value, return_type=Any),
    WithJsonSchema({"type": "object"}),
]


class Model(BaseModel):
    """Coerces nothing, and ignores fields that it does not know."""

    model_config = ConfigDict(
        strict=True, arbitrary_types_allowed=True, use_attribute_docstrings=True, defer_build=True
    )


class EventModel(Model):
    """Keeps the fields that it does not know, so that their names reach a worker, which counts them."""

    model_config = ConfigDict(extra="allow")


class ClosedModel(Model):
    """Refuses fields that it does not know, for input in which a typo is dangerous."""

    model_config = ConfigDict(extra="forbid")


class Outcome(Model):
    at: Time
    """The partition's clock when it happened."""
    seq: int
    """Counts up from 1 for each key on each topic."""
