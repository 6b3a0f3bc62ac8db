"""The outcomes expected for one rule's events, for the part of the manual that the load uses."""

import heapq
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Terms:
    """A rule's settings. Its limit is a fixed number, and its window outlasts the run."""

    limit: int
    deletion_delay_ms: int
    refresh_ms: int = 86_400_000


@dataclass(eq=False)
class _Mark:
    at_ms: int
    confirmed: bool = False


@dataclass
class _Listing:
    name: str
    heard_ms: int
    ids: set[str]
    cleared: int = 0


class RuleModel:
    def __init__(self, rule: str, terms: Terms, releases: Mapping[int, int]) -> None:
        """`releases` has the count for each hold that was released. No event may come while a hold is open."""
        self.owed: list[tuple[str, Json]] = []
        self._rule, self._terms, self._releases = rule, terms, releases
        self._now = self._recent = self._holds = 0
        self._timers: list[tuple[int, int, Callable[[], None]]] = []
        self._order = count()
        self._data: dict[str, Any] = {}
        self._versions: dict[str, int] = {}
        self._waiting: dict[str, tuple[int, str]] = {}
        self._withdrawn: set[str] = set()
        self._marks: dict[str, _Mark] = {}
        self._listing: _Listing | None = None

    def apply(self, event: Json, time_ms: int) -> None:
        self.advance(time_ms)
        self._now = time_ms
        match event["type"]:
            case "change" if self._is_fresh(event):
                self._show(event["id"], event["data"])
            case "deletion" if self._is_fresh(event):
                self._delete(event["id"], "deletion")
            case "truncate":
                for record_id in self._live():
                    self._delete(record_id, "deletion")
            case "listing.start":
                self._listing = _Listing(event["listing"], time_ms, set())
                self._after(self._terms.refresh_ms, self._abandon)
            case "listing.page" | "listing.end" if self._listing is None:
                self._expect("ignored", None, reason="not_open")
            case "listing.page" if self._listing:
                self._page(self._listing, event["records"])
            case "listing.end" if self._listing:
                self._accept(self._listing)

    def advance(self, time_ms: float = math.inf) -> None:
        while self._timers and self._timers[0][0] <= time_ms:
            self._now, _, fire = heapq.heappop(self._timers)
            fire()

    def _is_fresh(self, event: Json) -> bool:
        if event["version"] < self._versions.get(event["id"], 0):
            self._expect("ignored", event["id"], reason="stale")
            return False
        self._versions[event["id"]] = event["version"]
        return True

    def _live(self) -> list[str]:
        return sorted(self._data.keys() - self._waiting.keys() - self._withdrawn)

    def _show(self, record_id: str, data: Json) -> None:
        if self._waiting.pop(record_id, None):
            self._expect("kept", record_id)
        if record_id in self._withdrawn:
            self._withdrawn.remove(record_id)
            self._expect("restored", record_id, data=data)
        elif data != self._data.get(record_id):
            self._expect("updated" if record_id in self._data else "created", record_id, data=data)
        self._data[record_id] = data

    def _delete(self, record_id: str, cause: str) -> None:
        self._data.setdefault(record_id, None)
        if record_id not in self._waiting and record_id not in self._withdrawn:
            self._waiting[record_id] = self._now + self._terms.deletion_delay_ms, cause
            self._after(self._terms.deletion_delay_ms, self._look)

    def _look(self) -> None:
        due = [record_id for record_id, (due_ms, _) in self._waiting.items() if due_ms <= self._now]
        if due and len(self._waiting) > self._terms.limit - self._recent:
            self._trip()
            return
        for record_id in due:
            self._recent += 1
            self._withdrawn.add(record_id)
            self._expect("withdrawn", record_id, cause=self._waiting.pop(record_id)[1])

    def _trip(self) -> None:
        self._holds += 1
        held, self._waiting, stop_id = self._waiting, {}, self._holds
        self._expect_rule_outcome("stop.opened", stop_id=stop_id, waiting=len(held))
        for record_id in held:
            self._expect("held", record_id, stop_id=stop_id)
        if self._releases.get(stop_id) == len(held):
            self._expect_rule_outcome("applied", action="release")
            self._expect_rule_outcome("stop.ended", stop_id=stop_id, reason="released")
            self._expect_rule_outcome("result", action="release", effect={"withdrawn": len(held)})
            self._recent = 0
            self._withdrawn |= held.keys()
            for record_id, (_, cause) in held.items():
                # A command has no fixed place among events, so its effects have no fixed time.
                self._expect("withdrawn", record_id, cause=cause, stop_id=stop_id, at_ms=None)

    def _page(self, listing: _Listing, entries: list[Json]) -> None:
        listing.heard_ms = self._now
        self._after(self._terms.refresh_ms, self._abandon)
        for entry in entries:
            listing.ids.add(entry["id"])
            if self._marks.pop(entry["id"], None):
                listing.cleared += 1
                self._expect("cleared", entry["id"], reason="listed")
            self._show(entry["id"], entry["data"])

    def _abandon(self) -> None:
        if self._listing and self._now >= self._listing.heard_ms + self._terms.refresh_ms:
            self._expect_rule_outcome("listing.rejected", listing=self._listing.name, reason="abandoned")
            self._listing = None

    def _accept(self, listing: _Listing) -> None:
        self._listing, marked, confirmed, grace_ms = None, 0, 0, 2 * self._terms.refresh_ms
        for record_id in self._live():
            if record_id in listing.ids:
                continue
            if mark := self._marks.get(record_id):
                confirmed += not mark.confirmed
                mark.confirmed = True
            else:
                marked += 1
                self._marks[record_id] = _Mark(self._now)
                self._expect("marked", record_id)
        counts = {"count": len(listing.ids), "marked": marked, "confirmed": confirmed, "cleared": listing.cleared}
        self._expect_rule_outcome("listing.accepted", listing=listing.name, **counts)
        self._after(grace_ms, self._execute_marks)
        self._execute_marks()
        if stale := sum(self._now - mark.at_ms >= 2 * grace_ms for mark in self._marks.values()):
            self._expect_rule_outcome("alert", listing=listing.name, count=stale)

    def _execute_marks(self) -> None:
        for record_id, mark in list(self._marks.items()):
            if mark.confirmed and self._now >= mark.at_ms + 2 * self._terms.refresh_ms:
                del self._marks[record_id]
                self._delete(record_id, "absence")

    def _after(self, delay_ms: int, fire: Callable[[], None]) -> None:
        heapq.heappush(self._timers, (self._now + delay_ms, next(self._order), fire))

    def _expect(self, kind: str, record_id: str | None, **fields: Any) -> None:
        outcome = {"type": kind, "rule": self._rule, "id": record_id, "at_ms": self._now}
        self.owed.append(("record-outcomes", outcome | fields))

    def _expect_rule_outcome(self, kind: str, **fields: Any) -> None:
        self.owed.append(("rule-outcomes", {"type": kind, "rule": self._rule, **fields}))
