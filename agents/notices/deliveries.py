"""Deliveries: the claim protocol and retries."""

from typing import Final

from ...schemas.jsontext import dumps, loads
from ...schemas.notice_events import DeliveryClaim, DeliveryResult
from ...schemas.times import format_time, to_ms
from ...tables.timers import Timer
from ..context import Work
from . import ids
from .jobs import QueueDeliveries
from .notice_context import NoticeContext
from .recalls import Recalls
from .state import ERROR_CHARS, Delivery, Notice, Send
from .transitions import DeliveryTrigger

GRANT_MS: Final = 60_000
FIRST_RETRY_MS: Final = 30_000
MAX_ATTEMPTS: Final = 8
OUTBOX_LEEWAY_MS: Final = 1000
"""A claim waits for the relay only if that is further behind, or every message would cost a query of the outbox."""


class Deliveries:
    def __init__(self, ctx: NoticeContext, recalls: Recalls) -> None:
        self._ctx = ctx
        self._recalls = recalls

    def create(self, tenant: str, notice: Notice, channels: list[str]) -> None:
        for channel in channels:
            self._queue(tenant, notice, Delivery(notice.id, channel))

    def send_after_ended(self, timer: Timer) -> None:
        request = self._ctx.requests[timer.owner, timer.subject]
        request.send_timer = None
        self._ctx.requests.put((timer.owner, request.id), request)
        self._ctx.jobs.append(QueueDeliveries(timer.owner, request.id))

    def create_each(self, job: QueueDeliveries) -> Work:
        request = self._ctx.requests[job.tenant, job.request_id]
        for notice in self._ctx.notices_of(job.tenant, request.id, job.after):
            is_due = notice.origin == request.id and notice.is_current(self._ctx.now)
            if is_due and not self._ctx.is_spared(job.tenant, notice):
                self.create(job.tenant, notice, request.channels)
            job.after = notice.recipient
            yield

    def call_off(self, tenant: str, notice: Notice) -> None:
        """The notice's last open contributor has closed. A granted delivery waits for its result."""
        for delivery in self._ctx.deliveries_of(tenant, notice):
            if delivery.state in ("queued", "retrying"):
                self._cancel(tenant, notice, delivery)
            elif notice.withdrawn:
                self._recalls.ask(tenant, notice, delivery, delivery.sends)

    def call_off_waiting(self, tenant: str, notice: Notice) -> None:
        for delivery in self._ctx.deliveries_of(tenant, notice):
            if delivery.state in ("queued", "retrying"):
                self._cancel(tenant, notice, delivery)

    def claim(self, event: DeliveryClaim) -> None:
        now = self._ctx.now
        if self._ctx.task.outbox_may_cancel(now - OUTBOX_LEEWAY_MS):
            self._ctx.timers.set(now, "claim", event.tenant, dumps([event.delivery_id, event.sender, now]).decode())
        else:
            self._answer(event)

    def claim_waited(self, timer: Timer) -> None:
        delivery_id, sender, made_ms = loads(timer.subject.encode())
        claim = DeliveryClaim(tenant=timer.owner, delivery_id=delivery_id, sender=sender)
        self._answer(claim, late=self._ctx.now - made_ms > GRANT_MS // 2)

    def _answer(self, event: DeliveryClaim, *, late: bool = False) -> None:
        """The sender of a `late` claim may have gone, so the delivery is offered afresh and no attempt is used up."""
        tenant, now = event.tenant, self._ctx.now
        delivery = self._ctx.deliveries.get((tenant, event.delivery_id))
        if delivery is None:
            self._refuse_unknown(event)
            return
        notice = self._ctx.notices[tenant, delivery.notice_id]
        if delivery.state != "queued" or not notice.is_current(now):
            reason = "expired" if delivery.state == "queued" else delivery.state
            self._ctx.emit_delivery(tenant, "delivery.refused", notice, delivery, sender=event.sender, reason=reason)
            return
        if late:
            self._ctx.emit_delivery(tenant, "delivery.refused", notice, delivery, sender=event.sender, reason="late")
            self._ctx.emit_delivery(tenant, "delivery.queued", notice, delivery)
            return
        delivery.unconfirmed, delivery.granted = delivery.doubtful, delivery.attempt
        self._transition(tenant, delivery, "claim")
        self._set_timer(tenant, delivery, "grant", GRANT_MS)
        self._ctx.emit_delivery(
            tenant,
            "delivery.granted",
            notice,
            delivery,
            sender=event.sender,
            expires_at=format_time(now + GRANT_MS),
            to=notice.to.get(delivery.channel),
            **self._ctx.content(tenant, notice),
        )

    def result(self, event: DeliveryResult) -> None:
        tenant = event.tenant
        delivery = self._ctx.deliveries.get((tenant, event.delivery_id))
        if delivery is None or not 1 <= event.attempt <= delivery.granted:
            self._ctx.emit(tenant, "ignored", reason="unknown", delivery_id=event.delivery_id)
        elif not _is_new_result(delivery, event):
            self._late_result(delivery, event)
        elif event.ok:
            self._succeed(tenant, delivery, Send(event.attempt, event.handle, reported_ms=self._ctx.now))
        else:
            delivery.reported = event.attempt
            if event.maybe_sent:
                delivery.unconfirmed.append(event.attempt)
            delivery.error = event.error and event.error[:ERROR_CHARS]
            wait_ms = None if event.retry_after is None else to_ms(event.retry_after)
            self._fail(tenant, delivery, wait_ms, permanent=event.permanent)

    def grant_expired(self, timer: Timer) -> None:
        delivery = self._ctx.deliveries[timer.owner, timer.subject]
        delivery.error = "the grant expired with no result"
        self._fail(timer.owner, delivery, None, permanent=False)

    def retry(self, timer: Timer) -> None:
        """Once the ttl has ended the delivery stays as it is, and settlement cancels it."""
        delivery = self._ctx.deliveries[timer.owner, timer.subject]
        notice = self._ctx.notices[timer.owner, delivery.notice_id]
        if notice.is_current(self._ctx.now):
            self._queue(timer.owner, notice, delivery)

    def _queue(self, tenant: str, notice: Notice, delivery: Delivery) -> None:
        delivery.attempt += 1
        self._transition(tenant, delivery, "queue")
        self._ctx.emit_delivery(tenant, "delivery.queued", notice, delivery)

    def _succeed(self, tenant: str, delivery: Delivery, send: Send) -> None:
        notice = self._ctx.notices[tenant, delivery.notice_id]
        if self._ctx.requests[tenant, notice.origin].fold_key is not None:
            send.owner = notice.owner
        delivery.sends.append(send)
        delivery.error = None
        self._transition(tenant, delivery, "success")
        self._ctx.emit_delivery(tenant, "delivery.sent", notice, delivery, attempt=send.attempt)
        if notice.withdrawn:
            self._recalls.ask(tenant, notice, delivery, [send])

    def _late_result(self, delivery: Delivery, event: DeliveryResult) -> None:
        """It moves the delivery nowhere, but may settle the doubt about its attempt."""
        if event.attempt in delivery.doubtful and (event.ok or not event.maybe_sent):
            delivery.unconfirmed = [attempt for attempt in delivery.unconfirmed if attempt != event.attempt]
            if event.attempt == delivery.granted:
                delivery.reported = event.attempt
            self._ctx.deliveries.put((event.tenant, delivery.id), delivery)
        self._ctx.emit(event.tenant, "ignored", reason="duplicate", delivery_id=event.delivery_id)

    def _cancel(self, tenant: str, notice: Notice, delivery: Delivery) -> None:
        delivery.cancelled_by_read = not notice.closer
        self._transition(tenant, delivery, "call_off")
        why = {"reason": "read"} if delivery.cancelled_by_read else {}
        self._ctx.emit_delivery(tenant, "delivery.cancelled", notice, delivery, **why, **_doubt(delivery))
        if notice.withdrawn:
            self._recalls.ask(tenant, notice, delivery, [])

    def _fail(self, tenant: str, delivery: Delivery, wait_ms: int | None, *, permanent: bool) -> None:
        notice = self._ctx.notices[tenant, delivery.notice_id]
        if notice.closer or self._ctx.is_spared(tenant, notice):
            self._cancel(tenant, notice, delivery)
        elif permanent or delivery.attempt >= MAX_ATTEMPTS:
            self._transition(tenant, delivery, "give_up")
            self._ctx.emit_delivery(
                tenant, "delivery.failed", notice, delivery, error=delivery.error, **_doubt(delivery)
            )
        else:
            if delivery.state == "granted":
                self._transition(tenant, delivery, "failure")
                self._set_timer(tenant, delivery, "retry", FIRST_RETRY_MS << (delivery.attempt - 1))
            if wait_ms is not None:
                self._set_timer(tenant, delivery, "retry", wait_ms)
            self._ctx.deliveries.put((tenant, delivery.id), delivery)

    def _refuse_unknown(self, event: DeliveryClaim) -> None:
        if (parts := ids.split_delivery_id(event.delivery_id)) is None:
            self._ctx.emit(event.tenant, "ignored", reason="unknown", delivery_id=event.delivery_id)
            return
        notice_id, recipient, channel = parts
        self._ctx.emit(
            event.tenant,
            "delivery.refused",
            delivery_id=event.delivery_id,
            notice_id=notice_id,
            recipient=recipient,
            channel=channel,
            attempt=0,
            sender=event.sender,
            reason="unknown",
        )

    def _transition(self, tenant: str, delivery: Delivery, trigger: DeliveryTrigger) -> None:
        """Also cancels the timer of the state that it leaves."""
        delivery.transition(trigger, self._ctx.now)
        self._ctx.timers.cancel(delivery.timer)
        delivery.timer = None
        self._ctx.deliveries.put((tenant, delivery.id), delivery)

    def _set_timer(self, tenant: str, delivery: Delivery, kind: str, wait_ms: int) -> None:
        self._ctx.timers.cancel(delivery.timer)
        delivery.timer = self._ctx.timers.set(self._ctx.now + wait_ms, kind, tenant, delivery.id)
        self._ctx.deliveries.put((tenant, delivery.id), delivery)


def _doubt(delivery: Delivery) -> dict[str, bool]:
    return {"maybe_sent": True} if delivery.doubtful else {}


def _is_new_result(delivery: Delivery, result: DeliveryResult) -> bool:
    """A success is new if it reports another message; a failure, if it is the current attempt's first report."""
    if result.ok:
        return not any(result.attempt == send.attempt or result.handle == send.handle for send in delivery.sends)
    return delivery.state in ("granted", "retrying") and delivery.reported < result.attempt == delivery.attempt
