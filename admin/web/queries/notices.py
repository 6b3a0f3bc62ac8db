"""What became of a tenant's requests: from its store, and for those that never got there from the rejected input."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any, Final, TypeVar

from pydantic_core import from_json

from ....agents.notices.views.models import (
    RecipientRequests,
    Rejection,
    RequestHistory,
    RequestRecipients,
    RequestView,
    Totals,
)
from ....schemas.times import parse_time
from ..access import Caller
from ..problems import Problem
from .rejected import Owner, RejectedQueries
from .router import QueryRouter
from .state_queries import DeliveryTotalsQuery, RecipientQuery, RequestQuery, RequestRecipientsQuery, StateQuery

T = TypeVar("T", RequestHistory, RequestRecipients)

_REJECTIONS_SEARCHED: Final = 1000


class NoticeQueries:
    def __init__(self, router: QueryRouter, rejected: RejectedQueries, senders: Collection[str] | None) -> None:
        """`senders` are the channels for which the configuration declares one, or None if there is none to read."""
        self._router, self._rejected = router, rejected
        self._channels = senders

    @property
    def _senders(self) -> list[str] | None:
        """A reload changes them."""
        return None if self._channels is None else sorted(self._channels)

    def request(self, caller: Caller, tenant: str, request_id: str, **paging: Any) -> RequestHistory:
        query = RequestQuery(key=tenant, request_id=request_id, **paging)
        return self._with_rejection(caller, query, request_id, lambda history: history)

    def recipients(self, caller: Caller, tenant: str, request_id: str, search: str, **paging: Any) -> RequestRecipients:
        query = RequestRecipientsQuery(
            key=tenant, request_id=request_id, senders=self._senders, search=search.strip(), **paging
        )
        page = self._with_rejection(caller, query, request_id, lambda page: page.request)
        if page.totals:
            finish_totals(self._router, caller, page.request, page.totals, senders=self._senders)
        return page

    def of_recipient(self, caller: Caller, tenant: str, recipient: str, **paging: Any) -> RecipientRequests:
        query = RecipientQuery(key=tenant, recipient=recipient, senders=self._senders, **paging)
        page = self._router.ask(caller, query)
        if query.cursor is None:
            naming = (rejection for rejection, named in self._rejections(caller, tenant) if recipient in named)
            page.rejected = list(naming)[: query.limit]
        return page

    def _with_rejection(
        self, caller: Caller, query: StateQuery[T], request_id: str, view_of: Callable[[T], RequestView]
    ) -> T:
        def rejection() -> Rejection | None:
            return next((one for one, _ in self._rejections(caller, query.key) if one.request_id == request_id), None)

        try:
            answer = self._router.ask(caller, query)
        except Problem as problem:
            if problem.status == 404 and (found := rejection()):
                cause = f"it was rejected at {found.at:%Y-%m-%d %H:%M:%S} UTC ({found.message})"
                raise Problem(404, "not_found", f"{query.subject} has no request {request_id!r}: {cause}") from None
            raise
        if (view := view_of(answer)).state == "not_arrived" and (found := rejection()):
            view.rejection, view.explanation = found, f"It was rejected: {found.message}."
        return answer

    def _rejections(self, caller: Caller, tenant: str) -> Iterator[tuple[Rejection, set[str]]]:
        """The tenant's latest rejected notifications, each with its recipients. Only support may see them."""
        if not caller.is_support:
            return
        page = self._rejected.page(caller, Owner(tenant=tenant), None, _REJECTIONS_SEARCHED)
        inputs: list[tuple[datetime | None, str, str]] = [(one.at, one.message, one.input) for one in page.entries]
        for row in page.outbox.rows if page.outbox else ():
            with suppress(ValueError):
                inputs.append((parse_time(row.created_at), row.error, row.input or ""))
        for at, message, text in inputs:
            if (fields := _start_of(text)).get("type") == "notification":
                listed = fields.get("recipients")
                named = {_as_id(one) for one in (listed if isinstance(listed, list) else [listed])}
                yield Rejection(request_id=_as_id(fields.get("request_id")), at=at, message=message), named - {None}


def finish_totals(router: QueryRouter, caller: Caller, request: RequestView, totals: Totals, **among: Any) -> None:
    """A query for each part, so that the partition can commit in between."""
    while totals.uncounted:
        query = DeliveryTotalsQuery(
            key=request.tenant, request_id=request.request_id, uncounted=totals.uncounted, **among
        )
        totals.add(router.ask(caller, query))


def _start_of(text: str) -> dict[str, Any]:
    """A rejection quotes only the start of a large event."""
    with suppress(ValueError):
        if isinstance(fields := from_json(text, allow_partial=True), dict):
            return fields
    return {}


def _as_id(value: Any) -> Any:
    value = value.get("id") if isinstance(value, dict) else value
    return str(value) if type(value) in (str, int) else None
