"""Answers as JSON and back, with every `data` object left as the text that its producer sent."""

from typing import Any, TypeVar

import msgspec
from msgspec import Raw
from pydantic import BaseModel

from ...schemas.jsontext import dumps, read_fields

M = TypeVar("M", bound=BaseModel)

_read_array = msgspec.json.Decoder(list[Raw]).decode


def to_json(model: BaseModel) -> bytes:
    return dumps(model.model_dump())


def from_json(model: type[M], text: bytes) -> M:
    return model.model_validate(parse(text), strict=False, extra="ignore")


def parse(text: bytes | Raw, name: str = "") -> Any:
    opening = bytes(memoryview(text)[:1])
    if opening == b"{":
        return text if name == "data" else {key: parse(value, key) for key, value in read_fields(text).items()}
    return [parse(item) for item in _read_array(text)] if opening == b"[" else msgspec.json.decode(text)
