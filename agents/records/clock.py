"""A partition's clock never goes back by itself, so one event from a machine with a wrong date stops every timer."""

from typing import Any

import msgspec

from ...schemas.times import format_time
from ...tables.timers import TimerKey
from ..context import Work
from . import age
from .growth import DAY_MS
from .jobs import AlertClock, ResetClock
from .policy import Policy
from .rule_context import RuleContext
from .state import Day, Mark, Rule

_TABLES_WITH_TIMES = ("rules", "rows", "waiting", "withdrawals", "marks", "holds", "decisions", "days")


def alert(ctx: RuleContext, job: AlertClock) -> Work:
    for (job.after,), rule in ctx.rules.scan(after=(job.after,)):
        if not rule.refused_only:
            ctx.open(job.after)
            seconds = (ctx.now - job.true_ms) // 1000
            ctx.emit_rule_outcome("alert", at=format_time(job.true_ms), kind="clock_ahead", count=seconds)
        yield


def begin_reset(ctx: RuleContext, true_ms: int) -> None:
    ctx.start(ResetClock(ctx.name, ctx.now - true_ms))
    ctx.task.set_clock_back(true_ms)


def reset(ctx: RuleContext, job: ResetClock) -> Work:
    """For every rule of the partition, what was dated in the future is taken to have happened now.

    So each delay, grace and retention that began since the jump begins again, and nothing goes early.
    """
    while job.table < len(_TABLES_WITH_TIMES):
        table = getattr(ctx, _TABLES_WITH_TIMES[job.table])
        for key, row in table.scan(after=tuple(job.after) or None):
            job.after = list(key)
            if isinstance(row, Day) and row.number > ctx.now // DAY_MS:
                table.delete(key)
            elif _bring_back(row, ctx.now) | _move_timers(ctx, key, row, job.ahead_ms):
                table.put(key, row)
            if isinstance(row, Rule) and not row.refused_only:
                ctx.open(row.name)
                age.watch(ctx)
            yield
        job.table, job.after = job.table + 1, []


def _move_timers(ctx: RuleContext, key: tuple[str, ...], row: object, ahead_ms: int) -> bool:
    def moved(timer: TimerKey, kind: str) -> TimerKey:
        ctx.task.timers.cancel(timer)
        return ctx.task.timers.set(timer[0] - ahead_ms, kind, *key)

    if isinstance(row, Rule):
        today = ctx.now // DAY_MS
        row.today.number = min(row.today.number, today)
        row.peaks = [(min(day, today), size) for day, size in row.peaks]
        row.timers |= {kind: moved(timer, kind) for kind, timer in sorted(row.timers.items()) if kind != "expect"}
        return True
    if isinstance(row, Mark) and row.timer is not None:
        row.timer = moved(row.timer, "mark")
        return True
    return False


def _bring_back(value: Any, now_ms: int) -> bool:
    """A time is a field named `*_ms`, or in a tuple a number too large to be a count. True if any was changed."""
    if isinstance(value, Policy) or not isinstance(value, msgspec.Struct):
        return False
    changed = False
    for name in value.__struct_fields__:
        before = getattr(value, name)
        if name not in ("timer", "timers"):
            after = min(before, now_ms) if name.endswith("_ms") and before else _in_tuples(before, now_ms)
            setattr(value, name, after)
            inner = after.values() if isinstance(after, dict) else after if isinstance(after, list) else [after]
            changed |= any([after != before, *(_bring_back(each, now_ms) for each in inner)])
    return changed


def _in_tuples(value: Any, now_ms: int) -> Any:
    if isinstance(value, tuple):
        return tuple(min(each, now_ms) for each in value)
    return [_in_tuples(each, now_ms) for each in value] if isinstance(value, list) else value
