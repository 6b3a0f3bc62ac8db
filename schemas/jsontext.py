"""JSON whose numbers never pass through a double."""

import json
import re
from collections.abc import Mapping
from decimal import Decimal, InvalidOperation
from itertools import accumulate
from typing import Any, Final

import msgspec
from msgspec import Raw

NULL: Final = Raw(b"null")

dumps: Final = msgspec.json.Encoder(decimal_format="number").encode
loads: Final = msgspec.json.Decoder(float_hook=Decimal).decode
read_fields: Final = msgspec.json.Decoder(dict[str, Raw]).decode
"""An object's fields, with each value left as its text."""

_loads_verbatim = msgspec.json.Decoder(float_hook=Raw).decode
_dumps_sorted = msgspec.json.Encoder(order="sorted").encode
_STRING = re.compile(rb'"[^"]*+"?')
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_BRACKETS_TO_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")


def loads_outcome(text: bytes) -> Any:
    """`loads` for what may carry a producer's `data`, in which no number may stop the reader."""
    try:
        return loads(text)
    except (msgspec.ValidationError, InvalidOperation):
        return json.loads(text, parse_int=_any_number, parse_float=_any_number)


def _any_number(text: str) -> Any:
    """One that Python cannot hold stays as its text, which `dumps` writes back unchanged."""
    try:
        return loads(text)
    except (msgspec.ValidationError, InvalidOperation):
        return Raw(text)


def as_raw(data: Mapping[str, Any] | Raw | None) -> Raw:
    if isinstance(data, Raw):
        return data
    return NULL if data is None else Raw(dumps(data))


def canonical(data: Raw) -> bytes:
    """One spelling for all that differ only in spacing, key order or escapes. 1, 1.0 and true stay apart."""
    try:
        return _dumps_sorted(_loads_verbatim(data))
    except msgspec.DecodeError:  # an integer of thousands of digits
        return bytes(data)


def same_data(left: Raw, right: Raw) -> bool:
    """Whether their `canonical` forms are the same."""
    if left == right:
        return True
    try:
        # Most changes differ as Python values too, which is quicker to see. But in Python, true is 1.
        if _loads_verbatim(left) != _loads_verbatim(right):
            return False
    except msgspec.DecodeError:
        pass
    return canonical(left) == canonical(right)


def is_blank(value: Any) -> bool:
    """Null, nothing but spaces, or an empty list or object."""
    return value is None or (not value.strip() if isinstance(value, str) else value in ([], {}))


def deeper_than(text: bytes, limit: int) -> bool:
    """Whether arrays and objects nest past `limit`, found without recursion."""
    if text.count(b"{") + text.count(b"[") <= limit:
        return False
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in text else text
    # Most strings hold no bracket, and so are left as a pair of quotes.
    structure = unescaped.translate(_BRACKETS_TO_STEPS, _NOT_STRUCTURE).replace(b'""', b"")
    return max(accumulate(memoryview(_STRING.sub(b"", structure)).cast("b")), default=0) > limit
