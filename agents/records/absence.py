"""Records that are absent from an accepted listing: new marks, confirmed marks, and spikes."""

from ..context import Work
from . import counts, growth, listing_warnings, marks, presence, repair, stops, twins
from .jobs import EvaluateBreaker, FindAbsent, ForgetArrivals, ReviewMarks
from .rule_context import RuleContext
from .state import Mark, Observation, Row, Sampled


def find_absent(ctx: RuleContext, job: FindAbsent) -> Work:
    """The first pass counts, since each mark records whether it is part of a spike. The second marks, if need be."""
    rule = ctx.rule
    voiding = job.burst or job.new_predicate
    propagates, first_new = rule.policy.delete_policy == "propagate", twins.first_new_row(ctx, job.listing)
    if not job.counted:
        if (propagates or rule.rows > first_new) and not presence.shows_every_row(ctx, job.listing):
            for (_, job.after), row in ctx.rows.scan(ctx.name, after=(ctx.name, job.after)):
                if presence.is_absent(ctx, job.listing, row):
                    job.lacking += 1
                    if propagates and (voiding or not row.marked):
                        _count_new_mark(ctx, job, row)
                elif row.number >= first_new:
                    twins.note_arrival(ctx, job.after)
                yield
        job.counted, job.after = True, ""
        job.trusted = counts.trusted(rule)
        job.limit = _spike_limit(ctx, job)
    if job.lacking or (voiding and rule.marked):
        for (_, job.after), row in ctx.rows.scan(ctx.name, after=(ctx.name, job.after)):
            voided = marks.void(ctx, job.after, row) if voiding and row.marked else None
            if presence.is_absent(ctx, job.listing, row):
                twins.find_twin(ctx, job, job.after, row)
                if propagates:
                    _mark_or_confirm(ctx, job, row, voided if job.new_predicate else None)
            yield
    _finish_listing(ctx, job)


def _count_new_mark(ctx: RuleContext, job: FindAbsent, row: Row) -> None:
    job.marked += 1
    for rows in {burst.rows for burst in ctx.rule.bursts if row.seniority < burst.rows}:
        job.marked_by_burst[rows] = job.marked_by_burst.get(rows, 0) + 1


def _spike_limit(ctx: RuleContext, job: FindAbsent) -> int:
    """The records from before a burst have a limit of their own, so that junk cannot hide their loss."""
    rule = ctx.rule
    limits = ((burst, counts.burst_limit(rule, ctx.now, burst)) for burst in growth.bursts(rule, ctx.now))
    passed = [limit for burst, limit in limits if job.marked_by_burst.get(burst.rows, 0) > limit]
    return min([counts.limit(rule, ctx.now, leaving_out=rule.known - job.trusted), *passed])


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
        mark.flapping = marks.has_come_back_lately(ctx, row)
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
        passes = counts.lets_spike_pass(rule, ctx.now, job.marked) or None
        ctx.alert("mark_spike", job.marked, limit=job.limit, listing=listing.name, passes=passes)
    else:
        counts.vouch(rule)
        if "clear_burst" in rule.stops and not job.burst:
            stops.end_stop(ctx, "clear_burst", "self_healed")
    listing_warnings.update(
        ctx, "ids_respelled", Sampled(job.respelled, job.respelled_sample, job.lacking), listing.name
    )
    if rule.has_arrivals:
        ctx.start(ForgetArrivals(ctx.name))
    if rule.marked:
        ctx.start(ReviewMarks(ctx.name, listing.name))
    repair.on_listing_accepted(ctx, listing)
    ctx.start(EvaluateBreaker(ctx.name, heal=True))
    presence.drop_obsolete(ctx, listing)
