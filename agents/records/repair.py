"""Undoing withdrawals: `repair`, which asks the source first, and `restore`, which does not."""

from ...schemas.commands import Repair
from ...schemas.record_events import CheckResult
from ..context import Work
from . import jobs, marks, presence, selection, waiting, withdrawals
from .rule_context import RuleContext
from .state import Deletion, Listing, OpenRepair, Row, Withdrawal


def start(ctx: RuleContext, command: Repair) -> None:
    ctx.start(
        jobs.VoidMarks(ctx.name, command.listings),
        jobs.KeepSuspects(ctx.name, command.listings, command.batches),
        jobs.EndIfEmpty(ctx.name, command.actor, only_after="kept"),
        jobs.BeginRepair(ctx.name, command.listings, command.batches, command.expected_count),
    )


def begin(ctx: RuleContext, job: jobs.BeginRepair) -> Work:
    """A repair with no candidate has nothing to wait for, so it leaves the open one alone."""
    rule = ctx.rule
    for number, withdrawal in withdrawals.scan(ctx, job.after):
        if selection.is_suspect(withdrawal, job.listings, job.batches):
            rule.repairs += 1
            rule.repair = OpenRepair(rule.repairs, ctx.now, rule.listings, job.expected_count)
            ctx.cancel("recheck")
            find = jobs.FindCandidates(ctx.name, job.listings, job.batches, after=job.after)
            ctx.start(jobs.ForgetWatermarks(ctx.name), find)
            return
        job.after = number
        yield
    if rule.repair is None:
        ctx.emit_rule_outcome("repair.finished", restored=0, absent=0)


def forget_watermarks(ctx: RuleContext, job: jobs.ForgetWatermarks) -> Work:
    for key, _ in ctx.suspect_watermarks.scan(ctx.name):
        ctx.suspect_watermarks.delete(key)
        yield


def keep_suspects(ctx: RuleContext, job: jobs.KeepSuspects) -> Work:
    for job.after, deletion in waiting.scan(ctx, job.after):
        if job.through is not None and job.after > job.through:
            return
        if selection.cites(deletion, job.listings, job.batches):
            waiting.keep(ctx, deletion.id, ctx.row(deletion.id))
        yield


def find_candidates(ctx: RuleContext, job: jobs.FindCandidates) -> Work:
    repair = ctx.rule.repair
    assert repair is not None
    for job.after, withdrawal in withdrawals.scan(ctx, job.after):
        if selection.is_suspect(withdrawal, job.listings, job.batches):
            withdrawal.repair, withdrawal.asked_seq = repair.number, 0
            ctx.withdrawals.put((ctx.name, job.after), withdrawal)
            _record_evidence(ctx, repair, withdrawal.deletion)
            repair.left += 1
            ctx.count_effect("candidates")
        yield
    if repair.expected_count is None:
        repair.expected_count = max(-(-9 * repair.known_before // 10), repair.known_before - repair.left // 2)
    withdrawals.finish_repair_if_done(ctx)


def on_listing_accepted(ctx: RuleContext, listing: Listing) -> None:
    """Examine the open repair's candidates if this listing is healthy: fresh, large enough and not suspect."""
    repair = ctx.rule.repair
    if repair is None or repair.predicate is not None:
        return
    # A listing whose `as_of` is its own start is fresh even within the evidence's millisecond: it began after `repair`.
    fresh = listing.as_of_ms > repair.last_evidence_ms or listing.as_of_ms >= listing.started_ms
    if (
        fresh
        and listing.number > repair.after_listing
        and listing.received >= (repair.expected_count or 0)
        and not ctx.suspect_watermarks.get((ctx.name, listing.watermark))
    ):
        repair.predicate = listing.predicate
        ctx.start(jobs.Examine(ctx.name, listing))
    else:
        ctx.emit_rule_outcome(
            "repair.waiting", listing=listing.name, count=listing.received, expected_count=repair.expected_count
        )


def examine(ctx: RuleContext, job: jobs.Examine) -> Work:
    repair, listing = ctx.rule.repair, job.listing
    if repair is None:
        return
    for job.after, withdrawal in withdrawals.scan(ctx, job.after):
        if withdrawals.is_candidate(ctx, withdrawal):
            record_id = withdrawal.deletion.id
            row = ctx.row(record_id)
            if (
                listing
                and presence.shows(ctx, listing.number, row)
                and not presence.has_newer_evidence(ctx, listing, row)
            ):
                withdrawals.restore(ctx, record_id, row)
            elif ctx.rule.policy.checks:
                seq = ctx.emit_record_outcome("check.requested", record_id, predicate=repair.predicate)
                withdrawal.asked_seq = withdrawal.asked_seq or seq
                ctx.withdrawals.put((ctx.name, job.after), withdrawal)
            else:
                _confirm_gone(ctx, row, withdrawal)
        yield
    if ctx.rule.repair is not None:
        ctx.schedule("recheck", ctx.now + ctx.rule.policy.refresh_ms)


def answer(ctx: RuleContext, row: Row, event: CheckResult) -> bool:
    """Apply a check to a withdrawn record. False if nothing had asked for it."""
    repair, withdrawal = ctx.rule.repair, ctx.withdrawals[ctx.name, row.withdrawal]
    if repair is None or repair.predicate is None or not withdrawals.is_candidate(ctx, withdrawal):
        return False
    verdict = marks.verdict_of(ctx, event, repair.predicate, withdrawal.asked_seq)
    if verdict == "present":
        withdrawals.restore(ctx, event.id, row)
    elif verdict is not None and event.answer != "error":
        _confirm_gone(ctx, row, withdrawal)
    return verdict is not None


def restore_matching(ctx: RuleContext, job: jobs.RestoreMatching) -> Work:
    batches = set(job.batches)
    for job.after, withdrawal in withdrawals.scan(ctx, job.after):
        if selection.undoes(withdrawal, job.stop_id, batches):
            withdrawals.restore(ctx, withdrawal.deletion.id, ctx.row(withdrawal.deletion.id))
        yield


def _record_evidence(ctx: RuleContext, repair: OpenRepair, deletion: Deletion) -> None:
    moments = [(seen.at_ms, seen.known) for seen in deletion.observations] or [(deletion.at_ms, deletion.known)]
    first_ms, known = moments[0]
    if not repair.left or first_ms < repair.first_evidence_ms:
        repair.first_evidence_ms, repair.known_before = first_ms, known
    repair.last_evidence_ms = max(repair.last_evidence_ms, *(at_ms for at_ms, _ in moments))
    for seen in deletion.observations:
        if seen.watermark is not None and not ctx.suspect_watermarks.get((ctx.name, seen.watermark)):
            ctx.suspect_watermarks.put((ctx.name, seen.watermark), True)


def _confirm_gone(ctx: RuleContext, row: Row, withdrawal: Withdrawal) -> None:
    ctx.withdrawals.put((ctx.name, row.withdrawal), withdrawal)
    withdrawals.settle_candidate(ctx, withdrawal, restored=False)
