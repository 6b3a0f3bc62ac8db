import pytest

from tests.support.records import ids


@pytest.fixture
def damaged(listed):
    """Listings L2 and L3 lacked the first eight records, which were withdrawn."""
    for _ in range(2):
        listed.listing(ids(8, 100))
        listed.wait("24h")
    assert listed.wait().ids("withdrawn") == ids(8)
    return listed


def test_a_healthy_listing_restores_exactly_the_wrongly_withdrawn_twice_over(damaged):
    assert damaged.command("repair", listings=["L2"]).types == ["applied"]
    outcomes = damaged.listing(ids(2, 100))
    assert outcomes.ids("restored") == ids(2, 8)
    finished = outcomes.one("repair.finished")
    assert (finished["restored"], finished["absent"]) == (6, 2)
    again = damaged.command("repair", listings=["L2", "L3"]).one("repair.finished")
    assert (again["restored"], again["absent"]) == (0, 0)


def test_it_finishes_as_soon_as_no_candidate_is_left(damaged):
    damaged.command("repair", listings=["L3"])
    assert damaged.change(*ids(8)).types == ["restored"] * 8 + ["repair.finished"]


def test_a_short_listing_is_not_healthy(damaged):
    damaged.command("repair", listings=["L2"])
    waiting = damaged.listing(ids(5, 100)).one("repair.waiting")
    assert (waiting["listing"], waiting["count"], waiting["expected_count"]) == ("L4", 95, 96)
    assert damaged.listing(ids(4, 100)).one("repair.finished")["absent"] == 4


@pytest.mark.parametrize("fault", ["watermark", "as_of", "started"])
def test_a_listing_from_the_time_of_the_fault_is_not_healthy(damaged, fault):
    if fault == "started":
        damaged.start()
    damaged.command("repair", listings=["L2"], expected_count=50)
    if fault != "started":
        damaged.start(**({"watermark": "W2"} if fault == "watermark" else {"as_of": "2026-01-03T00:00:00Z"}))
    damaged.page(ids(8, 100))
    assert damaged.end(92).types == ["listing.accepted", "repair.waiting"]


def test_a_stale_entry_restores_from_prior_data(listed):
    listed.delete("000", batch="bug", version=9)
    listed.wait("1h")
    listed.command("repair", batches=["bug"])
    outcomes = listed.listing([{"id": "000", "version": 1, "data": {}}, *ids(1, 100)])
    assert outcomes.one("restored")["data"] == {"name": "000"}


def test_with_checks_only_an_answer_that_would_clear_a_mark_restores(damaged):
    damaged.put(checks=True)
    damaged.command("repair", listings=["L2"])
    assert damaged.check("000", "present").types == ["ignored"]
    assert damaged.listing(ids(4, 100), predicate="group").ids("check.requested") == ids(4)
    assert damaged.check("000", "present", "group").one("restored")["data"] == {"name": "000"}
    assert damaged.check("001", "present", "exists") + damaged.check("002", "absent", "group") == []
    assert damaged.check("003", "error", "group") == []
    assert damaged.wait("24h").ids("check.requested") == ["003"]
    finished = damaged.check("003", "absent", "exists").one("repair.finished")
    assert (finished["restored"], finished["absent"]) == (5, 3)


def test_suspect_marks_are_voided_and_suspect_deletions_kept(listed):
    listed.listing(ids(1, 100))
    listed.listing(ids(2, 100))
    listed.delete("050", batch="bug")
    listed.delete("051", batch="fine")
    outcomes = listed.command("repair", listings=["L2"], batches=["bug"])
    assert [(o["type"], o.get("id")) for o in outcomes[1:]] == [
        ("cleared", "000"),
        ("kept", "050"),
        ("repair.finished", None),
    ]


def test_a_newer_repair_replaces_the_open_one(damaged):
    damaged.command("repair", listings=["L2"])
    damaged.command("repair", listings=["L2"], expected_count=101)
    assert (damaged.rule().repair.number, damaged.rule().repair.expected_count) == (2, 101)


def test_nothing_is_purged_while_a_repair_is_open(damaged):
    damaged.command("repair", listings=["L2"])
    assert damaged.wait("60d") == []
    assert damaged.listing(ids(1, 100)).ids("purged") == ["000"]


def test_a_rule_without_listings_cannot_be_repaired(full):
    assert full.command("repair", batches=["bug"])[0]["reason"] == "no_listings"


@pytest.mark.parametrize(
    ("selection", "restored"),
    [({"ids": ["001", "050", "099"]}, ["001", "050"]), ({"batches": ["late"]}, ["050"]), ({"stop_id": 1}, ids(20))],
)
def test_restore_takes_what_it_selects_without_asking(held, selection, restored):
    held.command("release", stop_id=1, count=20)
    held.delete("050", batch="late")
    held.wait()
    outcomes = held.command("restore", **selection).of("restored")
    assert [(o["id"], o["data"]) for o in outcomes] == [(id, {"name": id}) for id in restored]
    assert held.command("restore", **selection).types == ["applied"]
