"""What became of a tenant's request, and a recipient's inbox."""

from fastapi import Request, Response

from ..access.guards import Sender
from ..api.common import Cursor, InboxCursor, Name, Reads, Search, Writes
from ..api.notices import NoticeId
from ..paths import path
from ..queries.state_queries import InboxQuery, RequestQuery
from .forms import Posted, text
from .rendering import local, render, see_other, with_query
from .routing import router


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
    request: Request, caller: Sender, reads: Reads, tenant: Name, request_id: Name, cursor: Cursor = None
) -> Response:
    history = reads.router.ask(caller, RequestQuery(key=tenant, request_id=request_id, cursor=cursor))
    return render(request, caller, "request", history=history, cursor=cursor)


@router.get("/tenants/{tenant:name}/inboxes/{recipient:name}")
def inbox(
    request: Request,
    caller: Sender,
    reads: Reads,
    tenant: Name,
    recipient: Name,
    cursor: InboxCursor = None,
    queued: bool = False,
) -> Response:
    found = reads.router.ask(caller, InboxQuery(key=tenant, recipient=recipient, cursor=cursor))
    return render(request, caller, "inbox", inbox=found, cursor=cursor, queued=queued)


@router.post("/tenants/{tenant:name}/notices/{notice_id:name}/read")
def mark_read(caller: Sender, writes: Writes, tenant: Name, notice_id: NoticeId, form: Posted) -> Response:
    notice = writes.mark_read(caller, tenant, notice_id)
    back = local(text(form, "back"), path("tenants", tenant, "inboxes", notice.recipient))
    return see_other(with_query(back, queued=None if notice.read else "true"))
