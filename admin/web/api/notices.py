"""Inboxes and requests, for support and for the tenant's producers."""

from typing import Annotated

import anyio
from fastapi import APIRouter, Depends, Path, Request, Response
from pydantic import ValidationError

from ....agents.notices.views.models import Inbox, NoticeView, RecipientRequests, RequestHistory, RequestRecipients
from ....schemas.fields import explain
from ....schemas.limits import MAX_EVENT_BYTES, MAX_NAME_BYTES
from ..access.guards import Sender, Support
from ..notice_commands import NoticeCommands, TakeBack, TakeBackAnswer
from ..problems import invalid
from ..queries.state_queries import InboxQuery
from .bodies import read_body
from .common import InboxCursor, Limit, Name, Paging, Reads, Search, answer
from .errors import failures

router = APIRouter(prefix="/tenants/{tenant:name}", tags=["notices"], responses=failures(400, 401, 403, 503))

NoticeId = Annotated[
    str, Path(max_length=6 * MAX_NAME_BYTES + 1, description="As the inbox gives it, then percent-encoded.")
]


async def _commands_of(request: Request) -> NoticeCommands:
    commands: NoticeCommands = request.app.state.notice_commands
    return commands


Writes = Annotated[NoticeCommands, Depends(_commands_of)]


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
    """After a 200, the inbox's unread total has changed. It is safe to repeat, and audited if support does it."""
    notice = writes.mark_read(caller, tenant, notice_id, audited=caller.is_support)
    return answer(notice, 200 if notice.read else 202)


@router.get("/requests/{request_id:name}", response_model=RequestHistory, responses=failures(404))
def get_request(caller: Sender, reads: Reads, tenant: Name, request_id: Name, paging: Paging) -> Response:
    """What became of a notification: who was told and by which deliveries, or why nobody was."""
    return answer(reads.notices.request(caller, tenant, request_id, **paging))


@router.get("/requests/{request_id:name}/recipients", response_model=RequestRecipients, responses=failures(404))
def get_request_recipients(
    caller: Sender, reads: Reads, tenant: Name, request_id: Name, paging: Paging, search: Search = ""
) -> Response:
    """A request's totals, and what it did for each recipient, told or not."""
    return answer(reads.notices.recipients(caller, tenant, request_id, search, **paging))


@router.get("/recipients/{recipient:name}/requests", response_model=RecipientRequests)
def get_recipient_requests(
    caller: Sender, reads: Reads, tenant: Name, recipient: Name, cursor: InboxCursor = None, limit: Limit = 50
) -> Response:
    """Every request that named a recipient, the newest first, with what it did for them and why."""
    return answer(reads.notices.of_recipient(caller, tenant, recipient, cursor=cursor, limit=limit))


@router.post(
    "/requests/{request_id:name}/cancel",
    response_model=TakeBackAnswer,
    responses={202: {"model": TakeBackAnswer, "description": "Queued: it acts in its turn."}} | failures(404, 409, 413),
    openapi_extra={"requestBody": {"content": {"application/json": {"schema": TakeBack.model_json_schema()}}}},
)
async def cancel_request(request: Request, caller: Support, writes: Writes, tenant: Name, request_id: Name) -> Response:
    """Take a request back from everyone or from chosen recipients. It is audited, and safe to repeat."""
    try:
        asked = TakeBack.model_validate_json((await read_body(request, MAX_EVENT_BYTES)).strip() or b"{}")
    except ValidationError as error:
        raise invalid(explain(error)) from None
    done = await anyio.to_thread.run_sync(writes.take_back, caller, tenant, request_id, asked)
    return answer(done, 202 if done.status == "queued" else 200)
