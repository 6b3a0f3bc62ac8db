"""A partition whose clock has jumped a year ahead."""

import pytest

from holdback.agents.records.state import RecordTables
from holdback.schemas.topics import Topic
from holdback.tables.table import Transaction
from tests.streams.test_task import Partition
from tests.support.records import ids

NOW, YEAR = 1_800_000_000, 365 * 86_400


@pytest.fixture
def jumped():
    """The rules r and other each have 100 records, and three deletions that came after the jump."""
    partition = Partition()
    for rule in ("r", "other"):
        for id in ids(100):
            partition.append(Topic.RECORDS, NOW, {"type": "change", "rule": rule, "id": id})
    partition.events(NOW + YEAR, "tick")
    for rule in ("r", "other"):
        for id in ids(3):
            partition.append(Topic.RECORDS, NOW + 10, {"type": "deletion", "rule": rule, "id": id})
    partition.events(NOW + 1000, "tick")
    assert not partition.run().of("withdrawn")
    return partition


def test_every_rule_is_alerted_once_at_the_true_time(jumped):
    jumped.append(Topic.RECORDS, NOW + 1000, jumped.task.wanted_tick((NOW + 1000) * 1000, real_time=True))
    assert [(each["rule"], each["kind"], each["count"], each["at"]) for each in jumped.run()] == [
        (rule, "clock_ahead", YEAR - 1000, "2027-01-15T08:16:40Z") for rule in ("other", "r")
    ]
    assert jumped.task.wanted_tick((NOW + 1001) * 1000, real_time=True) is None


def test_a_worker_whose_own_clock_is_behind_alerts_nobody(jumped):
    jumped.append(Topic.RECORDS, NOW + YEAR, jumped.task.wanted_tick(NOW * 1000, real_time=True))
    assert jumped.run() == []


def test_after_a_reset_every_wait_begins_again_through_crashes(jumped):
    jumped.command(NOW + 2000, "reset_clock")
    jumped.tick(NOW + 2000)
    assert jumped.commit().types == ["applied"]
    while jumped.task.busy:
        events = jumped.task.events
        jumped.restart()
        jumped.task.events = events
        jumped.commit()
    jumped.events(NOW + 2059, "tick")
    assert jumped.run() == []
    jumped.events(NOW + 2060, "tick")
    assert sorted((each["rule"], each["id"]) for each in jumped.run().of("withdrawn")) == [
        (rule, id) for rule in ("other", "r") for id in ids(3)
    ]
    tables = RecordTables(Transaction(jumped.store))
    assert max(row.event_ms for _, row in tables.rows.scan()) == (NOW + 2000) * 1000
    jumped.events(NOW + 2060 + 30 * 86_400, "tick")
    assert len(jumped.run().of("purged")) == 6


def test_a_clock_that_is_right_is_not_reset(jumped):
    jumped.command(NOW + YEAR - 3599, "reset_clock")
    jumped.tick(NOW + YEAR)
    assert jumped.run().one("refused")["reason"] == "clock_is_right"
