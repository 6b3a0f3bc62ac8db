from types import SimpleNamespace

import pytest

from holdback.agents.configured import Configured
from holdback.agents.records.state import RecordTables
from holdback.schemas.settings import SettingsPatch
from holdback.schemas.topics import Side
from holdback.tables.table import Transaction
from tests.streams.test_task import Partition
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


def test_at_most_guards_a_template_that_would_purge():
    brief = SimpleNamespace(patch=lambda: SettingsPatch(retention="1m"), fill=lambda variables: None)
    partition = Partition(configured=Configured({}, {"brief": brief}))
    partition.events(1, "change", ids(100))
    partition.events(1, "deletion", ids(3))
    for name, most, answer, purged in (("r", 2, "refused", 0), ("r", 3, "applied", 3), ("new", 0, "applied", 0)):
        partition.command(1000, "rule.add", rule=name, template="brief", existing=True, at_most={"purged": most})
        outcomes = partition.tick(1000) + partition.run()
        assert (outcomes.of("refused", "applied").types, len(outcomes.of("purged"))) == ([answer], purged)
    assert RecordTables(Transaction(partition.store)).rules["new",].policy.retention_ms == 60_000


@pytest.mark.parametrize("settings", [{"min_count": 1}, {"retention": "1m"}])
def test_a_first_setting_with_at_most_creates_its_rule(rig, settings):
    assert rig.command("rule.put", settings=settings, at_most={"purged": 0}).types == ["applied"]


def test_a_deleted_rule_can_be_made_again_with_at_most(full):
    full.command("rule.delete")
    assert full.command("rule.put", settings={"min_count": 1}, at_most={"purged": 0}).types == ["applied"]
