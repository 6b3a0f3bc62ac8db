"""What a cancellation or redaction leaves behind, for a request that has yet to arrive."""

from typing import get_args

from ...tables.timers import Timer
from ..context import Work
from .jobs import ForgetBars
from .notice_context import NoticeContext
from .state import HISTORY_MS, Bar, PartialKind, Request, Tombstone, TombstoneKind


class Tombstones:
    def __init__(self, ctx: NoticeContext) -> None:
        self._ctx = ctx
        self._rows = ctx.tombstones

    def add(
        self, tenant: str, kind: TombstoneKind, name: str, occurred_us: int | None = None, note: str | None = None
    ) -> None:
        """A second tombstone for the same name restarts its 30 days, and replaces it only if it occurred later."""
        ctx, first_ms = self._ctx, None
        if earlier := self._rows.get((tenant, kind, name)):
            ctx.timers.cancel(earlier.timer)
            if (earlier.occurred_us or 0) >= (occurred_us or 0):
                occurred_us, note, first_ms = earlier.occurred_us, earlier.note, earlier.arrived_ms
        timer = ctx.timers.set(ctx.now + HISTORY_MS, "tombstone", tenant, f"{kind}:{name}")
        self._rows.put((tenant, kind, name), Tombstone(ctx.now, timer, occurred_us, note, first_ms))

    def bar(self, tenant: str, kind: PartialKind, name: str, recipient: str, bar: Bar) -> None:
        """Add a recipient to a tombstone. Of two cancellations, the one that occurred later stands."""
        earlier = self._ctx.barred.get((tenant, kind, name, recipient))
        if earlier is None or (earlier.occurred_us or 0) < (bar.occurred_us or 0):
            self._ctx.barred.put((tenant, kind, name, recipient), bar)

    def expire(self, timer: Timer) -> None:
        kind, _, name = timer.subject.partition(":")
        self._rows.delete((timer.owner, kind, name))
        if kind in get_args(PartialKind):
            self._ctx.jobs.append(ForgetBars(timer.owner, kind, name))

    def forget_each(self, job: ForgetBars) -> Work:
        tombstone = (job.tenant, job.kind, job.name)
        for key, _ in self._ctx.barred.scan(*tombstone, after=(*tombstone, job.after)):
            self._ctx.barred.delete(key)
            job.after = key[-1]
            yield

    def redacts(self, tenant: str, request_id: str) -> bool:
        return self._rows.get((tenant, "redaction", request_id)) is not None

    def cancelling(self, tenant: str, request: Request) -> Tombstone | None:
        """The tombstone that cancels an arriving request, if any. If their times are equal, the request wins."""
        if own := self._rows.get((tenant, "request_id", request.id)):
            return own
        if request.supersede_key is None:
            return None
        keyed = self._rows.get((tenant, "supersede_key", request.supersede_key))
        return keyed if keyed and _occurred_before(request, keyed) else None

    def partial(self, tenant: str, request: Request) -> list[tuple[str, str, str]]:
        """The keys of the tombstones that may name recipients of an arriving request."""
        named = (("some_of_request", request.id), ("some_of_key", request.supersede_key))
        return [(tenant, kind, name) for kind, name in named if name and self._rows.get((tenant, kind, name))]

    def barring(self, tombstones: list[tuple[str, str, str]], request: Request, recipient: str) -> Bar | None:
        """The cancellation, among those of `partial`, that keeps an arriving request from this recipient."""
        for tombstone in tombstones:
            bar = self._ctx.barred.get((*tombstone, recipient))
            if bar and (bar.occurred_us is None or _occurred_before(request, bar)):
                return bar
        return None


def _occurred_before(request: Request, cancellation: Tombstone | Bar) -> bool:
    return (request.occurred_us or 0) < (cancellation.occurred_us or 0)
