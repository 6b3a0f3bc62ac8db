"""The geometry of the charts, in per cent of their size, so that their text keeps its size on a phone."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from ....agents.records.growth import DAYS_KEPT
from ....agents.records.views.models import Bucket, DayView, Hold
from ....schemas.rule_states import Counts

# Any count above 0 stays visible beside a million.
_MIN_PERCENT = 0.6
_MIN_HEIGHT = 3


class ChartBar(NamedTuple):
    kind: str
    label: str
    records: int
    start: float
    width: float


class Gauge(NamedTuple):
    """Each bar begins where the one above it ends, so the last one's end is the total."""

    bars: list[ChartBar]
    limit: int
    limit_at: float
    description: str


class ChartColumn(NamedTuple):
    bucket: Bucket
    start: float
    height: float


class DayColumn(NamedTuple):
    day: DayView
    start: float
    size: float
    deletions: float


class Month(NamedTuple):
    first_at: datetime
    days: list[DayColumn]
    width: float
    most_records: int
    most_deletions: int
    most_before: int | None
    """The most deletions on a day before the hold's."""
    hold_start: float
    hold_height: float


def month(days: Sequence[DayView], opened_at: datetime, held: int) -> Month | None:
    """None if the hold is older than the days that are on record."""
    if not days or opened_at < days[0].at:
        return None
    first_at, step = days[-1].at - timedelta(days=DAYS_KEPT - 1), 100 / DAYS_KEPT
    records, deletions = max(day.size for day in days), max(held, *(day.deletions for day in days))

    def start(at: datetime) -> float:
        return round((at - first_at).days * step, 2)

    def height(count: int, most: int) -> float:
        return round(max(100 * count / most, _MIN_HEIGHT), 2) if count else 0

    columns = [
        DayColumn(day, start(day.at), height(day.size, records), height(day.deletions, deletions)) for day in days
    ]
    before = max((day.deletions for day in days if (opened_at - day.at).days >= 1), default=None)
    width = round(0.8 * step, 2)
    hold = round(start(opened_at) + width / 2, 2), height(held, deletions)
    return Month(first_at, columns, width, records, deletions, before, *hold)


def gauge(counts: Counts, hold: Hold | None = None) -> Gauge:
    """Blankings are left out, since each field has a limit of its own."""
    waiting = counts.waiting - counts.blankings
    parts = [("gone", "Withdrawn recently", counts.recent)]
    if hold is None:
        parts.append(("held" if counts.held else "since", "Waiting", waiting))
    else:
        counted = hold.still_waiting - hold.blankings
        parts += [("held", "Counted by this hold", counted), ("since", "Arrived since", waiting - counted)]
    total = sum(count for _, _, count in parts)
    scale = 98 / max(total, counts.limit, 1)
    bars, before = [], 0
    for kind, label, count in parts:
        width = max(count * scale, _MIN_PERCENT) if count else 0
        bars.append(ChartBar(kind, label, count, round(before * scale, 2), round(width, 2)))
        before += count
    verdict = f"{total - counts.limit:,} over" if total > counts.limit else "within"
    description = f"{total:,} withdrawn or waiting, which is {verdict} the limit of {counts.limit:,}."
    return Gauge(bars, counts.limit, round(counts.limit * scale, 2), description)


def timeline(recent: Sequence[Bucket]) -> list[ChartColumn]:
    """When the recent withdrawals happened, which tells a slow leak from a burst. That takes two buckets."""
    if len(recent) < 2:
        return []
    first, tallest = recent[0].first_at, max(bucket.count for bucket in recent)
    length_s = (recent[-1].first_at - first).total_seconds() or 1
    return [
        ChartColumn(
            bucket,
            round(97 * (bucket.first_at - first).total_seconds() / length_s, 2),
            round(max(100 * bucket.count / tallest, _MIN_HEIGHT), 2),
        )
        for bucket in recent
    ]
