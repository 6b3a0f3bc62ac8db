"""What the target reports back, and sending again what it could not apply."""

from ...schemas.fast_decoder import FastReceipt
from ...schemas.record_events import Receipt
from ..context import Work
from . import emitter, merges, refused_erasures, withdrawals
from .jobs import RetryAll, RetryIds, id_stack
from .rule_context import RuleContext
from .state import Retries, Row

_MAX_ERROR_CHARACTERS = 4096
_FIRST_RETRY_MS = 10_000
_LONGEST_RETRY_MS = 6 * 3_600_000


def receipt(ctx: RuleContext, event: Receipt | FastReceipt) -> None:
    error = event.error and event.error[:_MAX_ERROR_CHARACTERS]
    if not event.ok and refused_erasures.note(ctx, event.id, event.seq, error):
        return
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
        row.receipt_seq = event.seq
        ctx.save(event.id, row)
        _note_refused(ctx, row, False)
    elif not row.failed:
        row.failed = True
        ctx.rule.failed += 1
        ctx.failures.put((ctx.name, event.id), error or "")
        ctx.save(event.id, row)
        ctx.emit_record_outcome("failed", event.id, error=error)
        _note_refused(ctx, row, True)
        # Many refusals pass by themselves, as when a row came before the one that it refers to.
        retries = ctx.rule.retries
        if retries and retries.after_seq is not None and event.seq > retries.after_seq and not retries.alerted:
            retries.alerted = True
            ctx.alert("records_refused", retries.offered, id=event.id, error=error)


def _note_refused(ctx: RuleContext, row: Row, refused: bool) -> None:
    if row.withdrawal and (withdrawal := ctx.withdrawals[ctx.name, row.withdrawal]).refused != refused:
        withdrawal.refused = refused
        ctx.withdrawals.put((ctx.name, row.withdrawal), withdrawal)


def watch_for_failures(ctx: RuleContext) -> None:
    rule = ctx.rule
    if rule.failed and "retry" not in rule.timers:
        rule.retries = rule.retries or Retries()
        _schedule_retry(ctx, rule.retries)


def retry_due(ctx: RuleContext) -> None:
    rule = ctx.rule
    assert rule.retries is not None
    # A retry clears a record's failure, and a target that is behind may yet refuse it again.
    if not rule.failed and not (rule.target and rule.target.seq < rule.record_seq):
        rule.retries = None
        return
    rule.retries.rounds += 1
    _schedule_retry(ctx, rule.retries)
    if "manual" not in rule.stops:
        begin_retry(ctx)


def begin_retry(ctx: RuleContext) -> None:
    rule = ctx.rule
    if rule.failed:
        watch_for_failures(ctx)
        assert rule.retries is not None
        if rule.retries.after_seq is None:
            rule.retries.after_seq = rule.record_seq
        rule.retries.offered = rule.failed
        ctx.start(RetryAll(ctx.name))


def _schedule_retry(ctx: RuleContext, retries: Retries) -> None:
    ctx.schedule("retry", ctx.now + min(_FIRST_RETRY_MS << min(retries.rounds, 20), _LONGEST_RETRY_MS))


def retry_ids(ctx: RuleContext, ids: list[str]) -> None:
    named = {key[1] for key, _ in ctx.refused_erasures.scan(ctx.name)}.intersection(ids)
    offered = {record_id for record_id in sorted(named) if refused_erasures.offer(ctx, record_id)}
    ctx.start(RetryIds(ctx.name, id_stack([record_id for record_id in ids if record_id not in offered])))


def retry_all(ctx: RuleContext, job: RetryAll) -> Work:
    yield from refused_erasures.offer_all(ctx)
    for (_, job.after), _ in ctx.failures.scan(ctx.name, after=(ctx.name, job.after)):
        publish_again(ctx, job.after, ctx.row(job.after))
        yield


def publish_again(ctx: RuleContext, record_id: str, row: Row) -> None:
    ctx.count_effect("published")
    emitter.clear_failure(ctx, record_id, row)
    if row.withdrawal:
        fields = withdrawals.describe(row, ctx.withdrawals[ctx.name, row.withdrawal])
        emitter.send(ctx, record_id, row, "withdrawn", fields | {"retry_of": row.seq})
    elif row.merged_into is not None:
        emitter.send(ctx, record_id, row, "merged", merges.describe(ctx, row) | {"retry_of": row.seq})
    else:
        emitter.repeat_upsert(ctx, record_id, row)
