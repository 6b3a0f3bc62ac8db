"""What a table already holds, sent as a listing so that the ledger knows it."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

import msgspec
import sqlalchemy as sa
from msgspec import Raw

from ....schemas.jsontext import deeper_than, dumps, loads, read_fields
from ....schemas.limits import MAX_DATA_BYTES, MAX_NAME_BYTES
from ....schemas.topics import Topic
from ....streams.messages import Message
from ...runtime.context import Context
from ...runtime.errors import ConnectorError, Outage
from ...sources.reading import ADOPTION_PREFIX, DATA_DEPTH, PAGE_BYTES, PAGE_ENTRIES
from ..target import rebuild_command
from .layout import TableLayout
from .position import Position

Entry = dict[str, Any]

# Older than any export or change. So the listing outdates none, and marks no record that it lacks.
_AS_OF = "1970-01-01T00:00:01Z"
_ANSWER_TIMEOUT_S = 1800


def live_entries(connection: sa.Connection, layout: TableLayout, warn: Callable[[str], None]) -> Iterator[Entry]:
    values = ", ".join(
        f"CAST(t.{column.quoted} AS text)" if column.kind == "json" else layout.dialect.as_json(f"t.{column.quoted}")
        for column in ([layout.data] if layout.data else layout.fields)
    )
    key, (in_scope, parameters) = layout.key, layout.key.in_scope
    query = f"SELECT {', '.join(key.spellings)}, {values} FROM {layout.table} AS t WHERE {in_scope} AND {layout.live}"
    options = {"stream_results": True, "max_row_buffer": PAGE_ENTRIES}
    with connection.exec_driver_sql(query, parameters, options) as rows:
        for row in rows:
            parts, cells = list(row[: len(key.ids)]), row[len(key.ids) :]
            if None in parts or not any(parts) or len((record_id := key.join(parts)).encode()) > MAX_NAME_BYTES:
                warn(f"rows whose id is empty or longer than {MAX_NAME_BYTES} bytes are not adopted")
                continue
            raws = [Raw(dumps(cell) if isinstance(cell, float) else cell or "null") for cell in cells]
            data = bytes(raws[0]) if layout.data else dumps(dict(zip(layout.fields.values(), raws, strict=True)))
            # Without its data a record is adopted all the same, and the source's next listing updates it.
            yield {"id": record_id, "data": Raw(data)} if _is_usable(data) else {"id": record_id}


def _is_usable(data: bytes) -> bool:
    if len(data) > MAX_DATA_BYTES or deeper_than(data, DATA_DEPTH):
        return False
    try:
        read_fields(data)
    except msgspec.DecodeError:
        return False
    return True


def is_adopted(context: Context, rule: str, position: Position) -> bool:
    """Until an outcome has been applied, the position cannot tell a new log from the one that took the adoption."""
    if not position.adopted or position.seq:
        return position.adopted
    first, _ = context.bus.watermark_offsets(Topic.RULE_OUTCOMES)[context.partition_of(rule)]
    return first > 0 or any(
        loads(message.value)["type"] == "listing.accepted" for message in context.read(Topic.RULE_OUTCOMES, rule)
    )


def adopt(context: Context, rule: str, entries: Iterable[Entry]) -> int:
    """Returns how many records there were, once the listing is accepted."""
    name, count, send = f"{ADOPTION_PREFIX}{uuid.uuid4().hex[:8]}", 0, context.client.send
    listing, start = {"rule": rule, "listing": name}, context.end_offset(Topic.RULE_OUTCOMES, rule)
    pages = pages_of(entries)
    # Taken first, so that a table which cannot be adopted opens no listing.
    first_page = list(islice(pages, 1))
    send({"type": "listing.start", **listing, "watermark": "adoption", "as_of": _AS_OF, "adopt": True})
    for page in chain(first_page, pages):
        if context.stopping.is_set():
            raise Outage("the adoption was stopped, and will start again")
        send({"type": "listing.page", **listing, "records": page})
        count += len(page)
    send({"type": "listing.end", **listing, "count": count, "complete": True})
    fault = _fault(context.read(Topic.RULE_OUTCOMES, rule, start, follow_s=_ANSWER_TIMEOUT_S), name)
    if fault == "outdated":
        raise ConnectorError(
            f"rule {rule} has already accepted a listing from its source, and can adopt only before that: "
            f"run {rebuild_command(rule, adopt=True)}"
        )
    if fault:
        raise Outage(f"the adoption was not accepted ({fault}), and will start again")
    return count


def pages_of(entries: Iterable[Entry]) -> Iterator[list[Raw]]:
    page: list[Raw] = []
    size = 0
    for entry in entries:
        text = dumps(entry)
        if len(page) == PAGE_ENTRIES or size + len(text) > PAGE_BYTES:
            yield page
            page, size = [], 0
        page.append(Raw(text))
        size += len(text) + 1
    if page:
        yield page


def _fault(rule_outcomes: Iterable[Message], listing: str) -> str | None:
    """Why the listing was not accepted, or None if it was."""
    for outcome in (loads(message.value) for message in rule_outcomes):
        if outcome["type"].startswith("listing.") and outcome["listing"] == listing:
            reason: str | None = outcome.get("reason")
            return reason
    return "no answer"
