"""Which of an export's columns identify its records."""

import re
import threading
from contextlib import suppress
from itertools import combinations, islice
from typing import NamedTuple

from ....connectors.sources.config import FileConfig
from ....connectors.sources.errors import SourceError
from ....connectors.sources.files import FileOrigin
from ....connectors.sources.shape import Shape
from ....schemas.field_names import field_name

_SAMPLE_ROWS = 20_000
_HEAD_ROWS = 20
_PAIRED_COLUMNS = 12
_ID_WORDS = ("id", "uuid", "guid", "key", "sku", "isbn", "code", "number", "no", "nr", "ref", "email", "mail")
_AMOUNT = re.compile(r"[-+$€£]?\d+[.,]\d+")

Columns = dict[str, list[str]]
"""Each column's values as text. One that could not be part of an id is empty."""


class Proposal(NamedTuple):
    names: list[str]
    doubt: str | None


def read_columns(config: FileConfig) -> Columns:
    """With no id to find the header by, the delimiter is the one that gives the most columns."""
    widths = {}
    for delimiter in ",;\t|":
        with suppress(SourceError):
            widths[delimiter] = len(_columns(config.model_copy(update={"delimiter": delimiter}), _HEAD_ROWS))
    return _columns(config.model_copy(update={"delimiter": max(widths, key=widths.__getitem__, default=None)}))


def propose(columns: Columns) -> Proposal | None:
    """A column that is named like an id may have a few faults, which the user is told of. Any other may have none."""
    usable = [name for name, values in columns.items() if not _are_amounts(values)]
    ranked = sorted((name for name in usable if _id_word(name) == "id" or not _counts_rows(columns[name])), key=_rank)
    for name in filter(_id_word, ranked):
        if _distinct(columns, name) >= 0.98:
            return _proposal([name], columns)
    pairs = list(combinations(ranked[:_PAIRED_COLUMNS], 2))
    id_pairs = [pair for pair in pairs if all(map(_id_word, pair))]
    for names in (*id_pairs, *((name,) for name in ranked), *pairs, *((name,) for name in usable)):
        if _distinct(columns, *names) == 1:
            return _proposal(sorted(names, key=list(columns).index), columns)
    return None


def _columns(config: FileConfig, most: int = _SAMPLE_ROWS) -> Columns:
    origin = FileOrigin(config)
    origin.shape = Shape(config, id_fields=())
    with origin.open(threading.Event()) as export:
        rows = [row for _, row in islice(export.rows, most) if isinstance(row, dict)]
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: [_text(row.get(name)) for row in rows] for name in names}


def _text(value: object) -> str:
    return "" if value is None or isinstance(value, bool | dict | list) else str(value).strip()


def _proposal(names: list[str], columns: Columns) -> Proposal:
    if any(_counts_rows(columns[name]) for name in names):
        return Proposal(names, "It counts 1, 2, 3 down the file. If it is only a row number, choose another")
    if not any(map(_id_word, names)):
        return Proposal(
            names, "It is not named like an id. If it can be edited, an edit deletes one record and creates another"
        )
    return Proposal(names, None)


def _distinct(columns: Columns, *names: str) -> float:
    ids = list(zip(*(columns[name] for name in names), strict=True))
    return len({each for each in ids if all(each)}) / len(ids)


def _rank(name: str) -> int:
    """Those that rank alike stay in the file's order."""
    return _ID_WORDS.index(word) if (word := _id_word(name)) else len(_ID_WORDS)


def _id_word(name: str) -> str | None:
    """A field's name is in lower case, so `productSku` has lost the break between its words."""
    words = field_name(name).split("_")
    joined = "" if words[-1].endswith(("paid", "valid", "no")) else words[-1]
    return next((word for word in _ID_WORDS if word in words or joined.endswith(word)), None)


def _counts_rows(values: list[str]) -> bool:
    return len(values) > 2 and any(values == list(map(str, range(first, first + len(values)))) for first in (0, 1))


def _are_amounts(values: list[str]) -> bool:
    return all(map(_AMOUNT.fullmatch, values))
