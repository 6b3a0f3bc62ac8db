"""The command `withdraw`: records that support takes out at once, and may keep out."""

from ..context import Work
from . import blocks, emitter, erasure, marks, selection, waiting, withdrawals
from .jobs import EndIfEmpty, EraseTraces, WithdrawIds
from .rule_context import RuleContext
from .state import Approval, Deletion, Row


def withdraw_ids(ctx: RuleContext, job: WithdrawIds) -> Work:
    assert ctx.rule.running is not None
    approval = Approval(0, actor=ctx.rule.running.actor, note=ctx.rule.running.note, via="withdraw")
    for (_, job.after), row in ctx.rows.scan(ctx.name, after=(ctx.name, job.after)) if job.erase else ():
        if selection.is_merged_into(ctx, ctx.name, row, job.ids) and job.after not in job.ids:
            job.duplicates.append(job.after)
        yield
    if "manual" in ctx.rule.stops:
        return
    # They are few, and with no yield a stop cannot come between a record's withdrawal and its purge.
    all_ids = [*job.ids, *job.duplicates]
    for record_id in all_ids:
        row = _take_out(ctx, record_id, approval) if record_id in job.ids else ctx.row(record_id)
        if job.block:
            blocks.block(ctx, record_id, row)
        if job.erase:
            erasure.erase(ctx, record_id, row)
    if job.erase:
        ctx.start(EraseTraces(ctx.name, [blocks.key(ctx.name, each)[1] for each in all_ids]))
    ctx.start(EndIfEmpty(ctx.name, approval.actor or "", "released", only_after="withdrawn"))


def _take_out(ctx: RuleContext, record_id: str, approval: Approval) -> Row:
    """An id that the ledger does not know is withdrawn too, since the target may hold it."""
    row = ctx.find(record_id)
    if row is None:
        ctx.count_effect("unknown")
        row = ctx.new_row()
        emitter.enter_target(ctx, record_id, row)
    # A listing that was made before this moment must not bring it back.
    row.event_ms, row.event_listing = ctx.now, ctx.rule.listings
    ctx.save(record_id, row)
    if row.withdrawal or row.merged_into is not None:
        ctx.count_effect("already_withdrawn")
        return row
    if row.marked:
        marks.drop(ctx, record_id, row)
    waiting.drop_blanking(ctx, row)
    deletion = (
        waiting.remove(ctx, row, "withdrawn", approval) if row.waiting else Deletion(record_id, ctx.now, ctx.rule.known)
    )
    ctx.count_effect("withdrawn")
    withdrawals.withdraw(ctx, row, deletion, approval)
    return row
