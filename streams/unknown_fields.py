"""A task's count of the unknown fields in its events, by producer. A producer is a rule or a tenant."""

from collections import Counter
from typing import Final

from ..schemas.unknown_fields import unknown_fields
from ..tables.store import Store
from ..tables.table import Stored, Table, Transaction

OTHER: Final = ""
"""Stands for the producers, or for the types and names, that are past a limit."""
MAX_PER_PRODUCER: Final = 20
MAX_PER_TASK: Final = 200
NAME_CHARS: Final = 64
KEPT_MS: Final = 30 * 86_400_000

Series = tuple[str, str, str]
"""The producer, the event's type and the field's name."""


class Seen(Stored):
    events: int
    first_ms: int
    last_ms: int


def recently_seen(store: Store, now_ms: int) -> list[tuple[Series, Seen]]:
    return [(series, seen) for series, seen in _table(Transaction(store)).scan() if now_ms - seen.last_ms < KEPT_MS]


def _table(txn: Transaction) -> Table[Series, Seen]:
    return Table(txn, b"?", (str, str, str), Seen)


class UnknownFieldCounts:
    def __init__(self, txn: Transaction) -> None:
        self._table = _table(txn)
        self._rows = dict(self._table.scan())
        self._per_producer = Counter(producer for producer, _, _ in self._rows)
        self._oldest_ms = 0
        """No row was last seen before this."""
        self._counted: Counter[Series] = Counter()

    def take_counted(self) -> Counter[Series]:
        """The events that were counted since the last call."""
        counted, self._counted = self._counted, Counter()
        return counted

    def count(self, producer: str, kind: str, value: bytes, now_ms: int) -> None:
        if not (names := unknown_fields(kind, value)):
            return
        if now_ms - self._oldest_ms >= KEPT_MS:
            self._drop_stale(now_ms)
        for series in {self._place((producer, kind, name[:NAME_CHARS]), now_ms) for name in names}:
            seen = self._rows[series]
            seen.events, seen.last_ms = seen.events + 1, now_ms
            self._table.put(series, seen)
            self._counted[series] += 1

    def forget(self, producer: str) -> None:
        for series in [series for series in self._rows if series[0] == producer]:
            del self._rows[series]
            self._table.delete(series)
            self._counted.pop(series, None)
        del self._per_producer[producer]

    def _place(self, series: Series, now_ms: int) -> Series:
        """The row under which a field is counted, made if need be."""
        if series not in self._rows and self._per_producer[series[0]] >= MAX_PER_PRODUCER:
            series = series[0], OTHER, OTHER
        if series not in self._rows and len(self._rows) >= MAX_PER_TASK:
            series = OTHER, OTHER, OTHER
        if series not in self._rows:
            self._rows[series] = Seen(0, now_ms, now_ms)
            self._per_producer[series[0]] += 1
        return series

    def _drop_stale(self, now_ms: int) -> None:
        for series in [series for series, seen in self._rows.items() if now_ms - seen.last_ms >= KEPT_MS]:
            del self._rows[series]
            self._table.delete(series)
        self._per_producer = Counter(producer for producer, _, _ in self._rows)
        self._oldest_ms = min((seen.last_ms for seen in self._rows.values()), default=now_ms)
