"""Counts what a guard or a replay let through, and how much of it was a mistake."""

from array import array
from dataclasses import dataclass
from statistics import median_low

from ....schemas.times import to_seconds
from .timeline import Gap


@dataclass(frozen=True)
class Result:
    name: str
    withdrawn: int
    returned: int
    """Withdrawals of a record that was back in the source within a week."""
    holds: int
    held_at_end: int
    median_delay_s: float | None
    """From when the source first lacked or deleted a record to its withdrawal."""
    longest_delay_s: float | None
    blanked: int
    refilled: int
    """Values blanked in the target that were back in the source within a week."""


class Score:
    def __init__(self, name: str) -> None:
        self.holds = 0
        self._name = name
        self._returned = 0
        self._delays_ms = array("q")
        self._blanked: dict[Gap, bool] = {}

    def withdraw(self, absence: Gap, at_ms: int) -> None:
        self._delays_ms.append(at_ms - absence.from_ms)
        self._returned += absence.ends_within_a_week(at_ms)

    def blank(self, blank: Gap, at_ms: int) -> None:
        """Later updates that leave the value blank count for nothing."""
        self._blanked.setdefault(blank, blank.ends_within_a_week(at_ms))

    def result(self, held_at_end: int) -> Result:
        delays, blanked = self._delays_ms, self._blanked
        median_s, longest_s = (to_seconds(pick(delays)) if delays else None for pick in (median_low, max))
        values = (len(blanked), sum(blanked.values()))
        return Result(self._name, len(delays), self._returned, self.holds, held_at_end, median_s, longest_s, *values)


def would_release(held: list[Gap], at_ms: int) -> bool:
    """A person who looks into a hold finds out whether it is right on the whole, and not each mistake in it."""
    return 2 * sum(gap.ends_within_a_week(at_ms) for gap in held) < len(held)
