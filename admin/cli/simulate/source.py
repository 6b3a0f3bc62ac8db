"""The source as it stands if every event is believed."""

from typing import Any, NamedTuple

from msgspec import Raw

from ....agents.records.headings import Shown
from ....schemas import record_events as events
from ....schemas.jsontext import NULL, as_raw, is_blank, loads_outcome
from .history import Entry, Page
from .timeline import Gap, Timeline, Turn

_NO_FIELDS: frozenset[str] = frozenset()


class News(NamedTuple):
    """An entry, and how its record stood before."""

    entry: Entry
    was_live: bool
    filled: frozenset[str]


class SourceState:
    """It writes each loss and return, of a record or a value, to its `timeline`."""

    def __init__(self) -> None:
        self.timeline = Timeline()
        self.live: dict[str, int] = {}
        """Each id, with a hash of its last entry in a listing."""
        self.filled: dict[str, frozenset[str]] = {}
        """The fields in which each record has a value."""
        self.listings = 0
        """Only those that were whole."""
        self.strangers = 0
        """Deletions of records that the history had never shown."""
        self._listed: set[str] = set()
        self._changed: set[str] = set()
        """Since the open listing started, so that it says nothing of them."""
        self._versions: dict[str, int] = {}
        self._tables: dict[str, str] = {}
        self._field_sets: dict[frozenset[str], frozenset[str]] = {}

    def observe(self, event: Any, at_ms: int) -> bool:
        """For all but a listing's pages and end. True if the event is stale, or only changes a live record's data."""
        if event.type in ("change", "deletion") and not self._is_latest(event.id, event.version):
            return True
        match event.type:
            case "change":
                table = self._tables.get(event.id)
                is_idle = event.id in self.live and event.table in (None, table)
                self._changed.add(event.id)
                self._show(event.id, 0, as_raw(event.data), at_ms)
                if event.table is not None:
                    self._tables[event.id] = event.table
                return is_idle
            case "deletion" if event.move:
                self.live.pop(event.id, None)
            case "deletion" if not self.timeline.absences.is_open(event.id) and not event.trailer:
                self.strangers += event.id not in self.live
                self._lose([event.id], at_ms)
            case "truncate":
                self._lose(self._truncated(event.table), at_ms)
            case "listing.start":
                self._listed, self._changed = set(), set()
        return False

    def observe_page(self, page: Page, at_ms: int) -> list[News]:
        """The entries that differ from the last listing's."""
        live, news = self.live, []
        shown = None if page.fields is None else Shown(page.fields)
        self._listed.update([entry[0] for entry in page.entries])
        for entry in page.entries:
            record_id, version, data = entry
            if live.get(record_id) != (digest := hash((version, bytes(data)))):
                news.append(News(entry, record_id in live, self.filled.get(record_id, _NO_FIELDS)))
                self._show(record_id, digest, data, at_ms, shown)
        return news

    def observe_end(self, end: events.ListingEnd, at_ms: int) -> list[str] | None:
        """The records that are newly missing, or None if the listing proves nothing."""
        if not end.complete or end.count != len(self._listed):
            return None
        self.listings += 1
        self._lose(lost := sorted(self.live.keys() - self._listed - self._changed), at_ms, ends_listing=True)
        return lost

    def _is_latest(self, record_id: str, version: int | None) -> bool:
        if version is None:
            return True
        self._versions[record_id] = max(version, self._versions.get(record_id, version))
        return self._versions[record_id] == version

    def _truncated(self, table: str | None) -> list[str]:
        """As in the ledger, a record of no known table is taken for this table's unless there is a sign of another."""
        if table is None or set(self._tables.values()) <= {table}:
            return list(self.live)
        return [record_id for record_id in self.live if self._tables.get(record_id) == table]

    def _show(self, record_id: str, digest: int, data: Raw, at_ms: int, shown: Shown | None = None) -> None:
        self.live[record_id] = digest
        if self.timeline.absences.close(record_id, at_ms):
            self.timeline.turns.append(Turn(at_ms, [], [record_id], len(self.live)))
        if data != NULL:
            self._note_values(record_id, data, at_ms, shown)

    def _note_values(self, record_id: str, data: Raw, at_ms: int, shown: Shown | None) -> None:
        timeline, before = self.timeline, self.filled.get(record_id, _NO_FIELDS)
        filled = frozenset([name for name, value in loads_outcome(bytes(data)).items() if not is_blank(value)])
        if filled == before:
            return
        for name in before - filled:
            if shown is not None and shown.lacks([name]):
                filled |= {name}  # A heading that has gone keeps its values.
            else:
                timeline.blanks.open((record_id, name), Gap(at_ms))
                timeline.blanked_fields.setdefault(record_id, set()).add(name)
        for name in filled.intersection(timeline.blanked_fields.get(record_id, ())):
            timeline.blanks.close((record_id, name), at_ms)
        self.filled[record_id] = self._field_sets.setdefault(filled, filled)

    def _lose(self, record_ids: list[str], at_ms: int, *, ends_listing: bool = False) -> None:
        known = len(self.live)
        for record_id in record_ids:
            self.live.pop(record_id, None)
            self.timeline.absences.open(record_id, Gap(at_ms, known))
        self.timeline.turns.append(Turn(at_ms, record_ids, [], len(self.live), ends_listing))
