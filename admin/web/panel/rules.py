"""The list of rules, and the pages about one."""

from fastapi import Request, Response

from ....schemas.rule_outcomes import State
from ..access.guards import Anyone, Support
from ..api.common import Cursor, Name, Reads, Search
from ..delivery import repairing
from .answers import Answered
from .rendering import render
from .routing import router


@router.get("/rules")
def rules(
    request: Request,
    caller: Anyone,
    reads: Reads,
    state: State | None = None,
    search: Search = "",
    cursor: Cursor = None,
    troubled: bool = False,
) -> Response:
    page = reads.rules.page(caller, state=state, search=search.strip(), cursor=cursor, troubled=troubled)
    shown = {"page": page, "state": state, "search": search, "cursor": cursor, "troubled": "true" if troubled else None}
    return render(request, caller, "rules", 200, **shown)


@router.get("/rules/{rule:name}")
def overview(request: Request, caller: Anyone, reads: Reads, rule: Name, answer: Answered) -> Response:
    return render(request, caller, "rule", rule=reads.rules.rule(caller, rule), answer=answer)


@router.get("/rules/{rule:name}/delivery")
def delivery(request: Request, caller: Support, reads: Reads, rule: Name, answer: Answered) -> Response:
    view = reads.rules.rule(caller, rule)
    target = view.target
    is_busy = bool(view.release or repairing(target) or (target and (target.behind or target.error)))
    return render(request, caller, "delivery", rule=view, answer=answer, reloads=is_busy)


@router.get("/rules/{rule:name}/listings")
def listings(request: Request, caller: Support, reads: Reads, rule: Name, cursor: Cursor = None) -> Response:
    view, page = reads.rules.rule(caller, rule), reads.history.listings(caller, rule, cursor=cursor)
    return render(request, caller, "listings", rule=view, page=page, cursor=cursor)


@router.get("/rules/{rule:name}/history")
def history(request: Request, caller: Support, reads: Reads, rule: Name, cursor: Cursor = None) -> Response:
    view, page = reads.rules.rule(caller, rule), reads.history.of_rule(caller, rule, cursor=cursor)
    return render(request, caller, "history", rule=view, page=page, cursor=cursor)
