"""Adding a rule from a template, and deleting a rule."""

from typing import Any, Final

from ...schemas.commands import RuleAdd
from ...schemas.settings import SettingsPatch
from ...schemas.topics import Topic
from ...tables.table import Table
from ..context import Work
from .jobs import DropRule
from .rule_context import RuleContext
from .state import Former, MadeFrom, Rule

IN_FLIGHT_MS: Final = 10_000
"""How long after a deletion its rule's connectors may still have sent events."""

# Were their answers forgotten, a client's retry could add or delete the rule a second time.
_ANSWERS_KEPT = ("rule.add", "rule.delete")


def changes_for(rule: Rule, settings: SettingsPatch) -> dict[str, Any]:
    """What the file states, and the default of each setting that it no longer states."""
    return SettingsPatch().model_dump(include=set(rule.configured)) | settings.model_dump(exclude_unset=True)


def made_from(command: RuleAdd) -> MadeFrom:
    return MadeFrom(command.template, dict(sorted(command.variables.items())))


def delete(ctx: RuleContext) -> None:
    """The stub takes the rule's place at once, so that nothing acts on the rule while its rows go."""
    rule = ctx.rule
    for timer in rule.timers.values():
        ctx.task.timers.cancel(timer)
    ctx.rule = Rule(
        rule.name,
        refused_only=True,
        former=Former(rule.record_seq, rule.rule_seq, ctx.now, rule.template),
        record_seq=rule.record_seq,
        rule_seq=rule.rule_seq,
        state_seq=rule.state_seq,
        stop_count=rule.stop_count,
    )
    ctx.rules.put((rule.name,), ctx.rule)
    ctx.task.publish_tombstone(Topic.RULE_STATES, rule.name)
    ctx.start(DropRule(rule.name))


def drop(ctx: RuleContext, job: DropRule) -> Work:
    """The tables go in the order of their prefixes, and then the timers."""
    for prefix, table in sorted(_tables(ctx).items()):
        if prefix < job.table:
            continue
        if prefix > job.table:
            job.table, job.after = prefix, []
        for key, row in table.scan(job.rule, after=tuple(job.after) or None):
            job.after = list(key)
            if not (table is ctx.answers and row["action"] in _ANSWERS_KEPT):
                table.delete(key)
            yield
    for job.after_timer, timer in ctx.task.timers.scan(job.after_timer):
        if timer.owner == job.rule and not (timer.kind == "answer" and ctx.answers.get((job.rule, timer.subject))):
            ctx.task.timers.cancel(job.after_timer)
        yield


def _tables(ctx: RuleContext) -> dict[int, Table[Any, Any]]:
    """Found by looking, so that a table which is added later cannot be forgotten here."""
    tables = [each for each in vars(ctx).values() if isinstance(each, Table) and each is not ctx.rules]
    return {table.prefix[0]: table for table in [*tables, ctx.presence.chunks]}
