"""What became of a tenant's request, and a recipient's inbox."""

from typing import Annotated

from fastapi import Query, Request, Response

from ..access.guards import Sender
from ..api.common import Ask, Cursor, Name, Search, Writes
from ..api.notices import NoticeId
from ..paths import path
from .forms import Posted, text
from .rendering import local, render, see_other, with_query
from .routing import page_router

router = page_router()


@router.get("/notices")
async def look_up(
    request: Request, caller: Sender, tenant: Search = "", request_id: Search = "", recipient: Search = ""
) -> Response:
    if tenant and request_id:
        return see_other(path("tenants", tenant, "requests", request_id))
    if tenant and recipient:
        return see_other(path("tenants", tenant, "inboxes", recipient))
    return render(request, caller, "notices", tenant=tenant)


@router.get("/tenants/{tenant:name}/requests/{request_id:name}")
def request_history(
    request: Request, caller: Sender, ask: Ask, tenant: Name, request_id: Name, cursor: Cursor = None
) -> Response:
    history = ask.notices.request(caller, tenant, request_id, cursor=cursor)
    return render(request, caller, "request", history=history, cursor=cursor)


@router.get("/tenants/{tenant:name}/inboxes/{recipient:name}")
def inbox(
    request: Request,
    caller: Sender,
    ask: Ask,
    tenant: Name,
    recipient: Name,
    cursor: Annotated[int | None, Query(ge=0, lt=2**63)] = None,
    queued: bool = False,
) -> Response:
    found = ask.notices.inbox(caller, tenant, recipient, cursor=cursor)
    return render(request, caller, "inbox", inbox=found, cursor=cursor, queued=queued)


@router.post("/tenants/{tenant:name}/notices/{notice_id:name}/read")
def mark_read(caller: Sender, writes: Writes, tenant: Name, notice_id: NoticeId, form: Posted) -> Response:
    notice = writes.mark_read(caller, tenant, notice_id)
    back = local(text(form, "back"), path("tenants", tenant, "inboxes", notice.recipient))
    return see_other(with_query(back, queued=None if notice.read else "true"))
