"""What a command says that it did, what it may be told not to exceed, and who approved each withdrawal."""

import pytest

from holdback.agents.records import views
from holdback.agents.records.views.preview import preview
from holdback.agents.records.views.snapshot import Missing
from holdback.schemas.codec import decode
from holdback.schemas.jsontext import dumps
from holdback.schemas.topics import Side
from tests.support.records import Rig, ids


def foreseen(rig, kind, **fields):
    command = decode(dumps({"type": kind, "rule": "r", "actor": "a", **fields}))
    return preview(rig.log.stores[Side.RECORDS], command, 0).effect.model_dump(exclude_defaults=True)


def effect(rig, kind, **fields):
    """The command's effect, which its forecast must have foretold."""
    expected = foreseen(rig, kind, **fields)
    outcomes = rig.command(kind, **fields)
    assert outcomes.one("applied")["result_follows"]
    assert outcomes.result["answer_seq"] == outcomes.one("applied")["seq"]
    assert outcomes.result["effect"] == expected
    return expected


def hold(rig, stop_id=1):
    return rig.tables().holds.get(("r", stop_id))


def test_a_release_counts_the_later_arrivals_that_go_with_it(held):
    held.delete(*ids(20, 25))
    held.wait()
    refused = held.command("release", stop_id=1, count=20, at_most={"withdrawn": 20}).one("refused")
    assert refused["message"] == "25 records would now be withdrawn, and at_most allows 20"
    assert effect(held, "release", stop_id=1, count=20, at_most={"withdrawn": 25}) == {"withdrawn": 25, "unapproved": 5}
    assert (hold(held).counts, hold(held).unapproved, hold(held).restorable) == ({"withdrawn": 25}, 5, 20)


def test_a_release_that_trips_again_says_that_nothing_went(held):
    held.delete(*ids(20, 40))
    held.wait()
    assert foreseen(held, "release", stop_id=1, count=20) == {}
    result = held.command("release", stop_id=1, count=20, at_most={"withdrawn": 20}).result
    assert (result["effect"], result["new_hold"], result["state"]) == ({}, 2, "withdrawals_held")
    assert (hold(held).counts, hold(held).carried_over) == ({}, 40)


def test_a_release_under_a_stop_is_still_to_go_and_keeps_its_approver(held):
    held.command("stop")
    result = held.command("release", stop_id=1, count=20, actor="first").result
    assert (result["effect"], result["state"], "new_hold" in result) == ({"still_to_go": 20}, "stopped", False)
    assert held.command("resume", stop_id=2, at_most={"withdrawn": 0}).types == ["refused"]
    assert {each["approved_by"] for each in held.command("resume", stop_id=2).of("withdrawn")} == {"first"}


def test_a_discard_is_refused_once_it_would_delete_and_otherwise_names_its_approver(held):
    held.put(max_fraction=0.5)
    assert held.command("discard", stop_id=1, at_most={"withdrawn": 0}).one("refused")["reason"] == "exceeds_at_most"
    withdrawn = held.command("discard", stop_id=1, actor="second", note="raised").of("withdrawn")
    assert [(each["stop_id"], each["approved_by"]) for each in withdrawn] == [(1, "second")] * 20
    assert (hold(held).reason, hold(held).note, held.rule().recent[0][2]) == ("discarded", "raised", 20)
    assert effect(held, "restore", stop_id=1) == {"restored": 20}


def test_keeping_a_withdrawn_record_says_so(held):
    held.command("release", stop_id=1, count=1, ids=["000"])
    expected = {"already_withdrawn": 1, "kept": 1, "unaffected": 2}
    assert effect(held, "keep", ids=["000", "001", "099", "unknown"]) == expected


def test_a_mistyped_restore_or_repair_counts_nothing_and_leaves_the_open_repair(listed):
    listed.delete(*ids(5), batch="bug")
    listed.wait()
    listed.delete("050", batch="bug")
    assert effect(listed, "repair", batches=["bug"]) == {"kept": 1, "candidates": 5}
    before = listed.rule().repair
    assert effect(listed, "repair", batches=["bgu"]) == effect(listed, "restore", batches=["bgu"]) == {}
    assert listed.rule().repair == before
    assert listed.listing(ids(100)).one("repair.finished")["restored"] == 5


def test_a_repair_counts_the_marks_that_it_voids(listed):
    listed.listing(ids(97))
    assert effect(listed, "repair", listings=["L2"]) == {"voided": 3}


def test_a_shorter_retention_states_what_it_purges(full):
    for first in (0, 3):
        full.delete(*ids(first, first + 3))
        full.wait("2h")
    settings = {"retention": "3h"}
    assert full.command("rule.put", settings=settings, at_most={"purged": 0}).one("refused")
    assert effect(full, "rule.put", settings=settings, at_most={"purged": 3}) == {"purged": 3}


def test_a_shorter_delay_states_what_it_withdraws(full):
    full.delete(*ids(4))
    assert full.command("rule.put", settings={"deletion_delay": 0}, at_most={"withdrawn": 0}).one("refused")
    assert full.put(deletion_delay=0).result["effect"] == {"withdrawn": 4, "unapproved": 4}


def test_a_higher_limit_and_a_shorter_grace_are_foreseen(listed):
    listed.put(grace="9d")
    for _ in range(3):
        listed.listing(ids(96))
        listed.wait("24h")
    assert foreseen(listed, "rule.put", settings={"grace": None}) == {"withdrawn": 4}
    assert foreseen(listed, "rule.put", settings={"grace": "8d"}) == {}
    listed.delete(*ids(20))
    assert foreseen(listed, "rule.put", settings={"max_fraction": 0.5}) == {"withdrawn": 20}
    assert foreseen(listed, "rule.put", settings={"max_fraction": 0.15}) == {}


def test_a_repeated_command_gets_its_result_with_its_answer(held):
    held.command("release", stop_id=1, count=20, command_id="c")
    again = held.command("release", stop_id=1, count=20, command_id="c")
    assert again.one("applied")["result"] == {"effect": {"withdrawn": 20}, "state": "active"}
    assert again.result is None


def test_a_stop_on_a_quiet_rule_has_its_own_time(full):
    later = full.time("3d")
    outcomes = full.command("stop", at=later)
    assert [each["at"] for each in outcomes] == [later, later]


@pytest.mark.parametrize(
    ("kind", "fields"), [("release", {"stop_id": 1, "count": 1}), ("restore", {"ids": ["a"]}), ("stop", {"typo": 1})]
)
def test_a_refused_command_makes_no_rule(rig, kind, fields):
    assert (rig.command(kind, **fields) + rig.wait()).types == ["refused"]
    assert not rig.states
    with pytest.raises(Missing):
        views.rule(rig.log.stores[Side.RECORDS], "r")
    assert rig.command("stop").one("applied")["seq"] == 2
    assert views.rule(rig.log.stores[Side.RECORDS], "r").state == "stopped"


def test_each_withdrawal_names_who_approved_it(held):
    ticked = held.command("release", stop_id=1, count=2, ids=ids(2), actor="first", note="checked")
    held.command("keep", ids=["002"], actor="second")
    held.change("003")
    rest = held.command("release", stop_id=1, count=20, actor="third")
    assert [each["approved_by"] for each in (ticked + rest).of("withdrawn")] == ["first"] * 2 + ["third"] * 16
    assert hold(held).counts == {"withdrawn": 18, "kept": 1, "came_back": 1}
    assert [(each.actor, each.note, each.counts) for _, each in held.tables().decisions.scan("r", 1)] == [
        ("first", "checked", {"withdrawn": 2}),
        ("second", None, {"kept": 1}),
        ("third", None, {"withdrawn": 16}),
    ]


def test_a_hold_emptied_by_ticking_was_released_and_lasts_as_long_as_its_records(held):
    held.put(retention="45d")
    ended = held.command("release", stop_id=1, count=20, ids=ids(20), actor="first").one("stop.ended")
    assert (ended["reason"], ended["actor"]) == ("released", "first")
    held.wait("44d")
    held.command("restore", ids=["000"])
    assert (hold(held).restorable, hold(held).restored) == (19, 1)
    held.wait("3d")
    assert hold(held) is None
    assert not list(held.tables().decisions.scan("r"))


@pytest.fixture
def mixed(rig):
    """30 are held: 3 from a clean-up and then 27 from a migration, of which every third is in the garden."""
    for number, id in enumerate(ids(100)):
        rig.change(id, data={"garden": number % 3 == 0, "price": number % 3})
    rig.delete(*ids(3), batch="clean-up")
    rig.delete(*ids(3, 30), batch="migration")
    rig.wait()
    return rig


def groups(rig):
    tables = rig.tables()
    return [(key[3], tables.held_groups["r", *key[2:]]) for key, _ in tables.largest_groups.scan("r")]


def test_a_hold_is_counted_by_batch_with_the_largest_first(mixed):
    assert groups(mixed) == [("migration", 27), ("clean-up", 3)]
    mixed.change(*ids(3, 29))
    assert groups(mixed) == [("clean-up", 3), ("migration", 1)]


def test_a_batch_is_released_only_with_its_count_and_the_rest_stay_held(mixed):
    chosen = {"stop_id": 1, "where": {"batch": "clean-up"}}
    assert mixed.command("release", count=2, **chosen).one("refused")["reason"] == "count_mismatch"
    assert effect(mixed, "release", count=3, **chosen) == {"withdrawn": 3}
    assert (mixed.rule().held, mixed.status("003")) == (27, "held")
    assert effect(mixed, "keep", stop_id=1, where={"cause": "deletion"}, count=27) == {"kept": 27}
    assert hold(mixed).reason == "kept"


@pytest.mark.parametrize(
    ("where", "count"),
    [
        ({"field": "garden", "value": True}, 10),
        ({"field": "garden", "value": 1}, 0),
        ({"field": "price", "value": 1, "batch": "migration"}, 9),
        ({"field": "colour"}, 30),
        ({"batch": ""}, 0),
    ],
)
def test_records_are_chosen_by_a_fields_value(mixed, where, count):
    assert effect(mixed, "keep", stop_id=1, where=where).get("kept", 0) == count


def test_a_release_of_a_batch_is_paced_and_survives_a_stop(mixed):
    mixed.put(withdraw_rate=1)
    chosen = {"stop_id": 1, "where": {"batch": "migration"}}
    outcomes = mixed.command("release", count=27, **chosen)
    assert outcomes.result["effect"] == {"withdrawn": 1, "still_to_go": 26}
    assert mixed.command("release", count=26, **chosen).one("refused")["reason"] == "release_under_way"
    outcomes += mixed.wait("5s") + mixed.command("stop")
    assert not mixed.wait().of("withdrawn")
    outcomes += mixed.command("resume", stop_id=2) + mixed.wait()
    assert outcomes.ids("withdrawn") == ids(3, 30)
    assert mixed.rule().held == 3


def test_a_chosen_record_that_comes_back_is_no_longer_still_to_go(mixed):
    mixed.put(withdraw_rate=1)
    mixed.command("release", stop_id=1, where={"batch": "migration"}, count=27)
    mixed.command("stop")
    mixed.change("000", "020", "021")
    assert mixed.command("resume", stop_id=2).result["effect"]["still_to_go"] == 24
    assert len(mixed.wait().of("withdrawn")) == 24


def test_a_resume_is_foreseen_with_the_records_that_the_stop_deferred():
    rig = Rig()
    rig.change(*ids(50))
    rig.command("stop")
    rig.change(*ids(50, 100))
    rig.delete(*ids(10))
    rig.wait()
    assert foreseen(rig, "resume", stop_id=1) == {"withdrawn": 10}
    assert rig.command("resume", stop_id=1).result["effect"] == {"published": 50, "withdrawn": 10, "unapproved": 10}


@pytest.mark.parametrize("then", ["resume", "rule.put"])
def test_the_rest_of_a_release_by_where_counts_for_the_command_that_lets_it_go(held, then):
    held.put(withdraw_rate=0.001)
    held.command("release", stop_id=1, count=20, where={"cause": "deletion"})
    fields = {"settings": {"withdraw_rate": None}}
    if then == "resume":
        held.command("stop")
        held.put(**fields.pop("settings"))
        fields["stop_id"] = 2
    assert held.command(then, at_most={"withdrawn": 18}, **fields).types == ["refused"]
    assert effect(held, then, **fields) == {"withdrawn": 19}


def test_resuming_a_clear_burst_counts_the_marks_that_it_lets_go(listed):
    listed.put(deletion_delay=0, checks=True)
    listed.listing(ids(20, 100))
    assert listed.listing(ids(97)).one("stop.opened")["kind"] == "clear_burst"
    for request in listed.wait("4d").of("check.requested"):
        listed.check(request["id"], "absent")
    assert listed.command("resume", stop_id=1, at_most={"withdrawn": 0}).one("refused")["reason"] == "exceeds_at_most"
    assert len(listed.command("resume", stop_id=1, at_most={"withdrawn": 3}).of("withdrawn")) == 3
