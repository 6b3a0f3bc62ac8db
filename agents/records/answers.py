"""A command's way through the agent: its answer, and then the result that says what it did."""

from typing import Any

from ...schemas.codec import AnyCommand, MalformedCommand, decode, encode
from ...schemas.commands import (
    Command,
    Expect,
    Merge,
    ResetClock,
    ResetVersions,
    Resume,
    RuleAdd,
    RuleDelete,
    RulePut,
    Stop,
    Verify,
)
from ...schemas.settings import SettingsPatch
from ...schemas.times import format_time
from ...schemas.topics import Topic
from ..context import Work
from . import commands, forecast, lifecycle
from .jobs import Foresee
from .refusals import Refusal
from .rule_context import RuleContext
from .state import Forecast, Running

_ANSWER_KEPT_MS = 30 * 86_400_000


def answer(
    ctx: RuleContext, command: AnyCommand, issued_ms: int, *, overtaken: bool = False, seen: Forecast | None = None
) -> bool:
    """True if it acted. A command that depends on a count over many rows is answered once a job has made that count."""
    ctx.open_if_known(command.rule)
    fields: dict[str, Any] = {
        "command_id": command.command_id,
        "action": command.type,
        "actor": command.actor,
        "note": command.note,
        "issued_at": format_time(issued_ms),
    }
    if isinstance(command, MalformedCommand):
        _emit(ctx, fields | {"reason": "invalid", "message": str(command)}, issued_ms)
        return False
    if command.command_id is not None and (first := ctx.answers.get((ctx.name, command.command_id))) is not None:
        _emit(ctx, first | {"repeated": True}, issued_ms)
        return False
    fields["details"] = commands.details(command)
    effect = None
    try:
        if overtaken:
            raise Refusal("stopped", "a later stop went ahead of this resume")
        planned = commands.validate(ctx, command, issued_ms)
        if seen is not None:
            commands.check_figures(command, seen)
        elif commands.states_figures(command):
            ctx.start(Foresee(ctx.name, encode(command).decode(), issued_ms, Forecast()))
            return False
        effect = planned
    except Refusal as refusal:
        fields |= {"reason": refusal.reason, "message": str(refusal)}
    if effect is not None and _reaches_records(ctx, command):
        fields["result_follows"] = True
    if command.command_id is not None:
        ctx.answers.put((ctx.name, command.command_id), fields)
        ctx.task.timers.set(issued_ms + _ANSWER_KEPT_MS, "answer", ctx.name, command.command_id)
    _emit(ctx, fields, issued_ms)
    if effect is None:
        return False
    ctx.rule.refused_only = False
    ctx.open(command.rule)
    if "result_follows" in fields:
        rule = ctx.rule
        rule.running = Running(
            rule.rule_seq, command.command_id, command.type, command.actor, command.note, rule.stop_count
        )
        ctx.schedule("result", ctx.now)
    if isinstance(command, Stop):
        _overtake_resume(ctx)
    effect()
    return True


def foresee(ctx: RuleContext, job: Foresee) -> Work:
    command = decode(job.command.encode(), Topic.COMMANDS)
    assert isinstance(command, Command)
    foreseen = command
    if isinstance(command, RuleAdd) and (template := ctx.task.configured.templates.get(command.template)):
        settings = SettingsPatch(**lifecycle.changes_for(ctx.rule, template.patch()))
        foreseen = RulePut(rule=command.rule, actor=command.actor, settings=settings)
    yield from forecast.make(ctx, ctx.rule, foreseen, ctx.now, job.forecast)
    answer(ctx, command, job.issued_ms, overtaken=job.overtaken, seen=job.forecast)


def report_result(ctx: RuleContext) -> None:
    """Timers fire once every job is done. Those that the command made due are part of its effect, so they go first."""
    rule, running, first = ctx.rule, ctx.rule.running, ctx.task.timers.first
    assert running is not None
    if first is not None and first[0] <= ctx.now:
        ctx.schedule("result", ctx.now)
        return
    rule.running, hold = None, rule.stops.get("breaker")
    effect = running.counts
    if (
        hold
        and hold.releasing
        and (running.action == "resume" or hold.releasing.approval.decision == running.answer_seq)
    ):
        effect["still_to_go"] = hold.releasing.left
    elif not hold and running.action in ("release", "discard", "resume") and rule.waiting:
        effect["still_to_go"] = rule.waiting
    result: dict[str, Any] = {"effect": effect, "state": rule.state}
    if hold and hold.stop_id > running.stop_count:
        result["new_hold"] = hold.stop_id
    if running.command_id is not None and (first_answer := ctx.answers.get(key := (ctx.name, running.command_id))):
        ctx.answers.put(key, first_answer | {"result": result})
    ctx.emit_rule_outcome(
        "result", answer_seq=running.answer_seq, of_command=running.command_id, action=running.action, **result
    )


def _overtake_resume(ctx: RuleContext) -> None:
    """A `resume` that is still being foreseen was issued before this `stop`, and must not undo it."""
    for job in ctx.task.jobs:
        if isinstance(job, Foresee) and job.rule == ctx.name:
            job.overtaken = isinstance(decode(job.command.encode()), Resume)


def _reaches_records(ctx: RuleContext, command: Command) -> bool:
    if isinstance(command, RulePut | RuleAdd):
        return bool(ctx.rule.waiting or ctx.rule.marked or ctx.rule.withdrawn)
    return not isinstance(command, RuleDelete | Expect | Stop | Verify | Merge | ResetClock | ResetVersions)


def _emit(ctx: RuleContext, fields: dict[str, Any], issued_ms: int) -> None:
    # A `stop` does not move the clock, which may be days behind on a quiet partition.
    at_ms = {"stop": max(ctx.now, issued_ms), "reset_clock": issued_ms}.get(fields["action"], ctx.now)
    ctx.emit_rule_outcome("refused" if "reason" in fields else "applied", at=format_time(at_ms), **fields)
