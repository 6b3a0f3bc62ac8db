"""Operators' commands. Each is validated without changing anything, then answered, and only then carried out."""

from collections.abc import Callable
from typing import Any

from pydantic import ValidationError

from ...schemas import commands
from ...schemas.fields import explain
from ...schemas.rule_outcomes import RefusalReason, StopKind
from ...schemas.times import to_ms
from ..configured import find_template
from . import (
    age,
    breaker,
    clock,
    delivery,
    holds,
    jobs,
    lifecycle,
    marks,
    merges,
    receipts,
    repair,
    selection,
    stops,
    versions,
)
from .policy import Policy
from .rule_context import DELAY_TIMER, RuleContext
from .state import Approval, Expectation, Forecast, Releasing

Action = Callable[[], object]

_DETAIL_ITEMS = 20
_NEED_A_RULE = (
    commands.Keep,
    commands.Retry,
    commands.Restore,
    commands.ResetClock,
    commands.Expect,
    commands.Withdraw,
    commands.RuleDelete,
)


class Refusal(Exception):
    def __init__(self, reason: RefusalReason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def validate(ctx: RuleContext, command: commands.Command, issued_ms: int) -> Action:
    """Returns the function that carries the command out, or raises `Refusal`."""
    if ctx.rule.refused_only and isinstance(command, _NEED_A_RULE):
        raise Refusal("no_rule", f"there is no rule {ctx.name!r}")
    if ctx.rule.is_deleted and not isinstance(command, commands.RulePut | commands.RuleAdd):
        raise Refusal("no_rule", f"the rule {ctx.name!r} was deleted")
    match command:
        case commands.RuleAdd():
            return _add(ctx, command, issued_ms)
        case commands.RuleDelete():
            _require_undeclared(ctx, "which would create it again: take it out of the file and reload first")
            return lambda: lifecycle.delete(ctx)
        case commands.RulePut():
            return _put(ctx, command.settings.model_dump(exclude_unset=True), command.actor)
        case commands.Release():
            return _release(ctx, command)
        case commands.Discard():
            _require_stop(ctx, command.stop_id, "breaker")
            return lambda: breaker.discard(ctx, command.actor)
        case commands.Keep():
            return _keep(ctx, command)
        case commands.Stop():
            return lambda: _stop(ctx, command, issued_ms)
        case commands.Resume():
            kind = _require_stop(ctx, command.stop_id, "manual", "clear_burst")
            return lambda: _resume(ctx, kind, command.actor)
        case commands.Retry(ids=None):
            return lambda: receipts.begin_retry(ctx)
        case commands.Retry(ids=list(ids)):
            return lambda: ctx.start(jobs.RetryIds(ctx.name, _id_stack(ids)))
        case commands.Repair():
            if not ctx.rule.listings:
                raise Refusal("no_listings", "this rule has never had a listing to check against: use restore")
            return lambda: repair.start(ctx, command)
        case commands.Restore(ids=list(ids)):
            return lambda: ctx.start(jobs.RestoreIds(ctx.name, _id_stack(ids)))
        case commands.Restore():
            return lambda: _restore_matching(ctx, command)
        case commands.Verify():
            return _verify(ctx)
        case commands.Rebuild():
            _require_running(ctx, "rebuilding its target")
            return lambda: delivery.begin_rebuild(ctx, adopt=command.adopt)
        case commands.ResetVersions():
            if not ctx.rule.listings:
                raise Refusal("no_listings", "this rule has never had a listing to take versions from")
            return lambda: versions.reset(ctx)
        case commands.ResetClock():
            if not ctx.task.is_ahead_of(issued_ms):
                raise Refusal("clock_is_right", "the rule's clock is not more than an hour ahead of the log's")
            return lambda: clock.begin_reset(ctx, issued_ms)
        case commands.Expect():
            if command.count and command.until is not None and to_ms(command.until) <= max(ctx.now, issued_ms):
                raise Refusal("invalid", "until: has passed")
            return lambda: _expect(ctx, command)
        case commands.Withdraw():
            _require_running(ctx, "withdrawing records, since nothing reaches its target")
            ids = list(dict.fromkeys(command.ids))
            return lambda: ctx.start(jobs.WithdrawIds(ctx.name, ids, command.block, command.erase))
        case commands.Merge():
            return _merge(ctx, command)
    raise TypeError(command)


def states_figures(command: commands.Command) -> bool:
    """Whether it can be checked only against a forecast."""
    if isinstance(command, commands.Keep):
        return command.count is not None
    if isinstance(command, commands.Release) and command.where is not None:
        return True
    may_destroy = commands.Release | commands.Discard | commands.Resume | commands.RulePut | commands.Withdraw
    return command.at_most is not None and isinstance(command, may_destroy)


def check_figures(command: commands.Command, seen: Forecast) -> None:
    if isinstance(command, commands.Keep) or (isinstance(command, commands.Release) and command.where is not None):
        chosen = sum(seen.counts.get(name, 0) for name in ("kept", "withdrawn", "blanked"))
        if command.count != chosen:
            raise Refusal("count_mismatch", f"it would now apply to {chosen} records, not {command.count}")
    for name, most in command.at_most or ():
        if most is not None and (count := seen.counts.get(name, 0)) > most:
            raise Refusal("exceeds_at_most", f"{count} records would now be {name}, and at_most allows {most}")


def details(command: commands.Command) -> dict[str, Any]:
    """What was asked, for the audit trail. It does not repeat the ids that are to be erased."""
    fields = command.model_dump(exclude_unset=True, exclude=set(commands.Command.model_fields))
    if isinstance(command, commands.Withdraw) and command.erase:
        fields["count"] = len(set(fields.pop("ids")))
    return {name: value[:_DETAIL_ITEMS] if isinstance(value, list) else value for name, value in fields.items()}


def _put(ctx: RuleContext, changes: dict[str, Any], actor: str) -> Action:
    try:
        policy = ctx.rule.policy.patched(changes)
    except ValidationError as error:
        raise Refusal("invalid", f"settings.{explain(error)}") from None
    return lambda: _adopt_policy(ctx, policy, actor)


def _add(ctx: RuleContext, command: commands.RuleAdd, issued_ms: int) -> Action:
    rule, made_from = ctx.rule, lifecycle.made_from(command)
    _require_undeclared(ctx, "so it cannot also come from a template")
    try:
        template = find_template(ctx.task.configured.templates, command.template)
        template.fill(command.variables)
    except ValueError as error:
        raise Refusal("invalid", str(error)) from None
    if rule.template == made_from:
        return lambda: None
    if rule.template is not None:
        raise Refusal("rule_exists", f"the rule {ctx.name!r} has another template or other values: delete it first")
    if not (rule.refused_only or command.existing):
        raise Refusal("rule_exists", f"the rule {ctx.name!r} exists. To give it a template, set existing")
    former = rule.former
    if former and former.template not in (None, made_from) and issued_ms < former.deleted_ms + lifecycle.IN_FLIGHT_MS:
        raise Refusal(
            "just_deleted",
            "the rule was just deleted, and records of its old source may still be on their way: "
            f"wait {lifecycle.IN_FLIGHT_MS // 1000} s before adding it with other values",
        )
    put = _put(ctx, lifecycle.changes_for(rule, template.patch()), command.actor)

    def add() -> None:
        rule.template, rule.configured = made_from, template.patch().model_dump(exclude_unset=True)
        put()

    return add


def _require_undeclared(ctx: RuleContext, consequence: str) -> None:
    if ctx.name in ctx.task.configured:
        raise Refusal("declared", f"the rule {ctx.name!r} is declared in the configuration file, {consequence}")


def _adopt_policy(ctx: RuleContext, new: Policy, actor: str) -> None:
    """New settings apply to what is already waiting, marked or withdrawn."""
    rule = ctx.rule
    old, rule.policy = rule.policy, new
    if new.delete_policy == "ignore" and old.delete_policy != "ignore":
        ctx.start(
            jobs.VoidMarks(ctx.name), jobs.KeepThrough(ctx.name, rule.deletions), jobs.EndIfEmpty(ctx.name, actor)
        )
    if new.mode != old.mode and rule.release is not None and not rule.release.stop_id:
        rule.release = None  # Nobody approved what `observe` was letting through.
    if new.deletion_delay_ms != old.deletion_delay_ms:
        ctx.schedule(DELAY_TIMER, ctx.now)
    if new.withdraw_rate != old.withdraw_rate and "pace" in rule.timers:
        rule.paced_ms = 0
        ctx.schedule("pace", ctx.now)
    if new.retention_ms != old.retention_ms:
        ctx.cancel("purge")
        stops.resume_purging(ctx)
    if new.window_ms != old.window_ms:
        ctx.cancel("decay")
    if (new.max_age_ms, new.refresh_ms) != (old.max_age_ms, old.refresh_ms):
        age.on_new_settings(ctx)
    if marks.settings(new) != marks.settings(old):
        ctx.start(jobs.ReviewMarks(ctx.name))
    if new.natural_key != old.natural_key:
        ctx.start(jobs.Reindex(ctx.name))


def _release(ctx: RuleContext, command: commands.Release) -> Action:
    rule = ctx.rule
    _require_stop(ctx, command.stop_id, "breaker")
    if command.where is not None:
        _require_running(ctx, "releasing chosen records")
        if rule.stops["breaker"].releasing is not None:
            raise Refusal("release_under_way", "the records that were last chosen are still going, at withdraw_rate")
        where = command.where.as_stored()
        return lambda: _release_where(ctx, where, command.count)
    if command.ids is None:
        counted = (rule.stops["breaker"].finding or {})["waiting"]
        if command.count != counted:
            raise Refusal("count_mismatch", f"hold {command.stop_id} counted {counted} deletions, not {command.count}")
        return lambda: breaker.release(ctx, command.actor)
    _require_running(ctx, "releasing chosen records")
    ids = _id_stack(command.ids)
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


def _keep(ctx: RuleContext, command: commands.Keep) -> Action:
    if command.stop_id is not None:
        _require_stop(ctx, command.stop_id, "breaker")
    job: jobs.RuleJob
    if command.ids is not None:
        job = jobs.KeepIds(ctx.name, _id_stack(command.ids))
    elif command.where is not None:
        job = jobs.KeepWhere(ctx.name, command.where.as_stored())
    else:
        counted = ctx.rule.stops["breaker"].counted
        assert counted is not None
        job = jobs.KeepThrough(ctx.name, counted.through)
    return lambda: ctx.start(job, jobs.EndIfEmpty(ctx.name, command.actor), jobs.EvaluateBreaker(ctx.name))


def _restore_matching(ctx: RuleContext, command: commands.Restore) -> None:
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


def _expect(ctx: RuleContext, command: commands.Expect) -> None:
    ctx.rule.expectation = None
    ctx.cancel("expect")
    if command.count and command.until is not None:
        approval = Approval(0, actor=command.actor, via="expect", note=command.note)
        ctx.rule.expectation = Expectation(command.count, command.count, to_ms(command.until), approval)
        ctx.schedule("expect", to_ms(command.until))


def _verify(ctx: RuleContext) -> Action:
    rule = ctx.rule
    _require_running(ctx, "verifying its target")
    if rule.target is None or rule.target.kind != "sql":
        raise Refusal("no_table", "only an SQL target can be verified, and none has run for this rule")
    return lambda: setattr(rule, "verifies", rule.verifies + 1)


def _require_running(ctx: RuleContext, doing: str) -> None:
    if "manual" in ctx.rule.stops:
        raise Refusal("stopped", f"the rule is stopped: resume it before {doing}")


def _stop(ctx: RuleContext, command: commands.Stop, issued_ms: int) -> None:
    if "manual" not in ctx.rule.stops:
        stops.open_stop(ctx, "manual", actor=command.actor, note=command.note, issued_ms=issued_ms)


def _resume(ctx: RuleContext, kind: StopKind, actor: str) -> None:
    stops.end_stop(ctx, kind, "resumed", actor)
    if kind == "manual":
        ctx.start(jobs.Flush(ctx.name))
    else:
        ctx.start(jobs.ReviewMarks(ctx.name))
    ctx.start(jobs.EvaluateBreaker(ctx.name))


def _merge(ctx: RuleContext, command: commands.Merge) -> Action:
    survivor, duplicate = ctx.find(command.survivor), ctx.find(command.duplicate)
    if not ctx.rule.policy.natural_key:
        raise Refusal("no_natural_key", "this rule has no natural_key")
    if not (survivor and survivor.in_target and duplicate and duplicate.in_target):
        raise Refusal("no_natural_key", "both records must be in the target")
    if not survivor.natural_key or survivor.natural_key != duplicate.natural_key:
        raise Refusal("no_natural_key", "the two records' natural keys do not match")
    if survivor.waiting or survivor.marked:
        raise Refusal("survivor_leaving", f"{command.survivor!r} is {'marked' if survivor.marked else 'waiting'}")
    return lambda: merges.merge(ctx, command.survivor, command.duplicate)


def _require_stop(ctx: RuleContext, stop_id: int, *kinds: StopKind) -> StopKind:
    open_ids = {stop.stop_id: kind for kind, stop in ctx.rule.stops.items()}
    kind = open_ids.get(stop_id)
    if kind in kinds:
        return kind
    if kind is not None:
        ways = "release, keep or discard" if kind == "breaker" else "resume"
        raise Refusal("stale_stop", f"stop {stop_id} is of kind {kind}, which is ended by {ways}")
    now_open = ", ".join(f"{number} ({kind})" for number, kind in open_ids.items()) or "none"
    raise Refusal("stale_stop", f"stop {stop_id} is not open. Open stops: {now_open}")


def _id_stack(ids: list[str]) -> list[str]:
    return list(dict.fromkeys(ids))[::-1]
