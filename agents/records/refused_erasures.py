"""Erasures that the target has refused. Each counts as a failed record, and is offered again as those are."""

from ..context import Work
from .rule_context import RuleContext
from .state import ErasureStep, RefusedErasure


def note(ctx: RuleContext, record_id: str, seq: int, error: str | None) -> bool:
    """False if the refused outcome was no part of an erasure."""
    if not (step := ctx.erasures.get((ctx.name, seq))):
        return False
    step = step if isinstance(step, ErasureStep) else ErasureStep(withdraws=True)
    if step.is_retry:
        ctx.erasures.delete((ctx.name, seq))
    if (refused := ctx.refused_erasures.get((ctx.name, record_id))) is None:
        refused = RefusedErasure()
        ctx.rule.failed += 1
        if not step.is_retry:
            ctx.alert("erase_refused", 1, id=record_id, error=error)
    refused.error, refused.withdraws = error or "", refused.withdraws or step.withdraws
    ctx.refused_erasures.put((ctx.name, record_id), refused)
    return True


def forget(ctx: RuleContext, record_id: str) -> RefusedErasure | None:
    if (refused := ctx.refused_erasures.get((ctx.name, record_id))) is not None:
        ctx.refused_erasures.delete((ctx.name, record_id))
        ctx.rule.failed -= 1
    return refused


def offer_all(ctx: RuleContext) -> Work:
    """It needs no cursor, since each row goes as it is offered."""
    for (_, record_id), _ in ctx.refused_erasures.scan(ctx.name) if "manual" not in ctx.rule.stops else ():
        offer(ctx, record_id)
        yield


def offer(ctx: RuleContext, record_id: str) -> bool:
    """True if the erasure was published again. It is dropped if the id has become a new record of the target."""
    if "manual" in ctx.rule.stops or (refused := forget(ctx, record_id)) is None:
        return False
    row = ctx.find(record_id)
    if row is not None and (row.live or (row.waiting and (row.sent or row.listed))):
        return False
    ctx.count_effect("published")
    if refused.withdraws:
        seq = ctx.emit_record_outcome(
            "withdrawn", record_id, remote_id=None, cause="deletion", batch=None, observations=[], stop_id=None
        )
        ctx.erasures.put((ctx.name, seq), ErasureStep(withdraws=True, is_retry=True))
    seq = ctx.emit_record_outcome("purged", record_id, erased=True)
    ctx.erasures.put((ctx.name, seq), ErasureStep(withdraws=False, is_retry=True))
    return True
