"""Telling the notes under a table from its records, by how unlike the ids above they are."""

from collections.abc import Iterable, Iterator
from typing import Final

from .errors import SourceError, quoted
from .grid import Header, filled, is_blank, is_total

MAX_NOTE_ROWS: Final = 50


def table_body(
    rows: Iterable[tuple[int, list[str] | SourceError]], header: Header
) -> Iterator[tuple[int, list[str] | SourceError]]:
    """The rows below a header, less filler and closing notes. Above a record, nothing is a note."""
    table = _Table(header)
    # The rows that are notes if no record follows, each with whether that is clear.
    held: list[tuple[int, list[str], bool]] = []
    after_blank = False
    for number, cells in rows:
        if not isinstance(cells, SourceError):
            if not (held or after_blank) and table.is_like_the_others(cells):
                yield number, cells
                continue
            if header.is_filler(cells):
                after_blank = after_blank or is_blank(cells)
                continue
            if held and is_total(cells):
                continue
            is_note = table.is_note(cells, after_blank, after_note=bool(held))
            if is_note is not False and len(held) < MAX_NOTE_ROWS:
                held.append((number, cells, bool(is_note)))
                continue
        if held:
            for held_number, held_cells, _ in held:
                table.learn(held_cells, after_blank)
                yield held_number, held_cells
            held.clear()
        if not isinstance(cells, SourceError):
            table.learn(cells, after_blank)
        after_blank = False
        yield number, cells
    for number, cells, _ in () if any(clear for _, _, clear in held) else held:
        cause = f"{quoted(filled(cells)[0])} may be a note or a record: remove it, or fill in another of its cells"
        yield number, SourceError(cause)


class _Table:
    """What the records so far look like."""

    def __init__(self, header: Header) -> None:
        self._header = header
        self._most_words = 0
        self._ids_without_digits = self._bare_ids = False
        self._double_spaced = True

    def is_like_the_others(self, cells: list[str]) -> bool:
        """A shortcut for a row right below a record: it is a record too, and there is nothing to `learn` from it."""
        text = self._header.id_cell(cells)
        return (
            0 < len(text.split()) <= self._most_words
            and (self._ids_without_digits or text[-1].isdigit() or any(map(str.isdigit, text)))
            and (self._bare_ids or cells.count("") < len(cells) - 1)
            and not self._double_spaced
            and cells != self._header.cells
        )

    def learn(self, cells: list[str], after_blank: bool) -> None:
        text = self._header.id_cell(cells)
        self._double_spaced &= after_blank
        if text.isdigit():
            self._most_words = self._most_words or 1
        elif text and not is_total(cells):
            self._most_words = max(self._most_words, len(text.split()))
            self._ids_without_digits = self._ids_without_digits or not any(map(str.isdigit, text))
        self._bare_ids = self._bare_ids or cells.count("") >= len(cells) - 1

    def is_note(self, cells: list[str], after_blank: bool, *, after_note: bool) -> bool | None:
        """None if it could be either."""
        set_apart = after_note or (after_blank and not self._double_spaced)
        if not set_apart and (self._bare_ids or cells.count("") < len(cells) - 1):
            return False
        text, count = self._header.id_cell(cells), len(filled(cells))
        words, wide = len(text.split()), self._header.width > 1
        is_prose = words >= max(self._most_words, 1) + 2
        if not set_apart or not self._most_words:
            return (True if self._most_words else None) if is_prose and count == 1 and wide else False
        if count > 1:
            return (is_prose or text.endswith(":")) and (count == 2 or count < self._header.width)
        lacks_digit = not self._ids_without_digits and not any(map(str.isdigit, text))
        if is_prose or (wide and (not text or words > self._most_words or lacks_digit)):
            return True
        return None if wide and not self._bare_ids and (after_note or words > 1) else False
