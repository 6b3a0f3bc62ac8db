"""The recipients of one request, and the requests that named one recipient."""

import heapq
from collections.abc import Collection, Iterator
from operator import itemgetter
from typing import Final

from ....schemas.times import from_ms
from ....tables.header import read_header
from ....tables.store import Store
from ....tables.table import Transaction
from .. import ids
from ..state import HISTORY_MS, NoticeTables, Request, descending
from .fates import Fates
from .models import (
    DeliveryTotals,
    RecipientRequest,
    RecipientRequests,
    RequestRecipients,
    TakeBackPlan,
    Uncounted,
    bounded,
)
from .notices import start_after
from .requests import request_view

_MAX_EXAMINED: Final = 2000
# No request of an earlier version outlasts its longest ttl, the hour until it settles, and its history.
_EARLIER_REQUESTS_MS: Final = 366 * 86_400_000 + HISTORY_MS


def request_recipients(
    store: Store,
    tenant: str,
    request_id: str,
    now_ms: int,
    senders: Collection[str] | None = None,
    *,
    search: str = "",
    after: str | None = None,
    limit: int = 50,
) -> RequestRecipients | None:
    """A request's totals, and a page of the recipients whose ids hold `search`."""
    tables, limit = NoticeTables(Transaction(store)), bounded(limit)
    if (view := request_view(tables, tenant, request_id)) is None:
        return None
    if (request := tables.requests.get((tenant, request_id))) is None:
        return RequestRecipients(request=view, totals=None, unlisted=0, recipients=[], next=None)
    named, shares, removals = _roster(tables, tenant, request)
    search = search.casefold()
    found = heapq.nsmallest(limit + 1, (one for one in named if one > (after or "") and search in one.casefold()))
    fates = Fates(tables, tenant, request, now_ms, senders)
    return RequestRecipients(
        request=view,
        totals=fates.totals(shares, removals, untold=request.recipients - request.told),
        unlisted=request.recipients - len(named),
        recipients=[fates.of(recipient) for recipient in found[:limit]],
        next=found[limit - 1] if len(found) > limit else None,
    )


def take_back_plan(
    store: Store, tenant: str, request_id: str, now_ms: int, chosen: list[str] | None
) -> TakeBackPlan | None:
    """None if the request has not arrived. With no `chosen` recipients, it is for all of them."""
    tables = NoticeTables(Transaction(store))
    request, view = tables.requests.get((tenant, request_id)), request_view(tables, tenant, request_id)
    if request is None or view is None:
        return None
    named, shares, removals = _roster(tables, tenant, request) if request.open else (set(), {}, {})
    left = named.intersection(chosen or named) - removals.keys()
    shares = {recipient: shares[recipient] for recipient in left & shares.keys()}
    return TakeBackPlan(
        request=view,
        is_left=request.open and (chosen is None or bool(left)),
        recipients=len(left),
        totals=Fates(tables, tenant, request, now_ms, None).totals(shares, {}, untold=len(left) - len(shares)),
        strangers=[recipient for recipient in chosen or () if request.open and recipient not in named],
    )


def delivery_totals(
    store: Store,
    tenant: str,
    request_id: str,
    now_ms: int,
    senders: Collection[str] | None,
    uncounted: Uncounted,
    *,
    only_left: bool = False,
    chosen: list[str] | None = None,
) -> DeliveryTotals | None:
    """The next part of a large request's totals, or with `only_left` of those of its `take_back_plan`."""
    tables, wanted = NoticeTables(Transaction(store)), set(chosen or ())
    if (request := tables.requests.get((tenant, request_id))) is None:
        return None
    shares = (
        (recipient, notice_id)
        for (_, _, recipient), notice_id in tables.shares.scan(
            tenant, request_id, after=(tenant, request_id, uncounted.after)
        )
        if (not wanted or recipient in wanted) and not (only_left and tables.removal(tenant, request, recipient))
    )
    return Fates(tables, tenant, request, now_ms, senders).delivery_totals(shares, uncounted.shown_by_seq)


def recipient_requests(
    store: Store,
    tenant: str,
    recipient: str,
    now_ms: int,
    senders: Collection[str] | None = None,
    *,
    after: int | None = None,
    limit: int = 50,
) -> RecipientRequests:
    """Every request that named a recipient and is still kept, the newest first, with what it did for them."""
    tables, limit = NoticeTables(Transaction(store)), bounded(limit)
    found: list[RecipientRequest] = []
    entries, reached, more = _named_by(tables, tenant, recipient, after), None, False
    for examined, (number, request_id) in enumerate(entries):
        if more := examined == _MAX_EXAMINED or (request_id is not None and len(found) == limit):
            break
        reached = number
        if request_id is not None and (view := request_view(tables, tenant, request_id)):
            fate = Fates(tables, tenant, tables.requests[tenant, request_id], now_ms, senders).of(recipient)
            found.append(RecipientRequest(**dict(fate), request=view))
    header = read_header(store)
    since_ms = header.clock_ms if header.mentions_since_ms is None else header.mentions_since_ms
    return RecipientRequests(
        tenant=tenant,
        recipient=recipient,
        requests=found,
        next=reached if more else None,
        complete_since=from_ms(since_ms) if since_ms and now_ms < since_ms + _EARLIER_REQUESTS_MS else None,
    )


def _roster(
    tables: NoticeTables, tenant: str, request: Request
) -> tuple[set[str], dict[str, str], dict[str, str | None]]:
    """All of a request's recipients, and the notice's id of each that has a share and of each that was removed."""
    shares = {key[2]: notice_id for key, notice_id in tables.shares.scan(tenant, request.id)}
    removals = {key[2]: removal.notice_id for key, removal in tables.removals.scan(tenant, request.id)}
    waiting = tables.undispatched(tenant, request.id, request.told + request.skipped)
    return {*shares, *removals, *waiting}, shares, removals


def _named_by(tables: NoticeTables, tenant: str, recipient: str, after: int | None) -> Iterator[tuple[int, str | None]]:
    """The recipient's mentions and notices by descending number, each with its request unless that is to be skipped."""
    start = start_after(tenant, recipient, after)

    def mentioned() -> Iterator[tuple[int, str | None]]:
        for key, request_id in tables.mentions.scan(tenant, recipient, after=start):
            # A request whose history has ended loses its mentions over several commits.
            request = tables.requests.get((tenant, request_id))
            is_kept = request and (not request.lapsed or tables.shares.get((tenant, request_id, recipient)))
            yield descending(key[2]), request_id if is_kept else None

    def shown() -> Iterator[tuple[int, str | None]]:
        for key, notice_id in tables.inboxes.scan(tenant, recipient, after=start):
            origin = tables.requests[tenant, ids.origin_of(notice_id)]
            is_mentioned = tables.mentions.get((tenant, recipient, descending(origin.position)))
            yield descending(key[2]), None if is_mentioned else origin.id

    return heapq.merge(mentioned(), shown(), key=itemgetter(0), reverse=True)
