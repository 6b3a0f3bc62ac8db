"""Operators' commands. Each is validated without changing anything, then answered, and only then carried out."""

from typing import Any

from ...schemas import commands
from ...schemas.rule_outcomes import StopKind
from ...schemas.times import to_ms
from . import (
    breaker,
    clock,
    delivery,
    hold_commands,
    jobs,
    lifecycle,
    merges,
    receipts,
    repair,
    rule_commands,
    stops,
    versions,
)
from .refusals import Action, Refusal, require_running, require_stop, require_undeclared
from .rule_context import RuleContext
from .state import Approval, Expectation, Forecast

__all__ = ["Refusal", "check_figures", "details", "states_figures", "validate"]

_DETAIL_ITEMS = 20
_MAY_DESTROY = (
    commands.Release,
    commands.Discard,
    commands.Resume,
    commands.RulePut,
    commands.RuleAdd,
    commands.Expect,
    commands.Withdraw,
)
_NEED_A_RULE = (
    commands.Keep,
    commands.Retry,
    commands.Restore,
    commands.ResetClock,
    commands.Expect,
    commands.Withdraw,
    commands.RuleDelete,
)


def validate(ctx: RuleContext, command: commands.Command, issued_ms: int) -> Action:
    """Returns the function that carries the command out, or raises `Refusal`."""
    if ctx.rule.refused_only and isinstance(command, _NEED_A_RULE):
        raise Refusal("no_rule", f"there is no rule {ctx.name!r}")
    if ctx.rule.is_deleted and not isinstance(command, commands.RulePut | commands.RuleAdd):
        raise Refusal("no_rule", f"the rule {ctx.name!r} was deleted")
    match command:
        case commands.RuleAdd():
            return rule_commands.add(ctx, command, issued_ms)
        case commands.RuleDelete():
            require_undeclared(ctx, "which would create it again: take it out of the file and reload first")
            return lambda: lifecycle.delete(ctx)
        case commands.RulePut():
            return rule_commands.put(ctx, command.settings.model_dump(exclude_unset=True), command.actor)
        case commands.Release():
            return hold_commands.release(ctx, command)
        case commands.Discard():
            require_stop(ctx, command.stop_id, "breaker")
            return lambda: breaker.discard(ctx, command.actor)
        case commands.Keep():
            return hold_commands.keep(ctx, command)
        case commands.Stop():
            return lambda: _stop(ctx, command, issued_ms)
        case commands.Resume():
            kind = require_stop(ctx, command.stop_id, "manual", "clear_burst")
            return lambda: _resume(ctx, kind, command.actor)
        case commands.Retry(ids=None):
            return lambda: receipts.begin_retry(ctx)
        case commands.Retry(ids=list(ids)):
            return lambda: receipts.retry_ids(ctx, ids)
        case commands.Repair():
            if not ctx.rule.listings:
                raise Refusal("no_listings", "this rule has never had a listing to check against: use restore")
            return lambda: repair.start(ctx, command)
        case commands.Restore(ids=list(ids)):
            return lambda: ctx.start(jobs.RestoreIds(ctx.name, jobs.id_stack(ids)))
        case commands.Restore():
            return lambda: hold_commands.restore_matching(ctx, command)
        case commands.Verify():
            return _verify(ctx)
        case commands.Rebuild():
            require_running(ctx, "rebuilding its target")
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
            require_running(ctx, "withdrawing records, since nothing reaches its target")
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
    return command.at_most is not None and isinstance(command, _MAY_DESTROY)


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


def _expect(ctx: RuleContext, command: commands.Expect) -> None:
    ctx.rule.expectation = None
    ctx.cancel("expect")
    if command.count and command.until is not None:
        approval = Approval(0, actor=command.actor, via="expect", note=command.note)
        ctx.rule.expectation = Expectation(command.count, command.count, to_ms(command.until), approval)
        ctx.schedule("expect", to_ms(command.until))


def _verify(ctx: RuleContext) -> Action:
    rule = ctx.rule
    require_running(ctx, "verifying its target")
    if rule.target is None or rule.target.kind != "sql":
        raise Refusal("no_table", "only an SQL target can be verified, and none has run for this rule")
    return lambda: setattr(rule, "verifies", rule.verifies + 1)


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
