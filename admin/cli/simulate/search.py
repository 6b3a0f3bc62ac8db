"""Finds the settings to recommend. Each is replayed first, and is taken only if it scores no worse."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median_low
from typing import Any

from ....schemas.settings import Settings, SettingsPatch
from ....schemas.times import to_ms, to_seconds
from .score import Result
from .script import Script

Values = dict[str, Any]

_TUNED = {"max_fraction", "min_count", "max_count", "window", "grace", "flap_grace"}
_HOUR_MS = 3_600_000
_FLAP_GRACE_MS = 174 * _HOUR_MS
"""A week and a quarter of a day, so that a record which is away for a week is back in time."""
_GRACE_IN_EXPORTS = 2.25
"""A grace of exactly two intervals races the third export, which might have brought the record back."""
_MAX_GUARDED_FIELDS = 256


@dataclass(frozen=True)
class Trial:
    settings: Values
    """What was changed, on top of the trials that were taken before it."""
    result: Result
    taken: bool


class Search:
    def __init__(self, script: Script, given: Settings, scored: Result, replay: Callable[[Values], Result]) -> None:
        """`replay` scores the given settings with some changed."""
        self.trials: list[Trial] = []
        self.changes: Values = {}
        self.best = scored
        self._script, self._given, self._replay = script, given, replay

    @property
    def settings(self) -> Settings:
        return Settings.model_validate(self._given.model_dump() | self.changes)

    def try_defaults(self) -> None:
        """Go back to them unless the given settings do as well, so that no recommendation is worse than they are."""
        given, defaults = self._given.model_dump(), SettingsPatch().model_dump(include=_TUNED)
        if changes := {name: value for name, value in defaults.items() if value != given[name]}:
            self._try(changes, lambda new, best: not (_is_as_good(best, new) or _errs_less(best, new)), "the defaults")

    def try_graces(self) -> None:
        """A longer grace delays every deletion, so it must earn its place."""
        times = self._script.listing_times
        if len(times) < 2:
            return
        interval_ms = max(to_ms(self._given.refresh), median_low(later - at_ms for at_ms, later in pairwise(times)))
        unit_ms = _HOUR_MS if interval_ms >= 4 * _HOUR_MS else 1000
        grace_ms = math.ceil(_GRACE_IN_EXPORTS * interval_ms / unit_ms) * unit_ms
        if grace_ms > self._grace_ms():
            flap_grace = self.settings.flap_grace
            too_short = flap_grace is not None and to_ms(flap_grace) < grace_ms
            self._try({"grace": to_seconds(grace_ms)} | ({"flap_grace": None} if too_short else {}), _is_better)
        if self.settings.flap_grace is None:
            self._try({"flap_grace": to_seconds(max(_FLAP_GRACE_MS, 2 * self._grace_ms()))}, _is_better)

    def try_guard_fields(self) -> None:
        """It adds holds by its nature, so it is judged by the values that it saves."""
        if not self._given.guard_fields and any(self._script.source.filled.values()):
            fields = sorted(set(self._wrongly_blanked()))
            self._try({"guard_fields": fields if 0 < len(fields) <= _MAX_GUARDED_FIELDS else ["*"]}, _errs_less)

    def try_limit(self, limit: Values) -> None:
        self._try(limit, _is_as_good)

    def _try(self, changes: Values, is_taken: Callable[[Result, Result], bool], name: str = "") -> None:
        result = replace(self._replay(self.changes | changes) if self._may_matter(changes) else self.best, name=name)
        self.trials.append(Trial(changes, result, taken := is_taken(result, self.best)))
        if taken:
            self.changes, self.best = self.changes | changes, result

    def _may_matter(self, changes: Values) -> bool:
        """What cannot change the score is not replayed."""
        timeline, grace_ms = self._script.source.timeline, self._grace_ms()
        if changes.keys() == {"guard_fields"}:
            return bool(timeline.blanked_fields)
        if changes.keys() == {"flap_grace"} and self._script.is_short:
            again = (gap for gaps in timeline.absences.by_key.values() for gap in gaps[1:])
            return any(gap.until_ms is None or gap.until_ms - gap.from_ms >= grace_ms for gap in again)
        return not changes.items() <= self.settings.model_dump().items()

    def _grace_ms(self) -> int:
        return to_ms(self.settings.grace or 2 * self.settings.refresh)

    def _wrongly_blanked(self) -> Iterator[str]:
        for (_, name), blanks in self._script.source.timeline.blanks.by_key.items():
            if any(blank.ends_within_a_week(blank.from_ms) for blank in blanks):
                yield name


def _is_as_good(one: Result, other: Result) -> bool:
    return one.returned <= other.returned and one.refilled <= other.refilled and one.holds <= other.holds


def _is_better(one: Result, other: Result) -> bool:
    return _is_as_good(one, other) and not _is_as_good(other, one)


def _errs_less(one: Result, other: Result) -> bool:
    mistakes, others = (one.returned, one.refilled), (other.returned, other.refilled)
    return one.returned <= other.returned and one.refilled <= other.refilled and mistakes != others
