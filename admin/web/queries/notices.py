"""Inboxes and requests."""

from ....agents.notices.views import Inbox, NoticeView, RequestHistory
from ....client.client import Client
from ....schemas.notice_events import Read
from ..access import Caller
from .owners import Owners
from .questions import AskInbox, AskNotice, AskRequest


class NoticeQueries:
    def __init__(self, owners: Owners, client: Client) -> None:
        self._owners, self._client = owners, client

    def inbox(
        self, caller: Caller, tenant: str, recipient: str, *, cursor: int | None = None, limit: int = 50
    ) -> Inbox:
        return self._owners.ask(caller, AskInbox(key=tenant, recipient=recipient, cursor=cursor, limit=limit))

    def request(
        self, caller: Caller, tenant: str, request_id: str, *, cursor: str | None = None, limit: int = 50
    ) -> RequestHistory:
        return self._owners.ask(caller, AskRequest(key=tenant, request_id=request_id, cursor=cursor, limit=limit))

    def mark_read(self, caller: Caller, tenant: str, notice_id: str) -> NoticeView:
        """The notice once it is read, or still unread if the event is waiting behind a backlog."""
        question = AskNotice(key=tenant, notice_id=notice_id)
        notice = self._owners.ask(caller, question)
        if notice.read:
            return notice
        self._client.send(Read(tenant=tenant, notice_id=notice_id))
        return self._owners.await_effect(caller, question, lambda notice: notice.read) or notice
