import pytest

from tests.support.records import Rig, ids

ALL = ids(20)


@pytest.fixture
def rig():
    rig = Rig(flap_grace="174h")
    rig.listing(ALL)
    yield rig
    rig.audit()


def away(rig, days, export=ALL[1:]):
    for _ in range(days):
        rig.listing(export)
        rig.wait("24h")


@pytest.mark.parametrize(("days_away", "status"), [(1, "delivered"), (2, "pending"), (3, "withdrawn")])
def test_a_record_that_came_back_gets_the_longer_grace_however_far_it_had_gone(rig, days_away, status):
    away(rig, days_away)
    assert rig.status("000") == status
    rig.listing(ALL)
    away(rig, 7)
    assert (rig.wait("6h"), rig.wait().ids("withdrawn")) == ([], ["000"])


def test_a_first_absence_gets_the_ordinary_grace(rig):
    away(rig, 3)
    assert rig.status("000") == "withdrawn"


@pytest.mark.parametrize(("since", "status"), [("30d", "delivered"), ("721h", "withdrawn")])
def test_a_return_is_remembered_for_thirty_days(rig, since, status):
    away(rig, 1)
    rig.listing(ALL)
    rig.wait(since)
    away(rig, 3)
    assert rig.status("000") == status


@pytest.mark.parametrize("days_away", [1, 3])
def test_a_return_from_a_spike_does_not_count(rig, days_away):
    away(rig, days_away, ALL[10:])
    away(rig, 2, ALL)
    away(rig, 3)
    assert rig.status("000") == "withdrawn"


def test_a_change_of_the_setting_applies_to_standing_marks(rig):
    away(rig, 1)
    rig.listing(ALL)
    away(rig, 3)
    assert (rig.put(flap_grace=None) + rig.wait()).ids("withdrawn") == ["000"]
    assert "must be at least the grace, so 2d" in rig.put(flap_grace="47h").one("refused")["message"]
