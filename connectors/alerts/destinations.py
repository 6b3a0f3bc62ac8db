"""What an alert looks like on each kind of destination. Each `send` makes one attempt, or raises `SendError`."""

import logging

from ...schemas.jsontext import dumps
from ..transport.addresses import parse_address
from ..transport.deadline import Deadline
from ..transport.failures import SendError
from ..transport.mail import Mailer
from ..transport.slack import Slack
from ..transport.webhook import Webhook
from .config import AlertConfig, SlackAlertConfig, SmtpAlertConfig, WebhookAlertConfig
from .reports import Report

log = logging.getLogger(__name__)

_REMEMBERED_REPORTS = 10_000


class PartlySent(SendError):
    """Some recipients have the report, and the others are to be tried again."""


class WebhookDestination:
    def __init__(self, config: WebhookAlertConfig) -> None:
        self._webhook = Webhook(config)

    def send(self, report: Report, deadline: Deadline) -> None:
        data = {**report.fields, **report.wording._asdict(), "link": report.link}
        payload = {"type": data.pop("type"), "timestamp": data.pop("at"), "data": data}
        self._webhook.post(report.id, dumps(payload), deadline)


class MailDestination:
    def __init__(self, config: SmtpAlertConfig) -> None:
        self._mailer = Mailer(config)
        self._to = [parse_address(address) for address in config.to]
        self._deferred: dict[str, list[str]] = {}
        """By id, who is still owed each report that others have."""

    def send(self, report: Report, deadline: Deadline) -> None:
        headline, text = report.wording
        subject, body, owed = f"[Holdback] {headline}", f"{text}\n\n{report.link}", self._deferred.get(report.id)
        try:
            refused = self._mailer.send(report.id, self._to, subject, body, deadline, only=owed)
        except SendError as error:
            if owed is None:
                raise
            refused = dict.fromkeys(owed, error)
        self._deferred.pop(report.id, None)
        for address, cause in refused.items():
            if cause.permanent:
                log.error("the alert %r was refused for %s, and taken for others: %s", headline, address, cause)
        if deferred := [address for address, cause in refused.items() if not cause.permanent]:
            if len(self._deferred) >= _REMEMBERED_REPORTS:
                del self._deferred[next(iter(self._deferred))]
            self._deferred[report.id], first = deferred, refused[deferred[0]]
            raise PartlySent(f"{', '.join(deferred)} must wait: {first}", retry_after_s=first.retry_after_s)


class SlackDestination:
    def __init__(self, config: SlackAlertConfig) -> None:
        self._slack = Slack(config)
        self._channel = config.channel

    def send(self, report: Report, deadline: Deadline) -> None:
        self._slack.post(self._channel, ".\n".join(report.wording), deadline, link=report.link)


Destination = WebhookDestination | MailDestination | SlackDestination


def open_destination(config: AlertConfig) -> Destination:
    if isinstance(config, SmtpAlertConfig):
        return MailDestination(config)
    return SlackDestination(config) if isinstance(config, SlackAlertConfig) else WebhookDestination(config)
