"""What a table already holds, sent as a listing so that the ledger knows it."""

import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import Any

import msgspec
import sqlalchemy as sa
from msgspec import Raw

from ....client.client import Client
from ....schemas.jsontext import deeper_than, dumps, loads
from ....schemas.limits import MAX_DATA_BYTES, MAX_NAME_BYTES
from ....schemas.topics import Topic, partition_for
from ....streams.bus import Reader
from ...sources.reading import ADOPTION_PREFIX, DATA_DEPTH, PAGE_BYTES, PAGE_ENTRIES
from ..feed import TargetError
from ..target import Outage
from .layout import Layout
from .position import Position

Entry = dict[str, Any]

# Older than any export or change. So the listing outdates none, and its silence about a record marks nothing.
_AS_OF = "1970-01-01T00:00:01Z"
_ANSWER_TIMEOUT_S = 1800
_read_object = msgspec.json.Decoder(dict[str, Raw]).decode


def live_entries(connection: sa.Connection, layout: Layout, warn: Callable[[str], None]) -> Iterator[Entry]:
    values = ", ".join(
        f"CAST(t.{column.quoted} AS text)" if column.kind == "json" else layout.dialect.as_json(f"t.{column.quoted}")
        for column in ([layout.data] if layout.data else layout.fields)
    )
    query = f"SELECT CAST(t.{layout.id.quoted} AS text), {values} FROM {layout.table} AS t WHERE {layout.live}"
    with connection.exec_driver_sql(query, (), {"stream_results": True, "max_row_buffer": PAGE_ENTRIES}) as rows:
        for record_id, *cells in rows:
            if not record_id or len(record_id.encode()) > MAX_NAME_BYTES:
                warn(f"rows whose id is empty or longer than {MAX_NAME_BYTES} bytes are not adopted")
                continue
            raws = [Raw(cell or "null") for cell in cells]
            data = bytes(raws[0]) if layout.data else dumps(dict(zip(layout.fields.values(), raws, strict=True)))
            # Without its data a record is adopted all the same, and the source's next listing updates it.
            yield {"id": record_id, "data": Raw(data)} if _is_usable(data) else {"id": record_id}


def _is_usable(data: bytes) -> bool:
    if len(data) > MAX_DATA_BYTES or deeper_than(data, DATA_DEPTH):
        return False
    try:
        _read_object(data)
    except msgspec.DecodeError:
        return False
    return True


def is_adopted(client: Client, rule: str, position: Position) -> bool:
    """Until an outcome has been applied, the position cannot tell a new log from the one that took the adoption."""
    if not position.adopted or position.seq:
        return position.adopted
    first, _ = client.bus.watermark_offsets(Topic.RULE_OUTCOMES)[partition_for(rule, client.bus.partitions)]
    outcomes = client.values(Topic.RULE_OUTCOMES, key=rule, follow=False)
    return first > 0 or any(loads(value)["type"] == "listing.accepted" for value in outcomes)


def adopt(client: Client, rule: str, entries: Iterable[Entry], stopping: threading.Event) -> int:
    """Returns how many records there were, once the listing is accepted."""
    name, count = f"{ADOPTION_PREFIX}{uuid.uuid4().hex[:8]}", 0
    listing = {"rule": rule, "listing": name}
    partition = partition_for(rule, client.bus.partitions)
    start = {partition: client.bus.watermark_offsets(Topic.RULE_OUTCOMES)[partition][1]}
    with closing(client.bus.read(Topic.RULE_OUTCOMES, partitions=[partition], start=start)) as answers:
        client.send({"type": "listing.start", **listing, "watermark": "adoption", "as_of": _AS_OF, "adopt": True})
        for page in _pages(entries):
            if stopping.is_set():
                raise Outage("the adoption was stopped, and will start again")
            client.send({"type": "listing.page", **listing, "records": page})
            count += len(page)
        client.send({"type": "listing.end", **listing, "count": count, "complete": True})
        fault = _await_verdict(answers, name, stopping)
    if fault == "outdated":
        raise TargetError(
            f"rule {rule} has already accepted a listing from its source, and can adopt only before that: "
            "remove adopt, or start from a new ledger (a new data folder, or a new name for the rule)"
        )
    if fault:
        raise Outage(f"the adoption was not accepted ({fault}), and will start again")
    return count


def _pages(entries: Iterable[Entry]) -> Iterator[list[Raw]]:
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


def _await_verdict(answers: Reader, listing: str, stopping: threading.Event) -> str | None:
    """Why the listing was not accepted, or None if it was."""
    deadline = time.monotonic() + _ANSWER_TIMEOUT_S
    while not stopping.is_set() and time.monotonic() < deadline:
        for outcome in (loads(message.value) for message in answers.poll(0.2)):
            if outcome["type"].startswith("listing.") and outcome["listing"] == listing:
                reason: str | None = outcome.get("reason")
                return reason
    return "no answer"
