"""Reading an API's pages up to the last one."""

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


class Pager:
    """One way to page. Its methods are given a page, and how many pages and records have been read with it."""

    counted = False
    """The client counts pages or records, so that only an empty page marks the end."""

    def records(self, page: Page) -> list[Any]:
        raise NotImplementedError

    def next_url(self, page: Page, pages: int, count: int) -> httpx.URL | None:
        """None at the end. Raises `SourceError` if there is more, but no way to reach it."""
        raise NotImplementedError

    def confirm_end(self, page: Page, pages: int, count: int) -> None:
        """The server refused or repeated the page after this one. Raises `SourceError` if that may not be the end."""


def walk(fetcher: Fetcher, page: Page, pager: Pager, total: int | None) -> Rows:
    """The records from `page` on."""
    seen: set[int] = set()
    pages, count, previous = 1, 0, page
    # Some servers give a page's size as the total, so one more page is requested after `total` is reached. A server
    # that refuses that request, or repeats a page, may have no more records.
    past_total = False
    try:
        while True:
            records = pager.records(page)
            if (fingerprint := hash(dumps(records) if pager.counted and records else page.url)) in seen:
                if past_total:
                    return pager.confirm_end(previous, pages - 1, count)
                raise SourceError("it repeats an earlier page, so its paging would never end")
            seen.add(fingerprint)
            yield from enumerate(map(as_row, records), count + 1)
            count += len(records)
            if (url := pager.next_url(page, pages, count)) is None:
                return None
            if pages > fetcher.options.max_pages - (not pager.counted):
                raise SourceError(f"there are more than max_pages, {fetcher.options.max_pages}")
            pages += 1
            past_total = pager.counted and total is not None and count >= total
            try:
                previous, page = page, fetcher.get(url)
            except Refusal as refusal:
                if past_total and refusal.status in _PAST_THE_END:
                    return pager.confirm_end(page, pages - 1, count)
                raise
    except SourceError as error:
        raise SourceError(f"page {pages}: {error}") from None
