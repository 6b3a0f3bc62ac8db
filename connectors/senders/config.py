"""`[senders.CHANNEL]` in `holdback.toml`."""

from datetime import timedelta
from typing import Annotated

from pydantic import Field, field_validator

from ...schemas.fields import Name
from ..transport.config import ProviderSection, SlackSection, SmtpSection, WebhookSection


class _SenderSection(ProviderSection):
    concurrency: int = Field(default=4, ge=1, le=64, strict=True)
    """How many messages one worker sends at once, and so how many grants it holds."""

    @field_validator("timeout")
    @classmethod
    def _within_grant(cls, value: timedelta) -> timedelta:
        if value > timedelta(seconds=50):
            raise ValueError("must be at most 50s, since a grant lasts 60s")
        return value


class WebhookSenderConfig(WebhookSection, _SenderSection):
    pass


class SmtpSenderConfig(SmtpSection, _SenderSection):
    pass


class SlackSenderConfig(SlackSection, _SenderSection):
    channel: Name | None = None
    """Where to post for a recipient who has no address. Without it, such a delivery fails."""


SenderConfig = Annotated[WebhookSenderConfig | SmtpSenderConfig | SlackSenderConfig, Field(discriminator="kind")]
