"""`[alerts.NAME]` in `holdback.toml`."""

from datetime import timedelta
from typing import Annotated

from pydantic import Field, field_validator

from ...schemas.fields import Duration, Name
from ..config import ONE_OR_MANY
from ..transport.config import MailAddress, ProviderSection, SlackSection, SmtpSection, WebhookSection


class _AlertSection(ProviderSection):
    rules: list[Name] | None = Field(default=None, min_length=1)
    """Only these rules. By default, all."""
    remind_every: Duration = timedelta(hours=4)
    """How often to say that a stop is still open. 0 for never."""

    @field_validator("remind_every")
    @classmethod
    def _not_a_flood(cls, value: timedelta) -> timedelta:
        if timedelta(0) < value < timedelta(seconds=1):
            raise ValueError("must be at least 1s, or 0 for no reminders")
        return value


class WebhookAlertConfig(WebhookSection, _AlertSection):
    pass


class SmtpAlertConfig(SmtpSection, _AlertSection):
    to: Annotated[list[MailAddress], ONE_OR_MANY] = Field(min_length=1, max_length=100)
    """One address, or several."""


class SlackAlertConfig(SlackSection, _AlertSection):
    channel: Name
    """A channel or a user id."""


AlertConfig = Annotated[WebhookAlertConfig | SmtpAlertConfig | SlackAlertConfig, Field(discriminator="kind")]
