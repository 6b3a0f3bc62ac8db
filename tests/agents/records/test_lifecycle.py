from holdback.schemas.topics import Side
from tests.support.records import ids


def stored_keys(rig):
    return [key for key, _ in rig.log.stores[Side.RECORDS].scan(b"\0", b"\xff", 100_000)]


def test_deleting_drops_every_row_and_timer_of_the_rule_and_nothing_of_its_neighbour(listed):
    rig = listed
    rig.put(natural_key=["name"])
    rig.delete(*ids(20))
    rig.wait()
    rig.command("release", stop_id=1, count=20, command_id="released")
    rig.command("withdraw", ids=["050"], block=True)
    rig.listing(ids(20, 97))
    rig.delete(*ids(20, 45))
    rig.wait()
    rig.command("stop")
    rig.change("new", surprise=1)
    rig.change("kept", rule="r2")
    rig.delete("kept", rule="r2")
    assert len({key[:1] for key in stored_keys(rig) if key[1:3] == b"r\xff"}) >= 12

    assert rig.command("rule.delete", command_id="gone").types == ["applied"]

    assert rig.states[-1] is None
    assert [key for key in stored_keys(rig) if key[1:3] == b"r\xff"] == [b"cr\xffgone"]
    assert [(each["rule"], each["id"]) for each in rig.wait("100d").of("withdrawn")] == [("r2", "kept")]
    assert not [state for state in rig.states[rig.states.index(None) + 1 :] if state["rule"] == "r"]


def test_no_event_and_no_other_command_brings_it_back(full):
    full.command("rule.delete")
    assert "was deleted" in full.change("late").one("rejected")["message"]
    assert full.page(["late"]) + full.send({"type": "connector.status", "connector": "target", "kind": "sql"}) == []
    for command in ("stop", "rule.delete", "rebuild"):
        assert full.command(command).one("refused")["reason"] == "no_rule"
    full.wait()
    assert full.states[-1] is None


def test_a_name_that_is_used_again_starts_empty_and_its_numbers_carry_on(held):
    last_seq = held.rule().record_seq
    held.command("rule.delete", command_id="once")
    held.put(min_count=1)
    assert [(each["type"], each["seq"]) for each in held.change("050")] == [("created", last_seq + 1)]
    assert held.command("stop").one("stop.opened")["stop_id"] == 2
    assert held.command("rule.delete", command_id="once").one("applied")["repeated"]
    assert (held.rule().known, held.rule().waiting) == (1, 0)


def test_a_rule_that_never_was_cannot_be_deleted(rig):
    assert rig.command("rule.delete").one("refused")["reason"] == "no_rule"
