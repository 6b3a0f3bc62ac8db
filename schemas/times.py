"""Times and durations: text on the wire, whole milliseconds since 1970 inside."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import lru_cache

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LATEST = datetime(9000, 1, 1, tzinfo=UTC)
_LONGEST_S = 100 * 365 * 86_400
_TIME = re.compile(r"\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d:\d\d(\.\d+)?([Zz]|[+-]\d\d(:?\d\d)?)", re.ASCII)
_DURATION = re.compile(r"(\d{1,12}(?:\.\d{1,9})?) ?(ms|s|m|h|d)?", re.ASCII)
_UNIT_MS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}


def parse_time(value: object) -> datetime:
    if isinstance(value, str) and _TIME.fullmatch(value):
        value = datetime.fromisoformat(value.upper())
    if not isinstance(value, datetime) or value.tzinfo is None:
        raise ValueError("must be an RFC 3339 time with its offset, such as 2026-01-01T09:30:00Z")
    if not _EPOCH <= value < _LATEST:
        raise ValueError("must be a time between the years 1970 and 9000")
    return value.astimezone(UTC)


def parse_duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    elif isinstance(value, str) and (match := _DURATION.fullmatch(value.strip())):
        value = Decimal(match[1]) * _UNIT_MS[match[2] or "s"] / 1000
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        raise ValueError("must be a number of seconds, or text such as 90s, 10m, 24h or 30d")
    if not 0 <= value <= _LONGEST_S:
        raise ValueError("must be a duration between 0 and 100 years")
    return timedelta(milliseconds=round(value * 1000))


def to_ms(value: datetime | timedelta) -> int:
    return (value - _EPOCH if isinstance(value, datetime) else value) // timedelta(milliseconds=1)


def from_ms(time_ms: int) -> datetime:
    return _EPOCH + timedelta(milliseconds=time_ms)


def to_seconds(duration_ms: int) -> int | float:
    return duration_ms / 1000 if duration_ms % 1000 else duration_ms // 1000


@lru_cache(maxsize=256)
def _format_second(seconds: int) -> str:
    return from_ms(seconds * 1000).strftime("%Y-%m-%dT%H:%M:%S")


def format_time(time_ms: int) -> str:
    seconds, millis = divmod(time_ms, 1000)
    return f"{_format_second(seconds)}.{millis:03}Z" if millis else f"{_format_second(seconds)}Z"


def format_duration(duration_ms: int) -> str:
    """The duration in the largest unit that divides it, which `parse_duration` reads back."""
    if duration_ms == 0:
        return "0s"
    return next(f"{duration_ms // size}{unit}" for unit, size in _UNIT_MS.items() if duration_ms % size == 0)
