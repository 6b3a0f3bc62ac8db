"""The notices side: which part answers each event, timer and job."""

from collections.abc import Callable
from typing import Any

from ...tables.timers import Timer
from ..context import Agent, Context, Work
from . import jobs
from .deliveries import Deliveries
from .history import History
from .inboxes import Inboxes
from .notice_context import NoticeContext
from .recalls import Recalls
from .recipients import Recipients
from .requests import Requests
from .tombstones import Tombstones


class NoticesAgent(Agent):
    job_type: Any = jobs.AnyJob
    urgent_text = b'"cancellation"'

    def __init__(self, context: Context) -> None:
        self._context = context
        if context.header.mentions_since_ms is None:
            context.header.mentions_since_ms = context.now
        ctx = NoticeContext(context)
        tombstones, history, recalls = Tombstones(ctx), History(ctx), Recalls(ctx)
        deliveries = Deliveries(ctx, recalls)
        inboxes = Inboxes(ctx, deliveries, history)
        recipients = Recipients(ctx, tombstones, inboxes)
        requests = Requests(ctx, tombstones, inboxes, recipients)
        self._events: dict[str, Callable[[Any], None]] = {
            "notification": requests.notify,
            "cancellation": requests.cancel,
            "retire": requests.retire,
            "redact": requests.redact,
            "read": inboxes.read,
            "delivery.claim": deliveries.claim,
            "delivery.result": deliveries.result,
            "recall.result": recalls.result,
        }
        # The kinds of timer are stored, so they are part of the state format.
        self._timers: dict[str, Callable[[Timer], None]] = {
            "dispatch": requests.delay_ended,
            "settle": requests.expire,
            "send": deliveries.send_after_ended,
            "claim": deliveries.claim_waited,
            "grant": deliveries.grant_expired,
            "retry": deliveries.retry,
            "forget": history.expire,
            "tombstone": tombstones.expire,
        }
        self._jobs: dict[type, Callable[[Any], Work]] = {
            jobs.Dispatch: inboxes.show_each,
            jobs.QueueDeliveries: deliveries.create_each,
            jobs.CloseNotices: inboxes.close_each,
            jobs.RedactNotices: inboxes.redact_each,
            jobs.ForgetNotices: history.forget_each,
            jobs.RetireRequests: requests.retire_each,
            jobs.MentionRecipients: recipients.mention_each,
            jobs.CancelRecipients: recipients.cancel_each,
            jobs.ForgetRecipients: history.forget_recipients,
            jobs.ForgetBars: tombstones.forget_each,
        }

    def handle(self, event: Any) -> None:
        self._events[event.type](event)

    def fire(self, timer: Timer) -> None:
        self._timers[timer.kind](timer)

    def work(self, job: jobs.AnyJob) -> bool:
        return self._context.within_budget(self._jobs[type(job)](job))
