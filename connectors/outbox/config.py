"""`[outbox]` in `holdback.toml`."""

import re
from datetime import timedelta

from pydantic import Field, SecretStr, field_validator

from ...client.outbox import DEFAULT_TABLE
from ...schemas.fields import Duration
from ..config import PlacedSection, Secret


class OutboxConfig(PlacedSection):
    """A table in PostgreSQL or SQLite from which producers' events are published."""

    url: Secret
    """`postgresql://…` or `sqlite:///…`."""
    table: str = Field(default=DEFAULT_TABLE, min_length=1)
    """Its name, or `schema.name`."""
    interval: Duration = timedelta(milliseconds=200)
    """How long the relay waits when it finds nothing to publish."""
    max_wait: Duration = timedelta(minutes=15)
    """How long notifications that are due wait while the outbox cannot be read. With 0 they never wait for it."""

    @field_validator("url")
    @classmethod
    def _names_a_known_database(cls, url: SecretStr) -> SecretStr:
        if not re.match(r"(postgres|postgresql|sqlite)(\+\w+)?://", url.get_secret_value()):
            raise ValueError("must look like postgresql://user@host/db or sqlite:///file.db")
        return url

    @field_validator("interval")
    @classmethod
    def _leaves_the_database_some_rest(cls, interval: timedelta) -> timedelta:
        if interval < timedelta(milliseconds=10):
            raise ValueError("must be at least 10ms")
        return interval
