"""The queue of waiting deletions, and the counts that are kept over it."""

from collections.abc import Iterator

from . import counts, emitter, holds, selection, stops, withdrawals
from .rule_context import DELAY_TIMER, RuleContext
from .state import Approval, Deletion, Row, Rule

_LOOKUPS = 4


def add(ctx: RuleContext, row: Row, deletion: Deletion) -> None:
    rule = ctx.rule
    drop_blanking(ctx, row)
    if not row.in_target and not deletion.fields:
        withdrawals.withdraw(ctx, row, deletion)
        return
    rule.deletions = number = rule.deletions + 1
    if deletion.fields:
        row.blanking = number
    else:
        row.waiting, row.called_off = number, False
        rule.today.deletions += 1
    _count(rule, row, deletion, +1)
    ctx.waiting.insert((ctx.name, number), deletion)
    ctx.save(deletion.id, row)
    if DELAY_TIMER not in rule.timers:
        ctx.schedule(DELAY_TIMER, ctx.now + rule.policy.deletion_delay_ms)
    if rule.waiting == 1:
        stops.watch_for_healing(ctx)


def remove(ctx: RuleContext, row: Row, fate: holds.Fate, approval: Approval | None = None) -> Deletion:
    rule, number = ctx.rule, row.waiting or row.blanking
    deletion = ctx.waiting[ctx.name, number]
    ctx.waiting.delete((ctx.name, number))
    _count(rule, row, deletion, -1)
    row.waiting = row.blanking = 0
    ctx.save(deletion.id, row)
    if number <= rule.held_through:
        rule.held -= 1
        holds.settled(ctx, number, deletion, fate, approval)
    hold = rule.stops.get("breaker")
    if hold and (chosen := hold.releasing) and chosen.after < number <= chosen.approval.through:
        chosen.left -= selection.matches(ctx, ctx.name, deletion, chosen.where)
    for counted in (rule.release, hold.counted if hold else None):
        if counted is not None and number <= counted.through:
            counted.waiting -= 1
            counted.spiked -= deletion.spike
            counted.blankings -= bool(deletion.fields)
            for name in deletion.counted_as:
                counted.fields[name] -= 1
    if rule.release is not None and not rule.release.waiting:
        rule.release = None
    if not rule.waiting:
        rule.waiting_after = rule.deletions
        stops.watch_for_healing(ctx)
    elif number == rule.waiting_after + 1:
        rule.waiting_after = number
    return deletion


def call_off(ctx: RuleContext, row: Row, fate: holds.Fate) -> Deletion:
    deletion = remove(ctx, row, fate)
    ctx.emit_record_outcome("kept", deletion.id, **blanked_fields(deletion))
    return deletion


def keep(ctx: RuleContext, record_id: str, row: Row) -> None:
    """Call off a record's deletion or blanking, though the source has not taken it back."""
    deletion = call_off(ctx, row, "kept")
    ctx.count_effect("kept")
    if deletion.fields:
        return
    if deletion.spike:
        counts.distrust(ctx.rule, deletion.observations[0])
    row.called_off = True
    if row.pending is not None:
        emitter.dispatch(ctx, record_id, row)


def drop_blanking(ctx: RuleContext, row: Row) -> None:
    """The whole record is leaving, so it keeps its values."""
    if row.blanking:
        call_off(ctx, row, "replaced")


def blanked_fields(deletion: Deletion) -> dict[str, list[str]]:
    """What tells a blanking's `held` and `kept` from a deletion's."""
    return {"fields": deletion.fields} if deletion.fields else {}


def _count(rule: Rule, row: Row, deletion: Deletion, change: int) -> None:
    rule.waiting += change
    if deletion.cause == "absence":
        rule.absences += change
        rule.spiked += change * deletion.spike
        if row.twin is not None:
            rule.respelled += change
            rule.respelled_sample = [deletion.id, row.twin] if change > 0 else rule.respelled_sample
    elif deletion.fields:
        rule.blankings += change
    for tally in counts.tallies(rule, row, deletion):
        tally.waiting += change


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
