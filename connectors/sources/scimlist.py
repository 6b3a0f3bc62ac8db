"""A SCIM list, read to its end: by cursor (RFC 9865) where the server offers that, and otherwise by index."""

from contextlib import suppress
from typing import Any

import httpx

from .base import Rows
from .errors import SourceError
from .fetch import Fetcher, Page, Refusal
from .pages import Pager, read_total, walk
from .shape import MISSING, pick

_USUAL_PAGE_LIMITS = (10, 20, 25, 50, 100, 200, 500, 1000)


def read_list(
    fetcher: Fetcher, url: httpx.URL, provider_url: httpx.URL, page_size: int, *, assume_whole: bool
) -> tuple[Rows, int | None]:
    """The resources at `url`, and how many there should be if the server says so."""
    sized = url.copy_set_param("count", page_size)
    probe = _first_by_cursor(fetcher, sized, url)
    # A server that does not know `cursor` usually ignores it. Only one that knows it may leave out the total.
    if probe and (_next_cursor(probe[1]) or pick(probe[1].body, "totalResults") is MISSING):
        return _by_cursor(fetcher, *probe)
    try:
        first = fetcher.get(sized.copy_set_param("startIndex", 1))
    except Refusal as refusal:
        if probe and refusal.status == 400:
            return _by_cursor(fetcher, *probe)
        raise
    if _next_cursor(first):
        return _by_cursor(fetcher, sized, first)
    total = total_of(first)
    return walk(fetcher, first, _IndexPager(fetcher, sized, provider_url, assume_whole), total), total


def _first_by_cursor(fetcher: Fetcher, sized: httpx.URL, unsized: httpx.URL) -> tuple[httpx.URL, Page] | None:
    """Asking is the only sure way to know, since `/ServiceProviderConfig` need not mention cursors."""
    for url in (sized, unsized):
        try:
            page = fetcher.get(url.copy_set_param("cursor", ""))
        except SourceError as error:
            # With a cursor, a `count` above the server's limit may be refused.
            if isinstance(error, Refusal) and error.status == 400:
                continue
            return None
        return (url, page) if _is_list(page) else None
    return None


def _by_cursor(fetcher: Fetcher, url: httpx.URL, first: Page) -> tuple[Rows, int | None]:
    pager = _CursorPager(url)
    total = None if pick(first.body, "totalResults") in (MISSING, None) else total_of(first)
    if _next_cursor(first) and total == len(pager.records(first)):
        total = None  # It is only the page's size.
    return walk(fetcher, first, pager, total), total


class _CursorPager(Pager):
    def __init__(self, url: httpx.URL) -> None:
        self._url = url

    def records(self, page: Page) -> list[Any]:
        if not _is_list(page):
            raise SourceError("the response is not a SCIM list")
        return multi_valued(page.body, "Resources")

    def next_url(self, page: Page, pages: int, count: int) -> httpx.URL | None:
        return self._url.copy_set_param("cursor", cursor) if (cursor := _next_cursor(page)) else None


class _IndexPager(Pager):
    counted = True

    def __init__(self, fetcher: Fetcher, url: httpx.URL, provider_url: httpx.URL, assume_whole: bool) -> None:
        self._fetcher, self._url, self._provider_url, self._assume_whole = fetcher, url, provider_url, assume_whole

    def records(self, page: Page) -> list[Any]:
        return resources(page)

    def next_url(self, page: Page, pages: int, count: int) -> httpx.URL | None:
        return self._url.copy_set_param("startIndex", count + 1) if resources(page) else None

    def confirm_end(self, page: Page, pages: int, count: int) -> None:
        """A server that cannot page, and gives a page's size as the total, looks the same whatever it holds."""
        if pages > 1 or self._assume_whole or self._total_is_real(count):
            return
        if count in (*_USUAL_PAGE_LIMITS, int(self._url.params["count"])) or str(count) == self._stated_limit():
            raise SourceError(
                f"it gave a full page of {count}, and pages neither by startIndex nor by cursor, so there may be "
                "more; if that is everyone, set assume_whole = true"
            )

    def _total_is_real(self, count: int) -> bool:
        with suppress(Refusal):
            page = self._fetcher.get(self._url.copy_set_param("count", 1))
            return len(resources(page)) < count == total_of(page)
        return False

    def _stated_limit(self) -> str | None:
        with suppress(SourceError):
            return str(pick(self._fetcher.get(self._provider_url).body, "filter.maxResults"))
        return None


def total_of(page: Page) -> int:
    if (total := pick(page.body, "totalResults")) is MISSING:
        raise SourceError("the response is not a SCIM list: it has no totalResults")
    return read_total(total)


def resources(page: Page) -> list[Any]:
    total_of(page)
    return multi_valued(page.body, "Resources")


def multi_valued(resource: object, name: str) -> list[Any]:
    """To SCIM, an attribute that is left out, null or an empty list is the same thing."""
    if (values := pick(resource, name)) is MISSING or values is None:
        return []
    if not isinstance(values, list):
        raise SourceError(f"the response's {name} is not a list")
    return values


def _is_list(page: Page) -> bool:
    if ":ListResponse" in str(pick(page.body, "schemas")):
        return True
    return any(pick(page.body, name) is not MISSING for name in ("Resources", "totalResults", "itemsPerPage"))


def _next_cursor(page: Page) -> str | None:
    cursor = pick(page.body, "nextCursor")
    return None if cursor in (MISSING, None, "") else str(cursor)
