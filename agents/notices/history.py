"""Dropping closed requests and their notices, 30 days on.

A notice is dropped with the last of its contributors to close. Until then, at most two other requests outlive their
30 days for it: its origin, so that no new request can take the notice's id, and its anchor, whose wording it may show.
"""

from ...tables.timers import Timer
from ..context import Work
from .jobs import ForgetNotices, ForgetRecipients
from .notice_context import NoticeContext
from .state import Notice, Request, descending


class History:
    def __init__(self, ctx: NoticeContext) -> None:
        self._ctx = ctx

    def expire(self, timer: Timer) -> None:
        tenant, ctx = timer.owner, self._ctx
        request = ctx.requests[tenant, timer.subject]
        request.lapsed, request.timer = True, None
        if request.supersede_key is not None and ctx.latest.get((tenant, request.supersede_key)) == request.id:
            ctx.latest.delete((tenant, request.supersede_key))
        self._keep_if_needed(tenant, request)
        ctx.jobs.append(ForgetNotices(tenant, request.id))
        if request.removed or not request.rank:
            ctx.jobs.append(ForgetRecipients(tenant, request.id, request.position))

    def forget_each(self, job: ForgetNotices) -> Work:
        tenant, request_id = job.tenant, job.request_id
        for notice in self._ctx.notices_of(tenant, request_id, job.after):
            if notice.closer == request_id:
                self._drop(tenant, notice)
                for holder in dict.fromkeys([request_id, notice.origin, notice.anchor or request_id]):
                    self.drop_share(tenant, holder, notice.recipient)
            elif request_id not in (notice.origin, notice.anchor):
                self.drop_share(tenant, request_id, notice.recipient)
            job.after = notice.recipient
            yield

    def forget_recipients(self, job: ForgetRecipients) -> Work:
        """Those who still have a share are left to `drop_share`."""
        tenant, request_id, ctx = job.tenant, job.request_id, self._ctx
        for recipient in ctx.undispatched(tenant, request_id, job.done):
            self._forget_recipient(tenant, request_id, job.position, recipient)
            job.done += 1
            yield
        for key, _ in ctx.audiences.scan(tenant, request_id):
            ctx.audiences.delete(key)
        for (_, _, recipient), _ in ctx.removals.scan(tenant, request_id, after=(tenant, request_id, job.after)):
            if not ctx.shares.get((tenant, request_id, recipient)):
                self._forget_recipient(tenant, request_id, job.position, recipient)
            job.after = recipient
            yield

    def drop_share(self, tenant: str, request_id: str, recipient: str) -> None:
        """This recipient's notice no longer needs the request. A lapsed request is deleted with its last share.

        Any other has been taken back from the recipient, and its removal says so until its own history ends.
        """
        request = self._ctx.requests[tenant, request_id]
        self._ctx.shares.delete((tenant, request_id, recipient))
        request.shares -= 1
        if request.lapsed:
            self._forget_recipient(tenant, request_id, request.position, recipient)
        self._keep_if_needed(tenant, request)

    def _forget_recipient(self, tenant: str, request_id: str, position: int, recipient: str) -> None:
        """Most requests have no mention, and looking first spares the changelog a deletion."""
        mention = (tenant, recipient, descending(position))
        if self._ctx.mentions.get(mention):
            self._ctx.mentions.delete(mention)
            if self._ctx.removals.get((tenant, request_id, recipient)):
                self._ctx.removals.delete((tenant, request_id, recipient))

    def _keep_if_needed(self, tenant: str, request: Request) -> None:
        if request.shares or not request.lapsed:
            self._ctx.requests.put((tenant, request.id), request)
        else:
            self._ctx.timers.cancel(request.send_timer)
            self._ctx.requests.delete((tenant, request.id))
            self._ctx.wordings.delete((tenant, request.id))

    def _drop(self, tenant: str, notice: Notice) -> None:
        ctx = self._ctx
        ctx.count_unread(tenant, notice, -1)
        if not notice.read:
            self._ctx.emit_notice(tenant, "notice.removed", notice)
        for delivery in ctx.deliveries_of(tenant, notice):
            ctx.deliveries.delete((tenant, delivery.id))
        origin = ctx.requests[tenant, notice.origin]
        if origin.fold_key is not None:
            fold = (tenant, notice.recipient, origin.definition, origin.fold_key)
            if ctx.folds.get(fold) == notice.id:
                ctx.folds.delete(fold)
            if notice.anchor:
                ctx.contributors.delete((tenant, notice.number, ctx.requests[tenant, notice.anchor].rank))
        ctx.inboxes.delete((tenant, notice.recipient, descending(notice.number)))
        ctx.notices.delete((tenant, notice.id))
