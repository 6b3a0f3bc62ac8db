"""The one row that says what a task's store is, and how far the task has got."""

from typing import Final, TypeVar

import msgspec

from .errors import CorruptState, NewerFormat
from .store import Store, Write

FORMAT: Final = 1
HEADER_KEY: Final = b"#"

T = TypeVar("T")


class Header(msgspec.Struct):
    """A JSON object, so that every version can read `format` whatever else has changed."""

    format: int = FORMAT
    clock_ms: int = 0
    positions: dict[str, int] = {}
    """The next offset to read on each input topic."""
    timer_count: int = 0
    timer_cursor: tuple[int, int] = (0, 0)
    """No timer is set at or before this key."""
    command_cursor: int = 0
    """No command before this offset is still queued."""
    jobs: msgspec.Raw = msgspec.Raw(b"[]")
    resumed_ms: int = 0
    """The time of the last tick that was `late`."""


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
        return Header()
    return decode_versioned(value, Header, FORMAT, whole="this state", part="the state's header")


def write_header(header: Header) -> Write:
    return HEADER_KEY, msgspec.json.encode(header)
