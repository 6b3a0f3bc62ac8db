"""What the topic routes answer. Dataclasses, so that FastAPI documents the very types that msgspec writes and reads."""

from base64 import b64decode, b64encode
from dataclasses import dataclass
from typing import Self

from pydantic import ConfigDict, with_config

from ..schemas.topics import Topic
from ..streams.messages import Message

_documented = with_config(ConfigDict(use_attribute_docstrings=True))


@_documented
@dataclass
class Spans:
    spans: dict[int, tuple[int, int]]
    """For each partition, its first offset and the offset at which committed messages end."""


@_documented
@dataclass
class Delivered:
    partition: int
    offset: int
    time_ms: int
    key: str | None
    value: str
    """The message's text, exactly as it was published."""
    base64: bool = False
    """The key or the value is not UTF-8, so both are in Base64."""

    @classmethod
    def of(cls, message: Message) -> Self:
        place, key, value = (message.partition, message.offset, message.time_ms), message.key, message.value
        try:
            return cls(*place, None if key is None else key.decode(), value.decode())
        except UnicodeDecodeError:
            return cls(*place, None if key is None else b64encode(key).decode(), b64encode(value).decode(), True)

    def message(self, topic: Topic) -> Message:
        as_bytes = b64decode if self.base64 else str.encode
        key = None if self.key is None else as_bytes(self.key)
        return Message(topic, self.partition, self.offset, self.time_ms, key, as_bytes(self.value))


@_documented
@dataclass
class Page:
    messages: list[Delivered]
    positions: dict[int, int]
    """The `start` of the next request."""
