"""A history, read once and kept in a temporary file so that it can be replayed under many settings."""

import pickle
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

from ....schemas.catalog import Tick
from ....schemas.commands import Command
from ....schemas.record_events import ListingEnd, ListingStart
from ....schemas.times import to_ms
from .history import Entry, Page, Timed
from .source import News, SourceState
from .timeline import WEEK_MS

_STEPS_AT_ONCE = 2000


class WholeEvent(NamedTuple):
    at_ms: int
    value: bytes
    command: str | None = None
    """Its type, if it is one."""
    idle_id: str | None = None
    """The record of an event that is stale, or that only changes the data of a live one."""


class ShortPage(NamedTuple):
    """The entries that differ from the last listing's."""

    at_ms: int
    event: dict[str, Any]
    records: list[dict[str, Any]]
    blanked: list[dict[str, Any]]
    """Unchanged entries that lately had a value blanked. A blanking that was kept begins again when it is listed."""


class ShortEnd(NamedTuple):
    at_ms: int
    event: dict[str, Any]
    lost: list[str]


Step = WholeEvent | ShortPage | ShortEnd


class Script:
    def __init__(self, spool: IO[bytes], refresh_ms: int, *, exports: bool) -> None:
        """`exports` is whether the history is read from a folder of exports."""
        self.source, self.exports = SourceState(), exports
        self.rule = ""
        self.first_ms = self.events = 0
        self.listing_times: list[int] = []
        self.has_listings = False
        self.is_short = True
        """Listings are cut short for as long as the history holds nothing else, and each is newer than the last."""
        self.first_load: list[str] | None = None
        """The ids that the source had at the end of its first listing."""
        self._spool, self._refresh_ms, self._size = spool, refresh_ms, 0
        self._open: tuple[str, int] | None = None
        """The open listing's name, and when it was last heard of."""
        self._as_of_ms = 0
        self._blanked_ms: dict[str, int] = {}
        """When each record that has had a value blanked last changed."""

    def record(self, history: Iterable[Timed]) -> None:
        steps: list[Step] = []
        for event, value, at_ms in history:
            self.source.timeline.last_ms = at_ms
            if isinstance(event, Tick):
                continue
            self.rule, self.first_ms, self.events = event.rule, self.first_ms or at_ms, self.events + 1
            steps.append(self._step(event, value, at_ms))
            if len(steps) == _STEPS_AT_ONCE or isinstance(event, Page):
                pickle.dump(steps, self._spool)
                steps = []
        pickle.dump(steps, self._spool)
        self._size = self._spool.tell()

    def play(self) -> Iterator[tuple[list[Step], float]]:
        """Some steps at a time, with the share that is then done."""
        self._spool.seek(0)
        while self._spool.tell() < self._size:
            yield pickle.load(self._spool), self._spool.tell() / self._size

    def _step(self, event: Any, value: bytes, at_ms: int) -> Step:
        if isinstance(event, Page | ListingEnd):
            if self._open is None or self._open[0] != event.listing or at_ms - self._open[1] >= self._refresh_ms:
                return WholeEvent(at_ms, value)  # The agent ignores it too.
            self._open = (event.listing, at_ms) if isinstance(event, Page) else None
            return self._page(event, value, at_ms) if isinstance(event, Page) else self._end(event, value, at_ms)
        is_idle = self.source.observe(event, at_ms)
        if isinstance(event, ListingStart):
            as_of_ms = to_ms(event.as_of) if event.as_of else at_ms
            self.is_short &= as_of_ms >= self._as_of_ms
            self._open, self._as_of_ms, self.has_listings = (event.listing, at_ms), as_of_ms, True
        else:
            self.is_short = False
        return WholeEvent(
            at_ms, value, event.type if isinstance(event, Command) else None, event.id if is_idle else None
        )

    def _page(self, page: Page, value: bytes, at_ms: int) -> Step:
        news = self.source.observe_page(page, at_ms)
        if not self.is_short:
            return WholeEvent(at_ms, value)
        records = [record for each in news for record in self._records(each, at_ms)]
        changed, since_ms = {each.entry[0] for each in news}, at_ms - 2 * WEEK_MS
        lately = (entry for entry in page.entries if self._blanked_ms.get(entry[0], 0) > since_ms)
        blanked = [self._record(entry) for entry in lately if entry[0] not in changed]
        event = {"type": "listing.page", "rule": page.rule, "listing": page.listing}
        return ShortPage(at_ms, event if self.exports else event | {"fields": page.fields}, records, blanked)

    def _records(self, news: News, at_ms: int) -> Iterator[dict[str, Any]]:
        """An export's data is left out until one of the record's values is blanked, and is then given first."""
        record_id = news.entry[0]
        if record_id not in self.source.timeline.blanked_fields:
            if not (self.exports and news.was_live):
                yield {"id": record_id} if self.exports else self._record(news.entry)
            return
        if self.exports and record_id not in self._blanked_ms:
            yield _filled(record_id, news.filled)
        self._blanked_ms[record_id] = at_ms
        yield self._record(news.entry)

    def _record(self, entry: Entry) -> dict[str, Any]:
        record_id, version, data = entry
        if self.exports:
            return _filled(record_id, self.source.filled[record_id])
        return {"id": record_id, "version": version, "data": data}

    def _end(self, end: ListingEnd, value: bytes, at_ms: int) -> Step:
        if self.first_load is None:
            self.first_load = list(self.source.live)
        if (lost := self.source.observe_end(end, at_ms)) is not None:
            self.listing_times.append(at_ms)
        if not self.is_short:
            return WholeEvent(at_ms, value)
        return ShortEnd(at_ms, end.model_dump() | {"complete": lost is not None}, lost or [])


def _filled(record_id: str, fields: frozenset[str]) -> dict[str, Any]:
    """No deletion depends on what a value is, only on whether there is one."""
    return {"id": record_id, "data": dict.fromkeys(sorted(fields), 1)}
