"""Marks: made when a listing lacks a record, and then cleared or turned into a deletion."""

from typing import Literal

from ...schemas.record_events import CheckResult
from ..context import Work
from . import counts, selection, stops, waiting
from .jobs import ReviewMarks, VoidMarks
from .policy import Policy
from .rule_context import RuleContext
from .state import Deletion, Mark, Observation, Row
from .withdrawals import describe_observation

ClearReason = Literal["listed", "changed", "checked"]
Verdict = Literal["present", "absent", "undecided"]

_NOT_CONVERGING_CLEARS = 3
_FLAPS_REMEMBERED_MS = 30 * 86_400_000


def add(ctx: RuleContext, record_id: str, row: Row, mark: Mark) -> None:
    row.marked = True
    ctx.rule.marked += 1
    ctx.save(record_id, row)
    ctx.emit_record_outcome("marked", record_id, observation=describe_observation(mark.observation))
    advance(ctx, record_id, mark)


def drop(ctx: RuleContext, record_id: str, row: Row) -> Mark:
    mark = ctx.marks[ctx.name, record_id]
    ctx.marks.delete((ctx.name, record_id))
    ctx.task.timers.cancel(mark.timer)
    row.marked = False
    ctx.rule.marked -= 1
    ctx.save(record_id, row)
    return mark


def void(ctx: RuleContext, record_id: str, row: Row) -> Mark:
    ctx.emit_record_outcome("cleared", record_id, reason="voided")
    return drop(ctx, record_id, row)


def clear(ctx: RuleContext, record_id: str, row: Row, reason: ClearReason) -> None:
    rule = ctx.rule
    if not drop(ctx, record_id, row).spike:
        row.returned_ms = ctx.now
    ctx.emit_record_outcome("cleared", record_id, reason=reason)
    if reason == "listed" and rule.listing is not None:
        rule.listing.cleared += 1
    elif count_clears(ctx, 1):
        ctx.start(VoidMarks(ctx.name))


def note_return(ctx: RuleContext, row: Row, undone: Deletion) -> None:
    """The source has undone a deletion. A return from a spike says nothing of this record: the whole export broke."""
    if undone.cause == "absence" and not undone.spike:
        row.returned_ms = ctx.now
        ctx.save(undone.id, row)


def has_come_back_lately(ctx: RuleContext, row: Row) -> bool:
    return row.returned_ms > 0 and ctx.now - row.returned_ms <= _FLAPS_REMEMBERED_MS


def count_clears(ctx: RuleContext, more: int, listing: str | None = None) -> bool:
    """Count clears, and say whether they make a burst. If so, the caller voids the standing marks."""
    rule = ctx.rule
    rule.clears += more
    limit = counts.limit(rule, ctx.now)
    if not more or rule.clears <= limit:
        return False
    if "clear_burst" not in rule.stops:
        stops.open_stop(ctx, "clear_burst")
    ctx.alert("clear_burst", rule.clears, limit=limit, listing=listing)
    return True


def advance(ctx: RuleContext, record_id: str, mark: Mark) -> bool:
    """Do what is next for a mark: wait out its grace, request a check, or queue the deletion. True if it remains."""
    policy = ctx.rule.policy
    grace_end_ms = mark.observation.at_ms + mark.grace_ms(policy)
    if ctx.now < grace_end_ms:
        _set_timer(ctx, record_id, mark, grace_end_ms)
    elif _is_confirmed(policy, mark) and "clear_burst" not in ctx.rule.stops:
        row = ctx.row(record_id)
        drop(ctx, record_id, row)
        evidence = [seen for seen in (mark.observation, mark.confirmation, mark.absent) if seen is not None]
        deletion = Deletion(record_id, ctx.now, ctx.rule.known, "absence", observations=evidence, spike=mark.spike)
        waiting.add(ctx, row, deletion)
        return False
    elif policy.checks and (mark.timer is None or not (mark.asked_seq or mark.answered)):
        seq = ctx.emit_record_outcome("check.requested", record_id, predicate=mark.observation.predicate)
        mark.asked_seq = mark.asked_seq or seq
        _set_timer(ctx, record_id, mark, ctx.now + policy.refresh_ms)
    return True


def on_timer(ctx: RuleContext, record_id: str) -> None:
    mark = ctx.marks[ctx.name, record_id]
    mark.timer = None
    ctx.marks.put((ctx.name, record_id), mark)
    advance(ctx, record_id, mark)


def verdict_of(ctx: RuleContext, event: CheckResult, predicate: str, asked_seq: int) -> Verdict | None:
    """What an answer says about a listing's predicate, or None if it answers no open request."""
    if not asked_seq or (event.seq is not None and not asked_seq <= event.seq <= ctx.rule.record_seq):
        return None
    if event.predicate not in (predicate, "exists"):
        return None
    if event.answer != "present":
        return "absent" if event.answer == "absent" else "undecided"
    return "present" if predicate in (event.predicate, "all") else "undecided"


def answer(ctx: RuleContext, row: Row, event: CheckResult) -> bool:
    """Apply a check to a marked record. False if nothing had asked for it."""
    mark = ctx.marks[ctx.name, event.id]
    verdict = verdict_of(ctx, event, mark.observation.predicate, mark.asked_seq)
    if verdict == "present":
        row.check_clears += 1
        clear(ctx, event.id, row, "checked")
        if row.check_clears == _NOT_CONVERGING_CLEARS:
            ctx.alert("not_converging", row.check_clears, id=event.id)
    elif verdict is not None and event.answer != "error":
        mark.answered, mark.asked_seq = True, 0
        if verdict == "absent":
            mark.absent = Observation("check", event.predicate, ctx.now, known=ctx.rule.known)
        ctx.marks.put((ctx.name, event.id), mark)
        advance(ctx, event.id, mark)
    return verdict is not None


def review(ctx: RuleContext, job: ReviewMarks) -> Work:
    for (_, job.after), mark in ctx.marks.scan(ctx.name, after=(ctx.name, job.after)):
        if advance(ctx, job.after, mark) and ctx.now - mark.first_ms >= 2 * mark.grace_ms(ctx.rule.policy):
            job.stale += 1
        yield
    if job.stale and job.listing is not None:
        ctx.alert("mark_stale", job.stale, listing=job.listing)


def void_all(ctx: RuleContext, job: VoidMarks) -> Work:
    for (_, job.after), mark in ctx.marks.scan(ctx.name, after=(ctx.name, job.after)):
        if job.citing is None or selection.rests_on(mark, job.citing):
            ctx.count_effect("voided")
            void(ctx, job.after, ctx.row(job.after))
            if mark.spike and job.citing is not None:
                counts.distrust(ctx.rule, mark.observation)
        yield


def settings(policy: Policy) -> tuple[object, ...]:
    """Those that decide when a mark becomes a deletion."""
    return policy.least_grace_ms, policy.flap_grace_ms, policy.checks, policy.reversible


def is_due(policy: Policy, mark: Mark, now_ms: int) -> bool:
    return now_ms >= mark.observation.at_ms + mark.grace_ms(policy) and _is_confirmed(policy, mark)


def _is_confirmed(policy: Policy, mark: Mark) -> bool:
    if not policy.reversible:
        return mark.confirmation is not None and mark.absent is not None
    return mark.absent is not None or (mark.confirmation is not None and (mark.answered or not policy.checks))


def _set_timer(ctx: RuleContext, record_id: str, mark: Mark, due_ms: int) -> None:
    if mark.timer is None or mark.timer[0] != due_ms:
        ctx.task.timers.cancel(mark.timer)
        mark.timer = ctx.task.timers.set(due_ms, "mark", ctx.name, record_id)
        ctx.marks.put((ctx.name, record_id), mark)
