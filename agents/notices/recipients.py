"""A request's recipients one by one: recording whom it names, and taking it back from some of them."""

from ...schemas.notice_events import Cancellation, recipient_id
from ..context import Work
from .inboxes import Inboxes
from .jobs import CancelRecipients, MentionRecipients
from .notice_context import NoticeContext
from .state import AUDIENCE_CHUNK, NOTE_CHARS, Bar, PartialKind, Removal, Request, in_chunks
from .tombstones import Tombstones


class Recipients:
    def __init__(self, ctx: NoticeContext, tombstones: Tombstones, inboxes: Inboxes) -> None:
        self._ctx = ctx
        self._tombstones = tombstones
        self._inboxes = inboxes

    def mention_each(self, job: MentionRecipients) -> Work:
        tenant, ctx = job.tenant, self._ctx
        request = ctx.requests[tenant, job.request_id]
        tombstones = self._tombstones.partial(tenant, request) if request.open else []
        for recipient in ctx.undispatched(tenant, request.id, job.done):
            ctx.mention(tenant, request, recipient)
            if bar := self._tombstones.barring(tombstones, request, recipient):
                self._remove(tenant, request, recipient, Removal(bar.arrived_ms, bar.note, overtook=True))
            job.done += 1
            yield
        if request.removed:
            fields = {"reason": "tombstone", "count": request.removed, "told": 0}
            ctx.emit(tenant, "recipients.cancelled", request_id=request.id, **fields)

    def cancel(self, event: Cancellation, name: str, occurred_us: int | None, request: Request | None) -> None:
        """`name` is the event's request id or supersede key, and `request` the open one that it affects."""
        tenant, ctx = event.tenant, self._ctx
        kind: PartialKind = "some_of_request" if event.request_id else "some_of_key"
        self._tombstones.add(tenant, kind, name)
        for chunk, recipients in in_chunks(list(dict.fromkeys(map(recipient_id, event.recipients or ())))):
            ctx.cancelling.put((tenant, chunk), recipients)
        bar = Bar(ctx.now, occurred_us, event.note and event.note[:NOTE_CHARS])
        ctx.jobs.append(CancelRecipients(tenant, kind, name, bar, request.id if request else None))

    def cancel_each(self, job: CancelRecipients) -> Work:
        tenant, ctx = job.tenant, self._ctx
        request = None if job.request_id is None else ctx.requests[tenant, job.request_id]
        waiting = set(ctx.undispatched(tenant, request.id)) if request and request.state == "accepted" else set()
        while recipients := ctx.cancelling.get(key := (tenant, job.done // AUDIENCE_CHUNK)):
            index = job.done % AUDIENCE_CHUNK
            if index == len(recipients) - 1:
                ctx.cancelling.delete(key)
            self._tombstones.bar(tenant, job.kind, job.name, recipients[index], job.bar)
            if request:
                self._take_back(job, request, recipients[index], is_waiting=recipients[index] in waiting)
            job.done += 1
            yield
        if request and job.removed:
            fields = {"reason": "cancellation", "count": job.removed, "told": job.told}
            ctx.emit(tenant, "recipients.cancelled", request_id=request.id, **fields)
        elif request:
            ctx.emit(tenant, "ignored", reason="duplicate" if job.repeated else "unknown", request_id=request.id)

    def _take_back(self, job: CancelRecipients, request: Request, recipient: str, *, is_waiting: bool) -> None:
        tenant, ctx = job.tenant, self._ctx
        notice_id = ctx.shares.get((tenant, request.id, recipient))
        if ctx.removal(tenant, request, recipient):
            job.repeated = True
        elif notice_id or is_waiting:
            job.removed += 1
            self._remove(tenant, request, recipient, Removal(ctx.now, job.bar.note, notice_id=notice_id))
            if notice_id:
                job.told += 1
                self._inboxes.take_back(tenant, request, ctx.notices[tenant, notice_id])

    def _remove(self, tenant: str, request: Request, recipient: str, removal: Removal) -> None:
        ctx = self._ctx
        request.removed += 1
        request.number = request.position or ctx.next_seq(tenant)
        ctx.requests.put((tenant, request.id), request)
        ctx.removals.put((tenant, request.id, recipient), removal)
        ctx.mention(tenant, request, recipient)
