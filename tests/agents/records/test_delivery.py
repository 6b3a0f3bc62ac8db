"""From the outcome to the target: pacing, undoing, retrying, and what the ledger knows of its target."""

from collections import Counter

import pytest

from holdback.agents.records import views
from holdback.schemas.topics import Side
from tests.support.records import ids

COMPARISON = {"request": 0, "started_at": "2026-01-01T00:00:00Z", "of_values": False, "finished": True}
COMPARISON |= {"examined": 1, "total": 1, "samples": {}}


def report(rig, **fields):
    return rig.send({"type": "connector.status", "connector": "target", "kind": "sql", **fields})


def caught_up(rig, **fields):
    return report(rig, seq=rig.rule().record_seq, **fields)


def state(rig):
    rig.wait("1s")
    return rig.states[-1]


def delivery(rig, record_id):
    return views.record(rig.log.stores[Side.RECORDS], "r", record_id).delivery


@pytest.mark.parametrize(("rate", "in_a_second"), [(0.5, {1}), (4, {4}), (7, {7}), (13, {13})])
def test_withdrawals_are_paced_and_changes_are_not(held, rate, in_a_second):
    held.put(withdraw_rate=rate)
    outcomes = held.command("release", stop_id=1, count=20)
    assert held.change("new").types == ["created"]
    withdrawn = (outcomes + held.wait("60s")).of("withdrawn")
    assert [(outcome["id"], outcome["stop_id"]) for outcome in withdrawn] == [(id, 1) for id in ids(20)]
    assert set(list(Counter(outcome["at"][:19] for outcome in withdrawn).values())[:-1]) <= in_a_second


def test_a_paced_release_shows_its_progress_and_ends_at_once_if_the_rate_is_lifted(held):
    held.put(withdraw_rate=0.5)
    held.command("release", stop_id=1, count=20)
    held.wait("8s")
    assert state(held)["release"] == {"stop_id": 1, "done": 5, "total": 20, "seconds_left": 30}
    assert (held.states[-1]["counts"]["held"], held.status("019")) == (0, "pending")
    assert (held.put(withdraw_rate=None) + held.wait("1ms")).ids("withdrawn") == ids(5, 20)
    assert "release" not in state(held)


@pytest.mark.parametrize("selection", [{"stop_id": 1}, {"batches": ["bug"]}])
def test_restoring_a_release_calls_off_what_has_not_gone_and_nothing_later(full, selection):
    full.put(withdraw_rate=1)
    full.delete(*ids(20), batch="bug")
    full.wait()
    gone = (full.command("release", stop_id=1, count=20) + full.wait("2s")).ids("withdrawn")
    full.command("stop")
    full.delete("099", batch="bug")
    assert full.command("restore", **selection).ids("kept") == ids(len(gone), 20)
    after = full.command("resume", stop_id=2) + full.wait("1h")
    assert (after.ids("restored"), after.ids("withdrawn")) == (gone, ["099"])


def test_a_refused_record_is_offered_again_ever_later_with_one_alert(rig):
    outcome, waits, alerts = rig.change("a").one("created"), [], []
    for _ in range(4):
        alerts += rig.receipt(outcome, ok=False, error="no room").of("alert")
        assert delivery(rig, "a") == "refused"
        waits.append(1)
        while not (again := rig.wait("1s").of("created")):
            waits[-1] += 1
        assert again[0]["retry_of"] == outcome["seq"]
        outcome = again[0]
    assert waits == [11, 20, 40, 80]
    assert [(alert["kind"], alert["id"], alert["error"]) for alert in alerts] == [("records_refused", "a", "no room")]
    assert delivery(rig, "a") == "published"
    rig.receipt(outcome)
    assert (delivery(rig, "a"), rig.wait("1d")) == ("applied", [])


@pytest.mark.parametrize("retention", ["1h", 0.001])
def test_a_withdrawal_is_not_purged_while_the_target_refuses_it_and_holds_up_no_other(full, retention):
    full.put(retention="1h")
    full.delete("000", "001")
    outcome, purged = full.wait().of("withdrawn")[0], []
    for _ in range(5):
        full.receipt(outcome, ok=False)
        later = full.put(retention=retention) + full.wait("50s" if retention == 0.001 else "50m")
        outcome, purged = [outcome, *later.of("withdrawn")][-1], purged + later.ids("purged")
    assert purged == ["001"]
    full.receipt(outcome)
    assert full.wait("3h").ids("purged") == ["000"]


def test_a_purge_waits_until_the_target_has_the_withdrawal(full):
    caught_up(full)
    full.delete("000")
    assert full.wait("40d").types == ["withdrawn"]
    assert (caught_up(full) + full.wait("1ms")).ids("purged") == ["000"]


def test_a_target_that_is_gone_from_the_configuration_holds_up_no_purge(full):
    caught_up(full)
    full.delete("000")
    full.wait("40d")
    assert (report(full, kind="none") + full.wait("1ms")).ids("purged") == ["000"]
    assert "target" not in state(full)


def test_the_state_says_how_far_behind_the_target_is_and_one_alert_that_it_stays_down(full):
    assert (delivery(full, "000"), "target" in state(full)) == ("published", False)
    report(full, seq=60, error="refused")
    since = state(full)["target"]["failing_since"]
    assert [delivery(full, id) for id in ("059", "060")] == ["applied", "published"]
    alerts = [(full.wait("2m") + report(full, seq=60, error="timed out")).of("alert") for _ in range(5)]
    assert [[(a["kind"], a["count"], a["error"]) for a in each] for each in alerts] == [
        *([], []),
        [("target_down", 40, "timed out")],
        *([], []),
    ]
    target = state(full)["target"]
    assert (target["behind"], target["error"], target["failing_since"]) == (40, "timed out", since)
    assert target["behind_since"] < full.ago("10m")
    caught_up(full)
    assert [state(full)["target"][name] for name in ("behind", "behind_since", "error")] == [0, None, None]


def test_a_source_is_alerted_on_only_if_it_fails_again(rig):
    def fail():
        return report(rig, connector="source", error="no such file")

    assert fail() + rig.wait("1d") + report(rig, connector="source") + fail() + rig.wait("1h") == []
    assert (fail().one("alert")["kind"], state(rig)["source"]["error"]) == ("source_failing", "no such file")


def test_no_record_counts_as_applied_while_the_table_differs(full):
    assert caught_up(full, comparison=COMPARISON | {"counts": {"unknown": 3}}) == []
    assert delivery(full, "000") == "applied"
    assert caught_up(full, comparison=COMPARISON | {"counts": {"missing": 2}}).one("alert")["count"] == 2
    assert delivery(full, "000") == "published"


def test_a_rebuild_publishes_what_the_target_should_hold_and_is_then_verified(rig):
    rig.put(assume_known=100)
    rig.change("live", "gone", "waiting")
    rig.send({"type": "adopt", "records": [{"id": "adopted", "data": {"n": 1}}, {"id": "live", "data": {}}]})
    rig.delete("gone")
    rig.wait()
    rig.delete("waiting", "stranger")
    assert rig.command("verify").one("refused")["reason"] == "no_table"
    caught_up(rig, rebuild=0)
    again = [(each["type"], each["id"], each.get("data")) for each in rig.command("rebuild")[1:]]
    assert again == [
        ("updated", "adopted", {"n": 1}),
        ("withdrawn", "gone", None),
        ("created", "live", {"name": "live"}),
        ("created", "waiting", {"name": "waiting"}),
    ]
    report(rig, seq=rig.rule().record_seq - 1, rebuild=1)
    assert state(rig)["target"]["rebuild"] == {"done": 3, "total": 4}
    caught_up(rig, rebuild=1)
    assert [state(rig)["target"][name] for name in ("rebuild", "verifying")] == [None, True]
    caught_up(rig, rebuild=1, comparison=COMPARISON | {"request": 1, "counts": {}})
    assert not state(rig)["target"]["verifying"]
    rig.command("stop")
    assert [rig.command(kind).one("refused")["reason"] for kind in ("rebuild", "verify")] == ["stopped"] * 2
