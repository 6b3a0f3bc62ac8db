"""Booleans, numbers and dates as people and spreadsheets write them. What could be read two ways is not read."""

import re
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Literal

DateOrder = Literal["dmy", "mdy"] | None
DecimalMark = Literal[".", ","] | None

BOOLEANS = {
    **dict.fromkeys(["true", "t", "yes", "y", "on", "1", "1.0", "wahr", "vrai", "verdadero", "vero", "waar"], "true"),
    **dict.fromkeys(["false", "f", "no", "n", "off", "0", "0.0", "falsch", "faux", "falso", "onwaar"], "false"),
}


class Unfit(Exception):
    """A value cannot be stored as it is. The message says why."""


def _number_pattern(mark: str, other: str) -> re.Pattern[str]:
    # Groups are of three digits, or as in India: 12,34,567.
    grouped = (
        rf"[1-9]\d{{0,2}}(?P<gap>[{other} '\u2019])(?:\d{{3}}(?P=gap))*\d{{3}}|[1-9]\d?(?:{other}\d\d)+{other}\d{{3}}"
    )
    whole = rf"(?P<whole>\d+|{grouped}|(?={mark}\d))"
    return re.compile(rf"(?P<sign>[-+]?){whole}(?:{mark}(?P<part>\d*))?(?P<power>[eE][-+]?\d{{1,6}})?", re.ASCII)


_NUMBERS = {".": _number_pattern(r"\.", ","), ",": _number_pattern(",", r"\.")}
_PLAIN_CHARACTERS = str.maketrans("\u2212\u00a0\u202f\u2009", "-   ")


def read_number(text: str, mark: DecimalMark, *, whole: bool) -> Decimal:
    """With no `mark`, `1.234` is read as programs write it, unless a `whole` number is wanted."""
    text = text.translate(_PLAIN_CHARACTERS)
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    readings = {}
    for each, pattern in _NUMBERS.items():
        if mark in (None, each) and (found := pattern.fullmatch(text)):
            digits, part = re.sub(r"\D", "", found["whole"]) or "0", found["part"] or ""
            readings[each] = Decimal(f"{found['sign']}{digits}.{part}{found['power'] or ''}")
    if not readings:
        has_other_mark = any(pattern.fullmatch(text) for pattern in _NUMBERS.values())
        raise Unfit(f"it does not have the decimal mark {mark!r}" if has_other_mark else "it is not a number")
    if len(set(readings.values())) > 1 and ("," in text or whole):
        raise Unfit(f"it could be {readings['.']} or {readings[',']}: set decimal_mark")
    return next(iter(readings.values()))


@dataclass(frozen=True)
class Clock:
    hour: int = 0
    minute: int = 0
    second: int = 0
    fraction: str = ""
    """Its digits, with no zeros at the end."""
    offset: str = ""
    """Such as `+01:00`."""

    @property
    def is_midnight(self) -> bool:
        return not (self.hour or self.minute or self.second or self.fraction)

    def __str__(self) -> str:
        return f"{self.hour:02}:{self.minute:02}:{self.second:02}{self.fraction and '.'}{self.fraction}{self.offset}"


_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:size]: number for number, name in enumerate(_MONTHS.split(), 1) for size in (3, 4, 9)}
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_DATES = [
    re.compile(rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?{pattern}(?:(?:t|,? )(?P<clock>.+))?", re.ASCII)
    for pattern in (
        r"(?P<year>\d{4})(?P<gap>[-/.])(?P<month>\d\d?)(?P=gap)(?P<day>\d\d?)",
        r"(?P<first>\d\d?)(?P<gap>[-/.]|\. )(?P<second>\d\d?)(?P=gap)(?P<year>\d{4}|\d\d)",
        rf"{_DAY}\.?[-/ ]?(?P<month>[a-z]+)\.?,?[-/ ]?(?P<year>\d{{4}}|\d\d)",
        rf"(?P<month>[a-z]+)\.?[-/ ]{_DAY},?[-/ ](?P<year>\d{{4}}|\d\d)",
        r"(?P<year>\d{4})(?P<gap>[-/ ])(?P<month>[a-z]+)(?P=gap)(?P<day>\d\d?)",
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
    )
]
_CLOCK = re.compile(
    r"(?P<hour>\d\d?(?=:| ?[ap])|\d\d)(?::?(?P<minute>\d\d)(?::?(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?)?"
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?(?:(?P<utc>z|utc|gmt)|(?P<hours>[-+]\d\d)(?::?(?P<minutes>[0-5]\d))?)?",
    re.ASCII,
)


def read_moment(text: str, order: DateOrder) -> tuple[date, Clock | None]:
    text = " ".join(text.lower().split())
    found = next(filter(None, (pattern.fullmatch(text) for pattern in _DATES)), None)
    if found is None:
        raise Unfit("it is not a date, such as 2021-04-25")
    parts = found.groupdict()
    if len(parts["year"]) < 4:
        raise Unfit("its year has no century")
    if "first" in parts:
        first, second = int(parts["first"]), int(parts["second"])
        if not order and first != second and max(first, second) <= 12 and min(first, second):
            raise Unfit('either the day or the month could be first: set date_order to "dmy" or "mdy"')
        day, month = (first, second) if order == "dmy" or (not order and first > 12) else (second, first)
    else:
        day = int(parts["day"])
        month = int(parts["month"]) if parts["month"].isdigit() else _MONTH_NUMBERS.get(parts["month"], 0)
    try:
        return date(int(parts["year"]), month, day), read_clock(parts["clock"]) if parts["clock"] else None
    except ValueError:
        in_order = f' in date_order "{order}"' if order and "first" in parts else ""
        raise Unfit(f"there is no such date{in_order}") from None


def read_clock(text: str) -> Clock:
    found = _CLOCK.fullmatch(" ".join(text.lower().split()))
    if found is None or not (found["minute"] or found["half"]):
        raise Unfit("its time is not written like 14:30, 2:30 PM or 14:30:00+01:00")
    hour, minute, second = (int(found[name] or 0) for name in ("hour", "minute", "second"))
    if hour > (12 if found["half"] else 23) or minute > 59 or second > 59:
        raise Unfit("there is no such time")
    if found["half"]:
        hour = hour % 12 + (12 if found["half"] == "p" else 0)
    offset = f"{found['hours']}:{found['minutes'] or '00'}" if found["hours"] else "+00:00" if found["utc"] else ""
    return Clock(hour, minute, second, (found["fraction"] or "").rstrip("0"), offset)
