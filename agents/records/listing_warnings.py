"""What is amiss with a rule's listings. A warning stands in the rule's state until a listing is without its cause."""

from typing import Any, cast, get_args

from ...schemas.rule_outcomes import ListingAlertKind
from ...schemas.rule_states import ListingWarningKind
from . import age
from .rule_context import RuleContext
from .state import Rule, Sampled


def update(ctx: RuleContext, kind: ListingWarningKind, found: Sampled | None, listing: str) -> None:
    """The alert is raised only if things have got worse, so that a source which is read often does not flood."""
    before = ctx.rule.warnings.pop(kind, None)
    if found is None or not found.count:
        return
    ctx.rule.warnings[kind] = found
    if kind in get_args(ListingAlertKind) and (before is None or found.count > before.count):
        ctx.alert(cast(ListingAlertKind, kind), found.count, limit=found.among, listing=listing, sample=found.sample)


def standing(rule: Rule, now_ms: int) -> list[dict[str, Any]]:
    stored = [
        {"kind": kind, "count": each.count, "limit": each.among, "sample": each.sample}
        for kind, each in rule.warnings.items()
    ]
    return [*filter(None, [age.warning(rule, now_ms)]), *stored]
