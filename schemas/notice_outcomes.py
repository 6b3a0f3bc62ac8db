"""What happens to requests, notices and deliveries: the `notice-outcomes` topic."""

from typing import Any, Literal

from .fields import Outcome, Time


class TenantOutcome(Outcome):
    tenant: str


class Accepted(TenantOutcome):
    """A new request is open."""

    type: Literal["accepted"]
    request_id: str


class Redacted(TenantOutcome):
    """A request's wording is erased."""

    type: Literal["redacted"]
    request_id: str


class Cancelled(TenantOutcome):
    """A request was withdrawn, or met its own tombstone."""

    type: Literal["cancelled"]
    request_id: str
    reason: Literal["cancellation", "tombstone"]
    told: int
    """How many recipients had been shown it."""


class RecipientsCancelled(TenantOutcome):
    """A request was taken back from some of its recipients. It stays open."""

    type: Literal["recipients.cancelled"]
    request_id: str
    reason: Literal["cancellation", "tombstone"]
    count: int
    """From how many, not counting those that it had been taken back from before."""
    told: int
    """How many of those had been shown it."""


class Superseded(TenantOutcome):
    """A request was replaced by one that occurred later."""

    type: Literal["superseded"]
    request_id: str
    superseded_by: str
    told: int


class Settled(TenantOutcome):
    """A request is closed, and can no longer be withdrawn."""

    type: Literal["settled"]
    request_id: str
    reason: Literal["expired", "retired"]


class Tombstoned(TenantOutcome):
    """A cancellation withdrew nothing, and waits for what it names."""

    type: Literal["tombstoned"]
    request_id: str | None = None
    supersede_key: str | None = None


class NoticeIgnored(TenantOutcome):
    """An event had no effect."""

    type: Literal["ignored"]
    reason: Literal["duplicate", "settled", "unknown"]
    request_id: str | None = None
    notice_id: str | None = None
    delivery_id: str | None = None
    definition: str | None = None


class NoticeUpdate(TenantOutcome):
    """One recipient's inbox item, as it now stands."""

    type: Literal["notice.shown", "notice.changed", "notice.withdrawn", "notice.read", "notice.removed"]
    notice_id: str
    recipient: str
    definition: str
    owner: str
    count: int
    title: str | None
    body: str | None
    data: dict[str, Any] | None
    read: bool = False
    withdrawn: bool = False
    unread: int
    """The recipient's total of notices that are neither read nor withdrawn."""


class DeliveryOutcome(TenantOutcome):
    delivery_id: str
    notice_id: str
    recipient: str
    channel: str
    attempt: int
    """Counts from 1. On `delivery.queued`, the attempt that a claim would be granted."""


class DeliveryUpdate(DeliveryOutcome):
    """A step in a delivery's life. A sender answers `delivery.queued` with a claim, and never sends on it."""

    type: Literal["delivery.queued", "delivery.refused", "delivery.sent", "delivery.failed", "delivery.cancelled"]
    sender: str | None = None
    """On `delivery.refused`: whose claim it was."""
    reason: str | None = None
    """On `delivery.refused`: the delivery's state, or `expired`, `late` or `unknown`.

    On `delivery.cancelled`: `read`, if it was because of `unless_read`.
    """
    error: str | None = None
    """On `delivery.failed`: why the last attempt failed."""
    maybe_sent: bool = False
    """On `delivery.failed` and `delivery.cancelled`: an attempt may have gone out, though none was reported as sent."""


class DeliveryGranted(DeliveryOutcome):
    """The sender that it names may send, until `expires_at`."""

    type: Literal["delivery.granted"]
    sender: str
    expires_at: Time
    to: str | None
    definition: str
    title: str | None
    body: str | None
    count: int
    data: dict[str, Any] | None = None
    owner: str | None = None


class DeliveryRecall(DeliveryOutcome):
    """What was sent no longer applies, and its sender is asked to recall it."""

    type: Literal["delivery.recall", "delivery.recall_if_sent"]
    to: str | None
    handle: str | None
    definition: str | None = None
    title: str | None = None
    """The notice's title when the message was reported as sent, unless that is redacted or no longer kept."""
    maybe_sent: bool = False
    """On `delivery.recall_if_sent`: it may never have gone out. There is no `handle`, and no `title` to give away."""


class RecallUpdate(DeliveryOutcome):
    """A sender reported on a recall. While it is pending, the sender has failed and will try again."""

    type: Literal["recall.pending", "recall.done", "recall.failed"]
    error: str | None = None
    """Why the last try failed."""
    maybe_sent: bool = False
    """As in the recall."""


NOTICE_OUTCOMES = (
    Accepted,
    Redacted,
    Cancelled,
    RecipientsCancelled,
    Superseded,
    Settled,
    Tombstoned,
    NoticeIgnored,
    NoticeUpdate,
    DeliveryUpdate,
    DeliveryGranted,
    DeliveryRecall,
    RecallUpdate,
)
