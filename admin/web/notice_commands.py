"""What is done to a tenant's notices in a caller's name: taking a request back, and marking a notice read."""

from typing import Any, Final, Literal

from pydantic import Field

from ...agents.notices.views.models import NoticeView, TakeBackPlan
from ...client.client import Client
from ...schemas.fields import ClosedModel, Id, Note
from ...schemas.jsontext import dumps
from ...schemas.notice_events import Cancellation, Read
from ...schemas.times import format_time
from ...schemas.topics import Topic
from ...streams.clock import wall_ms
from .access.callers import TENANT_KEY, Caller
from .problems import Problem, invalid
from .queries.notices import finish_totals
from .queries.router import QueryRouter
from .queries.state_queries import NoticeQuery, TakeBackQuery

# They must fit in a query that is forwarded to another worker.
MAX_CHOSEN_BYTES: Final = 50_000


class TakeBack(ClosedModel):
    recipients: list[Id] | None = Field(default=None, min_length=1)
    """Only from these. Without it, from everyone."""
    note: Note | None = None
    """For the audit trail, and the request's page."""
    dry_run: bool = False
    """Only say what it would do."""


class TakeBackAnswer(TakeBackPlan):
    """Its figures are those from just before the request was taken back."""

    status: Literal["planned", "done", "queued", "nothing_left"]
    """`queued`: it waits behind a backlog. `nothing_left`: it had all been taken back before."""


class NoticeCommands:
    def __init__(self, router: QueryRouter, client: Client) -> None:
        self._router, self._client = router, client

    def take_back(self, caller: Caller, tenant: str, request_id: str, asked: TakeBack) -> TakeBackAnswer:
        caller.require_role("support")
        chosen = asked.recipients and list(dict.fromkeys(asked.recipients))
        if len(dumps(chosen)) > MAX_CHOSEN_BYTES:
            raise Problem(413, "too_large", f"recipients: are over {MAX_CHOSEN_BYTES:,} bytes, so choose fewer at once")
        query = TakeBackQuery(key=tenant, request_id=request_id, recipients=chosen)
        plan = self._router.ask(caller, query)
        _refuse_if_closed(plan)
        if plan.strangers:
            raise invalid(f"recipients: the request does not name {', '.join(map(repr, plan.strangers[:5]))}")
        finish_totals(self._router, caller, plan.request, plan.totals, only_left=True, chosen=chosen)
        if not plan.is_left:
            return TakeBackAnswer(**dict(plan), status="nothing_left")
        if asked.dry_run:
            return TakeBackAnswer(**dict(plan), status="planned")
        named = {"request_id": request_id} | ({"recipients": chosen} if chosen else {})
        self._client.send(Cancellation.model_validate({"tenant": tenant, "note": asked.note, **named}))
        self.audit(caller, tenant, "take_back", asked.note, **named)
        if after := self._router.await_effect(caller, query, lambda after: not after.is_left):
            _refuse_if_closed(after)
        return TakeBackAnswer(**dict(plan), status="done" if after else "queued")

    def mark_read(self, caller: Caller, tenant: str, notice_id: str, *, audited: bool) -> NoticeView:
        """The notice once it is read, or still unread if the event is waiting behind a backlog."""
        query = NoticeQuery(key=tenant, notice_id=notice_id)
        notice = self._router.ask(caller, query)
        if notice.read:
            return notice
        self._client.send(Read(tenant=tenant, notice_id=notice_id))
        if audited:
            self.audit(caller, tenant, "mark_read", notice_id=notice_id, recipient=notice.recipient)
        return self._router.await_effect(caller, query, lambda notice: notice.read) or notice

    def audit(self, caller: Caller, tenant: str, action: str, note: str | None = None, **details: Any) -> None:
        """Enter in the audit trail something that was done to a tenant's notices."""
        about = {"tenant": tenant, "action": action, "actor": caller.name, "note": note, "details": details}
        entry = {"type": "tenant.action", "at": format_time(wall_ms()), "rule": None, **about}
        self._client.bus.append(Topic.RULE_OUTCOMES, [(f"{TENANT_KEY}{tenant}".encode(), dumps(entry))])


def _refuse_if_closed(plan: TakeBackPlan) -> None:
    request = plan.request
    if request.state == "superseded":
        raise Problem(
            409, "closed", f"the request was replaced by {request.superseded_by!r}, which is the one to look at"
        )
    if request.state == "settled":
        cause = "its definition was retired" if request.reason == "retired" else "its ttl has ended"
        raise Problem(409, "closed", f"the request can no longer be taken back: {cause}")
