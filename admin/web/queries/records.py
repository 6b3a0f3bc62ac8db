"""Records, by the page and as a spreadsheet."""

import csv
import io
import time
from collections.abc import Iterator

from ....agents.records.views import Record, RecordPage, Selection
from ....schemas.jsontext import as_raw
from ....schemas.times import format_time, to_ms
from ..access import Caller
from ..problems import Problem
from .router import QueryRouter
from .state_queries import MAX_PAGE, RecordQuery, RecordsQuery

COLUMNS = ("id", "remote_id", "version", "cause", "batch", "listings", "deleted_at", "counted", "data")

_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
_MOVE_WAIT_S = 60


class RecordQueries:
    def __init__(self, router: QueryRouter) -> None:
        self._router = router

    def record(self, caller: Caller, rule: str, record_id: str) -> Record:
        return self._router.ask(caller, RecordQuery(key=rule, id=record_id))

    def page(
        self,
        caller: Caller,
        rule: str,
        selection: Selection,
        *,
        search: str = "",
        cursor: str | None = None,
        limit: int = 50,
    ) -> RecordPage:
        query = RecordsQuery(key=rule, selection=selection, search=search, cursor=cursor, limit=limit)
        return self._router.ask(caller, query)

    def held(
        self, caller: Caller, rule: str, stop_id: int, *, search: str = "", cursor: str | None = None, limit: int = 50
    ) -> RecordPage:
        query = RecordsQuery(key=rule, selection="held", stop_id=stop_id, search=search, cursor=cursor, limit=limit)
        return self._router.ask(caller, query)

    def export(self, caller: Caller, rule: str, stop_id: int, *, search: str = "") -> Iterator[bytes]:
        """A hold's records as CSV, a page at a time. If the hold ends meanwhile, the iterator raises."""
        # Asked before anything is yielded, so that a refusal can still become the response's status.
        page = self.held(caller, rule, stop_id, search=search, limit=MAX_PAGE)

        def chunks(page: RecordPage) -> Iterator[bytes]:
            # Without the byte order mark, Excel does not read UTF-8.
            yield f"\ufeff{','.join(COLUMNS)}\r\n".encode() + _lines(page)
            while page.next is not None:
                page = self._page_after(caller, rule, stop_id, search, page.next)
                yield _lines(page)

        return chunks(page)

    def _page_after(self, caller: Caller, rule: str, stop_id: int, search: str, cursor: str) -> RecordPage:
        """A download cannot ask again, so it waits out a partition's move."""
        deadline = time.monotonic() + _MOVE_WAIT_S
        while True:
            try:
                return self.held(caller, rule, stop_id, search=search, cursor=cursor, limit=MAX_PAGE)
            except Problem as problem:
                if problem.status != 503 or time.monotonic() > deadline:
                    raise
            time.sleep(0.5)


def _lines(page: RecordPage) -> bytes:
    text = io.StringIO()
    # Quoting every cell keeps a `;` or a tab from starting a new one where a spreadsheet splits on those too.
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    for record in page.records:
        deletion = record.deletion
        assert deletion is not None
        listings = " ".join(seen.listing for seen in deletion.observations if seen.listing is not None)
        writer.writerow(
            (
                _as_text(record.id),
                _as_text(record.remote_id),
                record.version,
                deletion.cause,
                _as_text(deletion.batch),
                _as_text(listings),
                format_time(to_ms(deletion.at)),
                "true" if deletion.counted else "false",
                "" if record.data is None else bytes(as_raw(record.data)).decode(),
            )
        )
    return text.getvalue().encode()


def _as_text(cell: str | None) -> str:
    """An apostrophe before whatever a spreadsheet might compute, and before an apostrophe, so that it can be undone."""
    if cell and (cell.lstrip().startswith(_FORMULA_STARTS) or cell[0] == "'" or not cell[0].isprintable()):
        return f"'{cell}"
    return cell or ""
