"""The commands that give a rule its settings."""

from typing import Any

from pydantic import ValidationError

from ...schemas import commands
from ...schemas.fields import explain
from ..configured import find_template
from . import age, jobs, lifecycle, marks, stops
from .policy import Policy
from .refusals import Action, Refusal, require_undeclared
from .rule_context import DELAY_TIMER, RuleContext


def put(ctx: RuleContext, changes: dict[str, Any], actor: str) -> Action:
    try:
        policy = ctx.rule.policy.patched(changes)
    except ValidationError as error:
        raise Refusal("invalid", f"settings.{explain(error)}") from None
    return lambda: _adopt_policy(ctx, policy, actor)


def add(ctx: RuleContext, command: commands.RuleAdd, issued_ms: int) -> Action:
    rule, made_from = ctx.rule, lifecycle.made_from(command)
    require_undeclared(ctx, "so it cannot also come from a template")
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
    adopt_settings = put(ctx, lifecycle.changes_for(rule, template.patch()), command.actor)

    def carry_out() -> None:
        rule.template, rule.configured = made_from, template.patch().model_dump(exclude_unset=True)
        adopt_settings()

    return carry_out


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
