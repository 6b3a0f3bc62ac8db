"""What became of requests, notices and deliveries, in words, for the panel and the CLI. All of it is unescaped text."""

from datetime import UTC, datetime
from typing import Final, NamedTuple

from ...agents.notices.state import RecallState
from ...agents.notices.views.models import (
    ChannelView,
    Fate,
    Progress,
    RequestView,
    Stop,
    TakeBackPlan,
    Totals,
    Untold,
    Wait,
)
from ...connectors.text import counted
from ...schemas.times import to_ms


class Line(NamedTuple):
    tone: str
    """As the panel's badges have them: `good`, `busy`, `retrying`, `bad` or `plain`."""
    label: str
    text: str = ""
    at: datetime | None = None
    """When it happened, unless `at_is` says otherwise."""
    request_id: str | None = None
    """The other request that the text leads up to."""
    at_is: str = ""


DELIVERIES: Final[dict[Progress, tuple[str, str]]] = {
    "waiting": ("Waiting", "still to go out"),
    "sent": ("Sent", "taken by the provider"),
    "stopped": ("Stopped", "never went out"),
    "failed": ("Failed", "given up on"),
    "maybe_sent": ("May have been sent", "never confirmed"),
}
RECALLS: Final[dict[RecallState, tuple[str, str]]] = {
    "requested": ("Requested", "no sender has reported"),
    "pending": ("Pending", "to be tried again"),
    "done": ("Done", "taken by the provider"),
    "failed": ("Failed", "given up on"),
}
INCOMPLETE: Final = (
    "An earlier version of Holdback did not record whom a request named if it was folded or never shown. "
    "Such requests may be missing if they arrived up to"
)

_STATES: Final = {"cancelled": "Cancelled", "superseded": "Replaced", "not_arrived": "Not arrived"}
_UNTOLD: Final[dict[Untold, Line]] = {
    "delayed": Line("busy", "Delayed", "Not shown yet.", at_is="due"),
    "dispatching": Line("busy", "On its way", "It is being shown to its recipients just now."),
    "tombstoned": Line("plain", "Tombstoned", "Never shown: its cancellation had arrived first."),
    "superseded_on_arrival": Line("plain", "Outdated", "Never shown: a newer request had arrived first, which is"),
    "cancelled_before_dispatch": Line("plain", "Cancelled", "Never shown: it was cancelled while it waited."),
    "superseded_before_dispatch": Line("plain", "Replaced", "Never shown: while it waited, it was replaced by"),
    "retired_before_dispatch": Line("plain", "Retired", "Never shown: its definition was retired while it waited."),
    "expired_before_dispatch": Line("bad", "Expired", "Never shown: its ttl is over before its wait is."),
}
_BY_NAME: Final = "The cancellation named this recipient."
_DUE: Final = Line("busy", "Waiting", at_is="due")
_WAITS: Final[dict[Wait, Line]] = {
    "queued": Line("busy", "Queued", "It waits for a sender."),
    "granted": Line("busy", "Being sent", "A sender has claimed it."),
    "retrying": Line("retrying", "Retrying", "It waits for another attempt.", at_is="last tried"),
}
_STOPS: Final[dict[Stop, str]] = {
    "taken_back": "Stopped because it was taken back.",
    "expired": "Stopped by the end of its ttl.",
    "retired": "Stopped because its definition was retired.",
    "read": "Stopped because the notice was read, and the request has unless_read.",
}
_RECALL_LINES: Final[dict[RecallState, Line]] = {
    "requested": Line("busy", "Recall requested", "No sender has reported on it."),
    "pending": Line("retrying", "Recall pending", "Its sender said that it would try again."),
    "done": Line("good", "Recalled", "The provider took the recall."),
    "failed": Line("bad", "Recall failed", "Its sender gave up."),
}


def state(request: RequestView) -> Line:
    if request.rejection:
        return Line("bad", "Rejected")
    if request.state == "settled":
        return Line("plain", "Retired" if request.reason == "retired" else "Expired")
    return Line("plain", _STATES[request.state]) if request.state in _STATES else Line("busy", "Open")


def headline(request: RequestView) -> str:
    if request.explanation:
        yet = request.why_untold in ("delayed", "dispatching")
        return f"{'Nobody has been told yet' if yet else 'Nobody was told'}. {request.explanation}"
    of = "" if request.told == request.recipients else f"{request.told:,} of "
    shown = f"It reached the inbox of {of}{counted(request.recipients, 'recipient')}"
    if request.state in ("cancelled", "superseded"):
        return f"{shown}, and then it was {_STATES[request.state].lower()}."
    return f"{shown}. It was taken back from {request.removed:,}." if request.removed else f"{shown}."


def troubles(totals: Totals) -> list[str]:
    """What a reader must not miss."""
    failed, maybe_sent = totals.deliveries["failed"], totals.deliveries["maybe_sent"]
    found = [
        failed and f"{_deliveries(failed)} failed.",
        maybe_sent and f"{_deliveries(maybe_sent)} may have been sent, though that was never confirmed.",
        totals.recalls["failed"] and f"{counted(totals.recalls['failed'], 'recall')} failed.",
        *map(_no_sender, totals.no_sender),
    ]
    return [trouble for trouble in found if trouble]


def times(request: RequestView) -> list[tuple[str, datetime]]:
    """In order. A time that was only planned says so."""
    now, is_open = datetime.now(UTC), request.state in ("accepted", "dispatched")
    closings = {"replaced": "Replaced", "retired": "Retired", "expired": "Closed"}
    labelled = {
        "Occurred": request.occurred_at,
        "Rejected": request.rejection.at if request.rejection else None,
        "Arrived": request.arrived_at,
        "Cancellation arrived" if request.reason != "cancellation" else "Cancelled": request.cancelled_at,
        closings.get(request.reason or "", ""): request.closed_at if request.reason in closings else None,
        "A later cancellation changed nothing": request.cancellation_ignored_at,
    }
    for what, at, before in (
        ("shown", request.dispatch_at, request.arrived_at),
        ("sent", request.send_at, request.dispatch_at),
    ):
        if at is not None and at != before:
            will = is_open and at > now and request.why_untold in (None, "delayed")
            labelled[f"{'Due' if will else 'Was due'} to be {what}"] = at
    if request.expires_at and (is_open or request.reason == "expired"):
        labelled["Expires" if request.expires_at > now else "Expired"] = request.expires_at
    return sorted(((label, at) for label, at in labelled.items() if at is not None), key=lambda each: to_ms(each[1]))


def inbox_lines(fate: Fate, request: RequestView) -> list[Line]:
    """Whether the request reached the recipient's inbox, and what has happened to it there."""
    if fate.why_untold:
        return [_untold(fate, fate.why_untold, request)]
    notice = fate.notice
    if fate.folded_into:
        lines = [Line("plain", "Folded", "It sent nothing, and joined the notice of", request_id=fate.folded_into)]
    else:
        lines = [Line("plain", "Shown", at=notice.shown_at if notice else None)]
    if (taken := fate.taken_back) is None:
        assert notice is not None
        return [*lines, Line("good", "Read") if notice.read else Line("busy", "Unread")]
    if notice and notice.read:
        lines.append(Line("good", "Read"))
    is_shared = notice and notice.owner != request.request_id and "withdrawn" not in notice.labels
    stays = is_shared and "The notice stays for the other requests in it."
    if taken.cause == "replaced":
        return [
            *lines,
            Line("plain", "Replaced", _joined(stays, "It was replaced by"), taken.at, request.superseded_by),
        ]
    return [*lines, Line("plain", "Taken back", _joined(taken.cause == "recipients" and _BY_NAME, stays), taken.at)]


def channel_lines(channel: ChannelView, request: RequestView) -> list[Line]:
    """Its delivery, and then any recall."""
    lines, delivery = [_delivery_line(channel, request)], channel.delivery
    if delivery and delivery.recall:
        line, error = _RECALL_LINES[delivery.recall.state], delivery.recall.error
        lines.append(line._replace(text=_joined(line.text, _last_error(error)), at=delivery.recall.since))
    return lines


def effects(plan: TakeBackPlan) -> list[str]:
    """What taking a request back would do, as things stand."""
    totals = plan.totals
    own, untold = totals.told - totals.folded, plan.recipients - totals.told - totals.untold
    sent, maybe_sent, waiting = (totals.deliveries[status] for status in ("sent", "maybe_sent", "waiting"))
    found = [
        untold and f"{counted(untold, 'recipient')} who {'has' if untold == 1 else 'have'} not seen it never will.",
        own and f"Its notice is withdrawn for {counted(own, 'recipient')}.",
        totals.folded and f"It is taken out of {counted(totals.folded, 'notice')} that it joined.",
        waiting and f"{_deliveries(waiting)} that still {'waits is' if waiting == 1 else 'wait are'} stopped.",
        waiting and own and "One that a sender has already claimed may still go out, and is then recalled.",
        sent and f"A recall is requested for {counted(sent, 'message')} that went out.",
        maybe_sent and f"A recall is requested for {counted(maybe_sent, 'message')} that may have gone out.",
        plan.request.fold_key
        and totals.told
        and "Except where a notice has other requests folded into it: that stays, its deliveries go on, and nothing "
        "is recalled.",
    ]
    return [effect for effect in found if effect]


def _untold(fate: Fate, why: Untold, request: RequestView) -> Line:
    line, taken = _UNTOLD[why], fate.taken_back
    if why == "delayed":
        return _due(line, request.dispatch_at)
    if taken is None:
        return line._replace(at=request.closed_at if why == "retired_before_dispatch" else None)
    if taken.cause == "replaced":
        return line._replace(at=taken.at, request_id=request.superseded_by)
    return line._replace(text=_joined(line.text, taken.cause == "recipients" and _BY_NAME), at=taken.at)


def _due(line: Line, at: datetime | None) -> Line:
    overdue = at and at < datetime.now(UTC) and "It waits until the outbox has been read, or the worker has caught up."
    return line._replace(text=_joined(line.text, overdue), at=at)


def _delivery_line(channel: ChannelView, request: RequestView) -> Line:
    delivery, reason = channel.delivery, channel.reason
    if delivery is None:
        return Line("plain", "Not sent", _STOPS[reason]) if reason in _STOPS else _due(_DUE, request.send_at)
    if channel.status == "sent":
        twice = (
            "Another attempt was never confirmed, so a second copy may have gone out." if delivery.maybe_sent else ""
        )
        return Line("good", "Sent", twice, delivery.sent_at or (delivery.since if delivery.state == "sent" else None))
    if reason in _WAITS:
        line = _WAITS[reason]._replace(at=delivery.since)
    elif reason in _STOPS:
        # One whose ttl has ended is cancelled only when its request settles, an hour later.
        line = Line("plain", "Not sent", _STOPS[reason], None if reason == "expired" else delivery.since)
    else:
        line = Line("bad", "Failed", f"Given up after {counted(delivery.attempts, 'attempt')}.", delivery.since)
    if channel.status == "maybe_sent":
        line = line._replace(tone="retrying", label="May have been sent")
    elif channel.no_sender:
        line = line._replace(tone="bad")
    doubt = delivery.maybe_sent and "An attempt was never confirmed, and may have gone out."
    no_sender = channel.no_sender and _no_sender(channel.channel)
    return line._replace(text=_joined(doubt, line.text, no_sender, _last_error(delivery.error)))


def _no_sender(channel: str) -> str:
    return f"No sender is configured for “{channel}”, so only a sender of your own could send it."


def _last_error(error: str | None) -> str | None:
    return error and f"Last error: {error}"


def _joined(*sentences: object) -> str:
    """Leaves out those that are false or empty."""
    return " ".join(str(sentence) for sentence in sentences if sentence)


def _deliveries(count: int) -> str:
    return f"{count:,} {'delivery' if count == 1 else 'deliveries'}"
