"""Withdrawn records: withdrawing, restoring, and purging once their retention ends."""

from collections.abc import Iterator
from typing import Any

from ...schemas.times import format_time
from ..context import Work
from . import emitter, growth, holds, stops
from .jobs import ForgetWatermarks, Purge
from .rule_context import RuleContext
from .state import Approval, Deletion, Observation, Row, Withdrawal

_LEAST_RETAINED_AGAIN_MS = 60_000


def withdraw(ctx: RuleContext, row: Row, deletion: Deletion, approval: Approval | None = None) -> None:
    """No outcome is emitted if the target lacks the record, as when a manual stop deferred its `created`."""
    rule, held_by_target = ctx.rule, row.in_target
    withdrawal = Withdrawal(deletion, ctx.now, silent=not held_by_target and not row.sent)
    if approval is not None:
        withdrawal.stop_id, withdrawal.approved_by = approval.stop_id or None, approval.actor
        withdrawal.decision, withdrawal.via, withdrawal.note = approval.decision, approval.via, approval.note
    rule.withdrawals += 1
    rule.withdrawn += 1
    row.withdrawal, row.called_off = rule.withdrawals, not held_by_target
    ctx.withdrawals.insert((ctx.name, row.withdrawal), withdrawal)
    emitter.leave_target(ctx, deletion.id, row, "withdrawn")
    if held_by_target:
        rule.today.withdrawn += 1
        emitter.send(ctx, deletion.id, row, "withdrawn", describe(row, withdrawal))
    if "purge" not in rule.timers:
        ctx.schedule("purge", ctx.now + rule.policy.retention_ms)


def describe(row: Row, withdrawal: Withdrawal) -> dict[str, Any]:
    deletion = withdrawal.deletion
    fields: dict[str, Any] = {
        "remote_id": row.remote_id,
        "cause": deletion.cause,
        "batch": deletion.batch,
        "observations": [describe_observation(observation) for observation in deletion.observations],
        "stop_id": withdrawal.stop_id,
        "approved_by": withdrawal.approved_by,
    }
    if deletion.payload is not None:
        fields["payload"] = deletion.payload
    elif row.payload is not None:
        fields["change_payload"] = row.payload
    if deletion.trailers:
        fields["trailers"] = deletion.trailers
    return fields


def describe_observation(seen: Observation) -> dict[str, Any]:
    fields: dict[str, Any] = {"source": seen.source, "predicate": seen.predicate, "at": format_time(seen.at_ms)}
    if seen.source == "listing":
        fields |= {"listing": seen.listing, "watermark": seen.watermark, "count": seen.count}
    return fields


def scan(ctx: RuleContext, after: int = 0) -> Iterator[tuple[int, Withdrawal]]:
    """Oldest first."""
    after = max(after, ctx.rule.purged_through)
    for (_, number), withdrawal in ctx.withdrawals.scan(ctx.name, after=(ctx.name, after)):
        yield number, withdrawal


def take_back(ctx: RuleContext, row: Row, *, purged: bool = False) -> Withdrawal:
    """Make a withdrawn record live. The caller sends it, and then calls `settle_candidate`."""
    withdrawal = ctx.withdrawals[ctx.name, row.withdrawal]
    ctx.withdrawals.delete((ctx.name, row.withdrawal))
    holds.taken_back(ctx, withdrawal, purged=purged)
    ctx.count_effect("purged" if purged else "restored")
    ctx.rule.withdrawn -= 1
    row.withdrawal = 0
    if not purged:
        growth.note_comeback(ctx.rule, row, withdrawal.at_ms)
    return withdrawal


def restore(ctx: RuleContext, record_id: str, row: Row) -> None:
    """Bring a withdrawn record back from its prior data. A record that is not withdrawn is left alone."""
    if not row.withdrawal:
        return
    withdrawal = take_back(ctx, row)
    row.called_off = True
    emitter.dispatch(ctx, record_id, row)
    settle_candidate(ctx, withdrawal, restored=True)


def is_candidate(ctx: RuleContext, withdrawal: Withdrawal) -> bool:
    return ctx.rule.repair is not None and withdrawal.repair == ctx.rule.repair.number and not withdrawal.gone


def settle_candidate(ctx: RuleContext, withdrawal: Withdrawal, *, restored: bool) -> None:
    repair = ctx.rule.repair
    if repair is not None and is_candidate(ctx, withdrawal):
        withdrawal.gone = not restored
        repair.left -= 1
        repair.restored += restored
        repair.absent += not restored
        finish_repair_if_done(ctx)


def finish_repair_if_done(ctx: RuleContext) -> None:
    repair = ctx.rule.repair
    if repair is not None and not repair.left:
        ctx.rule.repair = None
        ctx.emit_rule_outcome("repair.finished", restored=repair.restored, absent=repair.absent)
        ctx.cancel("recheck")
        ctx.start(ForgetWatermarks(ctx.name))
        stops.resume_purging(ctx)


def purge(ctx: RuleContext, job: Purge) -> Work:
    rule = ctx.rule
    if not stops.may_purge(ctx):
        return
    for number, withdrawal in scan(ctx):
        due_ms, record_id = withdrawal.purge_due_ms(rule.policy.retention_ms), withdrawal.deletion.id
        if due_ms > ctx.now:
            rule.purged_through = number - 1
            ctx.schedule("purge", due_ms)
            return
        row = ctx.row(record_id)
        is_unapplied = rule.target is not None and row.seq > rule.target.seq
        # After a long time with no worker, the source must get its chance to list the record again.
        if row.failed or withdrawal.refused or (is_unapplied and due_ms < ctx.task.header.resumed_ms):
            _retain_again(ctx, row)
            ctx.start(job)
            return
        if is_unapplied:
            return  # The target's next status resumes the purge.
        take_back(ctx, row, purged=True)
        ctx.rows.delete((ctx.name, record_id))
        rule.purged_through = number
        if not withdrawal.silent:
            ctx.emit_record_outcome("purged", record_id)
        yield
    rule.purged_through = rule.withdrawals


def _retain_again(ctx: RuleContext, row: Row) -> None:
    """Move a withdrawal that the target may lack to the end of the queue, where its retention begins again."""
    rule, withdrawal = ctx.rule, ctx.withdrawals[ctx.name, row.withdrawal]
    ctx.withdrawals.delete((ctx.name, row.withdrawal))
    rule.purged_through = row.withdrawal
    rule.withdrawals = row.withdrawal = rule.withdrawals + 1
    withdrawal.refused = False
    begins_ms = max(ctx.now, ctx.task.header.resumed_ms)
    withdrawal.retained_from_ms = begins_ms + max(0, _LEAST_RETAINED_AGAIN_MS - rule.policy.retention_ms)
    ctx.withdrawals.insert((ctx.name, row.withdrawal), withdrawal)
    ctx.save(withdrawal.deletion.id, row)
