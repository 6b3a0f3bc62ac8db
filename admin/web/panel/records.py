"""A rule's records, and one of them."""

import time
from collections.abc import Callable
from functools import partial
from typing import Final

from fastapi import Request, Response

from ....agents.records.views import RecordPage, Selection
from ..access.guards import Support
from ..api.common import Ask, Cursor, Name, Search
from .answers import Answered
from .rendering import render
from .routing import page_router

router = page_router()

PAGE_SIZE: Final = 25
_SEARCH_S = 2


@router.get("/rules/{rule:name}/records")
def records(
    request: Request,
    caller: Support,
    ask: Ask,
    rule: Name,
    answer: Answered,
    only: Selection = "all",
    search: Search = "",
    cursor: Cursor = None,
    ticked: bool = False,
) -> Response:
    return render(
        request,
        caller,
        "records",
        rule=ask.rules.rule(caller, rule),
        page=searched(partial(ask.records.page, caller, rule, only), search, cursor),
        only=only,
        search=search,
        cursor=cursor,
        ticked=ticked,
        answer=answer,
    )


@router.get("/rules/{rule:name}/records/{id:name}")
def record(request: Request, caller: Support, ask: Ask, rule: Name, id: Name, answer: Answered) -> Response:
    found = ask.records.record(caller, rule, id)
    return render(request, caller, "record", rule=ask.rules.rule(caller, rule), record=found, answer=answer)


def searched(fetch: Callable[..., RecordPage], search: str, cursor: str | None) -> RecordPage:
    """One query examines only so many records, so a search asks on for a moment rather than show an empty page."""
    search, deadline = search.strip(), time.monotonic() + _SEARCH_S
    page = fetch(search=search, cursor=cursor, limit=PAGE_SIZE)
    while search and page.next is not None and len(page.records) < PAGE_SIZE and time.monotonic() < deadline:
        more = fetch(search=search, cursor=page.next, limit=PAGE_SIZE - len(page.records))
        page.records += more.records
        page.next, page.examined = more.next, page.examined + more.examined
    return page
