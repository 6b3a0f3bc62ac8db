"""A shortcut past pydantic for the three events that make up nearly all traffic, when they are plainly valid.

It accepts less than the models do: for anything else it returns None, and `codec.decode` decides.
"""

from contextlib import suppress
from itertools import takewhile
from typing import Annotated, ClassVar, cast

import msgspec
from msgspec import Raw

from .jsontext import NULL
from .limits import MAX_DATA_BYTES, MAX_DEPTH, MAX_NAME_BYTES

# A character is at most four bytes.
_Name = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_NAME_BYTES // 4)]


class _FastEvent(msgspec.Struct, gc=False, forbid_unknown_fields=True, kw_only=True):
    type: ClassVar[str]
    has_unknown_fields: ClassVar[bool] = False
    rule: _Name
    id: _Name
    at: Raw = NULL
    """Only `holdback run` heeds it."""


class FastChange(_FastEvent, tag="change"):
    type = "change"
    version: int | None = None
    data: Raw = NULL
    payload: str | None = None
    table: _Name | None = None


class FastDeletion(_FastEvent, tag="deletion"):
    type = "deletion"
    version: int | None = None
    batch: _Name | None = None
    payload: str | None = None
    trailer: bool = False
    move: bool = False


class FastReceipt(_FastEvent, tag="receipt"):
    type = "receipt"
    seq: Annotated[int, msgspec.Meta(ge=0, le=2**62)]
    ok: bool
    remote_id: _Name | None = None
    error: str | None = None


FastEvent = FastChange | FastDeletion | FastReceipt


class _ChangeWithMore(FastChange, forbid_unknown_fields=False):
    has_unknown_fields = True


class _DeletionWithMore(FastDeletion, forbid_unknown_fields=False):
    has_unknown_fields = True


class _ReceiptWithMore(FastReceipt, forbid_unknown_fields=False):
    has_unknown_fields = True


_read = msgspec.json.Decoder(FastEvent).decode
_read_with_more = msgspec.json.Decoder(_ChangeWithMore | _DeletionWithMore | _ReceiptWithMore).decode
_SEPARATOR = b"\0"
_IGNORED_BYTES = bytes(set(range(128)) - set(b"{[\r\n" + _SEPARATOR))
_OPEN_BRACE = ord("{")


def fast_decode(value: bytes) -> FastEvent | None:
    if len(value) > MAX_DATA_BYTES:
        return None
    try:
        try:
            event: FastEvent = _read(value)
        except msgspec.ValidationError as error:
            if "unknown field" not in str(error):
                raise
            event = _read_with_more(value)
    except (ValueError, RecursionError):
        return None
    notable = value.translate(None, _IGNORED_BYTES)
    if notable != b"{{" and not (_is_shallow_line(notable) and _is_utf8(value)):
        return None
    return event if _has_valid_data(event) else None


def fast_decode_leading(values: list[bytes]) -> list[FastEvent]:
    """What `fast_decode` gives for each value, up to the first None. Those that decode are checked as one text."""
    events: list[FastEvent] = []
    with suppress(ValueError, RecursionError):
        for value in values:
            if len(value) > MAX_DATA_BYTES or not _has_valid_data(event := _read(value)):
                break
            events.append(event)
    # JSON holds no zero byte, so the text splits where it was joined.
    text = _SEPARATOR.join(values[: len(events)])
    notables = set(text.translate(None, _IGNORED_BYTES).split(_SEPARATOR))
    if not (_is_utf8(text) and all(map(_is_shallow_line, notables))):
        events = []
    return events + cast(list[FastEvent], list(takewhile(bool, map(fast_decode, values[len(events) :]))))


def _has_valid_data(event: FastEvent) -> bool:
    return not isinstance(event, FastChange) or memoryview(event.data)[0] == _OPEN_BRACE or event.data == NULL


def _is_shallow_line(notable: bytes) -> bool:
    """On one line, and with too few brackets to nest too deeply."""
    return notable.count(b"{") + notable.count(b"[") <= MAX_DEPTH and 10 not in notable and 13 not in notable


def _is_utf8(text: bytes) -> bool:
    try:
        return text.isascii() or bool(text.decode())
    except UnicodeDecodeError:
        return False
