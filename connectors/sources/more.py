"""The signs by which a response says that there are more records than have been read.

A name is recognised only if it consists wholly of paging's words, so `nextRecordsUrl` is a sign, and `next_invoice` or
`nextSyncToken` is not.
"""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from enum import Enum, auto
from typing import Any, NamedTuple

from .fetch import Page
from .shape import MISSING, pick

_THINGS = "(?:record|result|item|row|element|object|resource|value|hit|doc|document)s?|entry|entries|data|matches"
_FILLERS = (
    "x|wp|ms|odata|has|have|is|are|was|there|of|in|at|to|the|available|exists?|collection|set|list|stream|"
    "page|pages|paging|pagination|batch|chunk|link|url|uri|href|path|cursor|token|offset|marker|key|id|start|"
    "starting|index|position|number|num|no|params|query|search"
)
_COUNTING = "x|wp|odata|pagination|count|size|number|num|nb|of|available|found|matching|matched|filtered|all"
_OTHER_MATTERS = re.compile("rate.?limit|^rate$|quota|usage|credits|_shards|aggregations|facet", re.IGNORECASE)
_LONGEST_NAME = 48
_HEADER = "header:"

_Field = tuple[str, str, Any, bool]


class _Says(Enum):
    MORE = auto()
    """A flag, or a number of records that remain."""
    NO_MORE = auto()
    DONE = auto()
    """Weaker than `NO_MORE`, since it may be said of something else."""
    NEXT = auto()
    """A link or token that is named for the next page."""
    CURSOR = auto()
    """A token that may just as well mark the end."""
    TOTAL = auto()
    PAGES = auto()


class _Sign(NamedTuple):
    path: str
    says: _Says
    value: Any


class MoreSigns:
    """Watches the pages of one read."""

    def __init__(self, first: Page, records: str | None, next_path: str | None, ignored: Sequence[str]) -> None:
        self._records, self._next_path = records, next_path
        self._ignored = {path.lower() for path in ignored}
        own = _squashed((records or "").rpartition(".")[2]).removesuffix("s")
        things = f"{_THINGS}|{own}s?" if own else _THINGS

        def named(words: str, fillers: str = f"{_FILLERS}|{things}") -> re.Pattern[str]:
            return re.compile(f"(?:{fillers})*(?:{words})(?:{fillers})*")

        self._more = named("more|next")
        self._cut = named("truncated|incomplete|partial|timedout|exceeded(?:transfer)?limit|limitexceeded")
        self._done = named("done|last|final|end|eof|completed?|finished")
        self._remaining = named("remaining", f"{_COUNTING}|{things}|pages")
        self._next = named("next|continuation|continue|resumption|lastevaluated")
        self._cursor = named("(?:end|after)?cursor|after|offset|marker|bookmark|scroll|pag(?:e|ing|ination)token")
        self._total = named("total|count|found|nbhits|(?:num|numberof)(?:" + things + ")", f"{_COUNTING}|{things}")
        self._pages = named("pages|pagecount|pagetotal|totalpage|lastpage|maxpage", _COUNTING + "|total")
        self._first = list(self._signs(first))

    def find(self, page: Page, pages: int, count: int, *, links: bool, totals: bool) -> str | None:
        """The path of a sign in what seems the last page, after `pages` pages with `count` records."""
        signs = list(self._signs(page))
        if more := next((sign.path for sign in signs if sign.says is _Says.MORE), None):
            return more
        # Records come and go during a read, so a total counts only if it is too high both at the start and at the end.
        stated = [sign for sign in self._first + signs if sign.says in (_Says.TOTAL, _Says.PAGES)]
        reached = {sign.path for sign in stated if sign.value <= (count if sign.says is _Says.TOTAL else pages)}
        if totals and (above := next((sign.path for sign in stated if sign.path not in reached), None)):
            return above
        said = {sign.says for sign in signs}
        if not links or _Says.NO_MORE in said:
            return None
        counted_all = any(sign.path in reached and "total" in sign.path.lower() for sign in stated)
        # If the client counts its way to an empty page, the total is better evidence than a link that is always there.
        if counted_all and pages > 1:
            return None
        for path, says, value in signs:
            if says is _Says.NEXT and not (counted_all and _whole(value) == count):
                return path
            if says is _Says.CURSOR and pages == 1 and not counted_all and _Says.DONE not in said:
                return path
        return None

    def _signs(self, page: Page) -> Iterator[_Sign]:
        if "*" in self._ignored:
            return
        headers: list[_Field] = [(_HEADER + name, name, value, True) for name, value in page.headers.items()]
        headers.append((f"{_HEADER}link", "next", page.next_link, True))
        headers.append((f"{_HEADER}content-range", "total", page.headers.get("Content-Range", "").split("/")[-1], True))
        records = pick(page.body, self._records) if self._records else page.body
        mistyped = self._next_path is not None and pick(page.body, self._next_path) is MISSING
        for path, key, value, counts in [*_envelope(page.body, records), *headers]:
            if path.lower() in self._ignored or len(name := _squashed(key)) > _LONGEST_NAME:
                continue
            says = self._meaning(name, value)
            if says in (None, _Says.CURSOR) and mistyped and _is_set(value) and self._resembles_next(name):
                says = _Says.NEXT
            if says in (_Says.TOTAL, _Says.PAGES):
                # `count` can be the page size that was asked for.
                if counts and page.url.params.get(key) != str(value):
                    yield _Sign(path, says, _whole(value))
            elif says and not (says is _Says.CURSOR and value in page.url.params.values()):
                yield _Sign(path, says, value)

    def _meaning(self, name: str, value: object) -> _Says | None:
        flag, number = _flag(value), _whole(value)
        if number is not None:
            if self._total.fullmatch(name):
                return _Says.TOTAL
            if self._pages.fullmatch(name):
                return _Says.PAGES
            if self._remaining.fullmatch(name):
                return _Says.MORE if number else None
        if flag is not None:
            if self._more.fullmatch(name) and (number is None or "has" in name or "more" in name):
                return _Says.MORE if flag else _Says.NO_MORE
            if self._cut.fullmatch(name):
                return _Says.MORE if flag else None
            if self._done.fullmatch(name) and (number is None or name.startswith("is")):
                return _Says.DONE if flag else _Says.MORE
        if not _is_set(value):
            return None
        if self._next.fullmatch(name) or self._more.fullmatch(name):
            return _Says.NEXT
        return _Says.CURSOR if isinstance(value, str) and number is None and self._cursor.fullmatch(name) else None

    def _resembles_next(self, name: str) -> bool:
        wanted = _squashed((self._next_path or "").rpartition(".")[2])
        return SequenceMatcher(None, name, wanted).ratio() >= 0.85


def says_no_more(page: Page, records: str | None) -> bool:
    """Whether the page has flags such as `has_more`, and all are false."""
    flags = [
        _flag(value)
        for _, key, value, _ in _envelope(page.body, pick(page.body, records) if records else page.body)
        if re.fullmatch("hasmore|hasnext(page)?|more", _squashed(key))
    ]
    return bool(flags) and all(flag is False for flag in flags)


def _flag(value: object) -> bool | None:
    spellings = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
    return spellings.get(str(value).lower()) if isinstance(value, int | str) else None


def _envelope(body: object, records: object) -> Iterator[_Field]:
    """The path, key and value of all that surrounds the records, and whether a number there may count the records.

    It does not inside a list, or an object with an id: those are about something else, such as facets or the owner.
    """
    stack: list[tuple[str, object, bool]] = [("", body, True)]
    while stack:
        prefix, node, counts = stack.pop()
        if node is records:
            continue
        if isinstance(node, list):
            # Objects with ids are records of another kind, sent along with these.
            stack += [(prefix, item, False) for item in node if isinstance(item, dict) and "id" not in item]
        elif isinstance(node, dict):
            if (relation := node.get("rel") or node.get("relation")) == "next":
                yield f"{prefix}next", relation, node.get("href") or node.get("url") or node.get("uri"), False
            holds_records = any(value is records for value in node.values())
            counts = counts and (holds_records or not prefix or "id" not in node)
            for key, value in node.items():
                if value is not records:
                    # Elasticsearch writes `"total": {"value": 250}`.
                    plain = value.get("value", value) if isinstance(value, dict) else value
                    yield prefix + key, key, plain, counts
                    if not _OTHER_MATTERS.search(key):
                        stack.append((f"{prefix}{key}.", value, counts))


def _squashed(key: str) -> str:
    return re.sub("[^a-z0-9]", "", key.lower())


def _whole(value: object) -> int | None:
    text = str(value) if isinstance(value, int | str) else ""
    return int(text) if re.fullmatch("[0-9]{1,18}", text) else None


def _is_set(value: object) -> bool:
    """APIs write "no next page" as null, false, 0, -1, an empty text, or an object that holds only such values."""
    if isinstance(value, dict | list):
        inner = value.values() if isinstance(value, dict) else value
        return any(each if isinstance(each, dict | list) else _is_set(each) for each in inner)
    return str(value).strip().lower() not in ("", "none", "null", "false", "0", "-1")
