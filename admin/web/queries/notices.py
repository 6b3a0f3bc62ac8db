"""Inboxes and requests."""

from ....agents.notices.views import Inbox, RequestHistory
from ..access import Caller
from .router import QueryRouter
from .state_queries import InboxQuery, RequestQuery


class NoticeQueries:
    def __init__(self, router: QueryRouter) -> None:
        self._router = router

    def inbox(
        self, caller: Caller, tenant: str, recipient: str, *, cursor: int | None = None, limit: int = 50
    ) -> Inbox:
        return self._router.ask(caller, InboxQuery(key=tenant, recipient=recipient, cursor=cursor, limit=limit))

    def request(
        self, caller: Caller, tenant: str, request_id: str, *, cursor: str | None = None, limit: int = 50
    ) -> RequestHistory:
        return self._router.ask(caller, RequestQuery(key=tenant, request_id=request_id, cursor=cursor, limit=limit))
