"""What a command would do, for a person to see before they send it."""

import msgspec

from ....schemas.commands import Command
from ....schemas.fields import Model
from ....schemas.rule_outcomes import Effect
from ....tables.store import Store
from ...context import Budget, Context
from .. import commands, forecast
from ..rule_context import RuleContext
from ..state import Forecast
from .delivery import stored_rule
from .snapshot import BadCursor


class Preview(Model):
    effect: Effect
    """All that would follow, including what must first wait for its delay, `withdraw_rate` or a resume."""
    trips: bool
    """A new hold would open over all that waits, so nothing would go."""
    next: str | None
    """If set, the counts are not complete: ask again with it as `cursor`."""


def preview(store: Store, command: Command, now_ms: int, cursor: str | None = None) -> Preview:
    """Raises the `Refusal` that the command would get, whatever figures it states."""
    context = Context(store, Budget())
    ctx = RuleContext(context)
    ctx.name, ctx.rule = command.rule, stored_rule(store, command.rule)
    commands.validate(ctx, command, now_ms)
    try:
        seen = Forecast() if cursor is None else msgspec.json.decode(cursor, type=Forecast)
    except msgspec.DecodeError:
        raise BadCursor("cursor: must be the `next` of an earlier preview of the same command") from None
    done = context.within_budget(forecast.make(ctx, ctx.rule, command, max(now_ms, ctx.now), seen))
    rest = None if done else msgspec.json.encode(seen).decode()
    return Preview(effect=Effect(**seen.counts), trips=seen.trips, next=rest)
