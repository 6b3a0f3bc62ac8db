"""A hold: how it stands, why its records are to go, and what has become of them."""

from collections import Counter
from itertools import islice, takewhile
from typing import Final, cast

from ....schemas.record_outcomes import Cause
from ....schemas.times import from_ms
from .. import counts
from ..growth import DAY_MS, DAYS_KEPT
from ..state import Day, Deletion, HoldRecord
from .explanation import explain_hold
from .models import Bucket, DayView, DecisionView, Evidence, Hold, Settlement
from .snapshot import RuleSnapshot, observed

MAX_GROUPS: Final = 200
_OLDEST_READ = 200
_MAX_DECISIONS = 200

_Group = tuple[str, ...]
"""A cause, a batch and a listing."""


def open_hold(snapshot: RuleSnapshot, stop_id: int, recent: list[Bucket], now_ms: int) -> Hold:
    rule, stop = snapshot.rule, snapshot.hold(stop_id)
    assert stop.finding is not None and stop.counted is not None
    # A hold that an older release opened has no counts by group until its next deletion falls due.
    exact = rule.grouped_through >= rule.held_through
    evidence = _evidence(snapshot, exact)
    covered = sum(group.records for group in evidence)
    causes: Counter[str] = Counter()
    for group in evidence:
        causes[group.cause] += group.records
    return Hold(
        still_waiting=stop.counted.waiting,
        blankings=stop.counted.blankings,
        no_longer_waiting=stop.finding["waiting"] - stop.counted.waiting,
        arrived_since=rule.waiting - stop.counted.waiting,
        held=rule.held,
        fits=counts.excess(rule, now_ms) is None,
        recent=recent,
        evidence=evidence,
        sampled=covered,
        exact=exact,
        causes=dict(causes) if covered == rule.held else None,
        explanation=explain_hold(snapshot, stop_id),
    )


def _evidence(snapshot: RuleSnapshot, exact: bool) -> list[Evidence]:
    name, tables = snapshot.rule.name, snapshot.tables
    sizes: dict[_Group, int] = {}
    for key, _ in islice(tables.largest_groups.scan(name), MAX_GROUPS if exact else 0):
        sizes[key[2:]] = tables.held_groups[name, key[2], key[3], key[4]]
    oldest = _oldest_held(snapshot) if not exact or any(listing for _, _, listing in sizes) else []
    if not exact:
        sizes = Counter(map(_group_of, oldest))
    seen = {_group_of(deletion): deletion.observations[:1] for deletion in oldest}
    return [
        Evidence(
            cause=cast(Cause, group[0]),
            batch=group[1] or None,
            listing=group[2] or None,
            observations=list(map(observed, seen.get(group, ()))),
            records=size,
        )
        for group, size in sorted(sizes.items(), key=lambda pair: -pair[1])
    ]


def _oldest_held(snapshot: RuleSnapshot) -> list[Deletion]:
    rule = snapshot.rule
    waiting = snapshot.tables.waiting.scan(rule.name, after=(rule.name, rule.waiting_after))
    held = islice(waiting, min(rule.held, _OLDEST_READ))
    return [deletion for _, deletion in takewhile(lambda _: not snapshot.is_full(), held)]


def _group_of(deletion: Deletion) -> _Group:
    return deletion.cause, deletion.batch or "", deletion.first_listing or ""


def settlement(snapshot: RuleSnapshot, hold: HoldRecord) -> Settlement:
    rule, stop = snapshot.rule, snapshot.rule.stops.get("breaker")
    if hold.reason is not None:
        still_to_go = rule.held if rule.last_hold == hold.stop_id else 0
    else:
        still_to_go = stop.releasing.left if stop and stop.releasing else 0
    decisions = [
        DecisionView(at=from_ms(each.at_ms), action=each.action, actor=each.actor, note=each.note, **each.counts)
        for _, each in islice(snapshot.tables.decisions.scan(rule.name, hold.stop_id), _MAX_DECISIONS + 1)
    ]
    return Settlement(
        **hold.counts,
        unapproved=hold.unapproved,
        untold=hold.untold,
        carried_over=hold.carried_over,
        still_to_go=still_to_go,
        restorable=hold.restorable,
        restored=hold.restored,
        decisions=decisions[:_MAX_DECISIONS],
        more_decisions=len(decisions) > _MAX_DECISIONS,
    )


def days(snapshot: RuleSnapshot, now_ms: int) -> list[DayView]:
    """A quiet day has no row, and has the size of the day before."""
    rule, today = snapshot.rule, now_ms // DAY_MS
    stored = {key[1]: day for key, day in snapshot.tables.days.scan(rule.name)}
    if rule.today.number:
        stored[rule.today.number] = Day(rule.today.number, rule.today.deletions, rule.today.withdrawn, rule.known)
    first = today - DAYS_KEPT + 1
    size = next((stored[number].size for number in sorted(stored, reverse=True) if number < first), None)
    found = []
    for number in range(first, today + 1):
        if day := stored.get(number):
            size = day.size
        if size is not None:
            deletions, withdrawn = (day.deletions, day.withdrawn) if day else (0, 0)
            found.append(DayView(at=from_ms(number * DAY_MS), size=size, deletions=deletions, withdrawn=withdrawn))
    return found
