"""The first page, which lists what is stopped, and the page of one stop."""

from functools import partial

from fastapi import Request, Response

from ..access.guards import Anyone
from ..api.common import Ask, Cursor, Name, Search, StopId
from ..paths import path
from ..problems import Problem, not_found
from .answers import Answered
from .records import searched
from .rendering import render, see_other
from .routing import page_router

router = page_router()

_RULES_SHOWN = 8


@router.get("/")
def open_stops(request: Request, caller: Anyone, ask: Ask, cursor: Cursor = None) -> Response:
    page, rules = ask.rules.open_stops(caller, cursor=cursor), ask.rules.page(caller, limit=_RULES_SHOWN)
    return render(request, caller, "stops", page=page, rules=rules, cursor=cursor)


@router.get("/rules/{rule:name}/stops/{stop_id}")
def stop(
    request: Request,
    caller: Anyone,
    ask: Ask,
    rule: Name,
    stop_id: StopId,
    answer: Answered,
    search: Search = "",
    cursor: Cursor = None,
    ticked: bool = False,
) -> Response:
    if not caller.is_support:
        # Anyone may follow an alert's link, and the rule's page has what they may see of it.
        caller.require_rule(rule)
        return see_other(path("rules", rule))
    page = None
    try:
        view = ask.rules.stop(caller, rule, stop_id)
    except Problem as problem:
        if problem.status != 404:
            raise
        ask.rules.rule(caller, rule)  # If there is no such rule, that is the cause to name.
        raise not_found(f"stop {stop_id} is not open. If it ever was, it ended too long ago to be on record") from None
    if view.hold is not None:
        try:
            page = searched(partial(ask.records.held, caller, rule, stop_id), search, cursor)
        except Problem as problem:
            if problem.status != 404:
                raise
            # It was settled between the two questions.
            view = ask.rules.stop(caller, rule, stop_id)
    shown = {"stop": view, "rule": ask.rules.rule(caller, rule), "answer": answer}
    if page is None:
        return render(request, caller, "stop", 200, **shown)
    return render(request, caller, "hold", 200, page=page, search=search, cursor=cursor, ticked=ticked, **shown)
