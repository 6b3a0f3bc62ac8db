"""One read of a source, as the events of a listing."""

import threading
import uuid
from collections.abc import Generator, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain, islice
from typing import Any, Final

import msgspec

from ...schemas.jsontext import deeper_than, dumps
from ...schemas.limits import MAX_DATA_BYTES, MAX_DEPTH, MAX_EVENT_BYTES
from ...schemas.times import format_time, to_ms
from .base import Export, Row, Rows, stamp
from .errors import SourceError, check_running, quoted
from .fields import MAX_STATED_BYTES, SeenFields

Event = dict[str, Any]

PAGE_ENTRIES: Final = 2000
MAX_PROBLEMS: Final = 20
ADOPTION_PREFIX: Final = "adoption-"
"""Begins the name of a listing that a target made from its own rows, and not from the source."""

PAGE_BYTES: Final = MAX_EVENT_BYTES - 16 * 1024
# A page puts an entry's data inside an object, a list and an object.
DATA_DEPTH: Final = MAX_DEPTH - 3
_ROW_BITS = 40
_RUN_ROWS = 100
_ENTRY_OVERHEAD_BYTES = 50
_MOST_BYTES_PER_CHARACTER = len(r"\u0000")
dumps_sorted = msgspec.json.Encoder(order="sorted", decimal_format="number").encode


@dataclass
class Summary:
    """How far a read has come, and in the end how it went."""

    listing: str
    watermark: str | None = None
    as_of: datetime | None = None
    rows: int = 0
    count: int = 0
    """Distinct live ids."""
    deleted: int = 0
    """Rows that count as deleted."""
    fraction: float | None = None
    """The share that has been read, if the source's size is known."""
    is_listing: bool = True
    """False for an incremental stream, which has no start or end and gives no `listing.accepted`."""
    complete: bool = False
    problems: list[str] = field(default_factory=list)
    """Why it is not complete, each with its place."""


class Reading:
    """Iterate once, for the events. A source that fails raises nothing: the listing ends incomplete."""

    def __init__(
        self,
        rule: str,
        predicate: str,
        fields: SeenFields,
        export: AbstractContextManager[Export],
        name: str,
        stopping: threading.Event,
    ) -> None:
        self.summary = Summary(listing=f"{stamp()[1]:%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:8]}")
        self._rule, self._predicate, self._fields = rule, predicate, fields
        self._opening, self._name, self._stopping = export, name, stopping
        self._export: Export | None = None
        self._page: list[dict[str, Any]] = []
        self._page_bytes = self._bad_rows = 0
        # For each id, a hash of its first row's data, with that row's number in the low bits.
        self._seen: dict[str, int] = {}

    def __iter__(self) -> Generator[Event, None, None]:
        summary = self.summary
        try:
            with self._opening as export:
                self._export = export
                summary.is_listing = export.is_listing
                yield from self._start(export.watermark, export.as_of)
                yield from self._body(export)
        except SourceError as error:
            summary.problems.append(f"{self._name}: {error}")
        if self._bad_rows > MAX_PROBLEMS:
            summary.problems.append(f"{self._name}: {self._bad_rows - MAX_PROBLEMS:,} more bad rows are not listed")
        self._seen.clear()
        if summary.watermark is None:
            yield from self._start(f"unread {stamp()[0]}", None)
        yield from self._flush()
        summary.complete = not summary.problems
        if summary.is_listing:
            yield self._event(
                "listing.end",
                listing=summary.listing,
                count=summary.count,
                complete=summary.complete,
                fields=self._fields.stated(),
            )

    def acknowledge(self) -> None:
        """Call once every event is durable, so that an incremental source saves its position. Not for a dry run."""
        if self.summary.complete and self._export and self._export.acknowledge:
            self._export.acknowledge()

    def _start(self, watermark: str, as_of: datetime | None) -> Iterator[Event]:
        summary = self.summary
        summary.watermark, summary.as_of = watermark, as_of
        if summary.is_listing:
            stated = {"as_of": format_time(to_ms(as_of))} if as_of else {}
            yield self._event(
                "listing.start", listing=summary.listing, watermark=watermark, predicate=self._predicate, **stated
            )

    def _body(self, export: Export) -> Iterator[Event]:
        summary, rows = self.summary, export.chosen_rows(self._stopping)
        for number, row in self._left_by_runs(export, rows) if export.is_grid else rows:
            summary.rows += 1
            if summary.rows % 500 == 1:
                check_running(self._stopping)
                summary.fraction = self._fraction(export)
            try:
                if isinstance(row, SourceError):
                    raise row
                if events := self._row_events(export, number, row):
                    yield from events
            except (SourceError, UnicodeEncodeError) as error:
                cause = error if isinstance(error, SourceError) else "it holds bytes that are not text in its encoding"
                self._bad_rows += 1
                if self._bad_rows <= MAX_PROBLEMS:
                    summary.problems.append(f"{self._name}: {export.unit} {number}: {cause}")
        if export.total is not None and export.total != len(self._seen):
            raise SourceError(f"it states a total of {export.total}, but gave {len(self._seen)} distinct ids")
        summary.fraction = 1.0

    def _left_by_runs(self, export: Export, rows: Rows) -> Rows:
        """Add a file's rows to the page a run at a time, and give those of any run that needs a closer look."""
        while True:
            run = []
            try:
                for each in islice(rows, min(_RUN_ROWS, PAGE_ENTRIES - len(self._page)) or 1):
                    run.append(each)
            except Exception:
                yield from run
                raise
            if not run:
                return
            if self._add_run(export, run):
                check_running(self._stopping)
                self.summary.fraction = self._fraction(export)
            else:
                yield from run

    def _add_run(self, export: Export, run: list[tuple[int, Row | SourceError]]) -> bool:
        """A shortcut for sound, live rows with new ids, which all fit the page. For any others it changes nothing."""
        shape, rows = export.shape, [row for _, row in run if isinstance(row, dict)]
        if len(rows) < len(run) or len(self._page) == PAGE_ENTRIES or any(map(shape.is_deleted, rows)):
            return False
        try:
            ids, versions = list(map(shape.id, rows)), [shape.version(row, gone=False) for row in rows]
            texts = list(map(dumps, data := list(map(shape.data, rows))))
        except (SourceError, UnicodeEncodeError):
            return False
        numbered = zip(ids, texts, run, strict=True)
        seen = {record_id: hash((False, text)) << _ROW_BITS | each[0] for record_id, text, each in numbered}
        size = _entries_bytes(sum(map(len, texts)), sum(map(len, ids)), len(run))
        if len(seen) < len(run) or not self._seen.keys().isdisjoint(ids):
            return False
        if not self._has_room(size) or max(map(len, texts)) > MAX_DATA_BYTES:
            return False
        self._seen |= seen
        self._fields.add(dict.fromkeys(chain.from_iterable(data)), may_nest=False)
        self._page += [
            {"id": record_id, "data": raw} if version is None else {"id": record_id, "version": version, "data": raw}
            for record_id, version, raw in zip(ids, versions, map(msgspec.Raw, texts), strict=True)
        ]
        self._page_bytes += size
        self.summary.rows += len(run)
        self.summary.count += len(run)
        return True

    def _has_room(self, size_bytes: int) -> bool:
        return self._page_bytes + size_bytes <= PAGE_BYTES - MAX_STATED_BYTES

    def _row_events(self, export: Export, number: int, row: Row) -> list[Event]:
        """Mostly none, since an entry waits for its page to fill."""
        shape, summary = export.shape, self.summary
        record_id = shape.id(row)
        listed, deleted = self._belongs_in_listing(export, record_id), shape.is_deleted(row)
        # A listing leaves out a row that counts as deleted. Sent as a deletion, it would count against the limit even
        # if the target never held the record, and again after every purge.
        is_deletion = not listed if deleted else bool(export.is_deletion and export.is_deletion(row))
        version = shape.version(row, gone=deleted or is_deletion)
        entry: dict[str, Any] = {"id": record_id} if version is None else {"id": record_id, "version": version}
        if is_deletion:
            summary.deleted += 1
            self._seen[record_id] = 0
            return [*self._flush(), self._event("deletion", **entry, batch=summary.listing)]
        data = {} if deleted else shape.data(row)
        text = _encoded(data, may_nest=not export.is_grid)
        entry["data"] = msgspec.Raw(text)
        if not listed:
            summary.count += not export.is_listing and record_id not in self._seen
            self._seen[record_id] = 0
            return [*self._flush(), self._event("change", **entry)]
        digest = hash((deleted, text if export.is_grid else dumps_sorted(data)))
        if (first := self._seen.get(record_id)) is not None:
            if first >> _ROW_BITS != digest:
                earlier = f"{export.unit} {first % (1 << _ROW_BITS)}"
                raise SourceError(
                    f"the id {quoted(record_id)} is also on {earlier}, with different data; "
                    'to take one of them, set on_duplicate to "first" or "last"'
                )
            return []
        self._seen[record_id] = digest << _ROW_BITS | number
        if deleted:
            summary.deleted += 1
            return []
        size = _entries_bytes(len(text), len(record_id), 1)
        is_full = len(self._page) == PAGE_ENTRIES or not self._has_room(size)
        events = list(self._flush()) if is_full else []
        self._fields.add(data, may_nest=not export.is_grid)
        self._page.append(entry)
        self._page_bytes += size
        summary.count += 1
        return events

    def _belongs_in_listing(self, export: Export, record_id: str) -> bool:
        """Whether a row belongs in the listing. In a changelog, an id's later rows are changes or deletions."""
        return export.is_listing and not (export.is_deletion and record_id in self._seen)

    def _flush(self) -> Iterator[Event]:
        if self._page:
            page, self._page, self._page_bytes = self._page, [], 0
            yield self._event("listing.page", listing=self.summary.listing, records=page, fields=self._fields.stated())

    def _fraction(self, export: Export) -> float | None:
        if export.total:
            return min(1.0, self.summary.rows / export.total)
        return export.fraction() if export.fraction else None

    def _event(self, kind: str, **fields: Any) -> Event:
        return {"type": kind, "rule": self._rule, **fields}


def _entries_bytes(data_bytes: int, id_chars: int, count: int) -> int:
    """The most that they can take of a page."""
    return data_bytes + _MOST_BYTES_PER_CHARACTER * id_chars + _ENTRY_OVERHEAD_BYTES * count


def _encoded(data: Mapping[str, Any], *, may_nest: bool) -> bytes:
    try:
        text = dumps(data)
    except RecursionError:
        raise SourceError(f"its data nests deeper than {DATA_DEPTH}") from None
    if len(text) > MAX_DATA_BYTES:
        raise SourceError(f"its data is {len(text)} bytes; the limit is {MAX_DATA_BYTES}")
    if may_nest and deeper_than(text, DATA_DEPTH):
        raise SourceError(f"its data nests deeper than {DATA_DEPTH}")
    return text
