import pytest

from holdback.agents.context import IN_ORDER
from holdback.schemas.jsontext import dumps
from holdback.schemas.topics import Side, Topic
from holdback.streams.messages import Message
from holdback.streams.task import Task
from holdback.tables.store import MemoryStore
from tests.support.records import ids


def test_entries_act_as_changes(listed):
    outcomes = listed.listing([*ids(1, 100), {"id": "000", "data": {}}, "new"])
    assert outcomes.types == ["updated", "created", "listing.accepted"]
    assert [outcomes[-1][name] for name in ("count", "marked", "confirmed", "cleared")] == [101, 0, 0, 0]


def test_adopted_entries_enter_without_outcomes(rig):
    assert rig.listing(ids(10), adopt=True).types == ["listing.accepted"]
    assert rig.change("000") == []
    assert rig.rule().known == 10


@pytest.mark.parametrize(("count", "complete", "reason"), [(30, False, "incomplete"), (100, True, "count_mismatch")])
def test_a_truncated_listing_marks_nothing(listed, count, complete, reason):
    outcomes = listed.start() + listed.page(ids(30)) + listed.end(count, complete)
    assert [(o["type"], o["reason"]) for o in outcomes] == [("listing.rejected", reason)]
    assert listed.wait("9d") == []


def test_the_count_is_of_distinct_ids(listed):
    assert listed.listing(ids(50) * 2).one("listing.rejected")["reason"] == "count_mismatch"
    listed.start()
    listed.page(ids(100))
    listed.page(ids(10))
    assert listed.end(100).types == ["listing.accepted"]


def test_a_listing_is_abandoned_by_another_or_by_silence(listed):
    listed.start()
    assert [(o["listing"], o["reason"]) for o in listed.start()] == [("L2", "abandoned")]
    listed.wait("23h")
    listed.page(["000"])
    assert listed.wait("23h") == []
    assert listed.wait("1h").one("listing.rejected")["reason"] == "abandoned"
    ignored = listed.page(["new"]) + listed.end(1)
    assert [(o["reason"], o["listing"], "id" in o) for o in ignored] == [("not_open", "L3", False)] * 2


def test_an_export_older_than_the_last_accepted_one_is_outdated(listed):
    outcomes = listed.listing(["new"], as_of=listed.ago("25h"))
    assert [outcome["reason"] for outcome in outcomes] == ["outdated", "not_open", "not_open"]


def test_a_listing_says_nothing_of_a_record_with_a_later_event(listed):
    listed.change("new")
    listed.change("001", data={"v": 2})
    listed.delete("002")
    assert listed.listing(ids(100), as_of=listed.ago("1s")).types == ["listing.accepted"]
    assert listed.wait().ids("withdrawn") == ["002"]


def test_within_one_millisecond_log_order_says_what_is_later(listed):
    listed.change("before")
    listed.start()
    listed.change("after")
    listed.page(ids(100))
    assert listed.end(100).ids("marked") == ["before"]


def test_reading_an_export_again_does_not_make_it_newer(listed):
    listed.change("new")
    listed.delete("000")
    listed.wait("1h")
    assert listed.listing(ids(100), watermark="W1").types == ["listing.accepted"]


@pytest.mark.parametrize("rejections", [1, 12])
def test_what_a_newer_rejected_listing_showed_outranks_an_older_one(listed, rejections):
    listed.listing(["new", {"id": "001", "data": {"v": 2}}], complete=False)
    for _ in range(rejections - 1):
        listed.wait("1s")
        listed.listing(["002"], complete=False)
    assert listed.listing(ids(100), as_of=listed.ago("1h")).types == ["listing.accepted"]
    assert listed.listing(ids(100)).types == ["updated", "marked", "listing.accepted"]
    assert not listed.log.stores[Side.RECORDS].scan(b"b", b"c", 1)


def test_a_stale_entry_only_prevents_or_clears_a_mark(listed):
    listed.change("000", "001", version=5)
    listed.wait("1h")
    stale = [{"id": record_id, "version": 4, "data": {}} for record_id in ("000", "001")]
    assert listed.listing([stale[0], *ids(2, 100)]).ids("marked", "updated", "ignored") == ["001"]
    assert listed.listing([*stale, *ids(2, 100)]).types == ["cleared", "listing.accepted"]


def test_an_unchanged_listing_rewrites_no_rows():
    store = MemoryStore()
    task = Task(Side.RECORDS, store, budget=IN_ORDER)

    def writes_for(name):
        records = [{"id": number, "version": 1, "data": {"n": number}} for number in range(5000)]
        for event in (
            {"type": "listing.start", "watermark": name},
            {"type": "listing.page", "records": records},
            {"type": "listing.end", "count": 5000, "complete": True},
        ):
            value = dumps({"rule": "r", "listing": name, **event})
            task.events.append(Message(Topic.RECORDS, 0, 0, 1000, None, value))
        written = 0
        while task.busy:
            task.decide()
            writes = task.take_batch().writes
            store.write(writes)
            written += len(writes)
        return written

    assert writes_for("first") > 5000
    assert writes_for("second") < 20
