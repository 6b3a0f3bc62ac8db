"""Every outcome for the target is emitted here, so that a manual stop can defer them all."""

from hashlib import blake2b
from typing import Any

from msgspec import Raw, Struct

from ...schemas.jsontext import canonical
from ..context import Work
from . import duplicates, growth, sample
from .jobs import Flush
from .rule_context import RECORD_OUTCOMES, RuleContext
from .state import Deferred, Pending, Row, Sent


class _Upserted(Struct, omit_defaults=True, gc=False):
    """Most outcomes are these, and a struct is built and encoded faster than a dict."""

    type: Sent
    at: str
    rule: str
    seq: int
    id: str
    version: int | None
    data: Raw
    remote_id: str | None
    payload: str | None = None
    retry_of: int | None = None


def upsert(ctx: RuleContext, record_id: str, row: Row, version: int | None, data: Raw, payload: str | None) -> None:
    """Give a live record new content, and send it."""
    deferring = row.pending is not None or "manual" in ctx.rule.stops
    if deferring:
        pending = _pending(row)
        pending.forced |= payload is not None
        pending.retry_of = None
    row.data, row.data_version, row.payload = data, version, payload
    (dispatch if deferring else _send_upsert)(ctx, record_id, row)


def repeat_upsert(ctx: RuleContext, record_id: str, row: Row) -> None:
    unchanged = row.pending is None
    pending = _pending(row)
    pending.forced = True
    if unchanged:
        pending.retry_of = row.seq
    dispatch(ctx, record_id, row)


def dispatch(ctx: RuleContext, record_id: str, row: Row) -> None:
    """Send what the target lacks of a record, now or after the stop."""
    if "manual" in ctx.rule.stops:
        ctx.save(record_id, row)
        pending = _pending(row)
        _undefer(ctx, pending.number)
        pending.number = _defer(ctx, Deferred(record_id))
    else:
        _send_upsert(ctx, record_id, row)


def send(ctx: RuleContext, record_id: str, row: Row, kind: str, fields: dict[str, Any]) -> None:
    """Send an outcome other than an upsert, now or after the stop."""
    if "manual" in ctx.rule.stops:
        _defer(ctx, Deferred(record_id, {"kind": kind, **fields}))
        return
    seq = ctx.emit_record_outcome(kind, record_id, **fields)
    if kind != "trailer":
        row.seq = seq
        clear_failure(ctx, record_id, row)
        ctx.save(record_id, row)


def flush(ctx: RuleContext, job: Flush) -> Work:
    rule = ctx.rule
    if "manual" in rule.stops:
        return
    for (_, rule.flushed_through), deferred in ctx.deferred.scan(ctx.name, after=(ctx.name, rule.flushed_through)):
        _undefer(ctx, rule.flushed_through)
        row, seq_before = ctx.row(deferred.id), rule.record_seq
        if deferred.outcome is not None:
            fields = dict(deferred.outcome)
            send(ctx, deferred.id, row, fields.pop("kind"), fields)
        elif row.pending is not None:
            row.pending.number = 0
            ctx.save(deferred.id, row)
            # A record that is waiting to be deleted gets its update only if the deletion is called off.
            if not row.waiting or row.pending.retry_of:
                _send_upsert(ctx, deferred.id, row)
        if rule.record_seq > seq_before:
            ctx.count_effect("published")
        yield


def enter_target(ctx: RuleContext, record_id: str, row: Row) -> None:
    _count(ctx, record_id, row, +1)
    if ctx.rule.policy.natural_key:
        duplicates.index(ctx, record_id, row)


def leave_target(ctx: RuleContext, record_id: str, row: Row, how: Sent) -> None:
    """Also drops any change that had not gone out."""
    if row.pending is not None:
        _undefer(ctx, row.pending.number)
        row.pending = None
    if row.in_target:
        row.sent = how
        _count(ctx, record_id, row, -1)
        if row.natural_key:
            duplicates.index(ctx, record_id, row)
    ctx.save(record_id, row)


def clear_failure(ctx: RuleContext, record_id: str, row: Row) -> None:
    if row.failed:
        row.failed = False
        ctx.rule.failed -= 1
        ctx.failures.delete((ctx.name, record_id))
        ctx.save(record_id, row)


def _send_upsert(ctx: RuleContext, record_id: str, row: Row) -> None:
    rule, name = ctx.rule, ctx.name
    ctx.rows.put((name, record_id), row)
    kind: Sent = "updated" if row.in_target else "restored" if row.sent else "created"
    retry_of = None
    if (pending := row.pending) is not None:
        row.pending, retry_of = None, pending.retry_of
        _undefer(ctx, pending.number)
        if row.in_target and not pending.forced and pending.digest == _digest(row.data):
            row.data_version = pending.version
            return
        kind = kind if retry_of is None else row.sent or kind
    row.sent = kind
    row.seq = rule.record_seq = rule.record_seq + 1
    outcome = _Upserted(
        kind,
        ctx.task.at,
        name,
        row.seq,
        record_id,
        row.data_version,
        row.data,
        row.remote_id,
        row.payload,
        retry_of,
    )
    ctx.task.publish(RECORD_OUTCOMES, name, outcome)
    if row.failed:
        clear_failure(ctx, record_id, row)
    if not row.in_target:
        _count(ctx, record_id, row, +1)
    if rule.policy.natural_key:
        duplicates.index(ctx, record_id, row)
        if row.natural_key and kind == "created" and retry_of is None:
            duplicates.report(ctx, record_id, row)


def _count(ctx: RuleContext, record_id: str, row: Row, change: int) -> None:
    rule = ctx.rule
    row.in_target = change > 0
    rule.known += change
    (sample.add if row.in_target else sample.remove)(ctx, record_id)
    if row.listed and row.number >= rule.vouched_rows:
        rule.unvouched += change
    for burst in rule.bursts:
        burst.known += change * (row.seniority < burst.rows)
    if 0 < rule.doubles_at <= rule.known:
        growth.begin_burst(rule, ctx.now)


def _pending(row: Row) -> Pending:
    if row.pending is None:
        row.pending = Pending(0, _digest(row.data), row.data_version)
    return row.pending


def _digest(data: Raw) -> str:
    return blake2b(canonical(data), digest_size=16).hexdigest()


def _defer(ctx: RuleContext, deferred: Deferred) -> int:
    rule = ctx.rule
    rule.deferrals += 1
    rule.deferred += 1
    ctx.deferred.put((ctx.name, rule.deferrals), deferred)
    return rule.deferrals


def _undefer(ctx: RuleContext, number: int) -> None:
    if number:
        ctx.rule.deferred -= 1
        ctx.deferred.delete((ctx.name, number))
