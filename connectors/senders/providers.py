"""What a delivery and its recall look like on each kind of channel."""

import re
from email.headerregistry import Address
from typing import Protocol

from ...schemas.jsontext import dumps
from ...schemas.notice_outcomes import DeliveryGranted, DeliveryOutcome, DeliveryRecall
from ..transport.addresses import parse_address
from ..transport.deadline import Deadline
from ..transport.failures import SendError
from ..transport.mail import Mailer
from ..transport.signing import message_id
from ..transport.slack import Slack
from ..transport.webhook import Webhook
from .config import SenderConfig, SlackSenderConfig, SmtpSenderConfig, WebhookSenderConfig

_MESSAGE_ID = re.compile(r"<[!-;=?-~]{3,900}>")
_NOT_IN_PAYLOAD = {"type", "at", "seq", "sender", "expires_at", "handle"}


class Provider(Protocol):
    """Each call is one attempt, which may raise `SendError`. Safe to share between threads."""

    def send(self, grant: DeliveryGranted, deadline: Deadline) -> str:
        """Returns the handle that a recall will carry. It is stored past a `redact`, so it must hold no wording."""

    def recall(self, recall: DeliveryRecall, deadline: Deadline) -> None: ...


def idempotency_id(delivery: DeliveryOutcome) -> str:
    """The same for every attempt, whichever process makes it."""
    return message_id("delivery", delivery.tenant, delivery.delivery_id)


def _recall_id(recall: DeliveryRecall) -> str:
    """A message can arrive after it was recalled on suspicion. Its next recall must not be dropped as a repeat."""
    return message_id("maybe-recall" if recall.maybe_sent else "recall", recall.tenant, recall.delivery_id)


def _title(outcome: DeliveryGranted | DeliveryRecall) -> str:
    return (outcome.title or "").strip() or f"Notification: {outcome.definition or outcome.notice_id}"


def _text(grant: DeliveryGranted) -> str:
    more = f"And {grant.count - 1:,} more like this." if grant.count > 1 else None
    return "\n\n".join(part for part in (_title(grant), grant.body, more) if part)


def _recall_text(recall: DeliveryRecall) -> str:
    if recall.maybe_sent:
        return "If you received this notification, it no longer applies."
    return f"This no longer applies: {recall.title}" if recall.title else "This notification no longer applies."


class WebhookProvider:
    """Always posts to the configured URL. A recipient's `to` is only a field of the payload."""

    def __init__(self, config: WebhookSenderConfig) -> None:
        self._webhook = Webhook(config)

    def send(self, grant: DeliveryGranted, deadline: Deadline) -> str:
        id = idempotency_id(grant)
        self._webhook.post(id, self._payload("notice.delivered", grant), deadline)
        return id

    def recall(self, recall: DeliveryRecall, deadline: Deadline) -> None:
        body = self._payload("notice.recalled", recall, recalls=idempotency_id(recall))
        self._webhook.post(_recall_id(recall), body, deadline)

    @staticmethod
    def _payload(type: str, outcome: DeliveryOutcome, **more: str) -> bytes:
        fields = outcome.model_dump()
        data = {name: value for name, value in fields.items() if name not in _NOT_IN_PAYLOAD}
        return dumps({"type": type, "timestamp": fields["at"], "data": data | more})


class MailProvider:
    def __init__(self, config: SmtpSenderConfig) -> None:
        self._mailer = Mailer(config)

    def send(self, grant: DeliveryGranted, deadline: Deadline) -> str:
        id = idempotency_id(grant)
        self._mailer.send(id, [self._address(grant)], _title(grant), _text(grant), deadline)
        return self._mailer.message_id(id)

    def recall(self, recall: DeliveryRecall, deadline: Deadline) -> None:
        # The handle comes from a topic, so it is checked before it goes into a header.
        has_handle = _MESSAGE_ID.fullmatch(recall.handle or "")
        follows = recall.handle if has_handle else self._mailer.message_id(idempotency_id(recall))
        subject, text = f"Re: {_title(recall)}", _recall_text(recall)
        self._mailer.send(_recall_id(recall), [self._address(recall)], subject, text, deadline, follows=follows)

    @staticmethod
    def _address(outcome: DeliveryGranted | DeliveryRecall) -> Address:
        try:
            return parse_address(outcome.to or outcome.recipient)
        except ValueError as error:
            raise SendError(f"the recipient's to.{outcome.channel} {error}", permanent=True) from None


class SlackProvider:
    def __init__(self, config: SlackSenderConfig) -> None:
        self._slack = Slack(config)
        self._default_channel = config.channel

    def send(self, grant: DeliveryGranted, deadline: Deadline) -> str:
        channel = grant.to or self._default_channel
        if channel is None:
            raise SendError(f"the recipient has no to.{grant.channel}, and the sender no channel", permanent=True)
        return self._slack.post(channel, _text(grant), deadline)

    def recall(self, recall: DeliveryRecall, deadline: Deadline) -> None:
        if recall.handle is None:
            raise SendError("Slack's id of the message was never reported, so it cannot be edited", permanent=True)
        self._slack.update(recall.handle, _recall_text(recall), deadline)


def open_provider(config: SenderConfig) -> Provider:
    if isinstance(config, SmtpSenderConfig):
        return MailProvider(config)
    return SlackProvider(config) if isinstance(config, SlackSenderConfig) else WebhookProvider(config)
