"""Recalls: asking for them, and what senders report of them."""

from ...schemas.notice_events import RecallResult
from .notice_context import NoticeContext
from .state import ERROR_CHARS, Delivery, Notice, Recall, RecallState, Send


class Recalls:
    def __init__(self, ctx: NoticeContext) -> None:
        self._ctx = ctx

    def ask(self, tenant: str, notice: Notice, delivery: Delivery, sends: list[Send]) -> None:
        """Recall `sends`, whose notice is withdrawn. With none, recall what may have been sent, unless granted."""
        now = self._ctx.now
        if sends:
            delivery.transition("recall", now)
            for send in sends:
                title = self._title(tenant, notice, send)
                self._emit(
                    tenant, "delivery.recall", notice, delivery, attempt=send.attempt, handle=send.handle, title=title
                )
        elif delivery.state != "granted" and (doubtful := delivery.doubtful):
            delivery.blind_recall = Recall("requested", now)
            # A type of its own, which a sender that expects the handle it reported passes over.
            fields = {"attempt": doubtful[-1], "handle": None, "title": None, "maybe_sent": True}
            self._emit(tenant, "delivery.recall_if_sent", notice, delivery, **fields)
        else:
            return
        self._ctx.deliveries.put((tenant, delivery.id), delivery)

    def result(self, event: RecallResult) -> None:
        tenant, ctx = event.tenant, self._ctx
        delivery = ctx.deliveries.get((tenant, event.delivery_id))
        send = _recalled_send(delivery, event) if delivery else None
        if delivery is None or not (send or (delivery.blind_recall and 1 <= event.attempt <= delivery.granted)):
            ctx.emit(tenant, "ignored", reason="unknown", delivery_id=event.delivery_id)
            return
        state: RecallState = "done" if event.ok else "failed" if event.permanent else "pending"
        recall = Recall(state, ctx.now, None if event.ok else event.error and event.error[:ERROR_CHARS])
        earlier = send.recall if send else delivery.blind_recall
        if earlier and (earlier.state == "done" or (earlier.state, earlier.error) == (state, recall.error)):
            ctx.emit(tenant, "ignored", reason="duplicate", delivery_id=event.delivery_id)
            return
        if send:
            send.recall = recall
        else:
            delivery.blind_recall = recall
        ctx.deliveries.put((tenant, delivery.id), delivery)
        notice, fields = ctx.notices[tenant, delivery.notice_id], {"error": recall.error, "maybe_sent": not send}
        ctx.emit_delivery(tenant, f"recall.{state}", notice, delivery, attempt=event.attempt, **fields)

    def _title(self, tenant: str, notice: Notice, send: Send) -> str | None:
        """That of the message: a later owner's was never sent, and has been taken back."""
        owner = self._ctx.requests.get((tenant, send.owner or notice.owner))
        is_id_reused = owner and send.reported_ms is not None and owner.arrived_ms > send.reported_ms
        return None if owner is None or (send.owner and is_id_reused) else self._ctx.wording(tenant, owner.id).title

    def _emit(self, tenant: str, kind: str, notice: Notice, delivery: Delivery, **fields: object) -> None:
        to, definition = notice.to.get(delivery.channel), self._ctx.requests[tenant, notice.origin].definition
        self._ctx.emit_delivery(tenant, kind, notice, delivery, to=to, definition=definition, **fields)


def _recalled_send(delivery: Delivery, result: RecallResult) -> Send | None:
    if delivery.state != "recalled" or result.maybe_sent:
        return None
    return next((send for send in delivery.sends if send.attempt == result.attempt), None)
