"""Reads of records that take several state queries: a search, and the CSV export."""

import csv
import io
from collections.abc import Iterator
from time import monotonic

import tenacity

from ....agents.records.views import RecordPage
from ....schemas.jsontext import as_raw
from ....schemas.times import format_time, to_ms
from ..access import Caller
from ..problems import Problem
from .router import QueryRouter
from .state_queries import MAX_PAGE, RecordsQuery

COLUMNS = ("id", "remote_id", "version", "cause", "batch", "listings", "deleted_at", "counted", "data")

_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
_MOVE_WAIT_S = 60
_SEARCH_S = 2


class RecordQueries:
    def __init__(self, router: QueryRouter) -> None:
        self._router = router

    def search(self, caller: Caller, query: RecordsQuery) -> RecordPage:
        """One query examines a bounded number of records, so this asks on for up to `_SEARCH_S` to fill the page.

        It does not once it has the record with exactly that id.
        """
        deadline = monotonic() + _SEARCH_S
        page = self._router.ask(caller, query)
        is_sought = query.search and query.search not in (record.id for record in page.records)
        while is_sought and page.next is not None and len(page.records) < query.limit and monotonic() < deadline:
            rest = query.model_copy(update={"cursor": page.next, "limit": query.limit - len(page.records)})
            more = self._router.ask(caller, rest)
            page.records += more.records
            page.next, page.examined = more.next, page.examined + more.examined
        return page

    def export(self, caller: Caller, rule: str, stop_id: int, *, search: str = "") -> Iterator[bytes]:
        """A hold's records as CSV, a page at a time. If the hold ends meanwhile, the iterator raises."""
        query = RecordsQuery(key=rule, selection="held", stop_id=stop_id, search=search, limit=MAX_PAGE)

        def chunks(page: RecordPage) -> Iterator[bytes]:
            # Without the byte order mark, Excel does not read UTF-8.
            yield f"\ufeff{','.join(COLUMNS)}\r\n".encode() + _lines(page)
            while page.next is not None:
                page = self._page_after(caller, query, page.next)
                yield _lines(page)

        # The first page is fetched before anything is yielded, so that a refusal can still set the response's status.
        return chunks(self._router.ask(caller, query))

    @tenacity.retry(
        retry=tenacity.retry_if_exception(lambda error: isinstance(error, Problem) and error.status == 503),
        wait=tenacity.wait_fixed(0.5),
        stop=tenacity.stop_after_delay(_MOVE_WAIT_S),
        reraise=True,
    )
    def _page_after(self, caller: Caller, query: RecordsQuery, cursor: str) -> RecordPage:
        """Retries while the partition moves, because the client cannot resume a download."""
        return self._router.ask(caller, query.model_copy(update={"cursor": cursor}))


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
    """Prefix `'` to a cell that a spreadsheet might compute. A leading `'` is doubled, so that this is reversible."""
    if cell and (cell.lstrip().startswith(_FORMULA_STARTS) or cell[0] == "'" or not cell[0].isprintable()):
        return f"'{cell}"
    return cell or ""
