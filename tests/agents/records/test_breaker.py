import pytest

from holdback.agents.records.policy import Policy
from holdback.schemas.settings import Settings
from tests.support.records import ids


@pytest.mark.parametrize(
    ("settings", "records", "limit"),
    [
        ({}, 0, 5),
        ({}, 1, 5),
        ({}, 2, 1),
        ({}, 5, 4),
        ({}, 59, 5),
        ({}, 60, 6),
        ({}, 50_000, 1000),
        ({"max_count": None}, 50_000, 5000),
        ({"max_count": 2}, 100, 2),
        ({"assume_known": 300}, 3, 30),
        ({"max_fraction": 1}, 100, 99),
        ({"max_fraction": 0.29}, 100, 29),
        ({"max_fraction": 0, "min_count": 0}, 100, 0),
    ],
)
def test_the_limit(settings, records, limit):
    assert Policy().patched(settings).limit(records) == limit


def test_the_stored_defaults_are_the_documented_ones():
    assert Policy().as_settings() == Settings().model_dump()


def test_deletions_up_to_the_limit_go_out_oldest_first(full):
    order = ids(10)[::-1]
    full.delete(*order)
    assert full.wait().ids("withdrawn") == order


def test_a_burst_within_the_delay_loses_nothing(full):
    full.delete(*ids(5))
    full.wait("59s")
    full.delete(*ids(5, 30))
    outcomes = full.wait("1s")
    assert outcomes.types == ["stop.opened"] + ["held"] * 30
    opened = outcomes[0]
    assert (opened["stop_id"], opened["kind"], opened["state"]) == (1, "breaker", "withdrawals_held")
    assert opened["finding"] == {
        "waiting": 30,
        "known": 100,
        "threshold": 10,
        "limit": 10,
        "recent": 0,
        "allowance": 0,
        "causes": {"deletion": 30},
        "sample": ids(20),
        "spiked": 0,
    }


def test_a_slow_leak_loses_no_more_than_the_limit(full):
    outcomes = sum((full.delete(record_id) + full.wait("10m") for record_id in ids(30)), full.wait())
    assert outcomes.ids("withdrawn") == ids(10)
    assert outcomes.ids("held") == ids(10, 30)
    finding = outcomes.one("stop.opened")["finding"]
    assert (finding["waiting"], finding["known"], finding["recent"], finding["threshold"]) == (1, 90, 10, 0)


@pytest.mark.parametrize(("pause", "result"), [("86339s", "held"), ("86340s", "withdrawn")])
def test_a_withdrawal_counts_for_one_window(full, pause, result):
    full.delete(*ids(10))
    full.wait()
    full.wait(pause)
    full.delete("050")
    assert full.wait().ids(result) == ["050"]


def test_a_deletion_that_was_called_off_runs_no_step(full):
    full.delete("099")
    full.wait("30s")
    full.change("099")
    full.delete(*ids(20))
    assert full.wait("59s") == []
    assert full.wait("1s").types[0] == "stop.opened"


def test_with_no_delay_a_deletion_goes_at_once(full):
    full.put(deletion_delay=0)
    assert full.delete(*ids(12)).types == ["withdrawn"] * 10 + ["stop.opened", "held", "held"]


@pytest.mark.parametrize(("delay", "at"), [("10m", "00:10:00"), ("40s", "00:00:40"), ("1s", "00:00:30")])
def test_a_new_delay_applies_to_what_is_waiting(full, delay, at):
    full.delete("000")
    full.wait("30s")
    assert (full.put(deletion_delay=delay) + full.wait("1h")).one("withdrawn")["at"] == f"2026-01-01T{at}Z"


def test_a_hold_delays_no_create_or_update(held):
    assert (held.change("new") + held.change("050", data={})).types == ["created", "updated"]
    assert held.change("000", data={}).types == ["kept", "updated"]


def test_under_a_hold_a_later_deletion_is_held_when_it_is_due(held):
    held.delete("050")
    assert held.status("050") == "pending"
    assert held.wait().one("held")["stop_id"] == 1
    assert held.status("050") == "held"


def test_neither_time_nor_a_new_limit_ends_a_hold(held):
    assert held.put(max_fraction=1).types == ["applied"]
    assert held.wait("400d") == []
    assert held.states[-1]["state"] == "withdrawals_held"


class TestRelease:
    @pytest.mark.parametrize(
        ("fields", "reason"),
        [({"stop_id": 2, "count": 20}, "stale_stop"), ({"stop_id": 1, "count": 19}, "count_mismatch")],
    )
    def test_must_name_the_hold_and_its_count(self, held, fields, reason):
        held.change("000")
        assert [outcome["reason"] for outcome in held.command("release", **fields)] == [reason]

    def test_withdraws_what_the_finding_counted(self, held):
        held.change("000")
        outcomes = held.command("release", stop_id=1, count=20, note="closing a shop")
        assert outcomes.types[:2] == ["applied", "stop.ended"]
        assert (outcomes[1]["reason"], outcomes[1]["actor"], outcomes[1]["state"]) == ("released", "support", "active")
        assert [(o["id"], o["stop_id"]) for o in outcomes[2:]] == [(record_id, 1) for record_id in ids(1, 20)]
        assert held.command("release", stop_id=1, count=20).one("refused")["reason"] == "stale_stop"

    def test_later_deletions_count_against_a_fresh_limit(self, full):
        full.delete(*ids(90, 100))
        full.wait()
        full.delete(*ids(20))
        full.wait()
        full.delete(*ids(20, 29))
        full.wait()
        withdrawn = full.command("release", stop_id=1, count=20).of("withdrawn")
        assert [outcome["stop_id"] for outcome in withdrawn] == [1] * 20 + [None] * 9
        full.delete("050")
        assert full.wait().one("stop.opened")["finding"]["recent"] == 9

    def test_too_many_later_deletions_trip_again_and_end_the_release(self, held):
        held.delete(*ids(20, 31))
        outcomes = held.command("release", stop_id=1, count=20)
        finding = outcomes.one("stop.opened")["finding"]
        assert (finding["waiting"], finding["allowance"], finding["threshold"]) == (31, 20, 30)
        assert outcomes.ids("held", "withdrawn") == ids(20, 31)
        assert held.command("discard", stop_id=2).one("stop.opened")["finding"]["allowance"] == 0

    def test_does_not_cover_a_record_that_came_back_and_was_deleted_again(self, held):
        held.change(*ids(15))
        held.delete(*ids(15))
        assert held.command("release", stop_id=1, count=20).one("stop.opened")["finding"]["allowance"] == 5

    def test_a_later_deletion_still_waits_out_its_delay(self, held):
        held.delete("050")
        assert held.command("release", stop_id=1, count=20).ids("withdrawn") == ids(20)
        assert held.wait().one("withdrawn")["stop_id"] is None

    def test_stays_in_force_across_a_manual_stop(self, held):
        held.command("stop")
        assert held.command("release", stop_id=1, count=20).one("stop.ended")["state"] == "stopped"
        assert held.wait("3d") == []
        assert held.command("resume", stop_id=2).ids("withdrawn") == ids(20)

    def test_of_chosen_records_leaves_the_hold(self, held):
        outcomes = held.command("release", stop_id=1, count=2, ids=["003", "004"])
        assert [(o["type"], o["stop_id"]) for o in outcomes[1:]] == [("withdrawn", 1)] * 2
        assert len(held.command("release", stop_id=1, count=20).of("withdrawn")) == 18

    @pytest.mark.parametrize(
        ("chosen", "count"), [(["003"], 2), (["003", "003"], 2), (["003", "050"], 2), (["051"], 1), (["none"], 1)]
    )
    def test_of_chosen_records_needs_them_all_held_and_counted(self, held, chosen, count):
        held.delete("051")
        assert held.command("release", stop_id=1, count=count, ids=chosen)[0]["reason"] == "count_mismatch"

    def test_of_chosen_records_is_refused_under_a_manual_stop(self, held):
        held.command("stop")
        assert held.command("release", stop_id=1, count=1, ids=["003"])[0]["reason"] == "stopped"


class TestDiscard:
    def test_trips_again_if_nothing_changed_without_holding_twice(self, held):
        outcomes = held.command("discard", stop_id=1)
        assert outcomes.types == ["applied", "stop.ended", "stop.opened"]
        assert (outcomes[1]["reason"], outcomes[2]["stop_id"]) == ("discarded", 2)

    def test_lets_through_what_now_fits(self, held):
        held.change(*ids(12))
        assert [(o["id"], o["stop_id"]) for o in held.command("discard", stop_id=1).of("withdrawn")] == [
            (record_id, 1) for record_id in ids(12, 20)
        ]


class TestKeep:
    def test_calls_off_the_finding_and_ends_the_hold(self, held):
        outcomes = held.command("keep", stop_id=1)
        assert outcomes.types == ["applied"] + ["kept"] * 20 + ["stop.ended"]
        assert outcomes[-1]["reason"] == "kept"
        assert held.wait("2d") == []

    def test_leaves_the_hold_over_a_later_deletion(self, held):
        held.delete("050")
        assert held.command("keep", stop_id=1).types == ["applied"] + ["kept"] * 20
        assert held.wait().ids("held") == ["050"]
        assert held.command("keep", ids=["050"]).types == ["applied", "kept", "stop.ended"]

    def test_by_id_needs_no_stop(self, full):
        full.delete("000", "001")
        assert full.command("keep", ids=["000", "050", "none"]).ids("kept") == ["000"]
        assert full.wait().ids("withdrawn") == ["001"]

    def test_is_refused_for_a_stale_stop(self, held):
        assert held.command("keep", stop_id=7)[0]["reason"] == "stale_stop"


class TestSelfHeal:
    def test_ends_the_hold_a_delay_after_the_last_record_returns(self, held):
        held.change(*ids(20))
        assert held.wait("59s") == []
        ended = held.wait("1s").one("stop.ended")
        assert (ended["reason"], ended["actor"], ended["state"]) == ("self_healed", None, "active")

    def test_one_waiting_record_keeps_the_hold(self, held):
        held.change(*ids(19))
        assert held.wait("9d") == []

    def test_a_new_deletion_starts_the_wait_again(self, held):
        held.change(*ids(20))
        held.wait("50s")
        held.delete("050")
        held.change("050")
        assert held.wait("59s") == []
        assert held.wait("1s").types == ["stop.ended"]

    def test_waits_for_an_open_listing_and_comes_at_its_acceptance(self, held):
        held.start()
        assert held.page(ids(100)).ids("kept") == ids(20)
        assert held.wait("1h") == []
        assert held.end(100).types == ["listing.accepted", "stop.ended"]

    def test_after_a_rejected_listing_it_takes_the_delay(self, held):
        assert held.listing(ids(100), complete=False).types[-1] == "listing.rejected"
        assert held.wait().types == ["stop.ended"]
