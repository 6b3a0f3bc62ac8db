"""Reading an API's pages up to the last one."""

from collections.abc import Callable
from typing import Any

import httpx

from ...schemas.jsontext import dumps
from .base import Rows
from .errors import SourceError, quoted
from .fetch import Fetcher, Page, Refusal
from .jsonrows import as_row

_PAST_THE_END = (400, 404, 416, 422)


def read_total(value: object) -> int:
    """Some servers write their numbers as text."""
    if (text := str(value).strip()).isascii() and text.isdigit() and len(text) < 19:
        return int(text)
    raise SourceError(f"its total, {quoted(value)}, is not a whole number")


def walk(
    fetcher: Fetcher,
    page: Page,
    records_of: Callable[[Page], list[Any]],
    next_url: Callable[[Page, int, int], httpx.URL | None],
    *,
    counted: bool,
    total: int | None,
) -> Rows:
    """The records from `page` on. `next_url` is given a page, and how many pages and records have been read.

    Paging is `counted` if the client counts pages or records, so that only an empty page marks the end.
    """
    seen: set[int] = set()
    pages, count = 1, 0
    # Some servers give a page's size as the total, so one more page is requested after `total` is reached. A server
    # that refuses that request, or repeats a page, has no more records.
    past_total = False
    try:
        while (records := records_of(page)) or not counted:
            if (fingerprint := hash(dumps(records) if counted else page.url)) in seen:
                if past_total:
                    return
                raise SourceError("it repeats an earlier page, so its paging would never end")
            seen.add(fingerprint)
            yield from enumerate(map(as_row, records), count + 1)
            count += len(records)
            if (url := next_url(page, pages, count)) is None:
                return
            if pages > fetcher.options.max_pages - (not counted):
                raise SourceError(f"there are more than max_pages, {fetcher.options.max_pages}")
            pages += 1
            past_total = counted and total is not None and count >= total
            page = fetcher.get(url)
    except SourceError as error:
        if not (past_total and isinstance(error, Refusal) and error.status in _PAST_THE_END):
            raise SourceError(f"page {pages}: {error}") from None
