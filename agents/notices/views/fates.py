"""What one request did for each of its recipients, and on each channel."""

from collections import Counter
from collections.abc import Collection, Iterable
from itertools import islice
from typing import Final, get_args

from ....schemas.times import from_ms
from .. import ids
from ..state import Delivery, Notice, NoticeTables, RecallState, Request
from ..transitions import RequestTrigger
from .models import (
    ChannelView,
    DeliveryTotals,
    Fate,
    NoticeView,
    Progress,
    Stop,
    TakenBack,
    Totals,
    Uncounted,
    Untold,
    Wait,
)
from .notices import delivery_view, notice_fields, time_or_none
from .requests import cancelled_ms, why_not_yet

MAX_COUNTED: Final = 5000
"""Deliveries in one read of the store, for which the partition's next commit waits."""

_Status = tuple[Progress, Wait | Stop | None]

_SETTLED: Final[dict[RequestTrigger, Stop]] = {"expired": "expired", "retired": "retired"}


class Fates:
    def __init__(
        self, tables: NoticeTables, tenant: str, request: Request, now_ms: int, senders: Collection[str] | None
    ) -> None:
        """`senders` are the channels for which the configuration declares one, if that is known."""
        self._tables, self._tenant, self._request = tables, tenant, request
        self._now_ms, self._senders = now_ms, senders

    def of(self, recipient: str) -> Fate:
        tables, tenant, request = self._tables, self._tenant, self._request
        removal, share = tables.removal(tenant, request, recipient), tables.shares.get((tenant, request.id, recipient))
        notice = tables.notices[tenant, share] if share else None
        notice_id = removal.notice_id if removal else share
        origin = ids.origin_of(notice_id) if notice_id else None
        why_untold: Untold | None = None
        channels = []
        if notice_id is None:
            overtaken: Untold = "tombstoned" if removal and removal.overtook else "cancelled_before_dispatch"
            why_untold = overtaken if removal else why_not_yet(request)
            status = self._untold_status(removed=removal is not None)
            channels = [self._channel(channel, status, None) for channel in request.channels]
        elif notice and origin == request.id:
            for channel in request.channels:
                delivery = tables.deliveries.get((tenant, ids.delivery_id(notice_id, channel)))
                channels.append(self._channel(channel, self._status(notice, delivery), delivery))
        return Fate(
            recipient=recipient,
            why_untold=why_untold,
            notice=NoticeView(**notice_fields(tables, tenant, notice)) if notice else None,
            folded_into=None if origin == request.id else origin,
            taken_back=(
                TakenBack(cause="recipients", at=from_ms(removal.cancelled_ms), note=removal.note)
                if removal
                else self._taken_back()
            ),
            channels=channels,
        )

    def totals(self, shares: dict[str, str], removals: dict[str, str | None], *, untold: int) -> Totals:
        """Both give a notice's id for each recipient. `untold` counts the others, and the removals with no notice."""
        request, prefix = self._request, ids.notice_id(self._request.id, "")
        told = {notice_id for notice_id in (*shares.values(), *removals.values()) if notice_id}
        counted = self.delivery_totals(sorted(shares.items()), self._tables.seqs[(self._tenant,)])
        never = untold
        if self._untold_status(removed=False)[0] == "waiting":
            never = sum(notice_id is None for notice_id in removals.values())
        counted.deliveries["stopped"] += never * len(request.channels)
        counted.deliveries["waiting"] += (untold - never) * len(request.channels)
        folded = sum(not notice_id.startswith(prefix) for notice_id in told)
        return Totals(**dict(counted), told=len(told), folded=folded, untold=never)

    def delivery_totals(self, shares: Iterable[tuple[str, str]], shown_by_seq: int) -> DeliveryTotals:
        """Of as many of `shares`, which are in order of recipient, as `MAX_COUNTED` allows."""
        tables, tenant, channels = self._tables, self._tenant, self._request.channels
        prefix = ids.notice_id(self._request.id, "")
        own = ((tenant, notice_id) for _, notice_id in shares if notice_id.startswith(prefix))
        keys = list(islice(own, MAX_COUNTED // len(channels) if channels else 0))
        tables.notices.prefetch(keys)
        notices = [(key[1], notice) for key in keys if (notice := tables.notices[key]).number <= shown_by_seq]
        deliveries: Counter[Progress] = Counter()
        recalls: Counter[RecallState] = Counter()
        no_sender = set()
        for channel in channels:
            suffix = ids.delivery_id("", channel)
            tables.deliveries.prefetch([(tenant, notice_id + suffix) for notice_id, _ in notices])
            for notice_id, notice in notices:
                delivery = tables.deliveries.get((tenant, notice_id + suffix))
                status = self._status(notice, delivery)
                deliveries[status[0]] += 1
                if delivery and (recall := delivery.recall):
                    recalls[recall.state] += 1
                if status[0] == "waiting" and self._lacks_sender(channel, status, delivery):
                    no_sender.add(channel)
        last = tables.notices[keys[-1]].recipient if keys and any(own) else None
        return DeliveryTotals(
            deliveries={status: deliveries[status] for status in get_args(Progress)},
            recalls={state: recalls[state] for state in get_args(RecallState)},
            no_sender=sorted(no_sender),
            uncounted=None if last is None else Uncounted(after=last, shown_by_seq=shown_by_seq),
        )

    def _taken_back(self) -> TakenBack | None:
        request = self._request
        if request.state == "cancelled":
            return TakenBack(cause="cancellation", at=time_or_none(cancelled_ms(request)), note=request.note)
        if request.state == "superseded":
            return TakenBack(cause="replaced", at=time_or_none(request.closed_ms), note=None)
        return None

    def _untold_status(self, *, removed: bool) -> _Status:
        request = self._request
        if removed or not request.open:
            return "stopped", "taken_back" if removed else _SETTLED.get(request.trigger, "taken_back")
        return ("stopped", "expired") if request.dispatch_ms >= request.expires_ms else ("waiting", "delay")

    def _status(self, notice: Notice, delivery: Delivery | None) -> _Status:
        if delivery is None:
            stop = self._stop(notice, max(self._now_ms, self._request.send_ms))
            return ("stopped", stop) if stop else ("waiting", "send_after")
        if delivery.sends:
            return "sent", None
        if delivery.state == "granted":
            return "waiting", "granted"
        if delivery.state == "failed":
            return "maybe_sent" if delivery.doubtful else "failed", None
        if stop := "read" if delivery.cancelled_by_read else self._stop(notice, self._now_ms):
            return "maybe_sent" if delivery.doubtful else "stopped", stop
        return "waiting", "queued" if delivery.state == "queued" else "retrying"

    def _stop(self, notice: Notice, at_ms: int) -> Stop | None:
        """Why nothing more can be granted for the notice at that time."""
        tables, tenant = self._tables, self._tenant
        if notice.withdrawn:
            return "taken_back"
        if notice.closer:
            closer = tables.requests[tenant, notice.closer]
            is_removed = tables.removal(tenant, closer, notice.recipient)
            return "taken_back" if is_removed else _SETTLED.get(closer.trigger, "taken_back")
        if tables.is_spared(tenant, notice):
            return "read"
        return None if notice.is_current(at_ms) else "expired"

    def _lacks_sender(self, channel: str, status: _Status, delivery: Delivery | None) -> bool:
        unclaimed = delivery is not None and not delivery.granted
        return (
            unclaimed
            and status[1] in ("queued", "expired")
            and self._senders is not None
            and channel not in self._senders
        )

    def _channel(self, channel: str, status: _Status, delivery: Delivery | None) -> ChannelView:
        return ChannelView(
            channel=channel,
            status=status[0],
            reason=status[1],
            no_sender=self._lacks_sender(channel, status, delivery),
            delivery=delivery_view(delivery) if delivery else None,
        )
