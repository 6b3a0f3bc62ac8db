"""Excel workbooks. Each cell becomes text, so a workbook and its CSV give the same records."""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from datetime import date, datetime, time
from decimal import Decimal
from itertools import chain, islice
from typing import IO, Any, Final

from ...schemas.field_names import match
from .base import Rows
from .config import FileConfig
from .errors import SourceError, quoted
from .grid import HEAD_ROWS, Header, find_header, no_header
from .notes import table_body
from .shape import Shape, list_names

MAX_ROWS: Final = 1_048_576

_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")
_LITERAL = re.compile(r'"([^"]*)"|\\(.)|([-() /])|(0)')
_DIGIT_MASK = re.compile(r'(?:"[^"]*"|\\.|[-() /0])+')


def excel_rows(file: IO[bytes], config: FileConfig, shape: Shape) -> Rows:
    try:
        from .workbook import open_workbook
    except ImportError:
        raise SourceError("reading Excel needs the excel extra: pip install 'holdback[excel]'") from None
    warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")
    try:
        with closing(open_workbook(file)) as workbook:
            head, rest, index = _choose_sheet(workbook, config.sheet, shape)
            header = Header(head[index], index + 1, shape)
            for number, cells in table_body(enumerate(chain(head[index + 1 :], rest), index + 2), header):
                yield number, cells if isinstance(cells, SourceError) else header.row(cells)
    except SourceError:
        raise
    except Exception as error:  # openpyxl lets through whatever zipfile, zlib, the XML parser and its own lookups raise
        raise SourceError(f"it is cut short, damaged or not an Excel workbook: {quoted(error, 120)}") from None


def _choose_sheet(workbook: Any, wanted: str | None, shape: Shape) -> tuple[list[list[str]], Iterator[list[str]], int]:
    """A sheet's first rows, its other rows, and the index of its header."""
    sheets = {sheet.title: sheet for sheet in workbook.worksheets if wanted or sheet.sheet_state == "visible"}
    if wanted:
        if (title := match(wanted, sheets)) is None:
            raise SourceError(f"there is no sheet {quoted(wanted)}; the sheets are {list_names(sheets)}")
        sheets = {title: sheets[title]}
    found, heads = {}, []
    for title, sheet in sheets.items():
        # The size that a sheet states can be too small, and would silently cut the listing short.
        sheet.reset_dimensions()
        rows = _rows(sheet)
        heads.append(head := list(islice(rows, HEAD_ROWS)))
        if (index := find_header(head, shape)) is not None:
            found[title] = head, rows, index
    if len(found) > 1:
        raise SourceError(f"the sheets {list_names(found)} all have the id column: set sheet to one of them")
    if not found:
        raise no_header(max(heads, key=len, default=[]), shape)
    return next(iter(found.values()))


def _rows(sheet: Any) -> Iterator[list[str]]:
    """openpyxl makes up an empty row for each number that the sheet skips."""
    for number, cells in enumerate(sheet.iter_rows(), 1):
        if number > MAX_ROWS:
            raise SourceError(f"the sheet {quoted(sheet.title)} goes past row {MAX_ROWS:,}, which is Excel's last")
        yield [_text(cell) for cell in cells]


def _unescaped(text: str) -> str:
    """A workbook writes what XML cannot hold as `_x000D_`, in UTF-16 code units. Excel shows nothing for a NUL."""
    text = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text).replace("\0", "")
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        return _unescaped(value) if "_x" in value else value
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, int | float):
        return _number(Decimal(repr(value)), cell.number_format or "")
    if isinstance(value, datetime) and value.time() == time() and "h" not in cell.number_format.lower():
        value = value.date()
    return value.isoformat() if isinstance(value, date | time) else str(value)


def _number(number: Decimal, number_format: str) -> str:
    """Every digit that is stored, and the zeros that a format such as `00000`, `000-0000` or `0.00` shows."""
    if number == number.to_integral_value():
        number = number.to_integral_value()
        if number >= 0 and number_format.count("0") > 1 and _DIGIT_MASK.fullmatch(number_format):
            return _masked(f"{number:f}", number_format)
    if (places := re.fullmatch(r"0\.(0+)", number_format)) and Decimal(
        shown := f"{number:.{len(places[1])}f}"
    ) == number:
        return shown
    return f"{number:f}"


def _masked(digits: str, mask: str) -> str:
    parts = _LITERAL.findall(mask)
    places = sum(bool(zero) for *_, zero in parts)
    digits = digits.zfill(places)
    first = len(digits) - places + 1
    groups = iter([digits[:first], *digits[first:]])
    return "".join(next(groups) if zero else "".join(literal) for *literal, zero in parts)
