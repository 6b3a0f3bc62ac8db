"""What became of a tenant's request, what a recipient was told or not told, and taking a request back."""

from typing import Any, Literal
from urllib.parse import unquote

from fastapi import Request, Response
from pydantic import ValidationError

from ....schemas.fields import explain
from .. import notice_wording
from ..access import Caller
from ..access.guards import Sender, Support
from ..api.common import Cursor, InboxCursor, Name, Reads, Search
from ..api.notices import NoticeId, Writes
from ..notice_commands import TakeBack
from ..paths import path
from ..problems import invalid
from ..queries.state_queries import InboxQuery
from .forms import Posted, text
from .rendering import local, render, see_other, with_query
from .routing import router


@router.get("/notices")
async def look_up(
    request: Request, caller: Sender, tenant: Search = "", request_id: Search = "", recipient: Search = ""
) -> Response:
    tenant, request_id, recipient = tenant.strip(), request_id.strip(), recipient.strip()
    if tenant and request_id:
        return see_other(path("tenants", tenant, "requests", request_id))
    if tenant and recipient:
        return see_other(path("tenants", tenant, "inboxes", recipient))
    return render(request, caller, "notices", tenant=tenant)


@router.get("/notices/requests")
async def look_up_requests(caller: Sender, tenant: Search = "", recipient: Search = "") -> Response:
    if tenant.strip() and recipient.strip():
        return see_other(path("tenants", tenant.strip(), "recipients", recipient.strip()))
    return see_other(with_query("/notices", tenant=tenant))


@router.get("/tenants/{tenant:name}/requests/{request_id:name}")
def request_page(
    request: Request,
    caller: Sender,
    reads: Reads,
    tenant: Name,
    request_id: Name,
    search: Search = "",
    cursor: Cursor = None,
    taken: Literal["done", "queued", "nothing_left"] | None = None,
) -> Response:
    page = reads.notices.recipients(caller, tenant, request_id, search, cursor=cursor)
    return _render(request, caller, "request", page=page, search=search.strip(), cursor=cursor, taken=taken)


@router.post("/tenants/{tenant:name}/requests/{request_id:name}/confirm/cancel")
def confirm_take_back(
    request: Request, caller: Support, writes: Writes, tenant: Name, request_id: Name, form: Posted
) -> Response:
    asked, back = _asked(form, dry_run=True), _back(form, tenant, request_id)
    plan = writes.take_back(caller, tenant, request_id, asked)
    if plan.status == "nothing_left":
        return see_other(with_query(back, taken=plan.status))
    return _render(request, caller, "take_back", plan=plan, ids=asked.recipients, back=back)


@router.post("/tenants/{tenant:name}/requests/{request_id:name}/cancel")
def take_back(caller: Support, writes: Writes, tenant: Name, request_id: Name, form: Posted) -> Response:
    done = writes.take_back(caller, tenant, request_id, _asked(form, dry_run=False))
    return see_other(with_query(_back(form, tenant, request_id), taken=done.status))


@router.get("/tenants/{tenant:name}/recipients/{recipient:name}")
def recipient_page(
    request: Request, caller: Sender, reads: Reads, tenant: Name, recipient: Name, cursor: InboxCursor = None
) -> Response:
    page = reads.notices.of_recipient(caller, tenant, recipient, cursor=cursor)
    return _render(request, caller, "recipient", page=page, cursor=cursor)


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
    why = None if found.notices or cursor is not None else reads.notices.of_recipient(caller, tenant, recipient)
    return _render(request, caller, "inbox", inbox=found, why=why, cursor=cursor, queued=queued)


@router.post("/tenants/{tenant:name}/notices/{notice_id:name}/read")
def mark_read(caller: Sender, writes: Writes, tenant: Name, notice_id: NoticeId, form: Posted) -> Response:
    notice = writes.mark_read(caller, tenant, notice_id, audited=True)
    back = local(text(form, "back"), path("tenants", tenant, "inboxes", notice.recipient))
    return see_other(with_query(back, queued=None if notice.read else "true"))


def _render(request: Request, caller: Caller, template: str, **values: Any) -> Response:
    return render(request, caller, template, notice_words=notice_wording, **values)


def _asked(form: Posted, *, dry_run: bool) -> TakeBack:
    ids = [unquote(str(value)) for value in form.getlist("ids")]
    # Without its ids, it would mean everyone.
    if "choosing" in form and not ids:
        raise invalid("no recipient is selected: tick the ones that you mean first")
    try:
        return TakeBack(recipients=ids or None, note=text(form, "note") or None, dry_run=dry_run)
    except ValidationError as error:
        raise invalid(explain(error)) from None


def _back(form: Posted, tenant: str, request_id: str) -> str:
    return local(text(form, "back"), path("tenants", tenant, "requests", request_id))
