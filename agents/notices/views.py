"""Read-only pages of one task's store. Each reads a bounded number of rows, however large the tenant is."""

from datetime import datetime, timedelta
from itertools import islice
from typing import Any, Final, Literal

from msgspec import structs
from pydantic import BaseModel, ConfigDict

from ...schemas.fields import Data, Time
from ...schemas.times import from_ms
from ...tables.store import Store
from ...tables.table import Transaction
from .state import Delivery, Notice, NoticeTables, RecallState, Request, descending
from .transitions import DeliveryState, RequestState, RequestTrigger

MAX_LIMIT: Final = 200

Label = Literal["withdrawn", "redacted"]
Untold = Literal[
    "tombstoned",
    "superseded_on_arrival",
    "cancelled_before_dispatch",
    "superseded_before_dispatch",
    "retired_before_dispatch",
    "expired_before_dispatch",
    "delayed",
    "no_recipients",
    "not_arrived",
]

_UNTOLD: Final[dict[RequestTrigger, Untold]] = {
    "accept": "delayed",
    "tombstone": "tombstoned",
    "outdated": "superseded_on_arrival",
    "cancellation": "cancelled_before_dispatch",
    "replaced": "superseded_before_dispatch",
    "retired": "retired_before_dispatch",
    "expired": "expired_before_dispatch",
}
_EXPLANATIONS: Final[dict[Untold, str]] = {
    "tombstoned": "Its cancellation arrived before it did.",
    "superseded_on_arrival": "A request that occurred later under the same supersede key had already arrived.",
    "cancelled_before_dispatch": "It was cancelled during its delay.",
    "superseded_before_dispatch": "It was replaced during its delay.",
    "retired_before_dispatch": "Its definition was retired during its delay.",
    "expired_before_dispatch": "Its ttl ends no later than its delay, so it is never dispatched.",
    "delayed": "Its delay has not ended yet.",
    "no_recipients": "It names no recipients.",
    "not_arrived": "Only a cancellation or redaction of it has arrived.",
}


class View(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True, use_attribute_docstrings=True, defer_build=True)


class NoticeView(View):
    notice_id: str
    recipient: str
    definition: str
    owner: str
    count: int
    title: str | None
    body: str | None
    data: Data | None
    shown_at: Time
    read: bool
    labels: list[Label]
    """`withdrawn`: it no longer applies. `redacted`: its wording is erased."""


class Inbox(View):
    tenant: str
    recipient: str
    unread: int
    notices: list[NoticeView]
    next: int | None
    """Pass it as `after` for the next page. Null on the last."""


class RecallView(View):
    state: RecallState
    """`requested`: no sender has reported on it. `pending`: it failed, and its sender will try again."""
    since: Time
    error: str | None


class DeliveryView(View):
    delivery_id: str
    channel: str
    state: DeliveryState
    """`recalled` says only that a recall was asked for: `recall` says how that went."""
    since: Time
    attempts: int
    """How many have been granted."""
    error: str | None
    maybe_sent: bool
    """An attempt that was not reported as sent may have gone out."""
    recall: RecallView | None


class Told(NoticeView):
    folded: bool
    """The request joined a notice that another had shown, and so caused no delivery."""
    deliveries: list[DeliveryView]


class RequestHistory(View):
    tenant: str
    request_id: str
    state: RequestState | Literal["not_arrived"]
    reason: RequestTrigger | None = None
    """What closed it."""
    told: int = 0
    why_untold: Untold | None = None
    explanation: str | None = None
    """`why_untold` as a sentence."""
    note: str | None = None
    """From its cancellation."""
    superseded_by: str | None = None
    redacted: bool = False
    definition: str | None = None
    title: str | None = None
    body: str | None = None
    recipients: int = 0
    channels: list[str] = []
    fold_key: str | None = None
    supersede_key: str | None = None
    occurred_at: Time | None = None
    arrived_at: Time | None = None
    dispatch_at: Time | None = None
    """When its delay ends, whether or not it is dispatched then."""
    send_at: Time | None = None
    expires_at: Time | None = None
    closed_at: Time | None = None
    tombstoned_at: Time | None = None
    """When the latest cancellation of its id arrived."""
    notices: list[Told] = []
    next: str | None = None
    """Pass it as `after` for the next page of `notices`. Null on the last."""


def inbox(store: Store, tenant: str, recipient: str, *, after: int | None = None, limit: int = 50) -> Inbox:
    """A recipient's notices, newest first. Someone who was never told anything has an empty inbox."""
    tables, limit = NoticeTables(Transaction(store)), _bounded(limit)
    start = None if after is None else (tenant, recipient, descending(min(max(after, 0), descending(0))))
    entries = list(islice(tables.inboxes.scan(tenant, recipient, after=start), limit + 1))
    notices = [tables.notices[tenant, notice_id] for _, notice_id in entries[:limit]]
    return Inbox(
        tenant=tenant,
        recipient=recipient,
        unread=tables.unread.get((tenant, recipient)) or 0,
        notices=[NoticeView(**_notice_fields(tables, tenant, notice)) for notice in notices],
        next=notices[-1].number if len(entries) > limit else None,
    )


def find_notice(store: Store, tenant: str, notice_id: str) -> NoticeView | None:
    tables = NoticeTables(Transaction(store))
    notice = tables.notices.get((tenant, notice_id))
    return NoticeView(**_notice_fields(tables, tenant, notice)) if notice else None


def request_history(
    store: Store, tenant: str, request_id: str, *, after: str | None = None, limit: int = 50
) -> RequestHistory | None:
    """What became of a request, with a page of its notices by recipient. None if nothing has named it in 30 days."""
    tables, limit = NoticeTables(Transaction(store)), _bounded(limit)
    request = tables.requests.get((tenant, request_id))
    tombstone = tables.tombstones.get((tenant, "request_id", request_id))
    if request:
        history = _history(tables, tenant, request)
        notices = list(islice(tables.notices_of(tenant, request_id, after), limit + 1))
        history.notices = [_told(tables, tenant, request, notice) for notice in notices[:limit]]
        history.next = notices[limit - 1].recipient if len(notices) > limit else None
    else:
        redacted = tables.tombstones.get((tenant, "redaction", request_id)) is not None
        if not (tombstone or redacted):
            return None
        history = RequestHistory(tenant=tenant, request_id=request_id, state="not_arrived", why_untold="not_arrived")
        history.redacted, history.note = redacted, tombstone.note if tombstone else None
    history.tombstoned_at = from_ms(tombstone.at_ms) if tombstone else None
    history.explanation = _EXPLANATIONS[history.why_untold] if history.why_untold else None
    return history


def _bounded(limit: int) -> int:
    return min(max(limit, 1), MAX_LIMIT)


def _history(tables: NoticeTables, tenant: str, request: Request) -> RequestHistory:
    wording = tables.wording(tenant, request.id)
    return RequestHistory(
        # The fields that have the same name in both. The model ignores the others.
        **structs.asdict(request),
        tenant=tenant,
        request_id=request.id,
        reason=None if request.open else request.trigger,
        why_untold=_why_untold(request),
        title=wording.title,
        body=wording.body,
        occurred_at=_from_us(request.occurred_us),
        arrived_at=from_ms(request.arrived_ms),
        dispatch_at=from_ms(request.dispatch_ms),
        send_at=from_ms(request.send_ms) if request.channels else None,
        expires_at=from_ms(request.expires_ms),
        closed_at=None if request.closed_ms is None else from_ms(request.closed_ms),
    )


def _from_us(time_us: int | None) -> datetime | None:
    return None if time_us is None else from_ms(0) + timedelta(microseconds=time_us)


def _why_untold(request: Request) -> Untold | None:
    if request.rank:
        return None if request.recipients else "no_recipients"
    if request.open and request.dispatch_ms >= request.expires_ms:
        return "expired_before_dispatch"
    return _UNTOLD[request.trigger]


def _notice_fields(tables: NoticeTables, tenant: str, notice: Notice) -> dict[str, Any]:
    owner = tables.requests[tenant, notice.owner]
    return {
        "notice_id": notice.id,
        "recipient": notice.recipient,
        **tables.content(tenant, notice),
        "shown_at": from_ms(notice.shown_ms),
        "read": notice.read,
        "labels": [label for label, holds in (("withdrawn", notice.withdrawn), ("redacted", owner.redacted)) if holds],
    }


def _told(tables: NoticeTables, tenant: str, request: Request, notice: Notice) -> Told:
    deliveries = [_delivery(delivery) for delivery in tables.deliveries_of(tenant, notice)]
    return Told(**_notice_fields(tables, tenant, notice), folded=notice.origin != request.id, deliveries=deliveries)


def _delivery(delivery: Delivery) -> DeliveryView:
    recall = delivery.recall
    return DeliveryView(
        delivery_id=delivery.id,
        channel=delivery.channel,
        state=delivery.state,
        since=from_ms(delivery.changed_ms),
        attempts=delivery.granted,
        error=delivery.error,
        maybe_sent=bool(delivery.doubtful),
        recall=RecallView(state=recall.state, since=from_ms(recall.changed_ms), error=recall.error) if recall else None,
    )
