"""Inboxes and requests, for support and for the tenant's producers."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Response

from ....agents.notices.views import Inbox, NoticeView, RequestHistory
from ....schemas.limits import MAX_NAME_BYTES
from ..access.guards import Sender
from .common import Ask, Cursor, Limit, Name, Writes, answer
from .errors import failures

router = APIRouter(prefix="/tenants/{tenant:name}", tags=["notices"], responses=failures(400, 401, 403, 503))

NoticeId = Annotated[
    str, Path(max_length=6 * MAX_NAME_BYTES + 1, description="As the inbox gives it, then percent-encoded.")
]


@router.get("/inboxes/{recipient:name}", response_model=Inbox)
def get_inbox(
    caller: Sender,
    ask: Ask,
    tenant: Name,
    recipient: Name,
    cursor: Annotated[int | None, Query(ge=0, lt=2**63, description="The `next` of the page before.")] = None,
    limit: Limit = 50,
) -> Response:
    """A recipient's notices with their labels, the newest first, and the unread total."""
    return answer(ask.notices.inbox(caller, tenant, recipient, cursor=cursor, limit=limit))


@router.post(
    "/notices/{notice_id:name}/read",
    response_model=NoticeView,
    responses={202: {"model": NoticeView, "description": "Queued: it will be read in its turn."}} | failures(404),
)
def mark_read(caller: Sender, writes: Writes, tenant: Name, notice_id: NoticeId) -> Response:
    """After a 200, the inbox's unread total has changed. It is safe to repeat."""
    notice = writes.mark_read(caller, tenant, notice_id)
    return answer(notice, 200 if notice.read else 202)


@router.get("/requests/{request_id:name}", response_model=RequestHistory, responses=failures(404))
def get_request(
    caller: Sender, ask: Ask, tenant: Name, request_id: Name, cursor: Cursor = None, limit: Limit = 50
) -> Response:
    """What became of a notification: who was told and by which deliveries, or why nobody was."""
    return answer(ask.notices.request(caller, tenant, request_id, cursor=cursor, limit=limit))
