"""From records' data to the values of their columns, a column at a time."""

from collections.abc import Container, Sequence

import msgspec
from msgspec import Raw

from ....schemas.field_names import match
from ....schemas.jsontext import NULL, dumps, read_fields
from .columns import Column
from .layout import TableLayout
from .spellings import Unfit

Found = dict[Column, Sequence[Raw | None]]
"""By column, each record's value, or None if it lacks the field."""

_read_objects = msgspec.json.Decoder(list[dict[str, Raw]]).decode


def find_values(layout: TableLayout, data: Sequence[Raw], filled: Container[str]) -> Found:
    """A field that no record has ever had is probably misspelt, and must not wipe its column, so it is left out."""
    if layout.data:
        return {layout.data: data}
    records, found = _read_objects(dumps(data)), Found()
    for column, field in layout.fields.items():
        values = [record[field] if field in record else _find(record, field) for record in records]
        if column.name in filled or any(value is not None for value in values):
            found[column] = values
    return found


def convert_values(layout: TableLayout, found: Found, unfit: dict[int, Unfit]) -> list[list[Raw]]:
    """By column. A record's first value that does not fit is noted in `unfit`, under the record's index."""
    columns = []
    for column, values in found.items():
        convert, cells = layout.converters.get(column), []
        for index, value in enumerate(values):
            try:
                cells.append(NULL if value is None else convert(value) if convert else value)
            except Unfit as error:
                unfit.setdefault(index, error)
                cells.append(NULL)
        columns.append(cells)
    return columns


def _find(record: dict[str, Raw], field: str) -> Raw | None:
    """By its name in any case and spacing, else as a path such as `name.givenName`."""
    if (name := match(field, record)) is not None:
        return record[name]
    head = field
    while head := head.rpartition(".")[0]:
        if (name := match(head, record)) is not None and bytes(record[name]).startswith(b"{"):
            return _find(read_fields(record[name]), field[len(head) + 1 :])
    return None
