"""What a cancellation or redaction leaves behind, for a request that has yet to arrive."""

from ...tables.timers import Timer
from .notice_context import NoticeContext
from .state import HISTORY_MS, Request, Tombstone, TombstoneKind


class Tombstones:
    def __init__(self, ctx: NoticeContext) -> None:
        self._ctx = ctx
        self._rows = ctx.tombstones

    def add(
        self, tenant: str, kind: TombstoneKind, name: str, occurred_us: int | None = None, note: str | None = None
    ) -> None:
        """A second tombstone for the same name restarts its 30 days, and keeps the later `occurred_us`."""
        ctx = self._ctx
        if earlier := self._rows.get((tenant, kind, name)):
            ctx.timers.cancel(earlier.timer)
            if (earlier.occurred_us or 0) > (occurred_us or 0):
                occurred_us, note = earlier.occurred_us, earlier.note
        timer = ctx.timers.set(ctx.now + HISTORY_MS, "tombstone", tenant, f"{kind}:{name}")
        self._rows.put((tenant, kind, name), Tombstone(ctx.now, timer, occurred_us, note))

    def expire(self, timer: Timer) -> None:
        kind, _, name = timer.subject.partition(":")
        self._rows.delete((timer.owner, kind, name))

    def redacts(self, tenant: str, request_id: str) -> bool:
        return self._rows.get((tenant, "redaction", request_id)) is not None

    def cancelling(self, tenant: str, request: Request) -> Tombstone | None:
        """The tombstone that cancels an arriving request, if any. If their times are equal, the request wins."""
        if own := self._rows.get((tenant, "request_id", request.id)):
            return own
        if request.supersede_key is None:
            return None
        keyed = self._rows.get((tenant, "supersede_key", request.supersede_key))
        return keyed if keyed and (request.occurred_us or 0) < (keyed.occurred_us or 0) else None
