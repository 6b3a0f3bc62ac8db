"""The command `withdraw`, with `block` and `erase`."""

import pytest

from holdback.agents.records import views
from holdback.schemas.topics import Side
from tests.agents.records.test_results import effect, hold
from tests.support.records import ids


def test_records_go_at_once_during_a_hold_and_are_not_counted(held):
    outcomes = held.command("withdraw", ids=["000", "050", "unknown"], actor="urgent")
    assert [(each["id"], each["approved_by"], each["stop_id"]) for each in outcomes.of("withdrawn")] == [
        (id, "urgent", None) for id in ("000", "050", "unknown")
    ]
    assert outcomes.result["effect"] == {"withdrawn": 3, "unknown": 1}
    assert (held.rule().held, held.rule().recent, hold(held).counts, hold(held).unapproved) == (
        19,
        [],
        {"withdrawn": 1},
        0,
    )
    assert effect(held, "withdraw", ids=["000", "001"]) == {"withdrawn": 1, "already_withdrawn": 1}
    assert held.change("050").types == ["restored"]


def test_it_is_refused_under_a_stop_and_past_a_hundred_ids(full):
    assert "at most 100" in full.command("withdraw", ids=ids(101)).one("refused")["message"]
    full.command("stop")
    assert full.command("withdraw", ids=["000"]).one("refused")["reason"] == "stopped"


def test_a_block_outlasts_changes_listings_and_retention_until_a_restore(listed):
    assert effect(listed, "withdraw", ids=["000", "001"], block=True) == {"withdrawn": 2, "blocked": 2}
    for _ in range(2):
        assert (listed.change("000") + listed.delete("000")).types == ["ignored"] * 2
        listed.wait("1d")
        assert listed.listing(ids(100)).types == ["listing.accepted"]
        assert not listed.send({"type": "adopt", "records": [{"id": "000"}]})
        if listed.status("001") == "withdrawn":
            assert effect(listed, "restore", ids=["001"]) == {"restored": 1, "unblocked": 1}
        listed.wait("30d")
    assert listed.status("000") is None
    assert effect(listed, "restore", ids=["000"]) == {"unblocked": 1}
    assert listed.listing(ids(100)).ids("created") == ["000"]


def test_undoing_a_hold_or_repairing_leaves_a_blocked_record_out(listed):
    listed.delete(*ids(20), batch="bug")
    listed.wait()
    listed.command("release", stop_id=1, count=20)
    listed.command("repair", batches=["bug"])
    listed.command("withdraw", ids=["000"], block=True)
    assert effect(listed, "restore", stop_id=1) == {"restored": 19}
    assert (listed.rule().repair, listed.status("000")) == (None, "withdrawn")


def test_a_merged_duplicate_does_not_bring_its_blocked_survivor_back(rig):
    rig.put(natural_key=["mail"])
    rig.change("a", "b", data={"mail": "m"})
    rig.command("merge", survivor="a", duplicate="b")
    rig.command("withdraw", ids=["a"], block=True)
    assert not rig.change("b").of("restored", "created")


def stored(rig):
    return b"".join(key + value for key, value in rig.log.stores[Side.RECORDS].scan(b"", b"\xff", 10**6))


@pytest.mark.parametrize("block", [False, True])
def test_an_erased_record_leaves_no_text_in_the_state(rig, block):
    person = {"id": "secret-007", "data": {"mail": "secret@example.com"}, "version": 5}
    others = [{"id": id} for id in ids(100)]
    rig.put(natural_key=["mail"], guard_fields=["*"], retention="90d")
    rig.listing([person, *others])
    rig.change("same", "secret-merged", "secret-merged-twice", data=person["data"], payload="secret payload")
    rig.command("merge", survivor="secret-merged", duplicate="secret-merged-twice", command_id="m1")
    rig.command("merge", survivor="secret-007", duplicate="secret-merged", command_id="m2")
    rig.change("same", data={"mail": "other"})
    for stop_id in (1, 2):
        rig.delete("secret-007", *ids(20), version=6)
        rig.wait()
        if stop_id == 1:
            rig.command("keep", stop_id=1, where={"field": "mail", "value": "secret@example.com"}, command_id="k1")
            rig.command("release", stop_id=1, count=1, ids=["secret-007"], command_id="refused")
            rig.command("keep", stop_id=1)
    rig.wait("1d")
    rig.listing([person, {"id": "same"}, *others[20:]])
    assert stored(rig).count(b"secret") > 10

    outcomes = rig.command("withdraw", ids=["secret-007"], erase=True, block=block, command_id="e")
    assert [(each["id"], each["erased"]) for each in outcomes.of("purged")] == [
        (id, True) for id in ("secret-007", "secret-merged", "secret-merged-twice")
    ]
    assert outcomes.one("applied")["details"]["count"] == 1
    assert rig.rule().state == "withdrawals_held"
    assert b"secret" not in stored(rig)
    rig.wait("1d")
    assert "secret" not in str(rig.states[-1])
    again = rig.listing([person, {"id": "same"}, *others[20:]]) + rig.change("secret-merged")
    assert again.ids("created") == ([] if block else ["secret-007", "secret-merged"])
    assert again.one("listing.accepted")
    assert (b"secret" not in stored(rig)) == block


def test_an_erased_record_cannot_be_restored_and_a_refusal_is_alerted(full):
    purged = full.command("withdraw", ids=["000"], erase=True).one("purged")
    assert effect(full, "restore", ids=["000"]) == {"unaffected": 1}
    alert = full.receipt(purged, ok=False, error="an order refers to it").one("alert")
    assert (alert["kind"], alert["error"]) == ("erase_refused", "an order refers to it")
    assert full.command("withdraw", ids=["001"], erase=True, at_most={"purged": 0}).one("refused")


def test_a_refused_erasure_fails_its_id_alone_and_is_offered_until_it_is_taken(rig):
    rig.change("secret-id", data={"mail": "private@example.com"})
    purged = rig.command("withdraw", ids=["secret-id"], erase=True).one("purged")
    for _ in range(2):
        rig.receipt(purged, ok=False, error="an order refers to it")
    assert rig.rule().failed == 1 and b"private" not in stored(rig)
    (shown,) = views.records(rig.log.stores[Side.RECORDS], rig.rule().name, "failed").records
    assert (shown.id, shown.status, shown.data) == ("secret-id", "failed", None)

    again = rig.wait("15s")
    assert again.one("purged")["erased"] and not again.of("withdrawn")
    assert not rig.receipt(again.one("purged"), ok=False).of("alert")
    assert rig.rule().failed == 1
    assert rig.command("retry", ids=["secret-id"]).result["effect"] == {"published": 1}
    assert not rig.wait("1d").of("purged")
    assert rig.rule().failed == 0 and b"secret" not in stored(rig)


def test_an_erasure_whose_withdrawal_was_refused_is_offered_whole_once_the_rule_runs(full):
    withdrawn = full.command("withdraw", ids=["000"], erase=True).one("withdrawn")
    full.receipt(withdrawn, ok=False)
    full.command("stop")
    assert not (full.command("retry") + full.wait("1h")).of("purged") and full.rule().failed == 1
    full.command("resume", stop_id=1)
    again = full.command("retry")
    assert again.one("withdrawn")["seq"] + 1 == again.one("purged")["seq"]


def test_an_erasure_counts_the_duplicates_that_go_with_it_beforehand(rig):
    rig.put(natural_key=["mail"])
    rig.change("a", "b", "c", data={"mail": "m"})
    rig.command("merge", survivor="b", duplicate="c")
    rig.command("merge", survivor="a", duplicate="b")
    assert rig.command("withdraw", ids=["a"], erase=True, at_most={"purged": 1}).types == ["refused"]
    assert effect(rig, "withdraw", ids=["a"], erase=True, block=True) == {"withdrawn": 1, "purged": 3, "blocked": 3}


def test_a_refused_erasure_is_alerted_though_the_id_has_been_created_again(full):
    purged = full.command("withdraw", ids=["000"], erase=True).one("purged")
    full.change("000")
    assert full.receipt(purged, ok=False).one("alert")["kind"] == "erase_refused"
    assert not full.command("retry").of("purged", "withdrawn") and full.rule().failed == 0


def test_erasing_the_twin_of_a_held_record_leaves_the_count_of_twins_right(listed):
    for _ in range(4):
        listed.listing([str(number) for number in range(100)])
        listed.wait("24h")
    assert listed.rule().respelled == 100
    listed.command("withdraw", ids=["7"], erase=True)
    listed.command("keep", stop_id=1)
    assert listed.rule().respelled == 0
