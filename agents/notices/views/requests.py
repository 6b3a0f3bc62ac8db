"""A request's state and times, and why it told nobody."""

from datetime import datetime, timedelta
from itertools import islice
from typing import Final

from msgspec import structs

from ....schemas.times import from_ms
from ....tables.store import Store
from ....tables.table import Transaction
from ..state import Notice, NoticeTables, Request
from ..transitions import RequestTrigger
from .models import RequestHistory, RequestView, Told, Untold, bounded
from .notices import delivery_view, notice_fields, time_or_none

_UNTOLD: Final[dict[RequestTrigger, Untold]] = {
    "accept": "delayed",
    "tombstone": "tombstoned",
    "outdated": "superseded_on_arrival",
    "cancellation": "cancelled_before_dispatch",
    "replaced": "superseded_before_dispatch",
    "retired": "retired_before_dispatch",
    "expired": "expired_before_dispatch",
}
EXPLANATIONS: Final[dict[Untold, str]] = {
    "tombstoned": "Its cancellation arrived before it did.",
    "superseded_on_arrival": "A request that occurred later under the same supersede key had already arrived.",
    "cancelled_before_dispatch": "It was cancelled during its delay.",
    "superseded_before_dispatch": "It was replaced during its delay.",
    "retired_before_dispatch": "Its definition was retired during its delay.",
    "expired_before_dispatch": "Its ttl ran out, or will, before it could be shown.",
    "cancelled_for_each": "It was taken back from each of its recipients before they saw it.",
    "delayed": "It is waiting to be shown.",
    "dispatching": "It is being shown to its recipients just now.",
    "no_recipients": "It names no recipients.",
    "not_arrived": "Only a cancellation or redaction of it has arrived.",
}


def request_history(
    store: Store, tenant: str, request_id: str, *, after: str | None = None, limit: int = 50
) -> RequestHistory | None:
    """What became of a request, with a page of its notices by recipient. None if nothing has named it in 30 days."""
    tables, limit = NoticeTables(Transaction(store)), bounded(limit)
    if (view := request_view(tables, tenant, request_id)) is None:
        return None
    notices = list(islice(tables.notices_of(tenant, request_id, after), limit + 1))
    return RequestHistory(
        **dict(view),
        notices=[_told(tables, tenant, request_id, notice) for notice in notices[:limit]],
        next=notices[limit - 1].recipient if len(notices) > limit else None,
    )


def request_view(tables: NoticeTables, tenant: str, request_id: str) -> RequestView | None:
    whole, partial = (tables.tombstones.get((tenant, kind, request_id)) for kind in ("request_id", "some_of_request"))
    if request := tables.requests.get((tenant, request_id)):
        view = _arrived(tables, tenant, request)
        last_ms = max((tombstone.at_ms for tombstone in (whole, partial) if tombstone), default=0)
        if request.closed_ms is not None and last_ms > request.closed_ms:
            view.cancellation_ignored_at = from_ms(last_ms)
    else:
        redacted = tables.tombstones.get((tenant, "redaction", request_id)) is not None
        if not (whole or partial or redacted):
            return None
        view = RequestView(tenant=tenant, request_id=request_id, state="not_arrived", why_untold="not_arrived")
        view.redacted = redacted
        if whole:
            view.note, view.cancelled_at = whole.note, from_ms(whole.arrived_ms)
    view.tombstoned_at = from_ms(whole.at_ms) if whole else None
    view.explanation = EXPLANATIONS[view.why_untold] if view.why_untold else None
    return view


def why_not_yet(request: Request) -> Untold:
    """Why it has not told a recipient whom no cancellation named."""
    if request.rank:
        return "dispatching"
    if request.open and request.dispatch_ms >= request.expires_ms:
        return "expired_before_dispatch"
    return _UNTOLD[request.trigger]


def cancelled_ms(request: Request) -> int | None:
    return request.closed_ms if request.trigger == "cancellation" else request.tombstoned_ms


def _arrived(tables: NoticeTables, tenant: str, request: Request) -> RequestView:
    wording = tables.wording(tenant, request.id)
    return RequestView(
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
        closed_at=time_or_none(request.closed_ms),
        cancelled_at=time_or_none(cancelled_ms(request)),
    )


def _from_us(time_us: int | None) -> datetime | None:
    return None if time_us is None else from_ms(0) + timedelta(microseconds=time_us)


def _why_untold(request: Request) -> Untold | None:
    if request.told:
        return None
    if request.removed and request.removed == request.recipients:
        return "cancelled_for_each"
    return "no_recipients" if request.rank and not request.recipients else why_not_yet(request)


def _told(tables: NoticeTables, tenant: str, request_id: str, notice: Notice) -> Told:
    deliveries = [delivery_view(delivery) for delivery in tables.deliveries_of(tenant, notice)]
    return Told(**notice_fields(tables, tenant, notice), folded=notice.origin != request_id, deliveries=deliveries)
