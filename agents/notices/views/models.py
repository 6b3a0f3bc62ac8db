"""What the views give."""

from typing import Annotated, Final, Literal

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema

from ....schemas.fields import Data, Time
from ..state import RecallState
from ..transitions import DeliveryState, RequestState, RequestTrigger

MAX_LIMIT: Final = 200

Label = Literal["withdrawn", "redacted"]
Untold = Literal[
    "tombstoned",
    "superseded_on_arrival",
    "cancelled_before_dispatch",
    "superseded_before_dispatch",
    "retired_before_dispatch",
    "expired_before_dispatch",
    "cancelled_for_each",
    "delayed",
    "dispatching",
    "no_recipients",
    "not_arrived",
]
Progress = Literal["waiting", "sent", "stopped", "failed", "maybe_sent"]
Wait = Literal["delay", "send_after", "queued", "granted", "retrying"]
Stop = Literal["taken_back", "expired", "retired", "read"]


def bounded(limit: int) -> int:
    return min(max(limit, 1), MAX_LIMIT)


class View(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True, use_attribute_docstrings=True, defer_build=True)


class NoticeView(View):
    notice_id: str
    recipient: str
    definition: str
    owner: str
    count: int
    title: str | None
    body: str | None
    data: Data | None
    shown_at: Time
    read: bool
    labels: list[Label]
    """`withdrawn`: it no longer applies. `redacted`: its wording is erased."""


class Inbox(View):
    tenant: str
    recipient: str
    unread: int
    notices: list[NoticeView]
    next: int | None
    """Pass it as `after` for the next page. Null on the last."""


class RecallView(View):
    state: RecallState
    """`requested`: no sender has reported on it. `pending`: it failed, and its sender will try again."""
    since: Time
    error: str | None


class DeliveryView(View):
    delivery_id: str
    channel: str
    state: DeliveryState
    """`recalled` says only that a recall was asked for: `recall` says how that went."""
    since: Time
    attempts: int
    """How many have been granted."""
    error: str | None
    maybe_sent: bool = False
    """An attempt that was not reported as sent may have gone out."""
    sent_at: Time | None = None
    """When its sender reported that it was sent."""
    recall: RecallView | None = None


class Told(NoticeView):
    folded: bool
    """The request joined a notice that another had shown, and so caused no delivery."""
    deliveries: list[DeliveryView]


class Rejection(View):
    """A notification that could not be used, and so told nobody."""

    request_id: str | None
    at: Time
    message: str


class RequestView(View):
    tenant: str
    request_id: str
    state: RequestState | Literal["not_arrived"]
    reason: RequestTrigger | None = None
    """What closed it."""
    told: int = 0
    removed: int = 0
    """How many recipients it was taken back from by name."""
    why_untold: Untold | None = None
    explanation: str | None = None
    """`why_untold` as a sentence."""
    note: str | None = None
    """From its cancellation."""
    superseded_by: str | None = None
    redacted: bool = False
    definition: str | None = None
    title: str | None = None
    body: str | None = None
    recipients: int = 0
    channels: list[str] = []
    unless_read: bool = False
    fold_key: str | None = None
    supersede_key: str | None = None
    occurred_at: Time | None = None
    arrived_at: Time | None = None
    dispatch_at: Time | None = None
    """When its delay ends, whether or not it is dispatched then."""
    send_at: Time | None = None
    expires_at: Time | None = None
    closed_at: Time | None = None
    tombstoned_at: Time | None = None
    """When the latest cancellation of its id arrived, whether or not that changed anything."""
    cancelled_at: Time | None = None
    """When the cancellation that cancelled it arrived, by id or by key."""
    cancellation_ignored_at: Time | None = None
    """When the latest cancellation of its id arrived after it had closed."""
    rejection: Rejection | None = None
    """For support, if it is `not_arrived` because it was rejected."""


class RequestHistory(RequestView):
    notices: list[Told] = []
    next: str | None = None
    """Pass it as `after` for the next page of `notices`. Null on the last."""


class ChannelView(View):
    """One channel of one recipient, whether or not a delivery was ever queued on it."""

    channel: str
    status: Progress
    """`maybe_sent`: it was stopped or failed, but an attempt may have gone out."""
    reason: Wait | Stop | None
    no_sender: bool
    """It was queued and never claimed, and the configuration declares no sender for the channel."""
    delivery: DeliveryView | None


class TakenBack(View):
    cause: Literal["cancellation", "recipients", "replaced"]
    """`recipients`: by a cancellation that named this recipient."""
    at: Time | None
    note: str | None


class Fate(View):
    """What a request did for one recipient."""

    recipient: str
    why_untold: Untold | None
    notice: NoticeView | None
    """The notice that it showed or joined, as that now stands."""
    folded_into: str | None
    """The request whose notice it joined. It then sent nothing of its own."""
    taken_back: TakenBack | None
    channels: list[ChannelView]


class Uncounted(View):
    """The recipients whose deliveries one read of the store has left for the next."""

    after: str
    shown_by_seq: int
    """Whoever was told later has been counted as waiting."""


class DeliveryTotals(View):
    deliveries: dict[Progress, int]
    """One for each channel of each recipient, except those for whom it folded."""
    recalls: dict[RecallState, int]
    no_sender: list[str]
    """The channels on which deliveries are queued, and for which the configuration declares no sender."""
    uncounted: Annotated[Uncounted | None, WithJsonSchema(None), Field(exclude_if=lambda rest: rest is None)] = None
    """Between workers only: the API gives totals once they are whole."""

    def add(self, more: "DeliveryTotals") -> None:
        """`more` is what `delivery_totals` gave for `uncounted`."""
        self.deliveries = {status: count + more.deliveries[status] for status, count in self.deliveries.items()}
        self.recalls = {state: count + more.recalls[state] for state, count in self.recalls.items()}
        self.no_sender, self.uncounted = sorted({*self.no_sender, *more.no_sender}), more.uncounted


class Totals(DeliveryTotals):
    told: int
    folded: int
    """Of those told."""
    untold: int
    """Recipients who will never be told. The rest still wait."""


class RequestRecipients(View):
    request: RequestView
    totals: Totals | None
    """Over all recipients, whatever the search. Null if the request has not arrived."""
    unlisted: int
    """Recipients whose ids are not kept: an earlier version closed the request, or its history has ended."""
    recipients: list[Fate]
    """By id."""
    next: str | None
    """Pass it as `cursor` for the next page. Null on the last."""


class TakeBackPlan(View):
    """What a cancellation of a request, or of some of its recipients, has left to take back."""

    request: RequestView
    is_left: bool
    recipients: int
    """How many it has not been taken back from."""
    totals: Totals
    """Over those."""
    strangers: list[str]
    """Chosen ids that the request does not name."""


class RecipientRequest(Fate):
    request: RequestView


class RecipientRequests(View):
    tenant: str
    recipient: str
    requests: list[RecipientRequest]
    """The newest first."""
    next: int | None
    """Pass it as `cursor` for older ones. A page may hold few or none, and still have more behind it."""
    complete_since: Time | None
    """Of the requests that an earlier version took until then, those that were folded or never shown may be missing."""
    rejected: list[Rejection] = []
    """For support, on the first page: recent notifications that named the recipient and could not be used."""
