"""Inboxes and requests, for support and for the tenant's producers."""

from typing import Annotated

from fastapi import APIRouter, Path, Response

from ....agents.notices.views import Inbox, NoticeView, RequestHistory
from ....schemas.limits import MAX_NAME_BYTES
from ..access.guards import Sender
from ..queries.state_queries import InboxQuery, RequestQuery
from .common import InboxCursor, Limit, Name, Paging, Reads, Writes, answer
from .errors import failures

router = APIRouter(prefix="/tenants/{tenant:name}", tags=["notices"], responses=failures(400, 401, 403, 503))

NoticeId = Annotated[
    str, Path(max_length=6 * MAX_NAME_BYTES + 1, description="As the inbox gives it, then percent-encoded.")
]


@router.get("/inboxes/{recipient:name}", response_model=Inbox)
def get_inbox(
    caller: Sender, reads: Reads, tenant: Name, recipient: Name, cursor: InboxCursor = None, limit: Limit = 50
) -> Response:
    """A recipient's notices with their labels, the newest first, and the unread total."""
    return answer(reads.router.ask(caller, InboxQuery(key=tenant, recipient=recipient, cursor=cursor, limit=limit)))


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
def get_request(caller: Sender, reads: Reads, tenant: Name, request_id: Name, paging: Paging) -> Response:
    """What became of a notification: who was told and by which deliveries, or why nobody was."""
    return answer(reads.router.ask(caller, RequestQuery(key=tenant, request_id=request_id, **paging)))
