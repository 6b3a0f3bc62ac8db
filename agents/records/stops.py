"""Opening and ending stops, and the timers that wait on them."""

from typing import Any

from ...schemas.rule_outcomes import StopKind, StopReason
from ...schemas.times import format_time
from . import counts, holds
from .rule_context import RuleContext
from .state import OpenStop


def open_stop(
    ctx: RuleContext,
    kind: StopKind,
    *,
    actor: str | None = None,
    note: str | None = None,
    issued_ms: int = 0,
    finding: dict[str, Any] | None = None,
) -> None:
    rule = ctx.rule
    rule.stop_count += 1
    # A `stop` does not move the clock, which may be hours behind on an idle partition, so use the command's time.
    stop = rule.stops[kind] = OpenStop(rule.stop_count, max(ctx.now, issued_ms), actor, note, finding)
    fields: dict[str, Any] = {"at": format_time(stop.opened_ms)}
    if finding is not None:
        stop.counted = counts.all_waiting(rule, stop.stop_id)
        fields["finding"] = finding
        holds.opened(ctx)
    ctx.emit_rule_outcome("stop.opened", stop_id=stop.stop_id, kind=kind, state=rule.state, actor=actor, **fields)


def end_stop(ctx: RuleContext, kind: StopKind, reason: StopReason, actor: str | None = None) -> OpenStop:
    if kind == "breaker":
        holds.ending(ctx, reason, actor)
    stop = ctx.rule.stops.pop(kind)
    ctx.emit_rule_outcome(
        "stop.ended", stop_id=stop.stop_id, kind=kind, state=ctx.rule.state, actor=actor, reason=reason
    )
    watch_for_healing(ctx)
    resume_purging(ctx)
    return stop


def watch_for_healing(ctx: RuleContext) -> None:
    """Run the "heal" timer while a hold has no waiting deletion and no open listing. Call when any of them changes."""
    rule = ctx.rule
    if "breaker" not in rule.stops or rule.waiting or rule.listing:
        ctx.cancel("heal")
    elif "heal" not in rule.timers:
        ctx.schedule("heal", ctx.now + rule.policy.deletion_delay_ms)


def may_purge(ctx: RuleContext) -> bool:
    return not ctx.rule.stops and ctx.rule.repair is None


def resume_purging(ctx: RuleContext) -> None:
    if ctx.rule.withdrawn and may_purge(ctx):
        ctx.schedule("purge", ctx.now)
