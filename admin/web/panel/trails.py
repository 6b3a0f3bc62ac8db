"""The audit trail of commands, and rejected input."""

from fastapi import Request, Response

from ..access.guards import Support
from ..api.common import Ask, Cursor, Search
from .rendering import render
from .routing import page_router

router = page_router()


@router.get("/audit")
def audit(request: Request, caller: Support, ask: Ask, rule: Search = "", cursor: Cursor = None) -> Response:
    page = ask.rules.audit(caller, rule=rule or None, cursor=cursor)
    return render(request, caller, "audit", page=page, rule=rule, cursor=cursor)


@router.get("/rejected")
def rejected(request: Request, caller: Support, ask: Ask, cursor: Cursor = None) -> Response:
    return render(request, caller, "rejected", page=ask.rules.rejected(caller, cursor=cursor, limit=25), cursor=cursor)
