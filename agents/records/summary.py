"""The summary of a rule that dashboards read."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from ...schemas.rule_outcomes import StopKind
from ...schemas.times import format_time
from . import counts, growth, listing_warnings
from .policy import Policy
from .state import Burst, Expectation, OpenStop, Rule, TargetReport

_settings = lru_cache(maxsize=1024)(Policy.as_settings)


def rule_state(rule: Rule, now_ms: int) -> dict[str, Any]:
    """Its `settings` are shared between calls, and must not be changed."""
    figures = counts.figures(rule, now_ms)
    # Once the hold has ended, what it held is only waiting for its turn.
    figures["held"] = rule.held if "breaker" in rule.stops else 0
    for name in ("marked", "failed", "deferred", "withdrawn", "blankings", "blocked"):
        figures[name] = getattr(rule, name)
    at_ms, stops = now_ms, []
    for kind, stop in rule.stops.items():
        at_ms = max(at_ms, stop.opened_ms)
        stops.append(_stop(kind, stop))
    state = {
        "type": "rule.state",
        "at": format_time(at_ms),
        "rule": rule.name,
        "seq": rule.state_seq,
        "state": rule.state,
        "settings": _settings(rule.policy),
        "counts": figures,
        "stops": stops,
    }
    state.update(_delivery(rule, now_ms))
    if (made := rule.template) is not None:
        state["template"] = {"name": made.template, "variables": made.variables}
    if rule.expectation and counts.expected(rule, now_ms):
        state["expectation"] = _expectation(rule.expectation)
    if rule.bursts and (bursts := growth.bursts(rule, now_ms)):
        state["bursts"] = [_burst(rule, now_ms, each) for each in bursts]
    if warnings := listing_warnings.standing(rule, now_ms):
        state["warnings"] = warnings
    return state


def _stop(kind: StopKind, stop: OpenStop) -> dict[str, Any]:
    return {
        "stop_id": stop.stop_id,
        "kind": kind,
        "actor": stop.actor,
        "note": stop.note,
        "opened_at": format_time(stop.opened_ms),
        "finding": stop.finding,
    }


def _expectation(announced: Expectation) -> dict[str, Any]:
    person = {"actor": announced.approval.actor, "note": announced.approval.note}
    return {"count": announced.count, "left": announced.left, "until": format_time(announced.until), **person}


def _burst(rule: Rule, now_ms: int, burst: Burst) -> dict[str, Any]:
    most = counts.burst_limit(rule, now_ms, burst)
    threshold = max(0, most - counts.recent(rule, now_ms, burst.deletions.recent))
    return {"at": format_time(burst.at_ms), "known": burst.known, "limit": most, "threshold": threshold}


def _delivery(rule: Rule, now_ms: int) -> Iterator[tuple[str, dict[str, Any]]]:
    if (release := rule.release) is not None and release.stop_id:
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
