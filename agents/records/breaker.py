"""Evaluating the breaker, which every counted withdrawal must pass, and the ways in which a hold is settled."""

from itertools import islice
from typing import Any

from ..context import Work
from . import counts, emitter, growth, holds, sample, selection, stops, waiting, withdrawals
from .jobs import EndIfEmpty, EvaluateBreaker, Hold, KeepThrough, KeepWhere, ReleaseIds, ReleaseWhere, WithdrawDue
from .rule_context import DELAY_TIMER, RuleContext
from .state import Approval, Deletion, Row

_SAMPLE_IDS = 20
_PACE_MS = 100


def delay_ended(ctx: RuleContext) -> None:
    """The deletion that set this timer may have been called off since, in which case the timer only moves on."""
    due_ms = _next_due_ms(ctx)
    if due_ms is not None and due_ms <= ctx.now:
        ctx.start(EvaluateBreaker(ctx.name))
    elif due_ms is not None:
        ctx.schedule(DELAY_TIMER, due_ms)


def evaluate(ctx: RuleContext, job: EvaluateBreaker) -> Work:
    rule = ctx.rule
    if job.heal and "breaker" in rule.stops and not rule.waiting:
        stops.end_stop(ctx, "breaker", "self_healed")
    if "manual" in rule.stops or not rule.waiting:
        return
    if "breaker" in rule.stops:
        ctx.start(Hold(ctx.name))
        if rule.stops["breaker"].releasing is not None:
            ctx.start(ReleaseWhere(ctx.name))
    elif (figures := counts.excess(rule, ctx.now)) and rule.policy.mode == "enforce":
        _trip(ctx, _finding(ctx, figures))
    else:
        if figures:
            # Going on as if the hold had been released at once gives one alert for each hold that would have opened.
            ctx.emit_rule_outcome("alert", kind="would_hold", count=rule.waiting, finding=_finding(ctx, figures))
            counts.release(rule, counts.all_waiting(rule, stop_id=0), ctx.now)
        ctx.start(WithdrawDue(ctx.name))
    yield from ()


def hold(ctx: RuleContext, job: Hold) -> Work:
    rule = ctx.rule
    for number, deletion in waiting.scan(ctx, rule.grouped_through):
        if number > rule.held_through:
            if number > job.through and not _is_due(ctx, number, deletion):
                break
            rule.held_through = number
            rule.held += 1
            stop_id = rule.stops["breaker"].stop_id
            ctx.emit_record_outcome("held", deletion.id, stop_id=stop_id, **waiting.blanked_fields(deletion))
        rule.grouped_through = number
        holds.group(ctx, deletion, +1)
        yield
    rule.grouped_through = rule.held_through


def withdraw_due(ctx: RuleContext, job: WithdrawDue) -> Work:
    rule = ctx.rule
    if "manual" in rule.stops:
        return
    for number, deletion in waiting.scan(ctx):
        if not _is_due(ctx, number, deletion) or not _take_turn(ctx):
            break
        _let_pass(ctx, number, deletion)
        yield
    if peak := growth.halved_from(rule):
        rule.peaks = []
        ctx.alert("target_shrunk", rule.known, limit=peak)


def release(ctx: RuleContext, actor: str) -> None:
    counted = ctx.rule.stops["breaker"].counted
    assert counted is not None
    ctx.rule.approval = holds.approve(ctx, counted.through)
    stops.end_stop(ctx, "breaker", "released", actor)
    counts.release(ctx.rule, counted, ctx.now)
    ctx.start(EvaluateBreaker(ctx.name))


def discard(ctx: RuleContext, actor: str) -> None:
    """What then passes the limit counts against it, but goes in this person's name."""
    ctx.rule.approval = holds.approve(ctx, ctx.rule.held_through)
    stops.end_stop(ctx, "breaker", "discarded", actor)
    ctx.start(EvaluateBreaker(ctx.name))


def release_ids(ctx: RuleContext, job: ReleaseIds) -> Work:
    while job.ids and "manual" not in ctx.rule.stops:
        _release(ctx, ctx.row(job.ids.pop()), job.approval or Approval(job.stop_id))
        yield


def release_where(ctx: RuleContext, job: ReleaseWhere) -> Work:
    rule, stop = ctx.rule, ctx.rule.stops.get("breaker")
    if "manual" in rule.stops or stop is None or (chosen := stop.releasing) is None:
        return
    for number, deletion in waiting.scan(ctx, chosen.after):
        if number > chosen.approval.through or chosen.left <= 0:
            break
        if selection.matches(ctx, ctx.name, deletion, chosen.where):
            if not _take_turn(ctx):
                return
            _release(ctx, ctx.row(deletion.id), chosen.approval)
        chosen.after = number
        yield
    stop.releasing = None
    ctx.start(EndIfEmpty(ctx.name, chosen.approval.actor or "", "released"))


def keep_through(ctx: RuleContext, job: KeepThrough) -> Work:
    for number, deletion in waiting.scan(ctx):
        if number > job.through:
            return
        waiting.keep(ctx, deletion.id, ctx.row(deletion.id))
        yield


def keep_where(ctx: RuleContext, job: KeepWhere) -> Work:
    for job.after, deletion in waiting.scan(ctx, job.after):
        if job.after > ctx.rule.held_through:
            return
        if selection.matches(ctx, ctx.name, deletion, job.where):
            waiting.keep(ctx, deletion.id, ctx.row(deletion.id))
        yield


def end_if_empty(ctx: RuleContext, job: EndIfEmpty) -> Work:
    rule = ctx.rule
    has_acted = job.only_after is None or (rule.running is not None and job.only_after in rule.running.counts)
    if "breaker" in rule.stops and not rule.waiting and has_acted:
        stops.end_stop(ctx, "breaker", job.reason, job.actor)
    yield from ()


def _finding(ctx: RuleContext, figures: dict[str, Any]) -> dict[str, Any]:
    rule = ctx.rule
    deletions = rule.waiting - rule.absences - rule.blankings
    causes = {"deletion": deletions, "absence": rule.absences, "blanking": rule.blankings}
    finding = {
        **figures,
        "causes": {cause: count for cause, count in causes.items() if count},
        "sample": [deletion.id for _, deletion in islice(waiting.scan(ctx), _SAMPLE_IDS)],
        "spiked": rule.spiked,
    }
    if not finding["expected"]:
        del finding["expected"]
    if rule.respelled:
        finding |= {"respelled": rule.respelled, "respelled_sample": rule.respelled_sample}
    return finding


def _trip(ctx: RuleContext, finding: dict[str, Any]) -> None:
    rule = ctx.rule
    rule.release = rule.approval = None
    stops.open_stop(ctx, "breaker", finding=finding)
    ctx.start(Hold(ctx.name, through=rule.deletions))
    sample.renew_if_thin(ctx)


def _let_pass(ctx: RuleContext, number: int, deletion: Deletion) -> None:
    """It goes on a release, or else on an announcement, or else against the limit."""
    rule, row = ctx.rule, ctx.row(deletion.id)
    approval = rule.approval if rule.approval is not None and number <= rule.approval.through else None
    release = rule.release if rule.release is not None and number <= rule.release.through else None
    if release is not None and release.stop_id:
        _release(ctx, row, approval or Approval(release.stop_id))
    elif row.waiting and rule.expectation and counts.expected(rule, ctx.now):
        _release(ctx, row, approval or rule.expectation.approval)
    else:
        if release is None:
            counts.count_withdrawal(rule, ctx.now, row, deletion)
        growth.note_peak(rule, ctx.now)
        _withdraw(ctx, row, approval)


def _release(ctx: RuleContext, row: Row, approval: Approval) -> None:
    if row.waiting:
        ctx.rule.peaks = []
        # Whoever approves them, these are the clear-out, and it must not pass a second time.
        if (announced := ctx.rule.expectation) is not None:
            announced.left = max(0, announced.left - 1)
    _withdraw(ctx, row, approval)


def _withdraw(ctx: RuleContext, row: Row, approval: Approval | None) -> None:
    deletion = waiting.remove(ctx, row, "withdrawn", approval)
    if ctx.rule.running is not None:
        ctx.count_effect("blanked" if deletion.fields else "withdrawn")
        if approval is None:
            ctx.count_effect("unapproved")
    if deletion.fields:
        emitter.upsert(ctx, deletion.id, row, deletion.version, deletion.data, deletion.payload)
    else:
        withdrawals.withdraw(ctx, row, deletion, approval)


def _is_due(ctx: RuleContext, number: int, deletion: Deletion) -> bool:
    """If it is not due yet, this also sets `DELAY_TIMER` for when it will be."""
    due_ms = deletion.at_ms + ctx.rule.policy.deletion_delay_ms
    if number <= ctx.rule.held_through or due_ms <= ctx.now:
        return True
    ctx.schedule(DELAY_TIMER, due_ms)
    return False


def _take_turn(ctx: RuleContext) -> bool:
    """Whether `withdraw_rate` lets one more go now. If not, this sets the timer for the next slice."""
    rule, rate = ctx.rule, ctx.rule.policy.withdraw_rate
    if rate is None:
        return True
    # Timers that fell due while no worker ran all fire at once, so that time must not earn any withdrawals.
    rule.paced_ms = max(rule.paced_ms, ctx.task.header.resumed_ms - 1)
    if rule.paced_ms >= ctx.now - 1e-3:
        if "pace" not in rule.timers:
            ctx.schedule("pace", max(int(rule.paced_ms) + 1, ctx.now + _PACE_MS))
        return False
    # A pause earns no more than the time between two slices, so that no burst follows it.
    interval_ms = 1000 / rate
    rule.paced_ms = max(rule.paced_ms, ctx.now - (_PACE_MS if interval_ms < _PACE_MS else 1)) + interval_ms
    return True


def _next_due_ms(ctx: RuleContext) -> int | None:
    for _, deletion in waiting.scan(ctx, ctx.rule.held_through):
        return deletion.at_ms + ctx.rule.policy.deletion_delay_ms
    return None
