"""A request from its arrival until it closes."""

from datetime import datetime, timedelta
from typing import Final

from ...schemas.jsontext import as_raw
from ...schemas.notice_events import Cancellation, Notification, Recipient, Redact, Retire
from ...schemas.times import from_ms, to_ms
from ...tables.timers import Timer
from ..context import Work
from .inboxes import Inboxes
from .jobs import CloseNotices, Dispatch, MentionRecipients, RedactNotices, RetireRequests
from .notice_context import NoticeContext
from .recipients import Recipients
from .state import HISTORY_MS, Addressee, Request, Wording, in_chunks
from .tombstones import Tombstones
from .transitions import RequestTrigger

SETTLE_AFTER_MS: Final = 3_600_000
DEFAULT_TTL_MS: Final = 30 * 86_400_000


class Requests:
    def __init__(self, ctx: NoticeContext, tombstones: Tombstones, inboxes: Inboxes, recipients: Recipients) -> None:
        self._ctx = ctx
        self._tombstones = tombstones
        self._inboxes = inboxes
        self._recipients = recipients

    def notify(self, event: Notification) -> None:
        tenant, ctx = event.tenant, self._ctx
        if ctx.requests.get((tenant, event.request_id)):
            self._ctx.emit(tenant, "ignored", reason="duplicate", request_id=event.request_id)
            return
        audience = _audience(event)
        request = _request(event, len(audience), self._ctx.now)
        request.number = ctx.next_seq(tenant)
        for chunk, addressees in in_chunks(audience):
            ctx.audiences.put((tenant, request.id, chunk), addressees)
        request.redacted = self._tombstones.redacts(tenant, request.id)
        if not request.redacted:
            ctx.wordings.put((tenant, request.id), Wording(event.title, event.body, as_raw(event.data)))
        later = self._replace(tenant, request)
        if tombstone := self._tombstones.cancelling(tenant, request):
            request.note, request.tombstoned_ms = tombstone.note, tombstone.arrived_ms
            self._close(tenant, request, "tombstone")
        elif later:
            request.superseded_by = later.id
            self._close(tenant, request, "outdated")
        else:
            self._accept(tenant, request)
        if request.state != "dispatched" or self._tombstones.partial(tenant, request):
            # Ahead of its dispatch, which must pass over those whom a tombstone names.
            ctx.jobs.appendleft(MentionRecipients(tenant, request.id))

    def cancel(self, event: Cancellation) -> None:
        tenant, request = event.tenant, self._affected(event)
        occurred_us = None if event.supersede_key is None else _to_us(event.occurred_at)
        name = event.request_id or event.supersede_key
        assert name is not None
        if event.recipients is not None:
            self._recipients.cancel(event, name, occurred_us, request)
            return
        self._tombstones.add(
            tenant, "request_id" if event.request_id else "supersede_key", name, occurred_us, event.note
        )
        if request:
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

    def _affected(self, event: Cancellation) -> Request | None:
        """The open request that a cancellation affects. If there is none, this answers the cancellation."""
        tenant = event.tenant
        if event.request_id is not None:
            request = self._ctx.requests.get((tenant, event.request_id))
            if request is None:
                self._ctx.emit(tenant, "tombstoned", request_id=event.request_id)
            elif request.open:
                return request
            else:
                self._ctx.emit(tenant, "ignored", reason="settled", request_id=request.id)
        else:
            assert event.supersede_key is not None
            request = self._latest(tenant, event.supersede_key)
            if request and request.open and not _occurred_after(request, _to_us(event.occurred_at)):
                return request
            self._ctx.emit(tenant, "tombstoned", supersede_key=event.supersede_key)
        return None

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

    def _accept(self, tenant: str, request: Request) -> None:
        request.transition("accept")
        self._ctx.open_requests.put((tenant, request.definition, request.id), True)
        self._ctx.emit(tenant, "accepted", request_id=request.id)
        if request.dispatch_ms >= request.expires_ms:
            self._set_timer(tenant, request, "settle", request.expires_ms + SETTLE_AFTER_MS)
            return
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
        if request.state != "dispatched":
            for key, audience in ctx.audiences.scan(tenant, request.id):
                ctx.audiences.put(key, [(recipient, {}) for recipient, _ in audience])
        if request.open:
            ctx.open_requests.delete((tenant, request.definition, request.id))
        request.transition(trigger)
        request.closed_ms = now
        self._ctx.timers.cancel(request.timer)
        # Until it was due, its id must stay taken: published again, it would be shown after all.
        self._set_timer(tenant, request, "forget", max(now, min(request.dispatch_ms, request.expires_ms)) + HISTORY_MS)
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
    start_ms = now_ms if event.send_at is None else max(now_ms, to_ms(event.send_at))
    dispatch_ms = start_ms + to_ms(event.delay)
    send_ms = dispatch_ms + to_ms(event.send_after)
    return Request(
        id=event.request_id,
        definition=event.definition,
        recipients=recipients,
        channels=list(dict.fromkeys(event.channels)),
        arrived_ms=now_ms,
        dispatch_ms=dispatch_ms,
        send_ms=send_ms,
        expires_ms=send_ms + DEFAULT_TTL_MS if event.ttl is None else start_ms + to_ms(event.ttl),
        fold_key=event.fold_key,
        supersede_key=event.supersede_key,
        occurred_us=_to_us(event.occurred_at),
        unless_read=event.unless_read,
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
