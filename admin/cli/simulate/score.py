"""Counts the withdrawals, holds and delays of a guard or a replay."""

from array import array
from dataclasses import dataclass
from statistics import median_low
from typing import Final

from ....schemas.times import to_seconds

WEEK_MS: Final = 7 * 86_400_000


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


class Score:
    def __init__(self, name: str) -> None:
        self.holds = 0
        self._name = name
        self._returned = 0
        self._withdrawn_ms: dict[str, int] = {}
        self._delays_ms = array("q")

    def withdraw(self, record_id: str, gone_ms: int, at_ms: int) -> None:
        self._withdrawn_ms[record_id] = at_ms
        self._delays_ms.append(at_ms - gone_ms)

    def restore(self, record_id: str, at_ms: int) -> None:
        withdrawn_ms = self._withdrawn_ms.pop(record_id, None)
        self._returned += withdrawn_ms is not None and at_ms - withdrawn_ms <= WEEK_MS

    def result(self, held_at_end: int) -> Result:
        delays = self._delays_ms
        median_s, longest_s = (to_seconds(pick(delays)) if delays else None for pick in (median_low, max))
        return Result(self._name, len(delays), self._returned, self.holds, held_at_end, median_s, longest_s)
