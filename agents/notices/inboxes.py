"""Notices: showing, folding, handing over and withdrawing them, and each recipient's unread total."""

from ...schemas.notice_events import Read
from ..context import Work
from .deliveries import Deliveries
from .history import History
from .jobs import CloseNotices, Dispatch, RedactNotices
from .notice_context import NoticeContext
from .state import AUDIENCE_CHUNK, Notice, Request, descending


class Inboxes:
    def __init__(self, ctx: NoticeContext, deliveries: Deliveries, history: History) -> None:
        self._ctx = ctx
        self._deliveries = deliveries
        self._history = history

    def read(self, event: Read) -> None:
        tenant = event.tenant
        notice = self._ctx.notices.get((tenant, event.notice_id))
        if notice is None or notice.read:
            self._ctx.emit(tenant, "ignored", reason="duplicate" if notice else "unknown", notice_id=event.notice_id)
            return
        self._ctx.count_unread(tenant, notice, -1)
        notice.read = True
        self._save_and_emit(tenant, "notice.read", notice)
        if self._ctx.is_spared(tenant, notice):
            self._deliveries.call_off_waiting(tenant, notice)

    def show_each(self, job: Dispatch) -> Work:
        """The request's `told` and `skipped` are the cursor."""
        tenant, ctx = job.tenant, self._ctx
        request = ctx.requests[tenant, job.request_id]
        while (done := request.told + request.skipped) < request.recipients:
            chunk, index = divmod(done, AUDIENCE_CHUNK)
            audience = ctx.audiences[tenant, request.id, chunk]
            if index == len(audience) - 1:
                ctx.audiences.delete((tenant, request.id, chunk))
            recipient, to = audience[index]
            if ctx.removal(tenant, request, recipient):
                request.skipped += 1
            elif notice := self._foldable(tenant, request, recipient):
                self._join(tenant, request, notice)
            else:
                self._show(tenant, request, recipient, to)
            ctx.requests.put((tenant, request.id), request)
            yield

    def close_each(self, job: CloseNotices) -> Work:
        tenant = job.tenant
        request = self._ctx.requests[tenant, job.request_id]
        for notice in self._ctx.notices_of(tenant, request.id, job.after):
            if not self._ctx.removal(tenant, request, notice.recipient):
                self._leave(tenant, request, notice)
            job.after = notice.recipient
            yield

    def take_back(self, tenant: str, request: Request, notice: Notice) -> None:
        """Withdraw a request that stays open from one notice, which may now be dropped before the request is."""
        self._leave(tenant, request, notice)
        if request.id not in (notice.origin, notice.closer):
            self._history.drop_share(tenant, request.id, notice.recipient)

    def redact_each(self, job: RedactNotices) -> Work:
        for notice in self._ctx.notices_of(job.tenant, job.request_id, job.after):
            if notice.owner == job.request_id:
                self._ctx.emit_notice(job.tenant, "notice.changed", notice)
            job.after = notice.recipient
            yield

    def _leave(self, tenant: str, request: Request, notice: Notice) -> None:
        self._stop_waiting_on(tenant, request, notice)
        if request.state == "settled":
            self._settle(tenant, request, notice)
        else:
            self._withdraw(tenant, request, notice)
        if notice.closer:
            self._deliveries.call_off(tenant, notice)

    def _foldable(self, tenant: str, request: Request, recipient: str) -> Notice | None:
        if request.fold_key is None:
            return None
        notice_id = self._ctx.folds.get((tenant, recipient, request.definition, request.fold_key))
        notice = self._ctx.notices[tenant, notice_id] if notice_id else None
        return notice if notice and notice.counts_as_unread and notice.is_current(self._ctx.now) else None

    def _show(self, tenant: str, request: Request, recipient: str, to: dict[str, str]) -> None:
        ctx, number = self._ctx, self._ctx.next_seq(tenant)
        notice = Notice(request.id, recipient, to, number, self._ctx.now, request.id, request.expiry_key)
        ctx.inboxes.put((tenant, recipient, descending(number)), notice.id)
        if request.fold_key is not None:
            ctx.folds.put((tenant, recipient, request.definition, request.fold_key), notice.id)
        self._contribute(tenant, request, notice)
        ctx.count_unread(tenant, notice, +1)
        self._save_and_emit(tenant, "notice.shown", notice)
        if request.send_timer is None:
            self._deliveries.create(tenant, notice, request.channels)

    def _join(self, tenant: str, request: Request, notice: Notice) -> None:
        assert notice.last_expiry is not None
        notice.last_expiry = min(notice.last_expiry, request.expiry_key)
        notice.count += 1
        self._ctx.mention(tenant, request, notice.recipient)
        self._contribute(tenant, request, notice)
        self._save_and_emit(tenant, "notice.changed", notice)

    def _contribute(self, tenant: str, request: Request, notice: Notice) -> None:
        request.told = request.shares = request.told + 1
        self._ctx.shares.put((tenant, request.id, notice.recipient), notice.id)
        if request.fold_key is not None:
            self._ctx.contributors.put((tenant, notice.number, request.rank), request.id)
            self._ctx.expiries.put((tenant, notice.number, *request.expiry_key), True)

    def _stop_waiting_on(self, tenant: str, request: Request, notice: Notice) -> None:
        """Take a request out of the notice's open contributors."""
        expiries, key = self._ctx.expiries, (tenant, notice.number, *request.expiry_key)
        if request.fold_key is None:
            notice.last_expiry = None
        else:
            expiries.delete(key)
            if notice.last_expiry == request.expiry_key:
                others = expiries.scan(tenant, notice.number, after=key)
                notice.last_expiry = next((other[2:] for other, _ in others), None)
        if notice.last_expiry is None:
            notice.closer = request.id

    def _settle(self, tenant: str, request: Request, notice: Notice) -> None:
        """A settled contributor stays in the count. Of the settled ones, only the anchor can become the owner."""
        ctx = self._ctx
        anchor = ctx.requests[tenant, notice.anchor] if notice.anchor else None
        if anchor and anchor.rank < request.rank:
            ctx.contributors.delete((tenant, notice.number, request.rank))
        else:
            notice.anchor = request.id
            if anchor:
                ctx.contributors.delete((tenant, notice.number, anchor.rank))
                if anchor.lapsed:
                    self._history.drop_share(tenant, anchor.id, notice.recipient)
        ctx.notices.put((tenant, notice.id), notice)

    def _withdraw(self, tenant: str, request: Request, notice: Notice) -> None:
        contributors, key = self._ctx.contributors, (tenant, notice.number, request.rank)
        if request.fold_key is not None:
            contributors.delete(key)
        if notice.count == 1:
            self._ctx.count_unread(tenant, notice, -1)
            notice.withdrawn = True
            self._save_and_emit(tenant, "notice.withdrawn", notice)
            return
        notice.count -= 1
        if notice.owner == request.id:
            _, notice.owner = next(contributors.scan(tenant, notice.number, after=key))
        self._save_and_emit(tenant, "notice.changed", notice)

    def _save_and_emit(self, tenant: str, kind: str, notice: Notice) -> None:
        self._ctx.notices.put((tenant, notice.id), notice)
        self._ctx.emit_notice(tenant, kind, notice)
