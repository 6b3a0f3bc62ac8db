"""A rule and its open stops, from the counts that the agent keeps."""

from itertools import islice
from typing import Final

from ....schemas.rule_outcomes import RuleState
from ....schemas.times import from_ms
from ....tables.header import read_header
from ....tables.store import Store
from ..counts import rule_state
from ..state import Listing, OpenRepair, Rule
from .models import Bucket, Evidence, Hold, ListingView, RepairView, RuleView, StopView
from .snapshot import Missing, RuleSnapshot, observed

EVIDENCE_SAMPLE: Final = 200


def rule(store: Store, name: str, now_ms: int = 0) -> RuleView:
    """An idle partition's clock stands still, so `now_ms` is used if later, and old withdrawals stop counting."""
    return _rule_view(RuleSnapshot(store, name).rule, max(now_ms, read_header(store).clock_ms))


def stop(store: Store, name: str, stop_id: int, now_ms: int = 0) -> StopView:
    """Raises `Missing` if it is not open: the tables keep nothing of a stop that has ended."""
    snapshot = RuleSnapshot(store, name)
    view = _rule_view(snapshot.rule, max(now_ms, read_header(store).clock_ms))
    for opened in view.stops:
        if opened.stop_id == stop_id:
            hold = _hold(snapshot, stop_id, view.recent) if opened.kind == "breaker" else None
            return StopView(**dict(opened), rule=name, state=view.state, counts=view.counts, hold=hold)
    raise Missing(f"the rule {name!r} has no open stop {stop_id}")


def _rule_view(stored: Rule, now_ms: int) -> RuleView:
    state = RuleState.model_validate(rule_state(stored, now_ms), strict=False)
    return RuleView(
        rule=stored.name,
        at=from_ms(now_ms),
        seq=stored.rule_seq,
        state=state.state,
        settings=state.settings,
        counts=state.counts,
        stops=state.stops,
        target=state.target,
        source=state.source,
        release=state.release,
        warnings=state.warnings,
        recent=[
            Bucket(first_at=from_ms(first_ms), last_at=from_ms(last_ms), count=count)
            for first_ms, last_ms, count in stored.recent
            if last_ms + stored.policy.window_ms > now_ms
        ],
        open_listing=None if stored.listing is None else _listing(stored.listing),
        last_listing=None if stored.accepted is None else _listing(stored.accepted),
        repair=None if stored.repair is None else _repair(stored.repair),
    )


def _hold(snapshot: RuleSnapshot, stop_id: int, recent: list[Bucket]) -> Hold:
    stored, hold = snapshot.rule, snapshot.hold(stop_id)
    assert hold.finding is not None and hold.counted is not None
    evidence = _evidence(snapshot)
    return Hold(
        still_waiting=hold.counted.waiting,
        no_longer_waiting=hold.finding["waiting"] - hold.counted.waiting,
        arrived_since=stored.waiting - hold.counted.waiting,
        held=stored.held,
        recent=recent,
        evidence=evidence,
        sampled=sum(group.records for group in evidence),
    )


def _evidence(snapshot: RuleSnapshot) -> list[Evidence]:
    """The oldest held deletions, grouped by what they cite, the commonest first."""
    stored = snapshot.rule
    groups: dict[object, Evidence] = {}
    waiting = snapshot.tables.waiting.scan(stored.name, after=(stored.name, stored.waiting_after))
    for (_, number), deletion in islice(waiting, EVIDENCE_SAMPLE):
        if number > stored.held_through or snapshot.is_full():
            break
        key = deletion.cause, deletion.batch, *((seen.predicate, seen.listing) for seen in deletion.observations)
        if key not in groups:
            observations = [observed(seen) for seen in deletion.observations]
            groups[key] = Evidence(cause=deletion.cause, batch=deletion.batch, observations=observations, records=0)
        groups[key].records += 1
    return sorted(groups.values(), key=lambda group: -group.records)


def _listing(listing: Listing) -> ListingView:
    return ListingView(
        listing=listing.name,
        watermark=listing.watermark,
        predicate=listing.predicate,
        as_of=from_ms(listing.as_of_ms),
        started_at=from_ms(listing.started_ms),
        ended_at=from_ms(listing.ended_ms) if listing.ended_ms else None,
        received=listing.received,
        cleared=listing.cleared,
    )


def _repair(repair: OpenRepair) -> RepairView:
    return RepairView(
        opened_at=from_ms(repair.opened_ms),
        awaiting="listing" if repair.predicate is None else "checks",
        expected_count=repair.expected_count,
        left=repair.left,
        restored=repair.restored,
        absent=repair.absent,
    )
