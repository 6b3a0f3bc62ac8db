"""JSON text as rows."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from typing import Any

import msgspec

from ...schemas.jsontext import loads
from .base import Row, Rows
from .errors import SourceError
from .text import HOLDS_NUL, MAX_LINE_CHARS, lines_of

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_STRING_OR_NON_FINITE = re.compile(rf"({_STRING}?)|(-?NaN)|(-?Infinity)", re.DOTALL)
# Each skips to the next character that matters: between an array's items a comma does, and inside one it does not.
_TO_COMMA = re.compile(rf'(?:[^"\[\]{{}},]++|{_STRING})*+', re.DOTALL)
_TO_BRACKET = re.compile(rf'(?:[^"\[\]{{}}]++|{_STRING})*+', re.DOTALL)
_BLANK = " \t\r\n\ufeff\x1a"


def parse_json(text: str | bytes) -> Any:
    try:
        return _loads_non_finite(text)
    except UnicodeError:
        raise SourceError("it holds bytes that are not text in its encoding") from None
    except RecursionError:
        raise SourceError("it nests too deeply") from None
    except ArithmeticError:
        raise SourceError("it holds a number that is out of range") from None
    except msgspec.DecodeError as error:
        raise SourceError(f"it is not JSON, or is cut short: {error}") from None


def as_row(value: object) -> Row | SourceError:
    return value if isinstance(value, dict) else SourceError("it is not a JSON object")


def _loads_non_finite(text: str | bytes) -> Any:
    """Python writes NaN and Infinity, which JSON lacks. NaN stands for a missing value, so it becomes null."""
    try:
        return loads(text)
    except msgspec.DecodeError:
        text = text if isinstance(text, str) else text.decode()
        if "NaN" not in text and "Infinity" not in text:
            raise
    return loads(_STRING_OR_NON_FINITE.sub(lambda found: found[1] or ("null" if found[2] else f'"{found[3]}"'), text))


def json_rows(pieces: Iterator[str]) -> tuple[str, Rows]:
    """What a row is called, and the rows of JSON Lines or of one array."""
    blank_lines, first = next(((n, piece) for n, piece in enumerate(pieces) if piece.strip(_BLANK)), (0, ""))
    if (start := first.lstrip(_BLANK)).startswith("["):
        return "item", _parsed(enumerate(_array_items(start[1:], pieces), 1))
    if not first:
        raise SourceError("it is empty")
    lines = enumerate(lines_of(chain(repeat("\n", blank_lines), [first], pieces)), 1)
    return "line", _parsed((number, line) for number, line in lines if not line.isspace())


def _parsed(texts: Iterable[tuple[int, str]]) -> Rows:
    for number, text in texts:
        try:
            row = as_row(parse_json(text))
        except SourceError as error:
            row = SourceError(HOLDS_NUL) if "\0" in text else error
        yield number, row


def _array_items(text: str, pieces: Iterator[str]) -> Iterator[str]:
    """The text of each item, from just after the array's `[`. None is parsed here, so a bad one costs only itself."""
    start = at = depth = count = 0
    while True:
        skipped = (_TO_BRACKET if depth else _TO_COMMA).match(text, at)
        assert skipped is not None
        at = skipped.end()
        char = text[at : at + 1]
        if (len(text) if char in ("", '"') else at) - start > MAX_LINE_CHARS:
            raise SourceError(f"item {count + 1}: it is longer than {MAX_LINE_CHARS:,} characters")
        if char in ("", '"'):
            if not (more := _take(pieces)):
                raise SourceError(f"item {count + 1}: the array is never closed, so the file is cut short")
            text, start, at = text[start:] + more, 0, at - start
            continue
        at += 1
        if char in "[{":
            depth += 1
        elif depth:
            depth -= 1
        elif char != "}":
            if (item := text[start : at - 1]).strip(_BLANK) or char == ",":
                yield item
            start, count = at, count + 1
            if char == "]":
                break
    if any(rest.strip(_BLANK) for rest in chain([text[at:]], pieces)):
        raise SourceError("text follows the end of its array")


def _take(pieces: Iterator[str]) -> str:
    """Many short lines at once, since each refill copies the item that is being read."""
    taken, size = [], 0
    for piece in pieces:
        taken.append(piece)
        if (size := size + len(piece)) > 64 * 1024:
            break
    return "".join(taken)
