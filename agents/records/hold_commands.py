"""The commands that settle a hold, or undo its release."""

from typing import Any

from ...schemas import commands
from . import breaker, holds, jobs, selection
from .refusals import Action, Refusal, require_running, require_stop
from .rule_context import RuleContext
from .state import Releasing


def release(ctx: RuleContext, command: commands.Release) -> Action:
    rule = ctx.rule
    require_stop(ctx, command.stop_id, "breaker")
    if command.where is not None:
        require_running(ctx, "releasing chosen records")
        if rule.stops["breaker"].releasing is not None:
            raise Refusal("release_under_way", "the records that were last chosen are still going, at withdraw_rate")
        where = command.where.as_stored()
        return lambda: _release_where(ctx, where, command.count)
    if command.ids is None:
        counted = (rule.stops["breaker"].finding or {})["waiting"]
        if command.count != counted:
            raise Refusal("count_mismatch", f"hold {command.stop_id} counted {counted} deletions, not {command.count}")
        return lambda: breaker.release(ctx, command.actor)
    require_running(ctx, "releasing chosen records")
    ids = jobs.id_stack(command.ids)
    if command.count != len(ids):
        raise Refusal("count_mismatch", f"ids names {len(ids)} records, not {command.count}")
    for record_id in ids:
        row = ctx.find(record_id)
        if row is None or not 0 < (row.waiting or row.blanking) <= rule.held_through:
            raise Refusal("count_mismatch", f"record {record_id!r} is not held")
    return lambda: ctx.start(
        jobs.ReleaseIds(ctx.name, ids, command.stop_id, holds.approve(ctx, rule.held_through)),
        jobs.EndIfEmpty(ctx.name, command.actor, "released"),
    )


def _release_where(ctx: RuleContext, where: dict[str, Any], count: int) -> None:
    if count:
        ctx.rule.stops["breaker"].releasing = Releasing(where, holds.approve(ctx, ctx.rule.held_through), count)
        ctx.start(jobs.ReleaseWhere(ctx.name))


def keep(ctx: RuleContext, command: commands.Keep) -> Action:
    if command.stop_id is not None:
        require_stop(ctx, command.stop_id, "breaker")
    job: jobs.RuleJob
    if command.ids is not None:
        job = jobs.KeepIds(ctx.name, jobs.id_stack(command.ids))
    elif command.where is not None:
        job = jobs.KeepWhere(ctx.name, command.where.as_stored())
    else:
        counted = ctx.rule.stops["breaker"].counted
        assert counted is not None
        job = jobs.KeepThrough(ctx.name, counted.through)
    return lambda: ctx.start(job, jobs.EndIfEmpty(ctx.name, command.actor), jobs.EvaluateBreaker(ctx.name))


def restore_matching(ctx: RuleContext, command: commands.Restore) -> None:
    """What a release approved and has not yet withdrawn is called off first."""
    if through := selection.still_approved(ctx.rule, command.stop_id):
        if command.batches:
            ctx.start(jobs.KeepSuspects(ctx.name, [], command.batches, through=through))
        else:
            ctx.start(jobs.KeepThrough(ctx.name, through))
    hold = ctx.rule.stops.get("breaker")
    if (
        hold
        and hold.releasing
        and (command.stop_id == hold.stop_id or hold.releasing.where.get("batch") in (command.batches or ()))
    ):
        hold.releasing = None
    ctx.start(jobs.RestoreMatching(ctx.name, command.batches or [], command.stop_id))
