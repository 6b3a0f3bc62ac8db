import pytest

from tests.support.records import ids

DAY_S = 86_400


def warnings(rig):
    rig.wait("1s")
    return [each["kind"] for each in rig.states[-1].get("warnings", ())]


def test_an_export_is_old_after_three_refreshes_which_raises_no_alert(rig):
    rig.listing(ids(3))
    assert (rig.wait("71h"), warnings(rig)) == ([], [])
    assert (rig.wait("1h"), warnings(rig)) == ([], ["export_old"])
    rig.listing(ids(3))
    assert warnings(rig) == []


def test_max_age_alerts_once_without_any_listing_and_again_after_a_fresh_one(rig):
    rig.put(max_age="2d")
    alert = rig.wait("30d").one("alert")
    assert (alert["kind"], alert["count"], alert["limit"], alert["sample"]) == ("export_stale", *[2 * DAY_S] * 2, [])
    made = rig.ago("1d")
    assert rig.listing(ids(3), as_of=made).of("alert") == []
    assert (rig.wait("23h"), warnings(rig)) == ([], [])
    assert rig.wait("9d").one("alert")["sample"] == [made]
    assert warnings(rig) == ["export_stale"]


def test_an_export_that_is_too_old_on_arrival_is_alerted_at_once_and_still_applied(rig):
    rig.put(max_age="2d")
    outcomes = rig.listing(ids(3), as_of=rig.ago("40d"))
    assert (outcomes.one("alert")["count"], outcomes.ids("created")) == (40 * DAY_S, ids(3))


@pytest.mark.parametrize("states_now", [False, True])
def test_reading_one_export_again_does_not_make_it_younger_even_after_a_failed_read(rig, states_now):
    rig.put(max_age="60h")
    alerts = []
    for _ in range(3):
        alerts += rig.listing(ids(3), watermark="same", **({"as_of": rig.time()} if states_now else {})).of("alert")
        alerts += (rig.listing([], complete=False) + rig.wait("24h")).of("alert")
    assert [alert["count"] for alert in alerts] == [60 * 3600]


def test_an_adoption_is_no_export(rig):
    rig.listing(ids(3), adopt=True, as_of="1970-01-01T00:00:01Z")
    assert warnings(rig) == []


def test_setting_and_lifting_max_age_apply_to_the_export_that_is_there(listed):
    assert (listed.put(max_age="12h") + listed.wait()).one("alert")["kind"] == "export_stale"
    listed.put(max_age=None)
    assert warnings(listed) == []
    assert listed.put(max_age=0).one("refused")["message"] == "settings.max_age: must be longer than 0"
