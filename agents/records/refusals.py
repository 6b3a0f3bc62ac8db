"""Why a command is refused. Validating one gives its `Action`, or raises `Refusal`."""

from collections.abc import Callable

from ...schemas.rule_outcomes import RefusalReason, StopKind
from .rule_context import RuleContext

Action = Callable[[], object]


class Refusal(Exception):
    def __init__(self, reason: RefusalReason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def require_stop(ctx: RuleContext, stop_id: int, *kinds: StopKind) -> StopKind:
    open_ids = {stop.stop_id: kind for kind, stop in ctx.rule.stops.items()}
    kind = open_ids.get(stop_id)
    if kind in kinds:
        return kind
    if kind is not None:
        ways = "release, keep or discard" if kind == "breaker" else "resume"
        raise Refusal("stale_stop", f"stop {stop_id} is of kind {kind}, which is ended by {ways}")
    now_open = ", ".join(f"{number} ({kind})" for number, kind in open_ids.items()) or "none"
    raise Refusal("stale_stop", f"stop {stop_id} is not open. Open stops: {now_open}")


def require_running(ctx: RuleContext, doing: str) -> None:
    if "manual" in ctx.rule.stops:
        raise Refusal("stopped", f"the rule is stopped: resume it before {doing}")


def require_undeclared(ctx: RuleContext, consequence: str) -> None:
    if ctx.name in ctx.task.configured:
        raise Refusal("declared", f"the rule {ctx.name!r} is declared in the configuration file, {consequence}")
