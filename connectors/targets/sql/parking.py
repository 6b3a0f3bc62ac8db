"""Rows that trade unique values first give them up, since an index that cannot be deferred checks each row at once."""

import uuid
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, timedelta
from typing import Any

from msgspec import Raw

from ....schemas.jsontext import dumps
from .columns import Column
from .ordering import Move
from .statements import Statements

_SHORT_TEXT = 12


def park(statements: Statements, moves: Sequence[Move], *, with_null: bool) -> None:
    """Sets null or a stand-in where a row is about to change anyway. The caller then writes the real values."""
    catalog, width = statements.layout.catalog, len(statements.layout.key.columns)
    referring = {name for each in catalog.foreign_keys if each.outgoing for name in each.columns}
    # ON UPDATE CASCADE would hand a null on to other rows, and never take it back.
    referenced = {name for each in catalog.foreign_keys if each.incoming for name in each.referenced}
    nullable = {name for name, column in catalog.columns.items() if with_null and column.nullable} - referenced
    parked: dict[str, list[Move]] = defaultdict(list)
    for move in moves:
        changing = [column.name for column in move.change.columns[1:]] if move.before else []
        choices = (
            [name for name in changing if name in index.columns and move.before[name] != move.after[name]]
            for index in catalog.unique
        )
        for name in {
            min(names, key=lambda name: (name not in nullable, name in referring)) for names in choices if names
        }:
            parked[name].append(move)
    for name, moved in sorted(parked.items()):
        column = catalog.columns[name]
        values = [None] * len(moved) if name in nullable else _stand_ins(statements, column, moved, moves)
        rows = [[*move.change.cells[:width], Raw(dumps(value))] for move, value in zip(moved, values, strict=False)]
        if rows:
            statements.update([column], rows)


def _stand_ins(statements: Statements, column: Column, moves: Sequence[Move], cycle: Sequence[Move]) -> list[Any]:
    """Values that no row is likely to have, and that a CHECK is likely to allow. Empty if the type has none."""
    numbers = range(1, len(moves) + 1)
    if column.kind == "uuid":
        return [str(uuid.uuid4()) for _ in moves]
    if column.kind == "text" and column.length and column.length < _SHORT_TEXT:
        return [f"~{number:x}"[-column.length :] for number in numbers]
    if column.kind == "text" or (column.affinity and column.kind not in ("integer", "decimal", "real")):
        return [f"9{n:07}{move.before[column.name]}"[: column.length] for n, move in enumerate(moves)]
    if column.kind not in ("integer", "decimal", "real", "date", "timestamp"):
        return []
    query = f"SELECT max(t.{column.quoted}) FROM {statements.layout.table} AS t"
    held = [statements.connection.exec_driver_sql(query, ()).scalar(), *(move.after.get(column.name) for move in cycle)]
    with suppress(ValueError, OverflowError):  # Infinity has no successor.
        if column.kind in ("date", "timestamp"):
            last = max(date.fromisoformat(str(value)[:10]) for value in held if value is not None)
            return [last + timedelta(days=number + 1) for number in numbers]
        highest = max(int(value) for value in held if value is not None)
        return [highest + number for number in numbers]
    return []
