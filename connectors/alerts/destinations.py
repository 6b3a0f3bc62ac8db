"""What an alert looks like on each kind of destination. Each `send` makes one attempt, or raises `SendError`."""

import logging

from ...schemas.jsontext import dumps
from ..transport.addresses import parse_address
from ..transport.deadline import Deadline
from ..transport.mail import Mailer
from ..transport.slack import Slack
from ..transport.webhook import Webhook
from .config import AlertConfig, SlackAlertConfig, SmtpAlertConfig, WebhookAlertConfig
from .reports import Report

log = logging.getLogger(__name__)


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

    def send(self, report: Report, deadline: Deadline) -> None:
        headline, text = report.wording
        refused = self._mailer.send(report.id, self._to, f"[Holdback] {headline}", f"{text}\n\n{report.link}", deadline)
        if refused:
            log.error("the alert %r was refused for %s, and taken for the others", headline, ", ".join(refused))


class SlackDestination:
    def __init__(self, config: SlackAlertConfig) -> None:
        self._slack = Slack(config)
        self._channel = config.channel

    def send(self, report: Report, deadline: Deadline) -> None:
        self._slack.post(self._channel, ".\n".join(report.wording), deadline, link=report.link)


def open_destination(config: AlertConfig) -> WebhookDestination | MailDestination | SlackDestination:
    if isinstance(config, SmtpAlertConfig):
        return MailDestination(config)
    return SlackDestination(config) if isinstance(config, SlackAlertConfig) else WebhookDestination(config)
