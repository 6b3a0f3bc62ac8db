"""Records that are absent from an accepted listing: new marks, confirmed marks, and spikes."""

from ..context import Work
from . import counts, marks, presence, repair, stops
from .jobs import EvaluateBreaker, FindAbsent, ReviewMarks
from .rule_context import RuleContext
from .state import Mark, Observation, Row


def find_absent(ctx: RuleContext, job: FindAbsent) -> Work:
    """The first pass counts, since each mark records whether it is part of a spike. The second marks, if need be."""
    rule = ctx.rule
    voiding = job.burst or job.new_predicate
    if not job.counted:
        if rule.policy.delete_policy == "propagate":
            for (_, job.after), row in ctx.rows.scan(ctx.name, after=(ctx.name, job.after)):
                if presence.is_absent(ctx, job.listing, row):
                    job.lacking += 1
                    job.marked += voiding or not row.marked
                yield
        job.counted, job.after = True, ""
        job.trusted = counts.trusted(rule)
        job.limit = counts.limit(rule, ctx.now, leaving_out=rule.known - job.trusted)
    if job.lacking or (voiding and rule.marked):
        for (_, job.after), row in ctx.rows.scan(ctx.name, after=(ctx.name, job.after)):
            voided = marks.void(ctx, job.after, row) if voiding and row.marked else None
            if presence.is_absent(ctx, job.listing, row):
                _mark_or_confirm(ctx, job, row, voided if job.new_predicate else None)
            yield
    _finish_listing(ctx, job)


def _mark_or_confirm(ctx: RuleContext, job: FindAbsent, row: Row, inherited: Mark | None) -> None:
    listing, record_id, spike = job.listing, job.after, job.marked > job.limit
    seen = Observation(
        "listing",
        listing.predicate,
        ctx.now,
        listing.name,
        listing.watermark,
        listing.received,
        listing.as_of_ms,
        listing.known,
        job.trusted,
    )
    if not row.marked:
        mark = Mark(seen, ctx.now, spike, doubled="clear_burst" in ctx.rule.stops)
        if inherited is not None:
            mark.first_ms, mark.spike = inherited.first_ms, spike or inherited.spike
            seen.trusted = min(seen.trusted, inherited.observation.trusted)
        marks.add(ctx, record_id, row, mark)
        return
    mark = ctx.marks[ctx.name, record_id]
    first = mark.observation
    regenerated = (
        seen.watermark != first.watermark and 10 * (seen.as_of_ms - first.as_of_ms) >= 9 * ctx.rule.policy.refresh_ms
    )
    if mark.confirmation is None and regenerated and (mark.spike or not spike):
        mark.confirmation = seen
        ctx.marks.put((ctx.name, record_id), mark)
        job.confirmed += 1


def _finish_listing(ctx: RuleContext, job: FindAbsent) -> None:
    rule, listing = ctx.rule, job.listing
    ctx.emit_rule_outcome(
        "listing.accepted",
        listing=listing.name,
        count=listing.received,
        marked=job.marked,
        confirmed=job.confirmed,
        cleared=listing.cleared,
    )
    if job.marked > job.limit:
        ctx.alert("mark_spike", job.marked, limit=job.limit, listing=listing.name)
    else:
        counts.vouch(rule)
        if "clear_burst" in rule.stops and not job.burst:
            stops.end_stop(ctx, "clear_burst", "self_healed")
    if rule.marked:
        ctx.start(ReviewMarks(ctx.name, listing.name))
    repair.on_listing_accepted(ctx, listing)
    ctx.start(EvaluateBreaker(ctx.name, heal=True))
    presence.drop_obsolete(ctx, listing)
