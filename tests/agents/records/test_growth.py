import pytest

from holdback.schemas.topics import Side
from tests.support.records import Rig, ids


def junk(count, prefix="junk"):
    return [f"{prefix}{number}" for number in range(count)]


@pytest.fixture
def burst(full):
    """100 records that had stood for an hour, and 400 newcomers, which raise the rule's limit to 50."""
    full.wait("1h")
    full.change(*junk(400))
    return full


def test_newcomers_do_not_raise_the_limit_for_the_records_before_them(burst):
    burst.delete(*ids(11))
    outcomes = burst.wait()
    finding = outcomes.one("stop.opened")["finding"]
    assert not outcomes.of("withdrawn")
    assert (finding["waiting"], finding["known"], finding["limit"], finding["threshold"]) == (11, 500, 10, 10)
    assert finding["part"] == {"field": None, "burst_at": burst.ago("60s"), "waiting": 11, "known": 100}


def test_newcomers_have_the_whole_limit_and_the_others_their_own(burst):
    burst.delete(*ids(10), *junk(40))
    assert len(burst.wait("61s").of("withdrawn")) == 50
    assert burst.states[-1]["bursts"] == [{"at": burst.ago("61s"), "known": 90, "limit": 10, "threshold": 0}]


def test_the_older_records_limit_is_spent_over_the_window_and_then_follows_their_number(burst):
    burst.delete(*ids(10))
    burst.wait("25h")
    burst.delete(*ids(10, 19))
    assert len(burst.wait().of("withdrawn")) == 9
    burst.delete("019")
    assert burst.wait().one("stop.opened")["finding"]["recent"] == 9


@pytest.mark.parametrize("delay", [0, 60])
def test_junk_that_comes_between_the_deletions_raises_nothing(full, delay):
    full.put(deletion_delay=delay, max_fraction=0.1)
    full.wait("1h")
    full.change(*junk(100))
    outcomes = full.wait("0s")
    for number in range(30):
        outcomes += full.delete(f"{number:03}") + full.change(*junk(10, f"more{number}-"))
    assert len((outcomes + full.wait()).of("withdrawn")) == (0 if delay else 10)


def test_junk_that_a_manual_stop_deferred_is_a_burst_at_the_resume(full):
    full.wait("1h")
    full.command("stop")
    full.change(*junk(400))
    full.wait("3d")
    full.delete(*ids(40))
    assert full.command("resume", stop_id=1).one("stop.opened")["finding"]["part"]["known"] == 100


def test_junk_in_listings_over_several_days_is_held(listed):
    outcomes = listed.listing(ids(100) + junk(900))
    for _ in range(4):
        outcomes += listed.wait("24h") + listed.listing(junk(900))
    assert not outcomes.of("withdrawn")
    assert outcomes.one("stop.opened")["finding"]["part"]["waiting"] == 100


def test_a_first_load_is_no_burst_however_slow(rig):
    rig.put(max_count=None)
    rig.wait("2d")
    for half_hour in range(12):
        rig.change(*junk(20, f"{half_hour}-"))
        rig.wait("30m")
    rig.delete(*junk(20, "0-"))
    assert len(rig.wait().of("withdrawn")) == 20


def test_growth_over_more_than_a_window_is_no_burst(full):
    for day in range(3):
        full.wait("25h")
        full.change(*junk(60, f"{day}-"))
    full.delete(*ids(28))
    assert len(full.wait().of("withdrawn")) == 28


def test_each_doubling_protects_what_had_stood_before_it(rig):
    rig.change("trial")
    rig.wait("2h")
    rig.change(*ids(100))
    rig.wait("2h")
    rig.change(*junk(400))
    rig.delete(*ids(11))
    assert rig.wait().one("stop.opened")["finding"]["part"]["known"] == 101


def test_a_release_ends_the_burst_and_keeping_does_not(burst):
    burst.delete(*ids(11))
    burst.wait()
    burst.command("keep", stop_id=1)
    burst.delete(*ids(11))
    burst.wait()
    assert len(burst.command("release", stop_id=2, count=11).of("withdrawn")) == 11
    burst.delete(*ids(11, 50))
    assert len(burst.wait().of("withdrawn")) == 39


def test_the_burst_ends_with_retention(burst):
    burst.wait("30d")
    burst.delete(*ids(50))
    assert len(burst.wait().of("withdrawn")) == 50


def drip(rig, days, per_day, first=0):
    alerts = []
    for day in range(days):
        rig.delete(*ids(first + day * per_day, first + (day + 1) * per_day))
        alerts += [(day, alert["kind"], alert["count"], alert["limit"]) for alert in rig.wait("25h").of("alert")]
    return alerts


def test_a_slow_loss_is_alerted_at_each_halving(full):
    assert drip(full, 20, 4) == [(12, "target_shrunk", 48, 100), (18, "target_shrunk", 24, 48)]


def test_a_peak_is_forgotten_after_30_days(full):
    assert not drip(full, 60, 1)


def test_what_was_released_is_no_slow_loss(full):
    full.delete(*ids(45))
    full.wait()
    assert not full.command("release", stop_id=1, count=45).of("alert")
    assert drip(full, 7, 4, first=45) == [(6, "target_shrunk", 27, 55)]


def test_a_target_that_min_count_covers_is_not_alerted():
    rig = Rig()
    rig.change(*ids(8))
    assert not drip(rig, 1, 5)


def test_each_day_keeps_its_size_and_deletions_for_30_days(full):
    drip(full, 40, 1)
    days = [day for _, day in full.tables().days.scan("r")]
    assert 29 <= len(days) <= 32
    assert [(day.deletions, day.withdrawn) for day in days[-3:]] == [(1, 1)] * 3
    assert days[0].size - days[-1].size == sum(day.withdrawn for day in days[1:])


@pytest.mark.parametrize("again", ["change", "restore"])
def test_junk_that_was_cleared_out_and_comes_again_is_a_burst_again(burst, again):
    burst.delete(*junk(400))
    burst.wait()
    burst.command("release", stop_id=1, count=400)
    burst.wait("2d")
    burst.change(*junk(400)) if again == "change" else burst.command("restore", stop_id=1)
    burst.delete(*ids(11))
    assert burst.wait().one("stop.opened")["finding"]["part"]["known"] == 100


def test_an_older_record_that_leaves_and_returns_keeps_its_protection(burst):
    burst.delete(*ids(10))
    burst.wait("25h")
    burst.change(*ids(10))
    burst.delete(*ids(11))
    assert burst.wait().one("stop.opened")["finding"]["part"]["waiting"] == 11


def test_a_rule_from_before_sizes_were_kept_is_taken_to_have_stood(full):
    full.wait("1m")
    full.twin, tables = None, full.tables()
    tables.rules.edit(("r",), None).steady = None
    full.log.stores[Side.RECORDS].write(tables.txn.drain())
    full.log.restart()
    full.change(*junk(400))
    full.delete(*ids(11))
    assert full.wait().one("stop.opened")["finding"]["part"]["known"] == 100
