"""A rule and its stops, from the counts that the agent keeps."""

from itertools import islice

from ....schemas.field_names import loose_name
from ....schemas.jsontext import NULL, read_fields
from ....schemas.rule_outcomes import Finding
from ....schemas.rule_states import OpenStop, RuleState
from ....schemas.times import from_ms
from ....tables.header import read_header
from ....tables.store import Store
from ..state import Listing, OpenRepair, Rule
from ..summary import rule_state
from . import holds
from .models import Bucket, ListingView, RepairView, RuleView, StopEnd, StopView
from .snapshot import Missing, RuleSnapshot

_EXAMINED_FOR_GUARDS = 1000


def rule(store: Store, name: str, now_ms: int = 0) -> RuleView:
    """An idle partition's clock stands still, so `now_ms` is used if later, and old withdrawals stop counting."""
    snapshot = RuleSnapshot(store, name)
    view = _rule_view(snapshot.rule, max(now_ms, read_header(store).clock_ms))
    view.unmatched_guard_fields = _unmatched_guard_fields(snapshot)
    return view


def stop(store: Store, name: str, stop_id: int, now_ms: int = 0) -> StopView:
    """Raises `Missing` unless it is open, or is a hold that is still on record."""
    snapshot, now_ms = RuleSnapshot(store, name), max(now_ms, read_header(store).clock_ms)
    view, record = _rule_view(snapshot.rule, now_ms), snapshot.tables.holds.get((name, stop_id))
    opened, ended = next((each for each in view.stops if each.stop_id == stop_id), None), None
    if opened is None:
        if record is None or record.reason is None:
            raise Missing(f"the rule {name!r} has no open stop {stop_id}")
        finding = Finding.model_validate(record.finding, strict=False)
        opened_at = from_ms(record.opened_ms)
        opened = OpenStop(stop_id=stop_id, kind="breaker", actor=None, note=None, opened_at=opened_at, finding=finding)
        ended = StopEnd(at=from_ms(record.ended_ms), reason=record.reason, actor=record.actor, note=record.note)
    found = StopView(**dict(opened), rule=name, state=view.state, counts=view.counts, ended=ended)
    if opened.kind == "breaker":
        found.hold = None if ended else holds.open_hold(snapshot, stop_id, view.recent, now_ms)
        found.settlement = holds.settlement(snapshot, record) if record else None
        found.days = holds.days(snapshot, now_ms)
    return found


def _unmatched_guard_fields(snapshot: RuleSnapshot) -> list[str]:
    """Empty while no record has data, since then nothing can be said of the names."""
    unmatched, has_data = [name for name in snapshot.rule.policy.guard_fields if name != "*"], False
    for _, row in islice(snapshot.tables.rows.scan(snapshot.rule.name), _EXAMINED_FOR_GUARDS if unmatched else 0):
        if row.data != NULL:
            fields, has_data = set(map(loose_name, read_fields(row.data))), True
            unmatched = [name for name in unmatched if loose_name(name) not in fields]
        if not unmatched or snapshot.is_full():
            break
    return unmatched if has_data else []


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
        bursts=state.bursts,
        expectation=state.expectation,
        template=state.template,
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
