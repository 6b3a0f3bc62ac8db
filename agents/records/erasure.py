"""Erasing a record: purging it at once, and then removing its id from wherever else the rule has stored it."""

from collections.abc import Callable
from typing import Any

import msgspec

from ..context import Work
from . import blocks, receipts, refused_erasures, withdrawals
from .jobs import EraseTraces
from .rule_context import RuleContext
from .state import ErasureStep, Row

_ERASED = "(erased)"

IsErased = Callable[[object], bool]


def erase(ctx: RuleContext, record_id: str, row: Row) -> None:
    """The record must have been withdrawn or merged."""
    if row.failed:
        # The target has refused to withdraw it, and would not purge a row that is still live.
        receipts.publish_again(ctx, record_id, row)
    if row.withdrawal:
        withdrawals.settle_candidate(ctx, withdrawals.take_back(ctx, row, purged=True), restored=False)
    else:
        ctx.count_effect("purged")
    ctx.rows.delete((ctx.name, record_id))
    ctx.put_aside.delete((ctx.name, record_id))
    refused_erasures.forget(ctx, record_id)
    purged_seq = ctx.emit_record_outcome("purged", record_id, erased=True)
    ctx.erasures.put((ctx.name, row.seq), ErasureStep(withdraws=True))
    ctx.erasures.put((ctx.name, purged_seq), ErasureStep(withdraws=False))


def erase_traces(ctx: RuleContext, job: EraseTraces) -> Work:
    def is_erased(value: object) -> bool:
        return isinstance(value, str) and blocks.key(ctx.name, value)[1] in job.digests

    steps = (_twins, _indexes, _indexes, _holds, _answers)
    while job.step < len(steps):
        yield from steps[job.step](ctx, job, is_erased)
        job.step, job.after, job.after_number = job.step + 1, "", 0
    rule = ctx.rule
    for stop in rule.stops.values():
        stop.finding = _without(stop.finding, is_erased)
    rule.respelled_sample = _without(rule.respelled_sample, is_erased)
    for sampled in (*rule.warnings.values(), *rule.lower_versions.values()):
        sampled.sample = _without(sampled.sample, is_erased)
    if rule.target is not None:
        rule.target.comparison = _without(rule.target.comparison, is_erased)


def _twins(ctx: RuleContext, job: EraseTraces, is_erased: IsErased) -> Work:
    for (_, job.after), row in ctx.rows.scan(ctx.name, after=(ctx.name, job.after)):
        if is_erased(row.twin):
            row.twin = _ERASED  # Not None: a waiting deletion is counted by whether it has a twin.
            ctx.save(job.after, row)
        yield


def _indexes(ctx: RuleContext, job: EraseTraces, is_erased: IsErased) -> Work:
    table = ctx.duplicates if job.step == 1 else ctx.arrivals
    for key, other_id in table.scan(ctx.name, after=(ctx.name, job.after)):
        job.after = key[1]
        if is_erased(other_id):
            table.delete(key)
        yield


def _holds(ctx: RuleContext, job: EraseTraces, is_erased: IsErased) -> Work:
    for key, hold in ctx.holds.scan(ctx.name, after=(ctx.name, job.after_number)):
        job.after_number = key[1]
        if (finding := _without(hold.finding, is_erased)) != hold.finding:
            ctx.holds.put(key, msgspec.structs.replace(hold, finding=finding))
        yield


def _answers(ctx: RuleContext, job: EraseTraces, is_erased: IsErased) -> Work:
    """What was asked and why it was refused can quote an id or a value. A repeated command does without them."""
    for key, answer in ctx.answers.scan(ctx.name, after=(ctx.name, job.after)):
        job.after, details = key[1], answer.get("details", {})
        if "ids" in details or "where" in details or any(map(is_erased, details.values())):
            quoting = {"details": {name: details[name] for name in ("stop_id", "count") if name in details}}
            ctx.answers.put(key, answer | quoting | ({"message": _ERASED} if "message" in answer else {}))
        yield


def _without(value: Any, is_erased: IsErased) -> Any:
    """Samples are lists of ids. One that loses an id keeps its length, since some are read as pairs."""
    if isinstance(value, dict):
        return {name: _without(each, is_erased) for name, each in value.items()}
    return [_ERASED if is_erased(each) else each for each in value] if isinstance(value, list) else value
