"""From a record's data to the values of its columns."""

from collections.abc import Iterable

import msgspec
from msgspec import Raw

from ....schemas.field_names import match
from ....schemas.jsontext import NULL
from .columns import Column
from .layout import TableLayout

Found = dict[Column, Raw]

_read_object = msgspec.json.Decoder(dict[str, Raw]).decode


def find_values(layout: TableLayout, data: Raw) -> Found:
    """By column, for the fields that the record has."""
    if layout.data:
        return {layout.data: data}
    record = _read_object(data)
    return {
        column: value
        for column, field in layout.fields.items()
        if (value := record[field] if field in record else _find(record, field)) is not None
    }


def convert_values(layout: TableLayout, columns: Iterable[Column], found: Found) -> list[Raw]:
    """Raises `Unfit`."""
    if layout.data:
        return [found[column] for column in columns]
    converters = layout.converters
    return [converters[column](found[column]) if column in found else NULL for column in columns]


def _find(record: dict[str, Raw], field: str) -> Raw | None:
    """By its name in any case and spacing, else as a path such as `name.givenName`."""
    if (name := match(field, record)) is not None:
        return record[name]
    head = field
    while head := head.rpartition(".")[0]:
        if (name := match(head, record)) is not None and bytes(record[name]).startswith(b"{"):
            return _find(_read_object(record[name]), field[len(head) + 1 :])
    return None
