"""The breaker's arithmetic."""

from collections.abc import Iterator
from typing import Any

from ...schemas.times import format_time
from . import growth
from .state import Buckets, Burst, Deletion, DeletionRange, Observation, Row, Rule, Tally

_BUCKETS_PER_WINDOW = 24
_MAX_FIELDS = 100
_MAX_FIELD_CHARACTERS = 256


def recent(rule: Rule, now_ms: int, buckets: Buckets | None = None) -> int:
    since_ms, buckets = now_ms - rule.policy.window_ms, rule.recent if buckets is None else buckets
    return sum([count for _, last_ms, count in buckets if last_ms > since_ms]) if buckets else 0


def count_withdrawal(rule: Rule, now_ms: int, row: Row, deletion: Deletion) -> None:
    window_ms = rule.policy.window_ms
    counted = [tally.recent for tally in tallies(rule, row, deletion)]
    for buckets in counted if deletion.fields else (rule.recent, *counted):
        if buckets and (now_ms - buckets[-1][0]) * _BUCKETS_PER_WINDOW < window_ms:
            buckets[-1] = (buckets[-1][0], now_ms, buckets[-1][2] + 1)
        else:
            buckets[:] = [*(bucket for bucket in buckets if bucket[1] > now_ms - window_ms), (now_ms, now_ms, 1)]


def tallies(rule: Rule, row: Row, deletion: Deletion) -> list[Tally]:
    """Where a waiting deletion counts, besides the rule's own figures."""
    if not (rule.bursts or deletion.fields):
        return []
    number = row.waiting or row.blanking
    bursts = [burst for burst in rule.bursts if row.seniority < burst.rows or number <= burst.through]
    if not deletion.fields:
        return [burst.deletions for burst in bursts]
    scopes = (rule.fields, *(burst.fields for burst in bursts))
    return [fields.setdefault(name, Tally()) for fields in scopes for name in deletion.counted_as]


def tally_names(rule: Rule, fields: list[str]) -> list[str]:
    """The tallies are stored with the rule, so there are only so many. The other fields share one, named `*`."""
    new = [name for name in fields if name not in rule.fields and len(name) <= _MAX_FIELD_CHARACTERS]
    fitting = new[: max(0, _MAX_FIELDS - len(rule.fields))]
    return sorted({name if name in rule.fields or name in fitting else "*" for name in fields})


def drop_idle_tallies(rule: Rule, now_ms: int) -> None:
    for fields in (rule.fields, *(burst.fields for burst in rule.bursts)):
        for name in [
            name for name, each in fields.items() if not each.waiting and not recent(rule, now_ms, each.recent)
        ]:
            del fields[name]


def all_waiting(rule: Rule, stop_id: int) -> DeletionRange:
    fields = {name: tally.waiting for name, tally in rule.fields.items()}
    return DeletionRange(stop_id, rule.deletions, rule.waiting, rule.spiked, blankings=rule.blankings, fields=fields)


def release(rule: Rule, counted: DeletionRange | None, now_ms: int) -> None:
    """What the finding counted may go, and nothing that came before counts against any limit."""
    rule.release = counted if counted and counted.waiting else None
    if rule.release is not None:
        rule.release.total = rule.release.waiting
    rule.recent = []
    for tally in rule.fields.values():
        tally.recent = []
    vouch(rule)
    growth.accept_size(rule, now_ms)


def limit(rule: Rule, now_ms: int, *, leaving_out: int = 0) -> int:
    return rule.policy.limit(rule.known - leaving_out + recent(rule, now_ms))


def burst_limit(rule: Rule, now_ms: int, burst: Burst) -> int:
    return rule.policy.limit(burst.known + recent(rule, now_ms, burst.deletions.recent))


def trusted(rule: Rule) -> int:
    """The count on which the spike limit is based. It leaves out records that a wrong source may have created."""
    vouched = rule.known - rule.unvouched
    return vouched if rule.trusted is None else min(vouched, rule.trusted)


def vouch(rule: Rule) -> None:
    """Trust every record that the rule has now."""
    rule.vouched_rows, rule.unvouched, rule.trusted = rule.rows, 0, None


def distrust(rule: Rule, spike: Observation) -> None:
    """An operator has called off a mark of this spike, so cap `trusted` at what it was during the spike.

    A wrong source's second listing marks nothing new, so `vouch` trusts the records that its first one created. Without
    the cap, those would raise the limit, and its next listing could mark the same records again without a spike.
    """
    rule.trusted = spike.trusted if rule.trusted is None else min(rule.trusted, spike.trusted)


def figures(rule: Rule, now_ms: int) -> dict[str, int]:
    spent = recent(rule, now_ms)
    allowance = rule.release.waiting - rule.release.blankings if rule.release else 0
    room = _room(rule.policy.limit(rule.known + spent), spent, allowance, expected(rule, now_ms))
    return {"waiting": rule.waiting, "known": rule.known, **room}


def expected(rule: Rule, now_ms: int) -> int:
    return rule.expectation.left if rule.expectation and now_ms < rule.expectation.until else 0


def lets_spike_pass(rule: Rule, now_ms: int, marks: int) -> bool:
    return rule.policy.mode == "observe" or expected(rule, now_ms) >= marks


def would_trip(rule: Rule, now_ms: int) -> bool:
    return rule.policy.mode == "enforce" and excess(rule, now_ms) is not None


def excess(rule: Rule, now_ms: int) -> dict[str, Any] | None:
    """The figures on which the breaker would trip now, or None if all that waits may go."""
    whole = figures(rule, now_ms)
    if rule.waiting - rule.blankings > whole["threshold"]:
        return whole
    if rule.fields or rule.bursts:
        for part, room in _parts(rule, now_ms, whole):
            if part["waiting"] > room["threshold"]:
                return whole | room | {"part": part}
    return whole if rule.spiked > (rule.release.spiked if rule.release else 0) + expected(rule, now_ms) else None


def _parts(rule: Rule, now_ms: int, whole: dict[str, int]) -> Iterator[tuple[dict[str, Any], dict[str, int]]]:
    scopes: list[tuple[str | None, int, int, dict[Any, Tally]]] = [(None, rule.known, whole["limit"], rule.fields)]
    for burst in growth.bursts(rule, now_ms):
        by_field = dict([(None, burst.deletions), *burst.fields.items()])
        scopes.append((format_time(burst.at_ms), burst.known, burst_limit(rule, now_ms, burst), by_field))
    released = rule.release.fields if rule.release else {}
    for burst_at, known, most, by_field in scopes:
        for field, tally in by_field.items():
            part = {"field": field, "burst_at": burst_at, "waiting": tally.waiting, "known": known}
            allowance = whole["allowance"] if field is None else released.get(field, 0)
            announced = expected(rule, now_ms) if field is None else 0
            yield part, _room(most, recent(rule, now_ms, tally.recent), allowance, announced)


def _room(most: int, spent: int, allowance: int, announced: int) -> dict[str, int]:
    threshold = max(0, most - spent) + allowance + announced
    return {"threshold": threshold, "limit": most, "recent": spent, "allowance": allowance, "expected": announced}
