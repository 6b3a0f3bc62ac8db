"""Observing, and clear-outs that are announced."""

import pytest

from tests.support.records import Rig, ids


def test_observing_gives_the_finding_that_would_have_opened_a_hold(full, held_twin):
    full.put(mode="observe")
    full.delete(*ids(20))
    outcomes = full.wait()
    assert outcomes.types == ["alert"] + ["withdrawn"] * 20
    assert (outcomes[0]["kind"], outcomes[0]["finding"]) == ("would_hold", held_twin)
    assert {(each["stop_id"], each["approved_by"]) for each in outcomes[1:]} == {(None, None)}
    full.delete("020")
    assert full.wait().types == ["withdrawn"]


@pytest.fixture
def held_twin():
    rig = Rig()
    rig.change(*ids(100))
    rig.delete(*ids(20))
    return rig.wait().one("stop.opened")["finding"]


def test_observing_lets_a_spike_through_and_leaves_an_open_hold(listed):
    listed.put(mode="observe")
    outcomes = listed.wait("0s")
    for _ in range(3):
        outcomes += listed.listing(ids(70)) + listed.wait("24h")
    assert [each["kind"] for each in outcomes.of("alert")] == ["mark_spike", "would_hold"]
    assert len(outcomes.of("withdrawn")) == 30
    listed.put(mode="enforce")
    listed.delete(*ids(20))
    listed.wait()
    assert not (listed.put(mode="observe") + listed.wait()).of("withdrawn")


def test_enforcing_stops_what_observing_was_letting_through(full):
    full.put(mode="observe", withdraw_rate=1)
    full.delete(*ids(40))
    full.wait("65s")
    assert "release" not in full.states[-1]
    assert (full.put(mode="enforce") + full.wait()).one("stop.opened")["finding"]["waiting"] == 34


def test_switching_to_observe_states_what_it_lets_through(full):
    full.delete(*ids(40))
    assert full.command("rule.put", settings={"mode": "observe"}, at_most={"withdrawn": 39}).one("refused")


@pytest.fixture
def announced(full):
    full.command("expect", count=30, until=full.time("1h"), actor="planner", note="end of season")
    return full


def test_an_announced_clear_out_passes_on_top_of_the_limit(announced):
    announced.delete(*ids(30))
    assert {each["approved_by"] for each in announced.wait().of("withdrawn")} == {"planner"}
    announced.delete(*ids(30, 37))
    assert [each["approved_by"] for each in announced.wait().of("withdrawn")] == [None] * 7
    announced.delete("099")
    assert announced.wait().one("stop.opened")


def test_more_than_was_announced_is_held_and_its_release_uses_the_announcement_up(announced):
    announced.delete(*ids(41))
    finding = announced.wait().one("stop.opened")["finding"]
    assert (finding["threshold"], finding["expected"]) == (40, 30)
    announced.command("release", stop_id=1, count=41)
    announced.delete(*ids(41, 50))
    assert announced.wait().one("stop.opened")["finding"]["threshold"] == 5


@pytest.mark.parametrize("how", ["late", "called off"])
def test_it_shows_on_the_rule_until_it_ends(announced, how):
    announced.delete(*ids(5))
    announced.wait("62s")
    shown = announced.states[-1]["expectation"]
    assert (shown["count"], shown["left"], shown["actor"], shown["note"]) == (30, 25, "planner", "end of season")
    announced.wait("1h") if how == "late" else announced.command("expect", count=0)
    announced.delete(*ids(5, 20))
    assert announced.wait().one("stop.opened")
    assert "expectation" not in announced.states[-1]


@pytest.mark.parametrize(
    ("waiting", "count", "most", "answer", "gone"),
    [(35, 30, 34, "refused", 0), (35, 30, 35, "applied", 35), (41, 30, 0, "applied", 0), (10, 30, 0, "applied", 10)],
    ids=["more than was seen", "as was seen", "held even so", "within the limit anyway"],
)
def test_at_most_counts_the_waiting_deletions_that_it_saves_from_a_hold(full, waiting, count, most, answer, gone):
    full.delete(*ids(waiting))
    assert full.command("expect", count=count, until=full.time("1h"), at_most={"withdrawn": most}).types == [answer]
    assert len(full.wait().of("withdrawn")) == gone


def test_at_most_counts_the_waiting_deletions_that_an_earlier_announcement_would_not_have_outlasted(full):
    full.command("expect", count=50, until=full.time("30s"))
    full.delete(*ids(50))
    assert full.command("expect", count=50, until=full.time("1h"), at_most={"withdrawn": 0}).types == ["refused"]
    assert full.wait().of("withdrawn") == []


def test_it_covers_a_spike_and_raises_no_alert_of_a_slow_loss(listed):
    listed.command("expect", count=60, until=listed.time("4d"))
    outcomes = listed.wait("0s")
    for _ in range(3):
        outcomes += listed.listing(ids(40)) + listed.wait("24h")
    assert len(outcomes.of("withdrawn")) == 60
    assert [each["kind"] for each in outcomes.of("alert", "stop.opened")] == ["mark_spike"]


@pytest.mark.parametrize(
    ("until", "message"), [(None, "until: is required"), ("2020-01-01T00:00:00Z", "until: has passed")]
)
def test_it_needs_an_end_in_the_future(full, until, message):
    assert full.command("expect", count=1, until=until).one("refused")["message"] == message
