"""The breaker's arithmetic, and the summary of a rule that dashboards read."""

from collections.abc import Iterator
from typing import Any

from ...schemas.times import format_time
from .state import Observation, Rule, TargetReport

_BUCKETS_PER_WINDOW = 24


def recent(rule: Rule, now_ms: int) -> int:
    since_ms = now_ms - rule.policy.window_ms
    return sum([count for _, last_ms, count in rule.recent if last_ms > since_ms])


def count_withdrawal(rule: Rule, now_ms: int) -> None:
    window_ms = rule.policy.window_ms
    if rule.recent and (now_ms - rule.recent[-1][0]) * _BUCKETS_PER_WINDOW < window_ms:
        first_ms, _, count = rule.recent[-1]
        rule.recent[-1] = (first_ms, now_ms, count + 1)
    else:
        rule.recent = [*(bucket for bucket in rule.recent if bucket[1] > now_ms - window_ms), (now_ms, now_ms, 1)]


def limit(rule: Rule, now_ms: int, *, leaving_out: int = 0) -> int:
    return rule.policy.limit(rule.known - leaving_out + recent(rule, now_ms))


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
    """The breaker trips when `waiting` exceeds `threshold`."""
    spent = recent(rule, now_ms)
    most = rule.policy.limit(rule.known + spent)
    allowance = rule.release.waiting if rule.release else 0
    return {
        "waiting": rule.waiting,
        "known": rule.known,
        "threshold": max(0, most - spent) + allowance,
        "limit": most,
        "recent": spent,
        "allowance": allowance,
    }


def rule_state(rule: Rule, now_ms: int) -> dict[str, Any]:
    totals = {name: getattr(rule, name) for name in ("marked", "failed", "deferred", "withdrawn")}
    # Once the hold has ended, what it held is only waiting for its turn.
    held = rule.held if "breaker" in rule.stops else 0
    return {
        "type": "rule.state",
        "at": format_time(now_ms),
        "rule": rule.name,
        "seq": rule.state_seq,
        "state": rule.state,
        "settings": rule.policy.as_settings(),
        "counts": figures(rule, now_ms) | {"held": held} | totals,
        "stops": [
            {
                "stop_id": stop.stop_id,
                "kind": kind,
                "actor": stop.actor,
                "note": stop.note,
                "opened_at": format_time(stop.opened_ms),
                "finding": stop.finding,
            }
            for kind, stop in rule.stops.items()
        ],
        **dict(_delivery(rule, now_ms)),
    }


def _delivery(rule: Rule, now_ms: int) -> Iterator[tuple[str, dict[str, Any]]]:
    if (release := rule.release) is not None:
        total, rate = max(release.total, release.waiting), rule.policy.withdraw_rate
        progress = {"done": total - release.waiting, "total": total, "stop_id": release.stop_id}
        yield "release", progress | {"seconds_left": rate and round(release.waiting / rate, 1)}
    if (failure := rule.source_failure) is not None:
        yield "source", {"error": failure.error, "failing_since": format_time(failure.since_ms)}
    if (target := rule.target) is not None:
        yield "target", _target_status(rule, target, now_ms)


def _target_status(rule: Rule, target: TargetReport, now_ms: int) -> dict[str, Any]:
    behind, failure, progress = rule.record_seq - target.seq, target.failure, None
    if (rebuild := rule.rebuild) is not None:
        total = rebuild.last_seq + 1 - rebuild.first_seq if rebuild.last_seq else rule.known + rule.withdrawn
        progress = {"done": min(total, max(0, target.seq + 1 - rebuild.first_seq)), "total": total}
    return {
        "kind": target.kind,
        "behind": behind,
        "behind_since": format_time(target.behind_since_ms or now_ms) if behind else None,
        "error": failure and failure.error,
        "failing_since": failure and format_time(failure.since_ms),
        "rebuild": progress,
        "verifying": target.kind == "sql" and (target.verified < rule.verifies or rebuild is not None),
        "comparison": target.comparison,
        "compared_at": target.comparison and format_time(target.compared_ms),
    }
