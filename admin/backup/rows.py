"""The rows and headers of one side's stores, made fit to lie together on any partition."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, Final

import msgspec

from ...agents.notices.state import NoticeTables
from ...agents.records.state import RecordTables, Rule
from ...schemas.topics import Side
from ...streams.unknown_fields import OTHER, Seen
from ...tables.errors import StateError
from ...tables.header import HEADER_KEY, Header, OutboxWait, read_header
from ...tables.keys import range_end
from ...tables.store import Store
from ...tables.table import Transaction
from ...tables.timers import Timer, TimerKey
from .deployment import scan
from .file import Row

BY_OWNER: Final = {Side.RECORDS: b"RrdwpfmbxzsknuyhegGBEFc", Side.NOTICES: b"Tqwamrgoltbsniufced"}
"""The prefixes of the tables whose keys begin with the rule or tenant."""
TIMERS: Final = b"@"
UNKNOWN_FIELDS: Final = b"?"
"""Its keys begin with the rule or tenant too, except for one row of each task."""
TIMER_FIELDS: Final[dict[Side, dict[str, tuple[str, ...]]]] = {
    Side.RECORDS: {"rules": ("timers",), "marks": ("timer",)},
    Side.NOTICES: {"requests": ("timer", "send_timer"), "deliveries": ("timer",), "tombstones": ("timer",)},
}
"""By table, the fields that hold timers' keys."""

_NEW_NUMBER = b"\0number"
"""In a copy, this and then a timer's key lead to its new number."""
_ROWS_PER_WRITE = 4000


class SideRows:
    """For copies whose `UnfinishedWork` has been done. It changes them."""

    def __init__(self, side: Side, stores: Sequence[Store]) -> None:
        self._side, self._stores = side, stores
        self._timer_count = 0
        self._others: dict[bytes, Seen] = {}

    def of_partition(self, partition: int) -> Iterator[Row]:
        store = self._stores[partition]
        yield from self._timers(store)
        self._follow_timers(store)
        by_owner = BY_OWNER[self._side] + UNKNOWN_FIELDS
        for page in chain(scan(store, b"\1", TIMERS), scan(store, range_end(TIMERS))):
            for key, value in (row for row in page if row[0] != HEADER_KEY):
                if key[0] not in by_owner:
                    raise StateError(f"the state of {self._side} has a row that a backup cannot place: {key[:40]!r}")
                owner = key[1:].partition(b"\xff")[0].decode()
                yield owner, key, self._added_up(key, value) if (key[:1], owner) == (UNKNOWN_FIELDS, OTHER) else value

    def header(self, clock_ms: int) -> Header:
        """Call after the rows. Where the partitions differ, it has whichever value makes a task wait longer."""
        headers = [read_header(store) for store in self._stores]
        waits = [header.outbox for header in headers if header.outbox is not None and not header.outbox.ran_out]
        outbox = None
        if waits:
            outbox = OutboxWait(max(wait.max_wait_ms for wait in waits), min(wait.relayed_ms for wait in waits))
        return Header(
            clock_ms=clock_ms,
            timer_count=self._timer_count,
            resumed_ms=min(clock_ms, max(header.resumed_ms for header in headers)),
            outbox=outbox,
            mentions_since_ms=max(header.mentions_since_ms or 0 for header in headers),
        )

    def _timers(self, store: Store) -> Iterator[Row]:
        """Each partition has counted its own, so all are numbered again, in the order in which they would fire."""
        for page in scan(store, TIMERS, range_end(TIMERS)):
            numbers = [(self._timer_count + place).to_bytes(8) for place in range(1, len(page) + 1)]
            self._timer_count += len(page)
            store.write((_NEW_NUMBER + key[1:], number) for (key, _), number in zip(page, numbers, strict=True))
            for (key, value), number in zip(page, numbers, strict=True):
                yield msgspec.json.decode(value, type=Timer).owner, key[:-8] + number, value

    def _follow_timers(self, store: Store) -> None:
        def renumbered(held: Any) -> Any:
            if isinstance(held, dict):
                return {kind: renumbered(key) for kind, key in held.items()}
            return held and _new_key(store, held)

        txn = Transaction(store)
        tables = RecordTables(txn) if self._side is Side.RECORDS else NoticeTables(txn)
        for name, fields in TIMER_FIELDS[self._side].items():
            table = getattr(tables, name)
            for key, row in table.scan():
                for field in fields:
                    setattr(row, field, renumbered(getattr(row, field)))
                if isinstance(row, Rule):
                    row.loaded_seq = row.record_seq
                table.put(key, row)
                if txn.touched >= _ROWS_PER_WRITE:
                    store.write(txn.drain())
        store.write(txn.drain())

    def _added_up(self, key: bytes, value: bytes) -> bytes:
        """A later row replaces an earlier one with the same key, so each includes those before it."""
        seen = msgspec.json.decode(value, type=Seen)
        if before := self._others.get(key):
            seen = Seen(
                seen.events + before.events, min(seen.first_ms, before.first_ms), max(seen.last_ms, before.last_ms)
            )
        self._others[key] = seen
        return msgspec.json.encode(seen)


def _new_key(store: Store, key: TimerKey) -> TimerKey:
    """A row can name a timer that has fired. That one gets the number 0, which no timer has."""
    return key[0], int.from_bytes(store.get(_NEW_NUMBER + key[0].to_bytes(8) + key[1].to_bytes(8)) or b"")
