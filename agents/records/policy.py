"""A rule's settings in the form that the decisions use, and the limit that follows from them."""

from fractions import Fraction
from functools import lru_cache
from typing import Any, Literal, Self

import msgspec

from ...schemas.settings import Settings
from ...schemas.times import to_ms, to_seconds

DURATIONS = ("window", "deletion_delay", "refresh", "grace", "flap_grace", "max_age", "retention")


class Policy(msgspec.Struct, omit_defaults=True, frozen=True):
    """These defaults are part of the state format: a stored rule omits each setting that has one of them."""

    delete_policy: Literal["propagate", "ignore"] = "propagate"
    max_fraction: float = 0.1
    min_count: int = 5
    max_count: int | None = 1000
    assume_known: int = 0
    window_ms: int = 86_400_000
    deletion_delay_ms: int = 60_000
    refresh_ms: int = 86_400_000
    grace_ms: int | None = None
    checks: bool = False
    reversible: bool = True
    retention_ms: int = 30 * 86_400_000
    natural_key: tuple[str, ...] = ()
    allow_moves: bool = False
    withdraw_rate: float | None = None
    guard_fields: tuple[str, ...] = ()
    mode: Literal["enforce", "observe"] = "enforce"
    flap_grace_ms: int | None = None
    max_age_ms: int | None = None

    @property
    def least_grace_ms(self) -> int:
        return self.grace_ms or 2 * self.refresh_ms

    def as_settings(self) -> dict[str, Any]:
        """As `rule.put` would write them."""
        values = msgspec.structs.asdict(self)
        for name in DURATIONS:
            duration_ms = values.pop(f"{name}_ms")
            values[name] = None if duration_ms is None else to_seconds(duration_ms)
        return values | {"natural_key": list(self.natural_key), "guard_fields": list(self.guard_fields)}

    def patched(self, changes: dict[str, Any]) -> Self:
        """Raises pydantic's `ValidationError` if the settings would then disagree."""
        values = dict(Settings.model_validate(self.as_settings() | changes))
        for name in DURATIONS:
            duration = values.pop(name)
            values[f"{name}_ms"] = None if duration is None else to_ms(duration)
        return msgspec.convert(values, type(self))

    def limit(self, records: int) -> int:
        """How many of a target's `records` may be withdrawn in one window."""
        base = max(self.assume_known, records)
        numerator, denominator = _ratio(self.max_fraction)
        limit = max(self.min_count, base * numerator // denominator)
        if self.max_count is not None:
            limit = min(limit, self.max_count)
        return min(limit, base - 1) if base > 1 else limit


@lru_cache(maxsize=1024)
def _ratio(fraction: float) -> tuple[int, int]:
    """The fraction as it was written: as doubles, 0.29 times 100 is under 29."""
    return Fraction(str(fraction)).as_integer_ratio()
