"""Reading the outbox table, without ever loading more of it than a batch may hold."""

from collections.abc import Iterator
from typing import Any, Final, NamedTuple

import sqlalchemy as sa

from ...schemas.limits import MAX_EVENT_BYTES

BATCH_ROWS: Final = 500
BATCH_BYTES: Final = 4 * 1024 * 1024


class Row(NamedTuple):
    id: int
    event: bytes | None
    """None if it is too large to be an event."""
    created_at: str | None
    """RFC 3339, or None if the column holds no time."""


class SetAsideRow(NamedTuple):
    id: int
    created_at: str | None
    error: str


def waiting(connection: sa.Connection, table: sa.Table) -> list[Row]:
    """The oldest committed rows. There is no cursor, so a row whose transaction commits late is simply found later."""
    event = _event(connection, table)
    sizes = sa.select(table.c.id, sa.func.length(event)).where(table.c.error.is_(None)).order_by(table.c.id)
    ids = _batch(connection, sizes)
    if not ids:
        return []
    columns = table.c.id, _unless_too_large(event), _created_at(connection, table)
    return [
        Row(*row) for row in connection.execute(sa.select(*columns).where(table.c.id.in_(ids)).order_by(table.c.id))
    ]


def id_range(connection: sa.Connection, table: sa.Table) -> range:
    """From the first of the committed rows that wait to the last."""
    # As two queries in one, since SQLite would scan the whole index to find both ends at once.
    ends = (sa.select(end(table.c.id)).where(table.c.error.is_(None)) for end in (sa.func.min, sa.func.max))
    first, last = connection.execute(sa.select(*(end.scalar_subquery() for end in ends))).one()
    return range(0) if first is None else range(first, last + 1)


def set_aside(connection: sa.Connection, table: sa.Table) -> Iterator[SetAsideRow]:
    query = sa.select(table.c.id, _created_at(connection, table), table.c.error).where(table.c.error.is_not(None))
    query = query.order_by(table.c.id).limit(BATCH_ROWS)
    page = connection.execute(query).all()
    while page:
        yield from (SetAsideRow(*row) for row in page)
        page = connection.execute(query.where(table.c.id > page[-1].id)).all()


def newest_set_aside(connection: sa.Connection, table: sa.Table) -> tuple[int, list[tuple[SetAsideRow, bytes | None]]]:
    """How many rows are set aside, and a batch of the newest with their events."""
    is_aside, event = table.c.error.is_not(None), _event(connection, table)
    total = connection.execute(sa.select(sa.func.count()).where(is_aside)).scalar_one()
    ids = _batch(connection, sa.select(table.c.id, sa.func.length(event)).where(is_aside).order_by(table.c.id.desc()))
    columns = table.c.id, _created_at(connection, table), table.c.error, _unless_too_large(event)
    found = connection.execute(sa.select(*columns).where(table.c.id.in_(ids), is_aside).order_by(table.c.id.desc()))
    return total, [(SetAsideRow(row_id, at, error), text) for row_id, at, error, text in found]


def _batch(connection: sa.Connection, sizes: sa.Select[Any, Any]) -> list[int]:
    """The first ids of a query of ids and sizes that fill a batch."""
    ids, total_bytes = [], 0
    for row_id, size_bytes in connection.execute(sizes.limit(BATCH_ROWS)).all():
        ids.append(row_id)
        total_bytes += size_bytes
        if total_bytes >= BATCH_BYTES:
            break
    return ids


def _unless_too_large(event: sa.ColumnElement[bytes]) -> sa.ColumnElement[Any]:
    return sa.case((sa.func.length(event) <= MAX_EVENT_BYTES, event))


def _event(connection: sa.Connection, table: sa.Table) -> sa.ColumnElement[bytes]:
    """As bytes, because SQLite stores whatever it is given, and its driver raises on text that is not UTF-8."""
    text = sa.func.coalesce(sa.cast(table.c.event, sa.Text), "")
    if connection.dialect.name == "sqlite":
        return sa.cast(text, sa.LargeBinary)
    return sa.func.convert_to(text, "UTF8", type_=sa.LargeBinary)


def _created_at(connection: sa.Connection, table: sa.Table) -> sa.ColumnElement[Any]:
    """As text made by the database, because a driver raises on a time such as `infinity`."""
    if connection.dialect.name == "sqlite":
        return sa.func.strftime("%Y-%m-%dT%H:%M:%fZ", table.c.created_at)
    return sa.func.to_char(sa.func.timezone("UTC", table.c.created_at), 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')
