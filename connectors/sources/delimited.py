"""CSV, TSV and their kin."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

from .base import Rows
from .config import FileConfig
from .errors import SourceError
from .grid import HEAD_ROWS, Header, filled, find_header, is_blank, no_header
from .notes import table_body
from .shape import Shape
from .text import HOLDS_NUL, MAX_LINE_CHARS

_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\t]*\s*', re.IGNORECASE)

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARS))


def delimited_rows(lines: Iterator[str], config: FileConfig, shape: Shape) -> Rows:
    head = list(islice(lines, HEAD_ROWS))
    if head and "\0" in head[0]:
        raise SourceError(f"line 1: {HOLDS_NUL}")
    delimiter, number, used, cells = _locate_header(head, config, shape)
    if "\0" in "".join(cells):
        raise SourceError(f"row {number}: {HOLDS_NUL}")
    header = Header(cells, number, shape)
    last_line = head[used - 1]

    def body() -> Iterator[str]:
        nonlocal last_line
        for last_line in chain(head[used:], lines):  # noqa: UP028
            yield last_line

    padded = len(cells) > 1 and all(cell.startswith(" ") for cell in cells[1:])
    reader = csv.reader(body(), delimiter=delimiter, strict=True, skipinitialspace=padded)

    def parsed() -> Iterator[tuple[int, list[str] | SourceError]]:
        """A row that cannot be parsed may have more lines, so only a row of the header's width is trusted after it."""
        nonlocal number
        astray = False
        while True:
            try:
                if (cells := next(reader, None)) is None:
                    return
            except csv.Error as error:
                number, astray = number + 1, True
                yield number, SourceError(_explain(error))
                continue
            number += 1
            if "\0" in "".join(cells):
                # The NULs may stand for any bytes, such as a quote that the next lines are inside.
                astray = True
                yield number, SourceError(HOLDS_NUL)
                continue
            if astray and not is_blank(cells):
                astray = len(cells) != header.width or any(cell.count('"') == 1 and cell[-1] == '"' for cell in cells)
                if astray:
                    yield number, SourceError("it may be the rest of the bad row above")
                    continue
            yield number, cells

    # Some programs leave out the empty cells at the end of a row, but a truncated file also ends in a short row.
    # So a short row is yielded only once another row follows it.
    short: tuple[int, list[str]] | None = None
    ragged = False
    for at, row in table_body(parsed(), header):
        if short:
            yield short[0], header.row(short[1])
            short, ragged = None, True
        if isinstance(row, SourceError):
            yield at, row
            continue
        unended = at == number and not last_line.endswith(("\n", "\r"))
        if unended and (len(row) < header.width or config.require_line_end):
            raise _truncation_error(at, row, header)
        if len(row) < header.width:
            short = at, row
        else:
            yield at, header.row(row)
    if short and not ragged:
        raise _truncation_error(*short, header)
    if short:
        yield short[0], header.row(short[1])
    if config.require_line_end and not last_line.endswith(("\n", "\r")):
        raise SourceError(f"row {number}: it has no line end, so the file is cut short")


def _locate_header(head: list[str], config: FileConfig, shape: Shape) -> tuple[str, int, int, list[str]]:
    """The delimiter, and the header's row number, last line number and cells."""
    stated = _SEPARATOR_LINE.fullmatch(head[0]) if head else None
    tries, found = [], []
    for delimiter in config.delimiter or (stated[1] if stated else ",;\t|"):
        rows, ends = [], []
        reader = csv.reader(["\n", *head[1:]] if stated else head, delimiter=delimiter)
        with suppress(csv.Error):
            for cells in reader:
                rows.append(cells)
                ends.append(reader.line_num)
        names = [[_unquoted(cell) for cell in cells] for cells in rows]
        tries.append(names)
        if (index := find_header(names, shape)) is not None:
            found.append((delimiter, index + 1, ends[index], names[index]))
    if not found:
        raise no_header(max(tries, key=lambda rows: sum(map(len, rows))), shape)
    return min(found, key=lambda each: (len(filled(each[3])) == 1, each[1], -len(each[3])))


def _unquoted(heading: str) -> str:
    """`csv.reader` keeps the quotes of a cell that begins with a space."""
    return heading.replace('"', "") if heading.startswith(' "') else heading


def _truncation_error(number: int, cells: list[str], header: Header) -> SourceError:
    cause = f"has {len(cells)} of {header.width} columns" if len(cells) < header.width else "has no line end"
    return SourceError(f"row {number}: the last row {cause}, so the file may be cut short")


def _explain(error: csv.Error) -> str:
    if "expected after" in str(error):
        return "text follows a closing quote; a quote inside a quoted value must be doubled"
    return "a quote is never closed, so the file is cut short or the quote is a stray one"
