"""One comparison of a table with the ledger, a page at a time, so that outcomes go on being applied meanwhile."""

from collections import Counter
from collections.abc import Iterable
from functools import partial

import sqlalchemy as sa

from ....agents.records.state import Rule
from ....agents.records.views import delivery
from ....schemas.jsontext import NULL
from ....schemas.limits import MAX_NAME_BYTES
from ....schemas.record_events import SAMPLE_IDS, Comparison, Difference
from ....schemas.times import from_ms
from ....streams.clock import wall_ms
from ...runtime.context import Context
from ...text import clip
from .compare import compare, count_live, live_ids
from .layout import TableLayout

_PAGE_ROWS = 4000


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
        elif finished := self._ledger_page(connection, layout, filled, applied_seq):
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

    def _ledger_page(self, connection: sa.Connection, layout: TableLayout, filled: set[str], applied_seq: int) -> bool:
        view = partial(delivery.expected, after=self._after, applied_seq=applied_seq, limit=_PAGE_ROWS)
        page = self._context.ledger(self._rule.name, view)
        assert page is not None
        records = page.records if self._of_values else [(id, NULL, live) for id, _, live in page.records]
        faults = compare(connection, layout, filled, records)
        self._note(faults.items())
        for record_id, _, live in records:
            self._live_rows += faults.get(record_id) in ((None, "differing") if live else ("wrongly_live",))
        self._examined, self._after = self._examined + page.examined, page.last_id
        return page.last_id is None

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
