"""Replays listings that hold only what has changed, so that the agent decides as it would on the whole ones.

It looks for absences only among the records that are known to be missing. And the records of the first load that no
decision can touch have no rows: they are only counted in the rule's size.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ....agents.records.policy import Policy
from ....schemas.jsontext import dumps
from ....schemas.limits import MAX_EVENT_BYTES
from .log import TICK, ReplayLog
from .script import Script, ShortEnd, ShortPage


class ShortListings:
    def __init__(self, script: Script, log: ReplayLog, policy: Policy) -> None:
        self.missing: set[str] = set()
        """What the source has lost, and the target still has."""
        self.has_kept_values = False
        self._rule, self._exports, self._log = script.rule, script.exports, log
        self._bystanders = _bystanders(script, policy)
        self._uncounted = len(self._bystanders)
        self._listing, self._listed = "", set[str]()

    def page(self, page: ShortPage) -> None:
        records = [record for record in page.records if record["id"] not in self._bystanders]
        records += page.blanked if self.has_kept_values else ()
        ids = [record["id"] for record in records]
        self._listed_in(page.event["listing"]).update(ids)
        self.missing.difference_update(ids)
        # An empty page still keeps its listing from being abandoned, but an export's all come at once.
        for value in _encoded_pages(page.event, records) if records or not self._exports else ():
            self._log.append(value, page.at_ms)

    def end(self, end: ShortEnd) -> Iterator[bytes]:
        """Yields the outcomes up to and including the listing's."""
        log, listed = self._log, self._listed_in(end.event["listing"])
        # A scan also finds the rows that have changed since the last commit, so there must be none.
        log.append(TICK, end.at_ms)
        yield from log.outcomes()
        if self._uncounted:
            log.count_in(self._rule, self._uncounted)
        self.missing.update(record_id for record_id in end.lost if record_id not in self._bystanders)
        # The new ids are needed only to be matched with missing ones.
        log.store.narrow(self._rule, self.missing | listed if self.missing else ())
        log.append(dumps(end.event | {"count": len(listed)}), end.at_ms)
        yield from log.outcomes()
        log.store.narrow(self._rule, None)
        self._uncounted, self._listing = 0, ""

    def _listed_in(self, listing: str) -> set[str]:
        if listing != self._listing:
            self._listing, self._listed = listing, set()
        return self._listed


def _bystanders(script: Script, policy: Policy) -> set[str]:
    """Those that are never missing. And of many that go and come back together within the grace, all but enough to
    pass any limit: they cannot be withdrawn, so all that matters is whether they make a spike or a burst."""
    if not (script.is_short and script.first_load):
        return set()
    absences = script.source.timeline.absences.by_key
    bystanders = set(script.first_load) - script.source.timeline.blanked_fields.keys()
    cohorts: dict[tuple[tuple[int, int | None], ...], list[str]] = defaultdict(list)
    for record_id in sorted(bystanders & absences.keys()):
        cohorts[tuple((gap.from_ms, gap.until_ms) for gap in absences[record_id])].append(record_id)
    bystanders -= absences.keys()
    enough = policy.limit(len(script.source.live) + sum(map(len, absences.values()))) + 1
    for gaps, ids in cohorts.items():
        if all(until_ms is not None and until_ms - from_ms < policy.least_grace_ms for from_ms, until_ms in gaps):
            bystanders.update(ids[enough:])
    return bystanders


def _encoded_pages(event: dict[str, Any], records: list[dict[str, Any]]) -> Iterator[bytes]:
    """One, unless the records' earlier values have made it too large."""
    if len(value := dumps(event | {"records": records})) <= MAX_EVENT_BYTES or len(records) == 1:
        yield value
        return
    for half in (records[: len(records) // 2], records[len(records) // 2 :]):
        yield from _encoded_pages(event, half)
