"""The geometry of the withdrawals chart, in per cent of its width, so that its text keeps its size on a phone."""

from collections.abc import Sequence
from typing import NamedTuple

from ....agents.records.views.models import Bucket, Hold
from ....schemas.rule_outcomes import Counts

# Any count above 0 stays visible beside a million.
_MIN_PERCENT = 0.6


class Bar(NamedTuple):
    kind: str
    label: str
    records: int
    start: float
    width: float


class Gauge(NamedTuple):
    """Each bar begins where the one above it ends, so the last one's end is the total."""

    bars: list[Bar]
    limit: int
    limit_at: float
    description: str


class Column(NamedTuple):
    bucket: Bucket
    start: float
    height: float


def gauge(counts: Counts, hold: Hold | None = None) -> Gauge:
    parts = [("gone", "Withdrawn recently", counts.recent)]
    if hold is None:
        parts.append(("held" if counts.held else "since", "Waiting", counts.waiting))
    else:
        parts += [("held", "Counted by this hold", hold.still_waiting), ("since", "Arrived since", hold.arrived_since)]
    total = sum(count for _, _, count in parts)
    scale = 98 / max(total, counts.limit, 1)
    bars, before = [], 0
    for kind, label, count in parts:
        width = max(count * scale, _MIN_PERCENT) if count else 0
        bars.append(Bar(kind, label, count, round(before * scale, 2), round(width, 2)))
        before += count
    verdict = f"{total - counts.limit:,} over" if total > counts.limit else "within"
    description = f"{total:,} withdrawn or waiting, which is {verdict} the limit of {counts.limit:,}."
    return Gauge(bars, counts.limit, round(counts.limit * scale, 2), description)


def timeline(recent: Sequence[Bucket]) -> list[Column]:
    """When the recent withdrawals happened, which tells a slow leak from a burst. That takes two buckets."""
    if len(recent) < 2:
        return []
    first, tallest = recent[0].first_at, max(bucket.count for bucket in recent)
    length_s = (recent[-1].first_at - first).total_seconds() or 1
    return [
        Column(
            bucket,
            round(97 * (bucket.first_at - first).total_seconds() / length_s, 2),
            round(max(100 * bucket.count / tallest, 3), 2),
        )
        for bucket in recent
    ]
