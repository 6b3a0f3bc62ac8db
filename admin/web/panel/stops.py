"""The first page, which lists what is stopped or in trouble, and the page of one stop."""

from fastapi import Request, Response

from ....agents.records.views import RuleView, StopView
from ..access.guards import Anyone
from ..api.common import Cursor, Name, Reads, Search, StopId
from ..paths import path
from ..problems import Problem, not_found
from ..queries.rules import StopFilter, StopOrder
from .answers import Answered
from .forms import Mistakes, duration, percentage, whole_number
from .records import TableOptions
from .rendering import render, see_other
from .routing import router

_RULES_SHOWN = 8
_LABELS = {"min_size": "Size at least", "min_share": "Share at least", "min_age": "Open at least"}


@router.get("/")
def open_stops(
    request: Request,
    caller: Anyone,
    reads: Reads,
    sort: StopOrder = "oldest",
    search: Search = "",
    min_size: Search = "",
    min_share: Search = "",
    min_age: Search = "",
    cursor: Cursor = None,
) -> Response:
    typed = {"search": search, "min_size": min_size, "min_share": min_share, "min_age": min_age}
    only, mistakes = StopFilter(sort, search=search.strip()), Mistakes(_LABELS)
    for name, read in (("min_size", whole_number), ("min_share", percentage), ("min_age", duration)):
        if text := typed[name].strip():
            with mistakes.noting():
                setattr(only, name, read(name, text))
    page = reads.rules.open_stops(caller, StopFilter(sort) if mistakes else only, cursor=cursor)
    rules, troubled = (reads.rules.page(caller, limit=_RULES_SHOWN, troubled=each) for each in (False, True))
    shown = {"page": page, "rules": rules, "troubled": troubled, "cursor": cursor, "sort": sort, "typed": typed}
    return render(request, caller, "stops", 400 if mistakes else 200, **shown, mistakes=mistakes, labels=_LABELS)


@router.api_route("/rules/{rule:name}/stops/{stop_id}", methods=["GET", "POST"])
def stop(
    request: Request, caller: Anyone, reads: Reads, rule: Name, stop_id: StopId, answer: Answered, table: TableOptions
) -> Response:
    if not caller.is_support:
        # Anyone may follow an alert's link, and the rule's page has what they may see of it.
        caller.require_rule(rule)
        return see_other(path("rules", rule))
    if table.redirect is not None:
        return table.redirect
    page = None
    try:
        view = reads.rules.stop(caller, rule, stop_id)
    except Problem as problem:
        if problem.status != 404:
            raise
        reads.rules.rule(caller, rule)  # If there is no such rule, that is the cause to name.
        raise not_found(f"stop {stop_id} is not open. If it ever was, it ended too long ago to be on record") from None
    if view.hold is not None:
        try:
            page = reads.records.search(caller, table.query(rule, "held", stop_id))
        except Problem as problem:
            if problem.status != 404:
                raise
            # The hold was settled between the two queries.
            view = reads.rules.stop(caller, rule, stop_id)
    now = reads.rules.rule(caller, rule)
    shown = {"stop": view, "rule": now, "answer": answer, "page": page, "reloads": _may_be_releasing(view, now)}
    return render(request, caller, "hold" if page else "ended" if view.ended else "stop", 200, **shown, table=table)


def _may_be_releasing(stop: StopView, rule: RuleView) -> bool:
    """Withdrawals that have all been published may still be among the outcomes that the target has yet to apply."""
    settled = stop.settlement
    if stop.ended is None or not (
        stop.ended.reason == "released" or (settled and settled.withdrawn + settled.still_to_go)
    ):
        return False
    is_going = (rule.release and rule.release.stop_id == stop.stop_id) or (settled and settled.still_to_go)
    return bool(is_going or (rule.target and rule.target.behind))
