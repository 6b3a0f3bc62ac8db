"""Inboxes, notices and deliveries as they stand."""

from datetime import datetime
from itertools import islice
from typing import Any

from ....schemas.times import from_ms
from ....tables.store import Store
from ....tables.table import Transaction
from ..state import Delivery, Notice, NoticeTables, descending
from .models import DeliveryView, Inbox, NoticeView, RecallView, bounded


def inbox(store: Store, tenant: str, recipient: str, *, after: int | None = None, limit: int = 50) -> Inbox:
    """A recipient's notices, newest first. Someone who was never told anything has an empty inbox."""
    tables, limit = NoticeTables(Transaction(store)), bounded(limit)
    entries = list(
        islice(tables.inboxes.scan(tenant, recipient, after=start_after(tenant, recipient, after)), limit + 1)
    )
    notices = [tables.notices[tenant, notice_id] for _, notice_id in entries[:limit]]
    return Inbox(
        tenant=tenant,
        recipient=recipient,
        unread=tables.unread.get((tenant, recipient)) or 0,
        notices=[NoticeView(**notice_fields(tables, tenant, notice)) for notice in notices],
        next=notices[-1].number if len(entries) > limit else None,
    )


def find_notice(store: Store, tenant: str, notice_id: str) -> NoticeView | None:
    tables = NoticeTables(Transaction(store))
    notice = tables.notices.get((tenant, notice_id))
    return NoticeView(**notice_fields(tables, tenant, notice)) if notice else None


def notice_fields(tables: NoticeTables, tenant: str, notice: Notice) -> dict[str, Any]:
    owner = tables.requests[tenant, notice.owner]
    return {
        "notice_id": notice.id,
        "recipient": notice.recipient,
        **tables.content(tenant, notice),
        "shown_at": from_ms(notice.shown_ms),
        "read": notice.read,
        "labels": [label for label, holds in (("withdrawn", notice.withdrawn), ("redacted", owner.redacted)) if holds],
    }


def delivery_view(delivery: Delivery) -> DeliveryView:
    recall, sent_ms = delivery.recall, delivery.sends[0].reported_ms if delivery.sends else None
    return DeliveryView(
        delivery_id=delivery.id,
        channel=delivery.channel,
        state=delivery.state,
        since=from_ms(delivery.changed_ms),
        attempts=delivery.granted,
        error=delivery.error,
        maybe_sent=bool(delivery.doubtful),
        sent_at=time_or_none(sent_ms),
        recall=RecallView(state=recall.state, since=from_ms(recall.changed_ms), error=recall.error) if recall else None,
    )


def start_after(tenant: str, recipient: str, number: int | None) -> tuple[str, str, int] | None:
    """A page's cursor as a key of `inboxes` or `mentions`."""
    return None if number is None else (tenant, recipient, descending(min(max(number, 0), descending(0))))


def time_or_none(time_ms: int | None) -> datetime | None:
    return None if time_ms is None else from_ms(time_ms)
