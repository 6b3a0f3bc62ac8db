"""How old a rule's newest export is. An exporter that has died deletes nothing, but it updates nothing either."""

from typing import Any

from ...schemas.times import format_time
from .rule_context import RuleContext
from .state import Listing, Rule

_OLD_AFTER_REFRESHES = 3
_FIRST_READ_MS = 60_000


def made_ms(listing: Listing) -> int:
    """An export is no younger than when it was first seen, whatever its `as_of` says."""
    return min(listing.as_of_ms, listing.first_seen_ms or listing.started_ms)


def warning(rule: Rule, now_ms: int) -> dict[str, Any] | None:
    since_ms, limits = _limits(rule)
    for kind, limit_ms in limits.items():
        if now_ms - since_ms > limit_ms:
            sample = [format_time(since_ms)] if _has_export(rule) else []
            return {"kind": kind, "count": (now_ms - since_ms) // 1000, "limit": limit_ms // 1000, "sample": sample}
    return None


def watch(ctx: RuleContext) -> None:
    """Alert once if the export has passed `max_age`, and set the timer for when the next limit is passed."""
    rule, found = ctx.rule, warning(ctx.rule, ctx.now)
    was_stale, rule.is_stale = rule.is_stale, found is not None and found["kind"] == "export_stale"
    if found is not None and rule.is_stale and not was_stale:
        ctx.alert("export_stale", found["count"], limit=found["limit"], sample=found["sample"])
    since_ms, limits = _limits(rule)
    ctx.cancel("age")
    if coming := [due_ms for limit_ms in limits.values() if (due_ms := since_ms + limit_ms + 1) > ctx.now]:
        ctx.schedule("age", min(coming))


def on_timer(ctx: RuleContext) -> None:
    """The alert waits for a listing that is under way, and for the first read after a time in which no worker ran."""
    if (resumed_ms := ctx.task.header.resumed_ms) > ctx.now:
        ctx.schedule("age", resumed_ms + min(_FIRST_READ_MS, ctx.rule.policy.max_age_ms or _FIRST_READ_MS))
    elif ctx.rule.listing is not None and ctx.now - ctx.rule.listing.started_ms < (ctx.rule.policy.max_age_ms or 0):
        ctx.schedule("age", ctx.rule.listing.started_ms + (ctx.rule.policy.max_age_ms or 0))
    else:
        watch(ctx)


def on_new_settings(ctx: RuleContext) -> None:
    rule = ctx.rule
    rule.awaited_ms = 0 if rule.policy.max_age_ms is None else rule.awaited_ms or ctx.now
    if rule.policy.max_age_ms is None:
        watch(ctx)
    else:
        ctx.schedule("age", ctx.now + min(_FIRST_READ_MS, rule.policy.max_age_ms))


def _has_export(rule: Rule) -> bool:
    """An adoption lists the target, not the source."""
    return rule.accepted is not None and not rule.accepted.adopt


def _limits(rule: Rule) -> tuple[int, dict[str, int]]:
    """The time from which age counts, and each limit that applies, the gravest first."""
    policy, accepted = rule.policy, rule.accepted
    limits = {} if policy.max_age_ms is None else {"export_stale": policy.max_age_ms}
    if accepted is None or accepted.adopt:
        return max(rule.awaited_ms, accepted.started_ms if accepted else 0), limits
    return made_ms(accepted), limits | {"export_old": _OLD_AFTER_REFRESHES * policy.refresh_ms}
