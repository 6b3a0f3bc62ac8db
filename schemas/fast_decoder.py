"""A shortcut past pydantic for the three events that make up nearly all traffic, when they are plainly valid.

It accepts less than the models do: for anything else it returns None, and `codec.decode` decides.
"""

from typing import Annotated, ClassVar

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
_IGNORED_BYTES = bytes(set(range(128)) - set(b"{[\r\n"))
_OPEN_BRACE = ord("{")


def fast_decode(value: bytes) -> FastEvent | None:
    if len(value) > MAX_DATA_BYTES:
        return None
    notable = value.translate(None, _IGNORED_BYTES)
    if notable != b"{{" and not _is_plain(value, notable):
        return None
    try:
        try:
            event: FastEvent = _read(value)
        except msgspec.ValidationError as error:
            if "unknown field" not in str(error):
                raise
            event = _read_with_more(value)
    except msgspec.DecodeError:
        return None
    if isinstance(event, FastChange) and memoryview(event.data)[0] != _OPEN_BRACE and event.data != NULL:
        return None
    return event


def _is_plain(value: bytes, notable: bytes) -> bool:
    """On one line, UTF-8, and with too few brackets to nest too deeply."""
    if notable.count(b"{") + notable.count(b"[") > MAX_DEPTH or 10 in notable or 13 in notable:
        return False
    try:
        return notable.isascii() or bool(value.decode())
    except UnicodeDecodeError:
        return False
