"""A record's data as named pieces of text. A number keeps the digits that its producer sent."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from ....agents.records.views import Record
from ....connectors.alerts.explanation import value_text
from ....schemas.jsontext import as_raw, read_fields

_MOST_COLUMNS = 4


class DataTable(NamedTuple):
    columns: list[str]
    rows: list[tuple[Record, dict[str, str]]]
    hidden: int
    """Fields that have no column."""


def fields(data: Mapping[str, Any] | Raw | None) -> dict[str, str]:
    return {} if data is None else {name: _text(value) for name, value in read_fields(as_raw(data)).items()}


def as_json(data: Mapping[str, Any] | Raw) -> str:
    return bytes(as_raw(data)).decode(errors="replace")


def where(name: str, json: str) -> str:
    """A command's `where` for a field's value, as JSON."""
    return as_json({"field": name, "value": Raw(json)})


def shown(json: str | None) -> str:
    """A value that may be blank, in a way that shows it."""
    return "absent" if json is None else value_text(json)


def table(records: Sequence[Record]) -> DataTable:
    """The commonest fields become columns, apart from one that only repeats the id."""
    rows = [(record, fields(record.data)) for record in records]
    uses = Counter(name for record, values in rows for name, value in values.items() if value != record.id)
    columns = [name for name, _ in uses.most_common(_MOST_COLUMNS)]
    return DataTable(columns, rows, len(uses) - len(columns))


def _text(value: Raw) -> str:
    text = bytes(value)
    return msgspec.json.decode(text, type=str) if text.startswith(b'"') else text.decode(errors="replace")
