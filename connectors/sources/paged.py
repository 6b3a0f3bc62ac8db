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
from .pages import read_total, walk
from .shape import MISSING, Shape, list_names, pick, read_time

_JSON = "application/json"
_MORE = re.compile(r"has_?more|has_?next(_?page)?|more", re.IGNORECASE)
_NEXT = re.compile(r"(@odata\.)?next_?(page_?)?(link|url|cursor|token)?|next_?page", re.IGNORECASE)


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
        first = fetcher.get(self._counted_url(1, 0) or url)
        total = read_total(_stated(first, config.total)) if config.total else None
        made = read_time(_stated(first, config.as_of)) if config.as_of else began - _age(first)
        counted = bool(config.page_param or config.offset_param)
        rows = walk(fetcher, first, self._records, self._next_url, counted=counted, total=total)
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

    def _records(self, page: Page) -> list[Any]:
        path = self._config.records
        if isinstance(records := pick(page.body, path) if path else page.body, list):
            return records
        keys = f"; its keys are {list_names(page.body)}" if isinstance(page.body, dict) else ""
        if path:
            raise SourceError(f"the response has no list at {quoted(path)}{keys}")
        raise SourceError(f"the response is not a list, so set records to the path of one{keys}")

    def _counted_url(self, page_number: int, offset: int) -> httpx.URL | None:
        config = self._config
        if config.page_param:
            return parse_url(self._url).copy_set_param(config.page_param, config.first_page + page_number - 1)
        return parse_url(self._url).copy_set_param(config.offset_param, offset) if config.offset_param else None

    def _next_url(self, page: Page, pages: int, count: int) -> httpx.URL | None:
        config = self._config
        if url := self._counted_url(pages + 1, count):
            return url
        link_or_cursor = pick(page.body, config.next) if config.next else page.next_link
        flags = {key: value for key, value in _envelope(page.body) if _MORE.fullmatch(key)}
        if link_or_cursor is False or link_or_cursor in (MISSING, None, ""):
            self._refuse_early_end(page, flags, first=pages == 1)
            return None
        if not isinstance(link_or_cursor, str | int):
            raise SourceError(f"{quoted(config.next)} holds neither a link nor a cursor")
        if not config.cursor_param:
            return parse_url(str(link_or_cursor), page.url)
        # Some APIs give a cursor on their last page too, for fetching later changes.
        if flags and not any(flags.values()):
            return None
        return parse_url(self._url).copy_set_param(config.cursor_param, link_or_cursor)

    def _refuse_early_end(self, page: Page, flags: dict[str, Any], *, first: bool) -> None:
        """If `next` is mistyped or not set, the first page must not count as the complete listing."""
        signs = [key for key, value in flags.items() if value is True]
        if first:
            signs += [key for key, value in _envelope(page.body) if value and _NEXT.fullmatch(key)]
            signs += ["Link"] if page.next_link else []
        if signs:
            raise SourceError(f"its {quoted(signs[0])} says that there is more, but next does not lead to it")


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


def _envelope(body: object, depth: int = 3) -> Iterator[tuple[str, Any]]:
    """The keys and values that surround a response's records."""
    for key, value in body.items() if depth and isinstance(body, dict) else ():
        yield key, value
        yield from _envelope(value, depth - 1)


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
