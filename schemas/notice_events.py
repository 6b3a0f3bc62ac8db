"""What producers and senders publish on the `notices` topic."""

from datetime import timedelta
from typing import Annotated, Final, Literal, Self

from pydantic import BeforeValidator, Field, WrapValidator, model_validator

from .fields import Count, Data, Duration, EventModel, Id, Name, Note, Time, read_id, too_large
from .jsontext import as_raw
from .limits import MAX_RECIPIENTS, MAX_WORDING_BYTES

MAX_CHANNELS: Final = 32


class NoticeEvent(EventModel):
    tenant: Name


def _given_addresses(to: object) -> object:
    """Null stands for an address, or all of them, left out."""
    if isinstance(to, dict):
        return {channel: address for channel, address in to.items() if address is not None}
    return {} if to is None else to


class Recipient(EventModel):
    id: Id
    to: Annotated[dict[Name, Name], BeforeValidator(_given_addresses)] = {}
    """An address for each channel."""


def recipient_id(recipient: str | Recipient) -> str:
    return recipient if isinstance(recipient, str) else recipient.id


def _recipient(value: object, _either: object) -> str | Recipient:
    """Left to the union, one mistake would be reported twice, under the names of its members."""
    return Recipient.model_validate(value) if isinstance(value, dict | Recipient) else read_id(value)


Recipients = Annotated[list[Annotated[Id | Recipient, WrapValidator(_recipient)]], Field(max_length=MAX_RECIPIENTS)]


class Notification(NoticeEvent):
    """Asks that recipients be told something."""

    type: Literal["notification"] = "notification"
    request_id: Id
    definition: Name
    recipients: Recipients
    title: str
    body: str | None = None
    data: Data | None = None
    channels: list[Name] = Field(default=[], max_length=MAX_CHANNELS)
    supersede_key: Id | None = None
    fold_key: Id | None = None
    occurred_at: Time | None = None
    delay: Duration = timedelta(0)
    send_at: Time | None = None
    """In place of `delay`, and up to a year ahead. A time that has passed means now."""
    send_after: Duration = timedelta(0)
    ttl: Duration | None = None
    """Counted from acceptance, or from `send_at`. Without it, the request lasts until 30 days after all its waits."""
    unless_read: bool = False
    """Deliveries that still wait are cancelled once the notice is read."""

    @model_validator(mode="after")
    def _agree(self) -> Self:
        # `data` counts as wording, since every recipient's outcomes repeat it.
        data_bytes = 0 if self.data is None else len(as_raw(self.data))
        if len(self.title.encode()) + len((self.body or "").encode()) + data_bytes > MAX_WORDING_BYTES:
            raise too_large(f"title, body and data: together longer than {MAX_WORDING_BYTES} bytes")
        if self.ttl is not None and self.ttl > timedelta(days=365):
            raise ValueError("ttl: must be at most 365d")
        if self.send_at is not None and self.delay:
            raise ValueError("send_at: stands in place of delay, so give only one of them")
        if self.supersede_key is not None and self.occurred_at is None:
            raise ValueError("occurred_at: is required with supersede_key")
        return self


class Cancellation(NoticeEvent):
    """Withdraws a request, whether or not it has arrived."""

    type: Literal["cancellation"] = "cancellation"
    request_id: Id | None = None
    supersede_key: Id | None = None
    occurred_at: Time | None = None
    note: Note | None = None
    recipients: Recipients | None = None
    """Takes it back from these alone. The request stays open for the others."""

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.recipients == []:
            raise ValueError("recipients: must name someone; leave it out to cancel for everyone")
        if (self.request_id is None) == (self.supersede_key is None):
            raise ValueError("needs exactly one of request_id and supersede_key")
        if self.supersede_key is not None and self.occurred_at is None:
            raise ValueError("occurred_at: is required with supersede_key")
        return self


class Read(NoticeEvent):
    """A recipient has read a notice."""

    type: Literal["read"] = "read"
    notice_id: Note


class Retire(NoticeEvent):
    """Closes every open request of a definition."""

    type: Literal["retire"] = "retire"
    definition: Name


class Redact(NoticeEvent):
    """Erases a request's wording, even if the request arrives later."""

    type: Literal["redact"] = "redact"
    request_id: Id


class SenderEvent(NoticeEvent):
    delivery_id: Note


class DeliveryClaim(SenderEvent):
    """A sender asks for leave to send a queued delivery."""

    type: Literal["delivery.claim"] = "delivery.claim"
    sender: Name
    """Unique to the sender's process."""


class DeliveryResult(SenderEvent):
    """A sender's report on a granted attempt."""

    type: Literal["delivery.result"] = "delivery.result"
    attempt: Count
    ok: bool
    handle: Note | None = None
    retry_after: Duration | None = None
    permanent: bool = False
    error: str | None = None
    maybe_sent: bool = False
    """On a failure: the provider may have taken the message all the same, as when its answer never came."""


class RecallResult(SenderEvent):
    """A sender's report on one try at a `delivery.recall`."""

    type: Literal["recall.result"] = "recall.result"
    attempt: Count
    """As in the recall."""
    maybe_sent: bool = False
    """As in the recall."""
    ok: bool
    permanent: bool = False
    """On a failure: the sender will not try again."""
    error: str | None = None


NOTICE_EVENTS = (Notification, Cancellation, Read, Retire, Redact, DeliveryClaim, DeliveryResult, RecallResult)
