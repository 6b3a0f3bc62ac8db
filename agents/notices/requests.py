"""A request from its arrival until it closes."""

from datetime import datetime, timedelta
from typing import Final

from ...schemas.jsontext import as_raw
from ...schemas.notice_events import Cancellation, Notification, Recipient, Redact, Retire
from ...schemas.times import from_ms, to_ms
from ...tables.timers import Timer
from ..context import Work
from .inboxes import Inboxes
from .jobs import CloseNotices, Dispatch, RedactNotices, RetireRequests
from .notice_context import NoticeContext
from .state import AUDIENCE_CHUNK, HISTORY_MS, Addressee, Request, Wording
from .tombstones import Tombstones
from .transitions import RequestTrigger

SETTLE_AFTER_MS: Final = 3_600_000


class Requests:
    def __init__(self, ctx: NoticeContext, tombstones: Tombstones, inboxes: Inboxes) -> None:
        self._ctx = ctx
        self._tombstones = tombstones
        self._inboxes = inboxes

    def notify(self, event: Notification) -> None:
        tenant, ctx = event.tenant, self._ctx
        if ctx.requests.get((tenant, event.request_id)):
            self._ctx.emit(tenant, "ignored", reason="duplicate", request_id=event.request_id)
            return
        audience = _audience(event)
        request = _request(event, len(audience), self._ctx.now)
        request.redacted = self._tombstones.redacts(tenant, request.id)
        if not request.redacted:
            ctx.wordings.put((tenant, request.id), Wording(event.title, event.body, as_raw(event.data)))
        later = self._replace(tenant, request)
        if tombstone := self._tombstones.cancelling(tenant, request):
            request.note = tombstone.note
            self._close(tenant, request, "tombstone")
        elif later:
            request.superseded_by = later.id
            self._close(tenant, request, "outdated")
        else:
            self._accept(tenant, request, audience)

    def cancel(self, event: Cancellation) -> None:
        tenant, occurred_us = event.tenant, _to_us(event.occurred_at)
        if event.request_id is not None:
            self._tombstones.add(tenant, "request_id", event.request_id, note=event.note)
            request = self._ctx.requests.get((tenant, event.request_id))
            if request is None:
                self._ctx.emit(tenant, "tombstoned", request_id=event.request_id)
                return
            if not request.open:
                self._ctx.emit(tenant, "ignored", reason="settled", request_id=request.id)
                return
        else:
            assert event.supersede_key is not None
            self._tombstones.add(tenant, "supersede_key", event.supersede_key, occurred_us, event.note)
            request = self._latest(tenant, event.supersede_key)
            if request is None or not request.open or _occurred_after(request, occurred_us):
                self._ctx.emit(tenant, "tombstoned", supersede_key=event.supersede_key)
                return
        request.note = event.note
        self._end(tenant, request, "cancellation")

    def redact(self, event: Redact) -> None:
        tenant, request_id = event.tenant, event.request_id
        self._tombstones.add(tenant, "redaction", request_id)
        self._ctx.emit(tenant, "redacted", request_id=request_id)
        request = self._ctx.requests.get((tenant, request_id))
        if request and not request.redacted:
            request.redacted = True
            self._ctx.requests.put((tenant, request_id), request)
            self._ctx.wordings.delete((tenant, request_id))
            self._ctx.jobs.append(RedactNotices(tenant, request_id))

    def retire(self, event: Retire) -> None:
        if next(self._ctx.open_requests.scan(event.tenant, event.definition), None):
            self._ctx.jobs.append(RetireRequests(event.tenant, event.definition))
        else:
            self._ctx.emit(event.tenant, "ignored", reason="unknown", definition=event.definition)

    def retire_each(self, job: RetireRequests) -> Work:
        tenant, after = job.tenant, None
        if job.current:
            yield from self._inboxes.close_each(job.current)
            after = (tenant, job.definition, job.current.request_id)
        for (_, _, request_id), _ in self._ctx.open_requests.scan(tenant, job.definition, after=after):
            self._close(tenant, self._ctx.requests[tenant, request_id], "retired")
            job.current = CloseNotices(tenant, request_id)
            yield
            yield from self._inboxes.close_each(job.current)

    def delay_ended(self, timer: Timer) -> None:
        request = self._ctx.requests[timer.owner, timer.subject]
        if self._ctx.now < request.expires_ms:
            self._dispatch(timer.owner, request)
        else:  # Its ttl ended while it waited for the outbox.
            self._end(timer.owner, request, "expired")

    def expire(self, timer: Timer) -> None:
        request = self._ctx.requests[timer.owner, timer.subject]
        request.timer = None
        self._end(timer.owner, request, "expired")

    def _latest(self, tenant: str, supersede_key: str) -> Request | None:
        request_id = self._ctx.latest.get((tenant, supersede_key))
        return self._ctx.requests[tenant, request_id] if request_id else None

    def _replace(self, tenant: str, request: Request) -> Request | None:
        """Make an arriving request the latest under its key, or else return the one that occurred after it."""
        if request.supersede_key is None:
            return None
        latest = self._latest(tenant, request.supersede_key)
        if latest and _occurred_after(latest, request.occurred_us):
            return latest
        self._ctx.latest.put((tenant, request.supersede_key), request.id)
        if latest and latest.open:
            latest.superseded_by = request.id
            self._end(tenant, latest, "replaced")
        return None

    def _accept(self, tenant: str, request: Request, audience: list[Addressee]) -> None:
        request.transition("accept")
        self._ctx.open_requests.put((tenant, request.definition, request.id), True)
        self._ctx.emit(tenant, "accepted", request_id=request.id)
        if request.dispatch_ms >= request.expires_ms:
            self._set_timer(tenant, request, "settle", request.expires_ms + SETTLE_AFTER_MS)
            return
        for chunk, first in enumerate(range(0, len(audience), AUDIENCE_CHUNK)):
            self._ctx.audiences.put((tenant, request.id, chunk), audience[first : first + AUDIENCE_CHUNK])
        if request.dispatch_ms > self._ctx.now or self._ctx.task.outbox_may_cancel(self._ctx.now):
            self._set_timer(tenant, request, "dispatch", request.dispatch_ms)
        else:
            self._dispatch(tenant, request)

    def _dispatch(self, tenant: str, request: Request) -> None:
        request.transition("dispatch")
        request.rank = self._ctx.next_seq(tenant)
        if request.channels and request.send_ms > request.dispatch_ms:
            # The deliveries will belong to the notices, so this timer stays even if the request is withdrawn.
            request.send_timer = self._ctx.timers.set(request.send_ms, "send", tenant, request.id)
        self._set_timer(tenant, request, "settle", request.expires_ms + SETTLE_AFTER_MS)
        self._ctx.jobs.append(Dispatch(tenant, request.id))

    def _end(self, tenant: str, request: Request, trigger: RequestTrigger) -> None:
        self._close(tenant, request, trigger)
        self._ctx.jobs.append(CloseNotices(tenant, request.id))

    def _close(self, tenant: str, request: Request, trigger: RequestTrigger) -> None:
        ctx, now = self._ctx, self._ctx.now
        if request.state == "accepted":
            for key, _ in ctx.audiences.scan(tenant, request.id):
                ctx.audiences.delete(key)
        if request.open:
            ctx.open_requests.delete((tenant, request.definition, request.id))
        request.transition(trigger)
        request.closed_ms = now
        self._ctx.timers.cancel(request.timer)
        self._set_timer(tenant, request, "forget", now + HISTORY_MS)
        details: dict[str, dict[str, object]] = {
            "cancelled": {"reason": trigger, "told": request.told},
            "superseded": {"superseded_by": request.superseded_by, "told": request.told},
            "settled": {"reason": trigger},
        }
        self._ctx.emit(tenant, request.state, request_id=request.id, **details[request.state])

    def _set_timer(self, tenant: str, request: Request, kind: str, due_ms: int) -> None:
        request.timer = self._ctx.timers.set(due_ms, kind, tenant, request.id)
        self._ctx.requests.put((tenant, request.id), request)


def _request(event: Notification, recipients: int, now_ms: int) -> Request:
    return Request(
        id=event.request_id,
        definition=event.definition,
        recipients=recipients,
        channels=list(dict.fromkeys(event.channels)),
        arrived_ms=now_ms,
        dispatch_ms=now_ms + to_ms(event.delay),
        send_ms=now_ms + to_ms(event.delay) + to_ms(event.send_after),
        expires_ms=now_ms + to_ms(event.ttl),
        fold_key=event.fold_key,
        supersede_key=event.supersede_key,
        occurred_us=_to_us(event.occurred_at),
    )


def _audience(event: Notification) -> list[Addressee]:
    """Each recipient once, with the first address given for each of the request's channels."""
    audience: dict[str, dict[str, str]] = {}
    for entry in event.recipients:
        if isinstance(entry, Recipient):
            given = {channel: entry.to[channel] for channel in event.channels if channel in entry.to}
            audience[entry.id] = given | audience.get(entry.id, {})
        else:
            audience.setdefault(entry, {})
    return list(audience.items())


def _to_us(time: datetime | None) -> int | None:
    return None if time is None else (time - from_ms(0)) // timedelta(microseconds=1)


def _occurred_after(request: Request, time_us: int | None) -> bool:
    assert request.occurred_us is not None and time_us is not None, "events with a supersede key state their time"
    return request.occurred_us > time_us
