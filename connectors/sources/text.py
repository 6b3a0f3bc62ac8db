"""From a file's bytes to its lines."""

import codecs
import io
from collections.abc import Iterable, Iterator
from typing import Any, Final

from .errors import SourceError

MAX_LINE_CHARS: Final = 2 * 1024 * 1024
HOLDS_NUL: Final = "it holds a NUL, so the file is damaged or is not text"

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# Damaged bytes become a lone surrogate, which JSON cannot carry: their row is refused, and the others are read.
codecs.register_error("holdback.damaged", lambda error: ("\udcff", error.end))


def pieces_of(file: "io.BufferedReader[Any]", encoding: str | None) -> Iterator[str]:
    """Each line with its own line end, which the last may lack. One of `MAX_LINE_CHARS` or more comes in pieces."""
    marked = next((name for mark, name in _BYTE_ORDER_MARKS if file.peek(4).startswith(mark)), None)
    text = io.TextIOWrapper(file, marked or encoding or _detect_encoding(file), "holdback.damaged", newline="")
    try:
        while piece := text.readline(MAX_LINE_CHARS):
            yield piece
    except UnicodeError as error:
        raise SourceError(f"it is not {text.encoding} text: {error}") from None
    finally:
        if not file.closed:
            text.detach()


def lines_of(pieces: Iterable[str]) -> Iterator[str]:
    for number, line in enumerate(pieces, 1):
        if len(line) == MAX_LINE_CHARS:
            if "\0" in line:
                raise SourceError(f"line {number}: {HOLDS_NUL}")
            raise SourceError(f"line {number}: it is longer than {MAX_LINE_CHARS:,} characters")
        if line := line.removeprefix("\ufeff").removesuffix("\x1a"):
            yield line


def _detect_encoding(file: "io.BufferedReader[Any]") -> str:
    """UTF-16 by its zero bytes, or else UTF-8 unless most of the whole file's non-ASCII bytes are invalid in it.

    A statistical detector such as charset-normalizer misreads short files, and needs the whole file in memory. One
    damaged byte or one new name could also change its choice, and with it every record that has an accent.
    """
    if (first := file.peek(2)[:2]).count(0) == 1:
        return "utf-16-le" if first[0] else "utf-16-be"
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    valid = damaged = 0
    while chunk := file.read(1024 * 1024):
        text = decoder.decode(chunk)
        replaced = text.count("\ufffd") - chunk.count("\ufffd".encode())
        damaged += replaced
        valid += len(text) - len(text.encode("ascii", "ignore")) - replaced
    file.seek(0)
    return "cp1252" if damaged > valid else "utf-8"
