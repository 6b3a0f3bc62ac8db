"""The one row that says what a task's store is, and how far the task has got."""

from typing import Final, TypeVar

import msgspec

from .errors import CorruptState, LoadUnfinished, NewerFormat
from .store import Store, Write

FORMAT: Final = 2
"""Format 2 only adds to format 1, whose rows are read as they are. A release that knows only 1 would misread it."""
HEADER_KEY: Final = b"#"
LOADING_HEADER: Final = b'{"format":1000000,"loading":true}'
"""Stands in for the header until `holdback load` has finished. A release with no such command refuses its format."""

T = TypeVar("T")


class OutboxWait(msgspec.Struct):
    """How far a relay has published the outbox, and how long the task has waited for more. Times are the log's."""

    max_wait_ms: int
    relayed_ms: int = 0
    """The task has applied every event that was committed to the outbox before this time."""
    heard_ms: int = 0
    """The time of the last tick from a relay."""
    asked_ms: int | None = None
    """The time of the last `waiting` tick, until a relay is heard."""
    waited_ms: int = 0

    @property
    def ran_out(self) -> bool:
        """If so, nothing waits until a relay is heard again."""
        return self.waited_ms >= self.max_wait_ms


class Header(msgspec.Struct):
    """A JSON object, so that every version can read `format` whatever else has changed."""

    format: int = FORMAT
    clock_ms: int = 0
    positions: dict[str, int] = {}
    """The next offset to read on each input topic."""
    timer_count: int = 0
    timer_cursor: tuple[int, int] = (0, 0)
    """No timer is set at or before this key, except those of an owner that has a lane."""
    command_cursor: int = 0
    """No command before this offset is still queued."""
    jobs: msgspec.Raw = msgspec.Raw(b"[]")
    resumed_ms: int = 0
    """The time of the last tick that was `late`."""
    partitions: int = 0
    """How many the topics have. 0 until a task of format 2 has committed."""
    outbox: OutboxWait | None = None
    """Only for a notices task, and only if there is an outbox."""
    mentions_since_ms: int | None = None
    """The clock when a version that records whom each request names first opened the store. 0 if it made it."""


class _Versioned(msgspec.Struct):
    format: int


def decode_versioned(value: bytes, kind: type[T], newest: int, *, whole: str, part: str) -> T:
    """Errors name `whole` if its format is newer than `newest`, and `part` if `value` is damaged."""
    try:
        if (found := msgspec.json.decode(value, type=_Versioned).format) > newest:
            raise NewerFormat(
                f"{whole} has format {found}, and this release reads up to format {newest}: upgrade Holdback"
            )
        return msgspec.json.decode(value, type=kind)
    except msgspec.DecodeError as error:
        raise CorruptState(f"{part} cannot be read ({error}): restore it from a backup") from error


def read_header(store: Store) -> Header:
    if (value := store.get(HEADER_KEY)) is None:
        return Header(mentions_since_ms=0)
    return decode_header(value)


def decode_header(value: bytes) -> Header:
    if value == LOADING_HEADER:
        raise LoadUnfinished
    return decode_versioned(value, Header, FORMAT, whole="this state", part="the state's header")


def write_header(header: Header) -> Write:
    return HEADER_KEY, msgspec.json.encode(msgspec.structs.replace(header, format=FORMAT))
