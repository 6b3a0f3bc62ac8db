"""Operators' commands. Each is validated without changing anything, then answered, and only then carried out."""

from collections.abc import Callable
from typing import Any

from pydantic import ValidationError

from ...schemas import commands
from ...schemas.fields import explain
from ...schemas.rule_outcomes import RefusalReason, StopKind
from . import age, breaker, delivery, jobs, merges, receipts, repair, stops, versions
from .policy import Policy
from .rule_context import DELAY_TIMER, RuleContext

Effect = Callable[[], object]

_DETAIL_ITEMS = 20
_MARK_SETTINGS = ("least_grace_ms", "flap_grace_ms", "checks", "reversible")


class Refusal(Exception):
    def __init__(self, reason: RefusalReason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def validate(ctx: RuleContext, command: commands.Command, issued_ms: int) -> Effect:
    """Returns the function that carries the command out, or raises `Refusal`."""
    match command:
        case commands.RulePut():
            return _put(ctx, command.settings.model_dump(exclude_unset=True), command.actor)
        case commands.Release():
            return _release(ctx, command)
        case commands.Discard():
            _require_stop(ctx, command.stop_id, "breaker")
            return lambda: _end_and_evaluate(ctx, "breaker", command.actor)
        case commands.Keep():
            return _keep(ctx, command)
        case commands.Stop():
            return lambda: _stop(ctx, command, issued_ms)
        case commands.Resume():
            kind = _require_stop(ctx, command.stop_id, "manual", "clear_burst")
            return lambda: _end_and_evaluate(ctx, kind, command.actor)
        case commands.Retry(ids=None):
            return lambda: receipts.begin_retry(ctx)
        case commands.Retry(ids=list(ids)):
            return lambda: ctx.start(jobs.RetryIds(ctx.name, _id_stack(ids)))
        case commands.Repair():
            if not ctx.rule.listings:
                raise Refusal("no_listings", "this rule has never had a listing to check against: use restore")
            return lambda: repair.begin(ctx, command)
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
        case commands.Merge():
            return _merge(ctx, command)
    raise TypeError(command)


def details(command: commands.Command) -> dict[str, Any]:
    """What was asked, for the audit trail."""
    fields = command.model_dump(exclude_unset=True, exclude=set(commands.Command.model_fields))
    return {name: value[:_DETAIL_ITEMS] if isinstance(value, list) else value for name, value in fields.items()}


def _put(ctx: RuleContext, changes: dict[str, Any], actor: str) -> Effect:
    try:
        policy = ctx.rule.policy.patched(changes)
    except ValidationError as error:
        raise Refusal("invalid", f"settings.{explain(error)}") from None
    return lambda: _adopt_policy(ctx, policy, actor)


def _adopt_policy(ctx: RuleContext, new: Policy, actor: str) -> None:
    """New settings apply to what is already waiting, marked or withdrawn."""
    rule = ctx.rule
    old, rule.policy = rule.policy, new
    if new.delete_policy == "ignore" and old.delete_policy != "ignore":
        ctx.start(jobs.VoidMarks(ctx.name), jobs.KeepThrough(ctx.name, rule.deletions), jobs.EndIfKept(ctx.name, actor))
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
    if any(getattr(new, name) != getattr(old, name) for name in _MARK_SETTINGS):
        ctx.start(jobs.ReviewMarks(ctx.name))
    if new.natural_key != old.natural_key:
        ctx.start(jobs.Reindex(ctx.name))


def _release(ctx: RuleContext, command: commands.Release) -> Effect:
    rule = ctx.rule
    _require_stop(ctx, command.stop_id, "breaker")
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
    return lambda: ctx.start(jobs.ReleaseIds(ctx.name, ids, command.stop_id))


def _keep(ctx: RuleContext, command: commands.Keep) -> Effect:
    if command.stop_id is not None:
        _require_stop(ctx, command.stop_id, "breaker")
    job: jobs.RuleJob
    if command.ids is not None:
        job = jobs.KeepIds(ctx.name, _id_stack(command.ids))
    else:
        counted = ctx.rule.stops["breaker"].counted
        assert counted is not None
        job = jobs.KeepThrough(ctx.name, counted.through)
    return lambda: ctx.start(job, jobs.EndIfKept(ctx.name, command.actor), jobs.EvaluateBreaker(ctx.name))


def _restore_matching(ctx: RuleContext, command: commands.Restore) -> None:
    """What a release approved and has not yet withdrawn is called off first."""
    if (release := ctx.rule.release) is not None:
        if command.stop_id == release.stop_id:
            ctx.start(jobs.KeepThrough(ctx.name, release.through))
        elif command.batches:
            ctx.start(jobs.KeepSuspects(ctx.name, [], command.batches, through=release.through))
    ctx.start(jobs.RestoreMatching(ctx.name, command.batches or [], command.stop_id))


def _verify(ctx: RuleContext) -> Effect:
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


def _end_and_evaluate(ctx: RuleContext, kind: StopKind, actor: str) -> None:
    stops.end_stop(ctx, kind, "discarded" if kind == "breaker" else "resumed", actor)
    if kind == "manual":
        ctx.start(jobs.Flush(ctx.name))
    elif kind == "clear_burst":
        ctx.start(jobs.ReviewMarks(ctx.name))
    ctx.start(jobs.EvaluateBreaker(ctx.name))


def _merge(ctx: RuleContext, command: commands.Merge) -> Effect:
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
