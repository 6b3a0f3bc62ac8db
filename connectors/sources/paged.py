"""JSON over HTTP as a source."""

import re
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import quote

import httpx

from .base import Export, Found, Origin, stamp
from .config import HttpConfig
from .errors import SourceError, quoted
from .fetch import Fetcher, Page, Refusal, parse_url, public_name
from .more import MoreSigns, says_no_more
from .pages import Pager, read_total, walk
from .shape import MISSING, Shape, list_names, pick, read_time

_JSON = "application/json"
_MAX_EMPTY_PAGES = 20
_PAGING_KEY = re.compile("next|prev|cursor|token|link|pag|total|count|size|more|last|offset|meta", re.IGNORECASE)
_STATUS_KEY = re.compile("ok|success|status|code|errors?|message", re.IGNORECASE)


class HttpOrigin(Origin):
    check_is_lookup = True

    def __init__(self, config: HttpConfig) -> None:
        self._config = config
        self._url = config.url.get_secret_value()
        self.name = public_name(self._url)
        self.scope = ("http", re.sub(r"//[^/@]*@", "//", self._url, count=1), config.records)
        self.shape = Shape(config)
        # Only `check_url` can check: a second read of the listing would miss the same records as the first.
        self.can_check = config.check_url is not None

    @contextmanager
    def open(self, stopping: threading.Event) -> Iterator[Export]:
        config, url, began = self._config, parse_url(self._url), datetime.now(UTC)
        fetcher = Fetcher(config, url, _JSON, stopping)
        first = fetcher.get(_counted_url(config, 1, 0) or url)
        total = read_total(_stated(first, config.total)) if config.total else None
        made = read_time(_stated(first, config.as_of)) if config.as_of else began - _age(first)
        rows = walk(fetcher, first, _HttpPager(config, first), total)
        yield Export(rows, *stamp(made), self.shape, "record", total)

    def look_up(self, ids: Collection[str], stopping: threading.Event) -> Iterator[Found]:
        assert self._config.check_url is not None
        template, in_scope = self._config.check_url.get_secret_value(), self._config.check_predicate == "listing"
        fetcher = Fetcher(self._config, parse_url(re.sub("[{}]", "", template)), _JSON, stopping)
        for record_id in ids:
            try:
                url = parse_url(_filled(template, self.shape.parts(record_id)))
            except SourceError as error:
                yield Found(record_id, error, in_scope)
            else:
                yield Found(record_id, is_live(fetcher, url, self.shape, self._config.check_record), in_scope)


class _HttpPager(Pager):
    def __init__(self, config: HttpConfig, first: Page) -> None:
        self._config, self._first = config, first
        self._signs = MoreSigns(first, config.records, config.next, config.ignore_signs)
        self._empty_pages = 0
        self.counted = bool(config.page_param or config.offset_param)

    def records(self, page: Page) -> list[Any]:
        path = self._config.records
        if isinstance(records := pick(page.body, path) if path else page.body, list):
            return records
        if path and (records is MISSING or records is None) and self._leaves_out_empty_list(page):
            return []
        keys = f"; its keys are {list_names(page.body)}" if isinstance(page.body, dict) else ""
        if path:
            raise SourceError(f"the response has no list at {quoted(path)}{keys}")
        raise SourceError(f"the response is not a list, so set records to the path of one{keys}")

    def next_url(self, page: Page, pages: int, count: int) -> httpx.URL | None:
        config = self._config
        if self.counted:
            self._empty_pages = 0 if self.records(page) else self._empty_pages + 1
            if self._empty_pages:
                if (sign := self._sign(page, pages, count, links=True)) is None:
                    return None
                if config.offset_param or self._empty_pages == _MAX_EMPTY_PAGES:
                    raise _more_error(sign, f"the page is empty after {count} records")
            return _counted_url(config, pages + 1, count)
        link_or_cursor = pick(page.body, config.next) if config.next else page.next_link
        # Some APIs give a cursor on their last page too, for fetching later changes.
        ended = config.cursor_param is not None and says_no_more(page, config.records)
        if ended or link_or_cursor is False or link_or_cursor in (MISSING, None, ""):
            # Once `next` has led to a second page, it is known to be the right link.
            if sign := self._sign(page, pages, count, links=pages == 1):
                raise _more_error(sign, "next does not lead to it" if config.next or pages > 1 else "no paging is set")
            return None
        if not isinstance(link_or_cursor, str | int):
            raise SourceError(f"{quoted(config.next)} holds neither a link nor a cursor")
        if not config.cursor_param:
            return parse_url(str(link_or_cursor), page.url)
        return parse_url(config.url.get_secret_value()).copy_set_param(config.cursor_param, link_or_cursor)

    def confirm_end(self, page: Page, pages: int, count: int) -> None:
        if sign := self._sign(page, pages, count, links=pages == 1):
            raise _more_error(sign, "the server gives no further page")

    def _sign(self, page: Page, pages: int, count: int, *, links: bool) -> str | None:
        """A `total` that is configured is checked anyway, and outranks any that is guessed."""
        return self._signs.find(page, pages, count, links=links, totals=self._config.total is None)

    def _leaves_out_empty_list(self, page: Page) -> bool:
        """As opposed to a mistyped `records`, which fails on the first page, or an error sent with status 200."""
        if page is self._first or not isinstance(page.body, dict):
            return False
        first = self._first.body
        return all(
            (value == first.get(key) or not (value or first.get(key)))
            if _STATUS_KEY.fullmatch(key)
            else (key in first or not value or _PAGING_KEY.search(key))
            for key, value in page.body.items()
        )


def _counted_url(config: HttpConfig, page_number: int, offset: int) -> httpx.URL | None:
    url = parse_url(config.url.get_secret_value())
    if config.page_param:
        return url.copy_set_param(config.page_param, config.first_page + page_number - 1)
    return url.copy_set_param(config.offset_param, offset) if config.offset_param else None


def _more_error(sign: str, obstacle: str) -> SourceError:
    return SourceError(
        f"its {quoted(sign, 200)} says that there is more, but {obstacle}; if it means something else, "
        "add it to ignore_signs"
    )


def is_live(fetcher: Fetcher, url: httpx.URL, shape: Shape, path: str | None = None) -> bool | SourceError:
    """Whether a URL gives a record that does not count as deleted. Errors that affect every id are raised."""
    try:
        body = fetcher.get(url).body
    except Refusal as refusal:
        if refusal.status == 401:
            raise
        return False if refusal.status in (404, 410) else refusal
    if not isinstance(record := pick(body, path) if path else body, dict):
        return SourceError("the check's response holds no record")
    try:
        shape.id(record)
    except SourceError as error:
        return SourceError(f"the check's response is not a record: {error}")
    return not shape.is_deleted(record)


def path_segment(text: str) -> str:
    """Escaped so that it stays one segment, even if it is `..`."""
    return quote(text, safe="") if text.strip(".") else text.replace(".", "%2E")


def _filled(template: str, parts: dict[str, str]) -> str:
    return re.sub(r"\{([^{}]+)\}", lambda name: path_segment(parts[name[1]]) if name[1] in parts else name[0], template)


def _stated(page: Page, where: str) -> object:
    name = where.removeprefix("header:")
    value = pick(page.body, where) if name == where else page.headers.get(name.strip())
    if value is MISSING or value is None:
        raise SourceError(f"the response has no {quoted(where)}")
    return value


def _age(page: Page) -> timedelta:
    """How long a cache has kept the response."""
    age = page.headers.get("Age", "")
    return timedelta(seconds=int(age) if re.fullmatch(r"[0-9]{1,8}", age) else 0)
