"""The list of rules, and the pages about one."""

from fastapi import Request, Response

from ....schemas.rule_outcomes import State
from ..access.guards import Anyone, Support
from ..api.common import Ask, Cursor, Name, Search
from .answers import Answered
from .rendering import render
from .routing import page_router

router = page_router()

_SUSPECTS_OFFERED = 10


@router.get("/rules")
def rules(
    request: Request, caller: Anyone, ask: Ask, state: State | None = None, search: Search = "", cursor: Cursor = None
) -> Response:
    page = ask.rules.page(caller, state=state, search=search.strip(), cursor=cursor)
    return render(request, caller, "rules", page=page, state=state, search=search, cursor=cursor)


@router.get("/rules/{rule:name}")
def overview(request: Request, caller: Anyone, ask: Ask, rule: Name, answer: Answered) -> Response:
    return render(request, caller, "rule", rule=ask.rules.rule(caller, rule), answer=answer)


@router.get("/rules/{rule:name}/listings")
def listings(request: Request, caller: Support, ask: Ask, rule: Name, cursor: Cursor = None) -> Response:
    view, page = ask.rules.rule(caller, rule), ask.rules.listings(caller, rule, cursor=cursor)
    return render(request, caller, "listings", rule=view, page=page, cursor=cursor)


@router.get("/rules/{rule:name}/repair")
def repair(request: Request, caller: Support, ask: Ask, rule: Name, answer: Answered) -> Response:
    view, page = ask.rules.rule(caller, rule), ask.rules.listings(caller, rule, limit=_SUSPECTS_OFFERED)
    accepted = [entry for entry in page.entries if entry.type == "listing.accepted"]
    return render(request, caller, "repair", rule=view, listings=accepted, answer=answer)


@router.get("/rules/{rule:name}/history")
def history(request: Request, caller: Support, ask: Ask, rule: Name, cursor: Cursor = None) -> Response:
    view, page = ask.rules.rule(caller, rule), ask.rules.history(caller, rule, cursor=cursor)
    return render(request, caller, "history", rule=view, page=page, cursor=cursor)
