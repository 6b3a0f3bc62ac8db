"""A limit that would have let the history's ordinary deletions pass, and no more than twice as many."""

import math
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median_low
from typing import Any

from ....schemas.settings import Settings
from ....schemas.times import to_ms
from .timeline import Gap

_HEADROOM = 2
_INCIDENT_SHARE = 0.25
_INCIDENT_TIMES_USUAL = 50
_WINDOWS_TO_KNOW_USUAL = 5


@dataclass(frozen=True)
class Suggestion:
    settings: dict[str, Any]
    peak: int
    """The most lasting deletions in any ordinary window."""
    incidents: int
    """Windows that were left out of `peak`, because they lost so much that a limit should hold them."""


def suggest(absences: Iterable[Gap], settings: Settings) -> Suggestion:
    window_ms = to_ms(settings.window)
    losses = (gap for gap in absences if not gap.ends_within_a_week(gap.from_ms))
    windows: list[list[Gap]] = []
    for loss in sorted(losses, key=lambda loss: (loss.from_ms, -loss.known)):
        if not windows or loss.from_ms >= windows[-1][0].from_ms + window_ms:
            windows.append([])
        windows[-1].append(loss)
    usual = median_low(map(len, windows)) if len(windows) >= _WINDOWS_TO_KNOW_USUAL else math.inf

    def known(window: list[Gap]) -> int:
        return max(window[0].known, settings.assume_known, len(window))

    ordinary = [
        window
        for window in windows
        if len(window) <= max(settings.min_count, min(_INCIDENT_SHARE * known(window), _INCIDENT_TIMES_USUAL * usual))
    ]
    times = [loss.from_ms for window in ordinary for loss in window]
    peak = max((bisect_left(times, at_ms + window_ms) - index for index, at_ms in enumerate(times)), default=0)
    suggested: dict[str, Any] = {"max_count": max(settings.min_count, _HEADROOM * peak, 1)}
    shares = (len(window) / known(window) for window in ordinary if _HEADROOM * len(window) > settings.min_count)
    if (share := _HEADROOM * max(shares, default=0)) > settings.max_fraction:
        suggested["max_fraction"] = min(math.ceil(round(100 * share, 6)) / 100, _HEADROOM * _INCIDENT_SHARE)
    return Suggestion(suggested, peak, len(windows) - len(ordinary))
