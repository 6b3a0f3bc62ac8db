"""Keys under which two spellings of one id meet. They raise a warning and decide nothing, so they may be generous.

An id's plain form drops what no reader would miss: case, accents, spaces, punctuation and leading zeros. It keeps a
break between digits, or `1-23` would be `12-3`. Its readings are the plain forms of what else it could have been, such
as the same digits without their breaks. Two ids match if one's plain form is the other's, or is among its readings.
"""

import html
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal
from urllib.parse import unquote

_PUNCTUATION = r"\s\-_.,:/'\"`=(){}\[\]\u2010-\u2015\u2018-\u201f"
_BREAKS = re.compile(rf"[{_PUNCTUATION}]+")
_LOOSE_BREAKS = re.compile(rf"(?<!\d)[{_PUNCTUATION}]+|[{_PUNCTUATION}]++(?!\d)")
_WRAPPING = re.compile(r"^(?:[\s'\"`=+\u2018-\u201f]|urn:uuid:)+|(?:[t ]0?0:00(?::00)?z?)?[\s'\"\u2018-\u201f]*$")
_LEADING_ZEROS = re.compile(r"(?<!\d)0+(?=\d)")
_NUMBER = re.compile(r"-?(?:\d{1,40}(?:[.,]0{1,2}|\.0*)?|\d{1,40}(?:[.,]\d{1,40})?e[-+]?\d\d?)", re.ASCII)
_GROUPED = re.compile(r"(\d{1,3}([ ,.'\u2019])(?:\d{2,3}\2)*\d{3})(?:[.,]0+)?", re.ASCII)
_FRACTION = re.compile(r"(\d+[.,]\d*[1-9])0+", re.ASCII)
_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)", re.ASCII)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAY_AND_MONTH = re.compile(rf"(\d\d?)-({'|'.join(_MONTHS)})(?:-(\d{{4}}|\d\d))?", re.ASCII)
_SHORTEST_JOINED = 5
_SHORTEST_SCIENTIFIC = 12
_SHOWN_DIGITS = 6
_SPREADSHEET_DIGITS = 15


def index_keys(record_id: str) -> list[str]:
    """Where to file an id, so that `lookup_keys` of its other spellings find it."""
    parts = _parts(record_id)
    plain = _join(parts)
    keys = [f"={plain}", *(f"~{reading}" for reading in _readings(parts) if reading != plain)]
    return [*keys, f"e{plain}"] if any("e" in part and _NUMBER.fullmatch(part) for part in parts) else keys


def lookup_keys(record_id: str) -> list[str]:
    """A key that begins with `=` finds a plain form, with `~` a reading, and with `e` a number written as 1.2E+17."""
    parts = _parts(record_id)
    plain = _join(parts)
    keys = [f"={plain}", f"~{plain}", *(f"={reading}" for reading in _readings(parts))]
    for at, part in enumerate(parts):
        keys += (kind + _join([*parts[:at], short, *parts[at + 1 :]]) for kind, short in _shortened(part))
    return list(dict.fromkeys(keys))


def _parts(record_id: str) -> list[str]:
    """The fields of a composite id, each decoded, unwrapped and in lower case."""
    if record_id.isascii() and record_id.isalnum():
        return [record_id.lower()]
    if "%" in record_id or "&" in record_id:
        record_id = html.unescape(unquote(record_id))
    if not record_id.isascii():
        with suppress(UnicodeError):  # UTF-8 that was read as Windows-1252
            record_id = record_id.encode("cp1252").decode()
        letters = (char for char in unicodedata.normalize("NFKD", record_id) if _is_visible_alone(char))
        record_id = "".join(str(unicodedata.decimal(char, "")) or char for char in letters)
    return [_WRAPPING.sub("", part) for part in record_id.casefold().split("|")]


def _is_visible_alone(char: str) -> bool:
    """False for an accent and for a character of no width. The marks of other scripts are letters of the word."""
    return not "\u0300" <= char <= "\u036f" and unicodedata.category(char) != "Cf"


def _join(parts: list[str]) -> str:
    return "|".join(map(_plain, parts))


def _plain(part: str) -> str:
    if part.isdigit():
        return part.lstrip("0") or "0"
    if _NUMBER.fullmatch(part):
        return f"{Context(prec=100).normalize(Decimal(part.replace(',', '.'))):f}"
    return _LEADING_ZEROS.sub("", _BREAKS.sub(".", _LOOSE_BREAKS.sub("", part))) or part


def _readings(parts: list[str]) -> list[str]:
    """Each part is read in another way alone, and then all that can be together."""
    if all(map(str.isalnum, parts)):
        return []
    others = [list(_other_readings(part)) for part in parts]
    alone = ([*parts[:at], other, *parts[at + 1 :]] for at in range(len(parts)) for other in others[at])
    together = [each[0] if each else part for part, each in zip(parts, others, strict=True)]
    return list(dict.fromkeys(map(_join, [*alone, together]))) if any(others) else []


def _other_readings(part: str) -> Iterator[str]:
    if found := _GROUPED.fullmatch(part):
        yield _BREAKS.sub("", found[1])
    if found := _FRACTION.fullmatch(part):
        yield found[1]
    if found := _YEAR_LAST.fullmatch(part):
        year = _full_year(found[3])
        yield from (f"{year}-{found[1]}-{found[2]}", f"{year}-{found[2]}-{found[1]}")
    elif found := _DAY_AND_MONTH.fullmatch(part):
        yield from _taken_for_a_date(found[1], found[2], found[3])
    elif len(joined := _BREAKS.sub("", part)) >= _SHORTEST_JOINED and joined != part and not _NUMBER.fullmatch(part):
        yield joined


def _taken_for_a_date(day: str, month: str, year: str | None) -> Iterator[str]:
    """A spreadsheet shows both `SEPT2` and `9-2` as `2-Sep`."""
    number = _MONTHS.index(month) + 1
    if year:
        yield f"{_full_year(year)}-{number}-{day}"
    else:
        yield from (f"{name}{day}" for name in (month, {"sep": "sept", "mar": "march"}.get(month, month)))
        yield from (f"{number}-{day}", f"{day}-{number}")


def _full_year(year: str) -> str:
    return year if len(year) == 4 else f"20{year}"


def _shortened(part: str) -> Iterator[tuple[str, str]]:
    """What is left of a long number in a double, in a spreadsheet or in scientific notation, with its kind of key."""
    if not (part.isascii() and part.isdigit() and _SHORTEST_SCIENTIFIC <= len(part) <= 40):
        return
    number = Decimal(part)
    yield from (("=", f"{float(part):.0f}"), ("=", repr(float(part))))
    yield "=", f"{Context(prec=_SPREADSHEET_DIGITS, rounding=ROUND_DOWN).plus(number):f}"
    for digits in range(2, _SPREADSHEET_DIGITS + 2):
        rounded = f"{Context(prec=digits, rounding=ROUND_HALF_UP).plus(number):f}"
        yield "=" if digits in (_SHOWN_DIGITS, _SPREADSHEET_DIGITS) else "e", rounded
