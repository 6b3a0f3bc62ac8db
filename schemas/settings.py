"""A rule's settings."""

from datetime import timedelta
from typing import Literal, Self

from pydantic import Field, model_validator

from .fields import ClosedModel, Count, Duration, Name
from .times import format_duration, to_ms


class SettingsPatch(ClosedModel):
    """Some of a rule's settings. Those that it does not name stay as they are."""

    mode: Literal["enforce", "observe"] = "enforce"
    """With `observe`, no hold opens: the alert `would_hold` is raised instead, and the deletions go."""
    delete_policy: Literal["propagate", "ignore"] = "propagate"
    """With `ignore`, no deletion reaches the target and nothing is marked."""
    max_fraction: float = Field(default=0.1, ge=0, le=1)
    """The share of the target that may be withdrawn in one window."""
    min_count: Count = 5
    """The limit is at least this, however small the target."""
    max_count: Count | None = 1000
    """The limit is at most this. Null lifts the cap."""
    assume_known: Count = 0
    """The least that the target is taken to hold."""
    window: Duration = timedelta(hours=24)
    """How long a withdrawal counts against the limit."""
    deletion_delay: Duration = timedelta(seconds=60)
    """How long every deletion waits before it may go."""
    refresh: Duration = timedelta(hours=24)
    """How often the source regenerates its listing."""
    grace: Duration | None = None
    """The least time from a mark to its deletion. Twice `refresh` by default, and never less."""
    flap_grace: Duration | None = None
    """A longer grace, for a record that went missing and came back within the last 30 days."""
    max_age: Duration | None = None
    """Alert when the newest accepted export is older than this, or when none has come for so long."""
    checks: bool = False
    """Ask the source about each marked record before deleting it."""
    reversible: bool = True
    """False if the target cannot undo a withdrawal: a mark then needs a second listing and an `absent` check."""
    retention: Duration = timedelta(days=30)
    """How long a withdrawn record stays restorable."""
    natural_key: list[Name] = Field(default=[], max_length=32)
    """The data fields that identify one real thing under two ids."""
    allow_moves: bool = False
    """Let a deletion flagged `move` pass the breaker uncounted."""
    withdraw_rate: float | None = Field(default=None, ge=0.001, le=100_000)
    """The most records to withdraw in a second. By default they are not paced."""
    guard_fields: list[Name] = Field(default=[], max_length=256)
    """The data fields whose blanking must pass the breaker, or `["*"]` for all."""


class Settings(SettingsPatch):
    """All of a rule's settings, which must agree with each other."""

    @model_validator(mode="after")
    def _agree(self) -> Self:
        for name in ("window", "refresh", "max_age"):
            if getattr(self, name) == timedelta():
                raise ValueError(f"{name}: must be longer than 0")
        if self.grace is not None and self.grace < 2 * self.refresh:
            raise ValueError(f"grace: must be at least twice refresh, so {format_duration(2 * to_ms(self.refresh))}")
        if self.flap_grace is not None and self.flap_grace < (grace := self.grace or 2 * self.refresh):
            raise ValueError(f"flap_grace: must be at least the grace, so {format_duration(to_ms(grace))}")
        if not self.reversible and not self.checks:
            raise ValueError("reversible: false requires checks = true")
        return self
