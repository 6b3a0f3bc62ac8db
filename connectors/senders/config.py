"""`[senders.CHANNEL]` in `holdback.toml`."""

from abc import abstractmethod
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

from pydantic import Field, field_validator

from ...schemas.fields import Name
from ..runtime.connector import Connector
from ..transport.config import ProviderSection, SlackSection, SmtpSection, WebhookSection

if TYPE_CHECKING:
    from .providers import Provider


class _SenderSection(ProviderSection):
    concurrency: int = Field(default=4, ge=1, le=64, strict=True)
    """How many messages one worker sends at once, and so how many grants it holds."""

    @field_validator("timeout")
    @classmethod
    def _within_grant(cls, value: timedelta) -> timedelta:
        if value > timedelta(seconds=50):
            raise ValueError("must be at most 50s, since a grant lasts 60s")
        return value

    def connector(self, channel: str) -> Connector:
        from .sender import Sender

        return Sender(channel, self.provider, concurrency=self.concurrency, timeout_s=self.timeout_s)

    @abstractmethod
    def provider(self) -> "Provider": ...


class WebhookSenderConfig(WebhookSection, _SenderSection):
    def provider(self) -> "Provider":
        from .providers import WebhookProvider

        return WebhookProvider(self)


class SmtpSenderConfig(SmtpSection, _SenderSection):
    def provider(self) -> "Provider":
        from .providers import MailProvider

        return MailProvider(self)


class SlackSenderConfig(SlackSection, _SenderSection):
    channel: Name | None = None
    """Where to post for a recipient who has no address. Without it, such a delivery fails."""

    def provider(self) -> "Provider":
        from .providers import SlackProvider

        return SlackProvider(self, self.channel)


SenderConfig = Annotated[WebhookSenderConfig | SmtpSenderConfig | SlackSenderConfig, Field(discriminator="kind")]
