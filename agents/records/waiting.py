"""The queue of waiting deletions, and the counts that are kept over it."""

from collections.abc import Iterator

from . import counts, emitter, stops, withdrawals
from .rule_context import DELAY_TIMER, RuleContext
from .state import Deletion, Row

_LOOKUPS = 4


def add(ctx: RuleContext, row: Row, deletion: Deletion) -> None:
    if not row.in_target:
        withdrawals.withdraw(ctx, row, deletion)
        return
    rule = ctx.rule
    rule.deletions += 1
    rule.waiting += 1
    rule.absences += deletion.cause == "absence"
    rule.spiked += deletion.spike
    row.waiting, row.called_off = rule.deletions, False
    ctx.waiting.insert((ctx.name, row.waiting), deletion)
    ctx.save(deletion.id, row)
    if DELAY_TIMER not in rule.timers:
        ctx.schedule(DELAY_TIMER, ctx.now + rule.policy.deletion_delay_ms)
    if rule.waiting == 1:
        stops.watch_for_healing(ctx)


def remove(ctx: RuleContext, row: Row) -> Deletion:
    rule, number = ctx.rule, row.waiting
    deletion = ctx.waiting[ctx.name, number]
    ctx.waiting.delete((ctx.name, number))
    row.waiting = 0
    ctx.save(deletion.id, row)
    rule.waiting -= 1
    rule.absences -= deletion.cause == "absence"
    rule.spiked -= deletion.spike
    rule.held -= number <= rule.held_through
    hold = rule.stops.get("breaker")
    for counted in (rule.release, hold.counted if hold else None):
        if counted is not None and number <= counted.through:
            counted.waiting -= 1
            counted.spiked -= deletion.spike
    if rule.release is not None and not rule.release.waiting:
        rule.release = None
    if not rule.waiting:
        rule.waiting_after = rule.deletions
        stops.watch_for_healing(ctx)
    elif number == rule.waiting_after + 1:
        rule.waiting_after = number
    return deletion


def keep(ctx: RuleContext, record_id: str, row: Row) -> None:
    """Call off a record's deletion, though the source has not taken it back."""
    deletion = remove(ctx, row)
    if deletion.spike:
        counts.distrust(ctx.rule, deletion.observations[0])
    row.called_off = True
    ctx.emit_record_outcome("kept", record_id)
    if row.pending is not None:
        emitter.dispatch(ctx, record_id, row)


def scan(ctx: RuleContext, after: int = 0) -> Iterator[tuple[int, Deletion]]:
    """Oldest first."""
    rule = ctx.rule
    after = max(after, rule.waiting_after)
    # Most callers need only the first one or two, and a lookup by number costs far less than opening a scan.
    for number in range(after + 1, after + _LOOKUPS + 1):
        if number > rule.deletions:
            return
        if deletion := ctx.waiting.get((ctx.name, number)):
            yield number, deletion
        elif number == rule.waiting_after + 1:
            rule.waiting_after = number
    after += _LOOKUPS
    for (_, number), deletion in ctx.waiting.scan(ctx.name, after=(ctx.name, after)):
        if after <= rule.waiting_after:
            rule.waiting_after = number - 1
        after = number
        yield number, deletion
