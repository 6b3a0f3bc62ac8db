"""The notices side's tables, timers and jobs, and its outcomes, which are numbered per tenant."""

from collections import deque

from ...schemas.topics import Topic
from ...tables.timers import Timers
from ..context import Context, Job
from .state import Delivery, Notice, NoticeTables, Request, descending


class NoticeContext(NoticeTables):
    def __init__(self, context: Context) -> None:
        super().__init__(context.txn)
        self.task = context

    @property
    def timers(self) -> Timers:
        return self.task.timers

    @property
    def jobs(self) -> deque[Job]:
        return self.task.jobs

    @property
    def now(self) -> int:
        return self.task.now

    def next_seq(self, tenant: str) -> int:
        return (self.seqs.get((tenant,)) or 0) + 1

    def mention(self, tenant: str, request: Request, recipient: str) -> None:
        self.mentions.put((tenant, recipient, descending(request.position)), request.id)

    def emit(self, tenant: str, kind: str, **fields: object) -> None:
        seq = self.next_seq(tenant)
        self.seqs.put((tenant,), seq)
        outcome = {"type": kind, "at": self.task.at, "tenant": tenant, "seq": seq, **fields}
        self.task.publish(Topic.NOTICE_OUTCOMES, tenant, outcome)

    def emit_notice(self, tenant: str, kind: str, notice: Notice) -> None:
        self.emit(
            tenant,
            kind,
            notice_id=notice.id,
            recipient=notice.recipient,
            **self.content(tenant, notice),
            read=notice.read,
            withdrawn=notice.withdrawn,
            unread=self.unread.get((tenant, notice.recipient)) or 0,
        )

    def emit_delivery(self, tenant: str, kind: str, notice: Notice, delivery: Delivery, **fields: object) -> None:
        named = {
            "delivery_id": delivery.id,
            "notice_id": delivery.notice_id,
            "recipient": notice.recipient,
            "channel": delivery.channel,
            "attempt": delivery.attempt,
        }
        self.emit(tenant, kind, **(named | fields))
