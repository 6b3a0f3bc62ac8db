"""A record's value as its column will hold it. What the column would round, cut or guess at is refused."""

import math
import re
import struct
from collections.abc import Callable
from decimal import Decimal
from functools import partial

import msgspec
from msgspec import Raw

from ....schemas.jsontext import NULL, dumps
from ...sources.errors import quoted
from ..config import SqlTargetConfig
from .columns import Column, Kind
from .spellings import BOOLEANS, Clock, Unfit, read_clock, read_moment, read_number

Convert = Callable[[Raw], Raw]
"""From JSON to the JSON that the database is given. Raises `Unfit`, naming the column and the value."""

_BLANK = Raw(b'""')
_NOT_FINITE = re.compile(r"nan|[-+]?inf(inity)?", re.IGNORECASE)
# How a spreadsheet shows a number of twelve digits or more, having dropped the last of them.
_SHORTENED = re.compile(r"-?\d([.,]\d{1,5})?E\+(1[1-9]|[2-9]\d)")
_SQLITE_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*", re.ASCII)
_SQLITE_MOMENT = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d(:?\d\d)?)?)?")
_UNIX_TIME = re.compile(r"[1-9]\d{8,17}", re.ASCII)
_read_text = msgspec.json.Decoder(str).decode
_read_items = msgspec.json.Decoder(list[Raw]).decode


def converter(column: Column, config: SqlTargetConfig) -> Convert:
    convert = partial(_convert, column, config)
    if column.kind == "json" and column.affinity not in ("numeric", "real"):
        return lambda value: NULL if value == _BLANK else value
    if column.kind == "text":
        blank = NULL if config.empty_as_null and column.nullable else _BLANK
        limit = column.length or math.inf
        return lambda value: blank if value == _BLANK else value if len(value) <= limit else convert(value)
    if (pattern := _usual_spelling(column, config)) is None:
        return convert
    is_usual = re.compile(pattern.encode()).fullmatch
    if column.kind in ("date", "timestamp", "uuid"):
        return lambda value: value if is_usual(value) else convert(value)
    return lambda value: Raw(found[2]) if (found := is_usual(value)) else convert(value)


def unfit(column: Column, value: Raw, reason: object) -> Unfit:
    shown = _text(value)
    return Unfit(f"column {column.name!r} cannot take {quoted(shown)}: {reason}")


def _usual_spelling(column: Column, config: SqlTargetConfig) -> str | None:
    """A pattern for the JSON that surely fits, which is most. Group 2 has a number or boolean without its quotes."""
    day = r"[12]\d{3}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8]))"
    digits = {32: (4, 2), 64: (9, 6)}.get(column.float_bits or 0, (30, 30))
    places = min(digits[1], 30 if column.scale is None else column.scale)
    fraction = rf"(?:\.\d{{1,{places}}})?" if places > 0 and config.decimal_mark != "," else ""
    number = rf'("?)(-?(?:0|[1-9]\d{{0,{digits[0] - 1}}}){fraction})\1' if places >= 0 else None
    offset = r"(?:Z|[-+]\d\d:[0-5]\d)?" if column.zoned or column.affinity else "Z?"
    fraction = rf"(?:\.\d{{1,{places}}})?" if places > 0 else ""
    patterns: dict[Kind, str | None] = {
        "integer": r'("?)(0|-?[1-9]\d{0,17})\1',
        "decimal": number,
        "real": number,
        "boolean": r'("?)(true|false)\1',
        "date": f'"{day}"',
        "timestamp": rf'"{day}[T ](?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d{fraction}{offset}"',
        "uuid": r'"[-\w]+"',
    }
    return patterns.get(column.kind)


def _convert(column: Column, config: SqlTargetConfig, value: Raw) -> Raw:
    try:
        return _fit(column, config, value)
    except Unfit as error:
        raise unfit(column, value, error) from None


def _fit(column: Column, config: SqlTargetConfig, value: Raw) -> Raw:
    if value == NULL:
        return value
    kind, text, is_text = column.kind, _text(value), bytes(value).startswith(b'"')
    if kind == "text":
        if column.length and len(text.rstrip(" ") if "character(" in column.declared else text) > column.length:
            raise Unfit(f"it has {len(text)} characters, and the column holds {column.length}")
        return value
    # A spreadsheet has no null, and an empty cell is no number or date.
    if not text or (text.isspace() and kind not in ("json", "other")):
        return NULL
    if column.element:
        return _array(column.element, config, value)
    if kind in ("json", "other"):
        if column.affinity in ("numeric", "real") and not (is_text and kind == "json"):
            _check_kept_by_sqlite(text, is_text)
        return value
    text = text.strip()
    if kind == "boolean" or (kind == "integer" and column.affinity and text.isalpha() and text.lower() in BOOLEANS):
        if text.lower() not in BOOLEANS:
            raise Unfit("it is neither true nor false")
        return Raw(BOOLEANS[text.lower()])
    if kind in ("integer", "decimal", "real"):
        return _number(column, config, text, is_text)
    if kind in ("date", "timestamp") and column.affinity and _UNIX_TIME.fullmatch(text):
        return Raw(text)
    if kind in ("date", "timestamp"):
        text = _moment(column, config, text)
    elif kind == "time":
        text = str(_checked(column, read_clock(text)))
    return Raw(dumps(text))


def _text(value: Raw) -> str:
    return _read_text(value) if bytes(value).startswith(b'"') else bytes(value).decode()


def _number(column: Column, config: SqlTargetConfig, text: str, is_text: bool) -> Raw:
    whole = column.kind == "integer"
    if not whole and not column.affinity and _NOT_FINITE.fullmatch(text):
        return Raw(dumps(text))
    if is_text and column.kind != "real" and _SHORTENED.fullmatch(text):
        raise Unfit("a spreadsheet may have dropped its last digits: export that column as text")
    if column.declared == "money":
        text = text.replace("$", "", 1)
    number = read_number(text, config.decimal_mark if is_text else ".", whole=whole or column.scale == 0)
    places = -int(number.as_tuple().exponent) - _trailing_zeros(number) if number else -math.inf
    if whole and places > 0:
        raise Unfit("it is not a whole number")
    if column.scale is not None and places > column.scale:
        raise Unfit(f"{column.declared} would round it")
    is_int64 = places <= 0 and -(2**63) <= number < 2**63
    if whole and not is_int64:
        raise Unfit("it is too large")
    if whole or (is_int64 and column.affinity == "numeric"):
        return Raw(str(int(number)))
    if column.float_bits and not _survives(number, column.float_bits):
        raise Unfit(f"a {column.float_bits}-bit floating-point number would round it")
    return Raw(f"{number:f}" if abs(number.adjusted()) < 100 else str(number))


def _trailing_zeros(number: Decimal) -> int:
    return next(count for count, digit in enumerate(reversed(number.as_tuple().digits)) if digit)


def _survives(number: Decimal, bits: int) -> bool:
    """Whether the nearest float gives the number back, when it is printed with as many digits."""
    if not number:
        return True
    try:
        (held,) = struct.unpack("<f", struct.pack("<f", float(number))) if bits == 32 else (float(number),)
    except OverflowError:
        return False
    digits = len(number.as_tuple().digits) - _trailing_zeros(number)
    return number in (Decimal(f"{held:.{digits - 1}e}"), Decimal(repr(held)))


def _check_kept_by_sqlite(text: str, is_text: bool) -> None:
    """A type that SQLite does not know, such as STRING or UUID, turns text that looks like a number into one."""
    if not _SQLITE_NUMBER.fullmatch(text):
        return
    held = float(text)
    is_int64 = len(text) <= 20 and text.removeprefix("-").isdigit() and abs(int(text)) < 2**63
    spelled = str(int(text)) if is_int64 else repr(held).removesuffix(".0")
    if spelled != text and (is_text or len(text) > 40 or not _survives(read_number(text, ".", whole=False), 64)):
        raise Unfit(f"SQLite would store it as the number {spelled}: declare the column as TEXT")


def _moment(column: Column, config: SqlTargetConfig, text: str) -> str:
    if not column.affinity and text.lower() in ("infinity", "-infinity"):
        return text
    day, clock = read_moment(text, config.date_order)
    if column.affinity:  # SQLite keeps a date as text, and all of it.
        return text if _SQLITE_MOMENT.fullmatch(text) else f"{day} {clock}" if clock else str(day)
    if clock and column.kind == "timestamp":
        return f"{day} {_checked(column, clock)}"
    if clock and not clock.is_midnight:
        raise Unfit("a date would drop its time")
    return str(day)


def _checked(column: Column, clock: Clock) -> Clock:
    if column.scale is not None and len(clock.fraction) > column.scale:
        raise Unfit(f"{column.declared} would round its seconds")
    if not column.zoned and clock.offset[1:] not in ("", "00:00"):
        raise Unfit(f"{column.declared} would drop its offset from UTC")
    return clock


def _array(element: Column, config: SqlTargetConfig, value: Raw) -> Raw:
    """A JSON array, or PostgreSQL's own spelling of a flat one: `{1.5,2}`."""
    if element.kind in ("json", "other"):
        return value
    if bytes(value).startswith(b"["):
        items = _read_items(value)
    elif element.kind in ("text", "integer", "boolean", "uuid"):
        return value
    elif found := re.fullmatch(r"\{([^{}\\]*)\}", _text(value).strip()):
        texts = [text.strip().strip('"') for text in found[1].split(",") if found[1]]
        items = [NULL if text.upper() == "NULL" else Raw(dumps(text)) for text in texts]
    else:
        raise Unfit("it is not a list")
    fit = [(_array if bytes(item).startswith(b"[") else _fit)(element, config, item) for item in items]
    return Raw(dumps(fit))
