"""What delimited text and worksheets share: a header somewhere near the top, and rows of cells below it."""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Final

from ...schemas.field_names import field_name, match
from .base import Row, Rows
from .errors import SourceError, quoted
from .shape import Shape, list_names

HEAD_ROWS: Final = 50

_TOTAL = re.compile(r"(Totals?|TOTALS?|Grand [Tt]otal|GRAND TOTAL):?")
_AMOUNT = re.compile(r"[-+($€£ ]*\d[\d.,'\s]*[%)$€£]?")


def is_blank(cells: Iterable[str]) -> bool:
    return not any(map(str.strip, cells))


def filled(cells: Iterable[str]) -> list[str]:
    return [cell for cell in cells if cell.strip()]


def find_header(head: Sequence[Sequence[str]], shape: Shape) -> int | None:
    """The index of the first row that names the id's columns. A lone cell may be a title, so it is the last resort.

    While the id is not yet known, it is the first row that fills more than half of the table's width.
    """
    if not shape.id_fields:
        widths = [len(filled(cells)) for cells in head]
        return next((index for index, width in enumerate(widths) if 2 * width > max(widths)), None)
    found = [index for index, cells in enumerate(head) if all(match(name, cells) for name in shape.id_fields)]
    found = [index for index in found if not _continues_a_table(head, index)]
    return min(found, key=lambda index: len(filled(head[index])) == 1, default=None)


def _continues_a_table(head: Sequence[Sequence[str]], index: int) -> bool:
    """Where the id column is missing, a value such as `ID` for Idaho must not make its row the header.

    A line above with a space after its last comma is taken for a title, not for a row of the table.
    """
    cells = head[index]
    above = takewhile(lambda row: not is_blank(row), reversed(head[:index]))
    return len(filled(cells)) > 1 and any(
        len(row) == len(cells) and len(filled(row)) >= len(filled(cells)) and not row[-1].startswith(" ")
        for row in above
    )


def no_header(head: Sequence[Sequence[str]], shape: Shape) -> SourceError:
    rows = [filled(cells) for cells in head]
    if not any(rows):
        return SourceError("it is empty: it has not even a header")
    index = next((index for index, cells in enumerate(rows) if len(cells) > 1), None)
    index = next(index for index, cells in enumerate(rows) if cells) if index is None else index
    name = next((name for name in shape.id_fields if not match(name, rows[index])), shape.id_fields[0])
    return SourceError(
        f"row {index + 1}: there is no id column {quoted(name)}; the columns are {list_names(rows[index])}"
    )


def without_total(rows: Rows) -> Rows:
    """Leave out a last row that only sums the others. The same row anywhere else is a record."""
    total = None
    for number, row in rows:
        if total:
            yield total
        total = (number, row) if isinstance(row, dict) and is_total(row.values()) else None
        if not total:
            yield number, row


def is_total(cells: Iterable[str]) -> bool:
    if "total" not in (first := next(filter(None, cells), "")).lower() or not _TOTAL.fullmatch(first.strip()):
        return False
    amounts = filled(cells)[1:]
    return bool(amounts) and all(_AMOUNT.fullmatch(amount.strip()) for amount in amounts)


class Header:
    def __init__(self, cells: Sequence[str], number: int, shape: Shape) -> None:
        self.cells = list(cells)
        self._names = [field_name(cell) for cell in cells]
        while not self._names[-1]:
            self._names.pop()
        self.width = len(self._names)
        self._unnamed = [index for index, name in enumerate(self._names) if not name]
        seen: set[str] = set()
        try:
            for name in filter(None, self._names):
                if name in seen and shape.uses(name):
                    raise SourceError(f"two columns are named {quoted(name)}: rename one, or leave both out of fields")
                seen.add(name)
            shape.require(filled(self._names))
        except SourceError as error:
            raise SourceError(f"row {number}: {error}") from None
        columns = (match(name, self._names) for name in shape.id_fields)
        self._id_index = min((self._names.index(column) for column in columns if column), default=0)

    def id_cell(self, cells: list[str]) -> str:
        """The text in the leftmost of the id's columns."""
        return cells[self._id_index].strip() if self._id_index < len(cells) else ""

    def is_filler(self, cells: list[str]) -> bool:
        """A blank row, or the header again, as where two exports were joined."""
        return is_blank(cells) or (cells == self.cells and self.width > 1)

    def row(self, cells: list[str]) -> Row | SourceError:
        if len(cells) < self.width:
            cells = cells + [""] * (self.width - len(cells))
        elif len(cells) > self.width and not is_blank(cells[self.width :]):
            return SourceError(f"it has {len(cells)} values, but the header has {self.width} columns")
        row = dict(zip(self._names, cells))  # noqa: B905  The keyword costs as much as three cells.
        if self._unnamed:
            del row[""]
            row |= {f"column_{index + 1}": cells[index] for index in self._unnamed if cells[index].strip()}
        return row
