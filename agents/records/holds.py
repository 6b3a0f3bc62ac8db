"""What became of each hold's deletions, and on whose word. It is kept for as long as a release can be undone."""

from typing import Literal

from ...schemas.rule_outcomes import StopReason
from .growth import DAY_MS, DAYS_KEPT
from .rule_context import RuleContext
from .state import Approval, Decision, Deletion, HoldRecord, Withdrawal

Fate = Literal["withdrawn", "kept", "came_back", "replaced"]

_SIZE_CLASSES = 64


def opened(ctx: RuleContext) -> None:
    """A new hold takes over whatever the last one still held."""
    if (last := _edit(ctx, ctx.rule.last_hold)) is not None:
        last.carried_over = ctx.rule.held
    _current(ctx)


def ending(ctx: RuleContext, reason: StopReason, actor: str | None) -> None:
    hold = _current(ctx)
    assert hold is not None
    hold.ended_ms, hold.reason, hold.actor = ctx.now, reason, actor
    hold.note = ctx.rule.running.note if ctx.rule.running and actor else None
    ctx.task.timers.set(ctx.now + DAYS_KEPT * DAY_MS, "hold", ctx.name, str(hold.stop_id))


def forget(ctx: RuleContext, name: str, stop_id: int) -> None:
    rule = ctx.rules[name,]
    if ctx.holds[name, stop_id].restorable or (rule.last_hold == stop_id and rule.held):
        ctx.task.timers.set(ctx.now + DAY_MS, "hold", name, str(stop_id))
        return
    ctx.holds.delete((name, stop_id))
    for key, _ in ctx.decisions.scan(name, stop_id):
        ctx.decisions.delete(key)


def approve(ctx: RuleContext, through: int) -> Approval:
    """The running command approves the open hold's deletions up to this number, or some of them."""
    hold, running = _current(ctx), ctx.rule.running
    assert hold is not None
    assert running is not None
    _decision(ctx, hold.stop_id)
    return Approval(hold.stop_id, running.answer_seq, running.actor, through)


def settled(ctx: RuleContext, number: int, deletion: Deletion, fate: Fate, approval: Approval | None) -> None:
    """A held deletion leaves the queue."""
    if number <= ctx.rule.grouped_through:
        group(ctx, deletion, -1)
    if (hold := _current(ctx)) is None:
        return
    name = "blanked" if fate == "withdrawn" and deletion.fields else fate
    decision = None
    if approval is not None and approval.decision:
        decision = ctx.decisions.edit((ctx.name, approval.stop_id, approval.decision), Decision)
        hold.restorable += name == "withdrawn"
    elif fate == "withdrawn" and (approval is None or approval.via != "withdraw"):
        hold.unapproved += 1
    elif fate in ("withdrawn", "kept"):
        decision = _decision(ctx, hold.stop_id)
    for counts in (hold.counts, *([decision.counts] if decision else ())):
        counts[name] = counts.get(name, 0) + 1


def taken_back(ctx: RuleContext, withdrawal: Withdrawal, *, purged: bool) -> None:
    if withdrawal.decision and (hold := _edit(ctx, withdrawal.stop_id or 0)) is not None:
        hold.restorable -= 1
        hold.restored += not purged


def group(ctx: RuleContext, deletion: Deletion, change: int) -> None:
    """Count a held deletion by its cause, batch and listing."""
    key = deletion.cause, deletion.batch or "", deletion.first_listing or ""
    before = ctx.held_groups.get((ctx.name, *key)) or 0
    after = before + change
    ctx.held_groups.put((ctx.name, *key), after or None)
    if before.bit_length() != after.bit_length():
        for count, listed in ((before, None), (after, True)):
            if count:
                ctx.largest_groups.put((ctx.name, _SIZE_CLASSES - count.bit_length(), *key), listed)


def _current(ctx: RuleContext) -> HoldRecord | None:
    """The open hold, or else the one whose deletions are still going."""
    rule, stop = ctx.rule, ctx.rule.stops.get("breaker")
    if stop is not None and stop.stop_id != rule.last_hold:
        assert stop.finding is not None
        assert stop.counted is not None
        untold = stop.finding["waiting"] - stop.counted.waiting
        rule.last_hold = stop.stop_id
        ctx.holds.put((ctx.name, stop.stop_id), HoldRecord(stop.stop_id, stop.opened_ms, stop.finding, untold))
    return _edit(ctx, rule.last_hold)


def _edit(ctx: RuleContext, stop_id: int) -> HoldRecord | None:
    if (hold := ctx.holds.get((ctx.name, stop_id))) is not None:
        ctx.holds.put((ctx.name, stop_id), hold)
    return hold


def _decision(ctx: RuleContext, stop_id: int) -> Decision | None:
    if (running := ctx.rule.running) is None:
        return None
    return ctx.decisions.edit(
        (ctx.name, stop_id, running.answer_seq),
        lambda *_: Decision(running.action, running.actor, running.note, ctx.now),
    )
