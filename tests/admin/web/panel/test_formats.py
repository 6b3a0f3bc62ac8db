from datetime import UTC, datetime, timedelta, timezone

import pytest

from holdback.admin.web.panel import chart, formats
from holdback.agents.records.views.models import Bucket
from holdback.connectors.text import span
from holdback.schemas.rule_states import Counts


def counts(**given):
    return Counts(**dict.fromkeys(Counts.model_fields, 0) | given)


@pytest.mark.parametrize(
    ("seconds", "words"),
    [(0.2, "under a second"), (60, "1 minute"), (90, "90 seconds"), (86_400, "24 hours"), (1e8, "1,157 days")],
)
def test_a_span_is_in_the_largest_unit_that_says_enough(seconds, words):
    assert span(timedelta(seconds=seconds)) == words


def test_times_are_relative_either_way_and_exact_in_utc():
    now, gap = datetime.now(UTC), timedelta(hours=5, minutes=30)
    assert [formats.relative(now - gap), formats.relative(now + gap)] == ["5 hours ago", "in 5 hours"]
    assert formats.exact(datetime(2026, 3, 1, 2, 0, tzinfo=timezone(gap))) == "28 Feb 2026, 20:30:00 UTC"


def test_the_limit_is_drawn_to_the_scale_of_the_bars():
    gauge = chart.gauge(counts(recent=100, waiting=300, limit=200))
    recent, waiting = gauge.bars
    assert (recent.start, waiting.start) == (0, recent.width)
    assert gauge.limit_at == 2 * recent.width == (waiting.start + waiting.width) / 2
    assert gauge.description == "400 withdrawn or waiting, which is 200 over the limit of 200."


@pytest.mark.parametrize(("recent", "waiting", "limit"), [(0, 0, 0), (1, 10**6, 5), (10**6, 1, 5), (1, 1, 10**6)])
def test_every_bar_is_inside_the_chart_and_visible_unless_it_is_zero(recent, waiting, limit):
    for bar in chart.gauge(counts(recent=recent, waiting=waiting, limit=limit)).bars:
        assert bar.start + bar.width <= 100 and (bar.width >= 0.5) == (bar.records > 0)


def test_the_timeline_spaces_withdrawals_by_when_they_happened():
    times = [datetime(2026, 1, 1, hour, tzinfo=UTC) for hour in (0, 1, 4)]
    buckets = [Bucket(first_at=at, last_at=at, count=count) for at, count in zip(times, (10, 40, 20), strict=True)]
    assert [column[1:] for column in chart.timeline(buckets)] == [(0, 25), (24.25, 100), (97, 50)]
    assert chart.timeline(buckets[:1]) == []
