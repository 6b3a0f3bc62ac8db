"""One comparison of a table with the ledger, a few pages at a time, so that outcomes go on being applied meanwhile."""

from collections import Counter
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import sqlalchemy as sa

from ....agents.records.state import Rule
from ....agents.records.views import delivery
from ....schemas.limits import MAX_NAME_BYTES
from ....schemas.record_events import SAMPLE_IDS, Comparison, Difference
from ....schemas.times import from_ms
from ....streams.clock import wall_ms
from ...runtime.context import Context
from ...text import clip
from .compare import compare, count_live, live_ids
from .layout import TableLayout

_PAGE_ROWS = 4000
_PAGES_WHILE_QUIET = 5
"""Taken in one turn, for as long as the target has had no outcome since the comparison began.

SQLite makes other writers wait for the turn.
"""
_LIVE_ROWS_BEYOND_EXPECTED = {"missing": -1, "wrongly_deleted": -1, "wrongly_live": 1}


class TableComparison:
    """It goes through the ledger, and then through the table if that has more live rows than the ledger explains."""

    def __init__(self, context: Context, rule: Rule, *, of_values: bool) -> None:
        self._context, self._rule, self._of_values = context, rule, of_values
        self._started_at = from_ms(wall_ms())
        self._counts: Counter[Difference] = Counter()
        self._samples: dict[Difference, list[str]] = {}
        self._examined, self._total = 0, rule.known + rule.withdrawn
        self._after: str | None = None
        self._live_rows = 0
        self._in_table = False

    def advance(self, connection: sa.Connection, layout: TableLayout, filled: set[str], applied_seq: int) -> Comparison:
        if self._in_table:
            finished = self._table_page(connection, layout)
        elif finished := self._ledger_pages(connection, layout, filled, applied_seq):
            live = count_live(connection, layout)
            # Rows that were written meanwhile could make the counts agree by chance.
            if live != self._live_rows or applied_seq != self._rule.record_seq:
                finished, self._in_table, self._total = False, True, self._examined + live
        return Comparison(
            request=self._rule.verifies,
            started_at=self._started_at,
            of_values=self._of_values,
            finished=finished,
            examined=self._examined,
            total=self._examined if finished else max(self._total, self._examined),
            counts=dict(self._counts),
            samples=dict(self._samples),
        )

    def _ledger_pages(self, connection: sa.Connection, layout: TableLayout, filled: set[str], applied_seq: int) -> bool:
        """The next page is read while the database looks at this one. None is kept over a turn, as it may go stale."""
        page = self._read_ledger(self._after, applied_seq)
        with ThreadPoolExecutor(1, "comparison") as reader:
            for _ in range(_PAGES_WHILE_QUIET - 1 if applied_seq == self._rule.record_seq else 0):
                if page.last_id is None:
                    break
                coming = reader.submit(self._read_ledger, page.last_id, applied_seq)
                self._note_page(page, compare(connection, layout, filled, page.records))
                page = coming.result()
        self._note_page(page, compare(connection, layout, filled, page.records))
        return page.last_id is None

    def _read_ledger(self, after: str | None, applied_seq: int) -> delivery.Expected:
        view = partial(
            delivery.expected, after=after, applied_seq=applied_seq, limit=_PAGE_ROWS, with_data=self._of_values
        )
        page = self._context.ledger(self._rule.name, view)
        assert page is not None
        return page

    def _note_page(self, page: delivery.Expected, faults: Mapping[str, Difference]) -> None:
        self._note(faults.items())
        self._live_rows += sum(live for _, _, live in page.records)
        self._live_rows += sum(_LIVE_ROWS_BEYOND_EXPECTED.get(fault, 0) for fault in faults.values())
        self._examined, self._after = self._examined + page.examined, page.last_id

    def _table_page(self, connection: sa.Connection, layout: TableLayout) -> bool:
        ids = live_ids(connection, layout, self._after, _PAGE_ROWS)
        unknown = self._context.ledger(self._rule.name, partial(delivery.unknown, ids=ids)) or []
        self._note((record_id, "unknown") for record_id in unknown)
        self._examined, self._after = self._examined + len(ids), ids[-1] if ids else None
        return len(ids) < _PAGE_ROWS

    def _note(self, differences: Iterable[tuple[str, Difference]]) -> None:
        for record_id, difference in differences:
            self._counts[difference] += 1
            if record_id and len(sample := self._samples.get(difference, [])) < SAMPLE_IDS:
                self._samples[difference] = [*sample, clip(record_id, MAX_NAME_BYTES // 4)]
