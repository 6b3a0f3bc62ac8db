"""What the target reports back, and sending again what it could not apply."""

from ...schemas.fast_decoder import FastReceipt
from ...schemas.record_events import Receipt
from ..context import Work
from . import emitter, merges, withdrawals
from .jobs import RetryAll
from .rule_context import RuleContext
from .state import Row

_MAX_ERROR_CHARACTERS = 4096


def receipt(ctx: RuleContext, event: Receipt | FastReceipt) -> None:
    row = ctx.find(event.id)
    if row is None or event.seq > row.seq:
        # Answer only failures: a target that sends a receipt for every outcome would acknowledge `ignored` endlessly.
        if not event.ok:
            ctx.emit_record_outcome("ignored", event.id, reason="unrequested")
        return
    if event.remote_id is not None and event.seq >= row.remote_seq:
        row.remote_id, row.remote_seq = event.remote_id, event.seq
        ctx.save(event.id, row)
    if event.seq != row.seq or not row.sent:
        return
    if event.ok:
        emitter.clear_failure(ctx, event.id, row)
    elif not row.failed:
        error = event.error and event.error[:_MAX_ERROR_CHARACTERS]
        row.failed = True
        ctx.rule.failed += 1
        ctx.failures.put((ctx.name, event.id), error or "")
        ctx.save(event.id, row)
        ctx.emit_record_outcome("failed", event.id, error=error)


def retry_all(ctx: RuleContext, job: RetryAll) -> Work:
    for (_, job.after), _ in ctx.failures.scan(ctx.name, after=(ctx.name, job.after)):
        retry(ctx, job.after, ctx.row(job.after))
        yield


def retry(ctx: RuleContext, record_id: str, row: Row) -> None:
    if not row.failed:
        return
    emitter.clear_failure(ctx, record_id, row)
    if row.withdrawal:
        fields = withdrawals.describe(row, ctx.withdrawals[ctx.name, row.withdrawal])
        emitter.send(ctx, record_id, row, "withdrawn", fields | {"retry_of": row.seq})
    elif row.merged_into is not None:
        emitter.send(ctx, record_id, row, "merged", merges.describe(ctx, row) | {"retry_of": row.seq})
    else:
        emitter.repeat_upsert(ctx, record_id, row)
