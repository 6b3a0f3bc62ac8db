import random

import pytest

from holdback.schemas.limits import MAX_DATA_BYTES
from tests.support.records import ids

WHOLE = {"mail": "a@b", "phone": "1", "price": 1}


@pytest.fixture
def guarded(rig):
    rig.put(guard_fields=["mail", "phone"])
    rig.change(*ids(100), data=WHOLE)
    return rig


@pytest.fixture
def held(guarded):
    guarded.change(*ids(20), data=WHOLE | {"mail": None})
    assert len(guarded.wait().of("held")) == 20
    return guarded


@pytest.mark.parametrize("blank", [{"mail": None}, {"mail": ""}, {"mail": " \u00a0"}, {"mail": []}, {"mail": {}}, {}])
def test_a_blanking_waits_and_the_rest_of_the_change_goes_at_once(guarded, blank):
    data = {"phone": "1", "price": 2, **blank}
    assert guarded.change("000", data=data, version=7).one("updated")["data"] == WHOLE | {"price": 2}
    assert guarded.status("000") == "pending"
    assert not guarded.wait("59s")
    blanked = guarded.wait("1s").one("updated")
    assert (blanked["data"], blanked["version"], guarded.status("000")) == (data, 7, "delivered")


@pytest.mark.parametrize("change", [{"mail": 0}, {"mail": False}, {"mail": "c@d"}, {"price": None}])
def test_other_updates_pass(guarded, change):
    assert guarded.change("000", data=WHOLE | change).one("updated")["data"] == WHOLE | change
    assert not guarded.wait()


def test_nothing_is_guarded_by_default_and_everything_with_a_star(rig):
    rig.change("a", "b", data=WHOLE | {"note": ""})
    assert rig.change("a", data={}).one("updated")["data"] == {}
    rig.put(guard_fields=["*"])
    assert rig.change("b", data={}).one("updated")["data"] == WHOLE


def test_too_many_are_held_and_the_finding_names_the_field(guarded):
    assert not guarded.change(*ids(11), data=WHOLE | {"mail": None})
    outcomes = guarded.wait()
    finding = outcomes.one("stop.opened")["finding"]
    assert finding["part"] == {"field": "mail", "burst_at": None, "waiting": 11, "known": 100}
    assert (finding["causes"], finding["threshold"]) == ({"blanking": 11}, 10)
    assert [held["fields"] for held in outcomes.of("held")] == [["mail"]] * 11


def test_each_field_and_the_deletions_are_counted_apart_over_the_window(guarded):
    guarded.change(*ids(10), data=WHOLE | {"mail": None})
    guarded.change(*ids(10, 20), data=WHOLE | {"phone": None})
    guarded.delete(*ids(20, 30))
    assert guarded.wait().types == ["updated"] * 20 + ["withdrawn"] * 10
    guarded.change("099", data=WHOLE | {"phone": None})
    assert guarded.wait().one("stop.opened")["finding"]["recent"] == 10


def test_a_release_blanks_with_the_latest_data(held):
    assert held.change("000", data={"phone": "1", "price": 5}).one("updated")["data"] == WHOLE | {"price": 5}
    updated = held.command("release", stop_id=1, count=20).of("updated")
    assert [each["data"] for each in updated] == [{"phone": "1", "price": 5}] + [WHOLE | {"mail": None}] * 19


def test_a_release_does_not_cover_a_field_that_was_blanked_since(held):
    held.change(*ids(15), data={"price": 1})
    outcomes = held.command("release", stop_id=1, count=20)
    assert not outcomes.of("updated")
    assert outcomes.one("stop.opened")["finding"]["part"]["waiting"] == 20


def test_chosen_blankings_can_be_released_or_kept(held):
    assert held.command("release", stop_id=1, count=1, ids=["000"]).ids("updated") == ["000"]
    assert held.command("keep", ids=["001"]).one("kept")["fields"] == ["mail"]
    assert len(held.command("keep", stop_id=1).of("kept")) == 18
    assert not held.wait("1d").of("updated")


def test_the_hold_heals_when_the_values_return(held):
    assert held.change(*ids(20), data=WHOLE).types == ["kept"] * 20
    assert held.wait().one("stop.ended")["reason"] == "self_healed"


def test_listings_blank_and_heal_too_and_a_repair_calls_their_blankings_off(guarded):
    def listing(data):
        guarded.wait("24h")
        return guarded.listing([{"id": id, "data": data} for id in ids(100)])

    assert len(listing({"price": 1}).of("held")) == 100
    assert listing({"price": 1}).types == ["listing.accepted"]
    assert listing(WHOLE).one("stop.ended")["reason"] == "self_healed"
    listing({"price": 1})
    assert len(guarded.command("repair", listings=["L4"]).of("kept")) == 100


def test_a_deleted_record_keeps_its_values_and_cannot_return_without_them(guarded):
    guarded.change("000", data={"price": 1})
    assert guarded.delete("000").one("kept")["fields"] == ["mail", "phone"]
    assert guarded.wait().types == ["withdrawn"]
    assert guarded.change("000", data={"price": 1}).one("restored")["data"] == WHOLE


def test_a_change_with_a_payload_waits_whole(guarded):
    assert not guarded.change("000", data={"price": 2}, payload="first")
    assert not guarded.change("000", data={"price": 3}, payload="second")
    updated = guarded.wait().one("updated")
    assert (updated["data"], updated["payload"]) == ({"price": 3}, "second")


def test_junk_does_not_raise_the_limit_for_blankings(guarded):
    guarded.wait("1h")
    guarded.change(*ids(100, 500))
    guarded.change(*ids(11), data={"phone": "1"})
    assert guarded.wait().one("stop.opened")["finding"]["part"]["known"] == 100


def test_fields_beyond_a_hundred_share_one_count(rig):
    rig.put(guard_fields=["*"], max_fraction=0)
    for data in ({"key": 1}, {}):
        for id in ids(106):
            rig.change(id, data={name + id: value for name, value in data.items()})
    assert rig.wait().one("stop.opened")["finding"]["part"]["field"] == "*"
    assert len(rig.rule().fields) == 101


@pytest.mark.parametrize("seed", range(6))
def test_in_any_order_no_value_goes_early_and_the_target_converges(rig, seed):
    rnd, source, target, blank_since = random.Random(seed), {}, {}, {}
    rig.put(guard_fields=["*"], min_count=2)

    def see(outcomes):
        for outcome in outcomes.of("created", "updated", "restored"):
            for name, value in target.get(outcome["id"], {}).items():
                if value and not outcome["data"].get(name):
                    assert blank_since[outcome["id"], name] <= rig.log.clock_ms
            target[outcome["id"]] = outcome["data"]

    def change(id, data):
        source[id] = data
        for name, value in data.items():
            if value:
                blank_since.pop((id, name), None)
            else:
                blank_since.setdefault((id, name), rig.log.clock_ms + 1)
        return rig.change(id, data=data)

    def settle(kind):
        hold = rig.rule().stops.get("breaker")
        count = {"count": hold.finding["waiting"]} if hold and kind == "release" else {}
        return rig.command(kind, stop_id=hold.stop_id, **count) if hold else rig.wait("1s")

    for _ in range(200):
        id, move = rnd.choice(ids(12)), rnd.random()
        if move < 0.6:
            see(change(id, {name: rnd.choice([None, 1, 2]) for name in "ab"}))
        elif move < 0.7:
            see(rig.delete(id))
        else:
            see(rig.wait(rnd.choice(["1s", "61s", "2h"])))
            see(settle(rnd.choice(["release", "keep", "discard"])))
        rig.audit()
    for id, data in source.items():
        see(change(id, data))
    for _ in range(3):
        see(rig.wait() + settle("release"))
    assert {id: target[id] for id in source} == source


def test_a_field_is_guarded_in_any_spelling_that_a_target_would_match(rig):
    rig.put(guard_fields=["work_mail"])
    rig.change("a", data={"Work Mail": "a@b", "n": 1})
    assert rig.change("a", data={"workMail": "", "n": 2}).one("updated")["data"] == {"Work Mail": "a@b", "n": 2}
    assert rig.wait().one("updated")["data"] == {"workMail": "", "n": 2}


def test_a_field_that_is_only_respelled_is_not_blanked(rig):
    rig.put(guard_fields=["*"])
    rig.change("a", data={"Mail": "a@b"})
    assert rig.change("a", data={"mail": "c@d"}).one("updated")["data"] == {"mail": "c@d"}
    assert not rig.rule().waiting


def test_a_change_waits_whole_if_the_old_values_would_make_the_record_too_large(rig):
    rig.put(guard_fields=["*"])
    text = "x" * (MAX_DATA_BYTES - 100)
    rig.change("a", data={"first": text})
    assert not rig.change("a", data={"second": text}) + rig.change("a", data={"third": text})
    assert rig.wait().one("updated")["data"] == {"third": text}


def test_a_payload_that_brings_a_withdrawn_record_back_does_not_wait(guarded):
    guarded.delete("000")
    guarded.wait()
    restored = guarded.change("000", data={"price": 2}, payload="insert").one("restored")
    assert (restored["data"], restored["payload"], guarded.rule().waiting) == ({"price": 2}, "insert", 0)
