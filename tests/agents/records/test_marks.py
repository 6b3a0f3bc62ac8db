import pytest

from tests.support.records import ids

STRANGERS = [f"x{number}" for number in range(300)]


def daily(rig, entries, days, **fields):
    """A listing a day, and the day after each."""
    return sum((rig.listing(entries, **fields) + rig.wait("24h") for _ in range(days)), rig.wait("0s"))


def test_absence_is_marked_confirmed_and_withdrawn_after_the_grace(listed):
    marked = listed.listing(ids(1, 100)).one("marked")
    first = {
        "source": "listing",
        "predicate": "all",
        "at": listed.time(),
        "listing": "L2",
        "watermark": "W2",
        "count": 99,
    }
    assert marked["observation"] == first
    listed.wait("24h")
    assert listed.listing(ids(1, 100)).one("listing.accepted")["confirmed"] == 1
    assert listed.wait("24h") == []
    withdrawn = listed.wait().one("withdrawn")
    assert withdrawn["cause"] == "absence"
    assert (withdrawn["observations"][0], withdrawn["observations"][1]["listing"]) == (first, "L3")


def test_a_mark_past_its_grace_executes_when_it_is_confirmed(listed):
    listed.listing(ids(1, 100))
    assert listed.wait("3d") == []
    assert (listed.listing(ids(1, 100)) + listed.wait()).ids("withdrawn") == ["000"]


def test_rereading_one_export_confirms_nothing_and_the_mark_goes_stale(listed):
    assert daily(listed, ids(1, 100), 4, watermark="same").of("withdrawn", "alert") == []
    alert = listed.listing(ids(1, 100), watermark="same").one("alert")
    assert (alert["kind"], alert["count"]) == ("mark_stale", 1)


@pytest.mark.parametrize(("gap", "confirmed"), [("77759s", 0), ("77760s", 1)])
def test_a_confirming_export_is_at_least_nine_tenths_of_a_refresh_later(listed, gap, confirmed):
    listed.listing(ids(1, 100))
    listed.wait(gap)
    assert listed.listing(ids(1, 100)).one("listing.accepted")["confirmed"] == confirmed


def test_a_mark_is_cleared_by_a_listing_or_a_change(listed):
    listed.listing(ids(2, 100))
    assert listed.change("000").one("cleared")["reason"] == "changed"
    assert listed.listing(ids(100)).one("cleared")["reason"] == "listed"
    assert listed.wait("9d") == []


def test_a_deletion_takes_over_from_a_mark(listed):
    listed.listing(ids(1, 100))
    listed.delete("000")
    assert [outcome["cause"] for outcome in listed.wait("9d")] == ["deletion"]


def test_ignoring_deletions_voids_marks_and_makes_none(listed):
    listed.listing(ids(1, 100))
    assert listed.put(delete_policy="ignore").one("cleared")["reason"] == "voided"
    assert listed.listing([]).types == ["listing.accepted"]


def test_a_longer_grace_applies_to_standing_marks(listed):
    daily(listed, ids(1, 100), 1)
    listed.listing(ids(1, 100))
    listed.put(grace="5d")
    assert listed.wait("4d") == []
    assert listed.wait().types == ["withdrawn"]


class TestSpikes:
    def test_a_truncated_export_alerts_and_its_return_clears_every_mark(self, listed):
        alert = listed.listing(ids(30)).one("alert")
        assert [alert[name] for name in ("kind", "count", "limit", "listing")] == ["mark_spike", 70, 10, "L2"]
        outcomes = listed.listing(ids(100))
        assert outcomes.ids("cleared") == ids(30, 100)
        assert (outcomes.one("stop.opened")["kind"], outcomes.one("alert")["kind"]) == ("clear_burst", "clear_burst")
        assert listed.listing(ids(100)).one("stop.ended")["reason"] == "self_healed"
        assert listed.wait("9d") == []

    def test_a_lasting_truncation_is_held_for_a_person(self, listed):
        outcomes = daily(listed, ids(30), 3)
        assert outcomes.one("stop.opened")["finding"]["causes"] == {"absence": 70}
        assert outcomes.of("withdrawn") == []
        assert listed.command("release", stop_id=1, count=70).ids("withdrawn") == ids(30, 100)

    def test_one_record_marked_in_a_spike_trips_the_breaker(self, listed):
        listed.listing(ids(11, 100))
        listed.change(*ids(1, 11))
        listed.wait("24h")
        finding = daily(listed, ids(1, 100), 2).one("stop.opened")["finding"]
        assert (finding["waiting"], finding["threshold"], finding["spiked"]) == (1, 10, 1)
        assert listed.command("discard", stop_id=1).one("stop.opened")["stop_id"] == 2

    def test_a_spike_does_not_confirm_an_ordinary_mark(self, listed):
        daily(listed, ids(1, 100), 1)
        assert listed.listing([]).one("listing.accepted")["confirmed"] == 0

    @pytest.mark.parametrize("adopt", [False, True])
    def test_a_wrong_source_cannot_raise_its_own_limit(self, listed, adopt):
        listed.listing(STRANGERS, complete=False, adopt=adopt)
        assert listed.listing([*STRANGERS, *ids(20, 100)]).one("alert")["limit"] == 10

    @pytest.mark.parametrize("predicate", ["all", "active"])
    def test_a_wrong_source_that_goes_on_after_a_keep_is_held_again(self, listed, predicate):
        wrong = [*STRANGERS, *ids(20, 100)]
        daily(listed, wrong, 2 if predicate == "active" else 0)
        for stop_id in (1, 2):
            assert daily(listed, wrong, 4, predicate=predicate).ids("held", "withdrawn") == ids(20)
            assert listed.command("keep", stop_id=stop_id).ids("kept") == ids(20)

    def test_a_wrong_source_that_goes_on_after_a_repair_spikes_again(self, listed):
        wrong = [*STRANGERS[:80], *ids(15, 100)]
        listed.listing(wrong)
        listed.listing(wrong)
        assert listed.command("repair", listings=["L2"]).ids("cleared") == ids(15)
        assert listed.listing(wrong).one("alert")["limit"] == 10
        listed.listing([*STRANGERS[:80], *ids(100)])
        assert listed.listing(wrong).of("alert") == []

    def test_growth_counts_once_a_listing_without_a_spike_has_shown_it(self, listed):
        listed.listing(ids(190))
        assert listed.listing(ids(19, 190)).of("alert") == []

    @pytest.mark.parametrize(("lost", "limits"), [(range(20), [10]), (range(100, 120), [])])
    def test_growth_that_doubles_the_rule_counts_only_for_the_newcomers(self, listed, lost, limits):
        listed.listing(ids(300))
        alerts = listed.listing([id for id in ids(300) if int(id) not in lost]).of("alert")
        assert [alert["limit"] for alert in alerts] == limits


class TestClearBursts:
    def test_clears_by_changes_void_the_standing_marks(self, listed):
        listed.listing(ids(30, 100))
        assert listed.change(*ids(10)).types == ["cleared"] * 10
        outcomes = listed.change("010")
        assert outcomes.one("stop.opened")["state"] == "active"
        assert [outcome["reason"] for outcome in outcomes.of("cleared")] == ["changed"] + ["voided"] * 19

    def test_a_listing_with_clears_of_its_own_does_not_end_the_burst_that_it_was_part_of(self, listed):
        listed.listing(ids(30, 100))
        listed.start()
        listed.page(ids(25, 100))
        listed.change(*ids(11))
        outcomes = listed.page(ids(25)) + listed.end(100)
        assert (outcomes.one("alert")["count"], outcomes.of("stop.ended")) == (16, [])

    def test_a_rejected_listings_clears_count_too(self, listed):
        listed.listing(ids(30, 100))
        outcomes = listed.listing(ids(20), complete=False)
        assert outcomes.one("alert")["count"] == 20
        assert outcomes.ids("cleared") == ids(30)

    def test_the_listing_that_causes_one_marks_afresh_with_twice_the_grace(self, listed):
        daily(listed, ids(30, 100), 1)
        outcomes = listed.listing(ids(1, 100))
        assert [o["type"] for o in outcomes if o.get("id") == "000"] == ["cleared", "marked"]
        listed.wait("24h")
        assert daily(listed, ids(1, 100), 3).of("withdrawn") == []
        assert listed.wait().ids("withdrawn") == ["000"]

    def test_no_mark_executes_until_it_ends(self, listed):
        listed.put(checks=True)
        listed.listing(ids(30, 100))
        listed.listing(ids(1, 100))
        listed.wait("4d")
        assert (listed.check("000", "absent") + listed.wait("1h")).of("withdrawn") == []
        assert (listed.command("resume", stop_id=1) + listed.wait()).ids("withdrawn") == ["000"]

    def test_a_listing_with_a_spike_does_not_end_it(self, listed):
        listed.listing(ids(30, 100))
        listed.listing(ids(100))
        assert listed.listing(ids(50)).of("stop.ended") == []


class TestPredicates:
    def test_a_new_one_voids_and_marks_afresh_without_a_burst(self, listed):
        daily(listed, ids(2, 100), 1)
        outcomes = listed.listing(ids(2, 100), predicate="active")
        assert outcomes.types == ["cleared", "marked"] * 2 + ["listing.accepted"]
        assert listed.wait("9d") == []

    def test_a_fresh_mark_keeps_its_spike_and_its_age(self, listed):
        listed.listing(ids(11, 100))
        listed.change(*ids(1, 11))
        listed.wait("4d")
        assert listed.listing(ids(1, 100), predicate="active").one("alert")["kind"] == "mark_stale"
        listed.wait("24h")
        assert daily(listed, ids(1, 100), 2, predicate="active").ids("held") == ["000"]


class TestChecks:
    def ask(self, rig, predicate="all", **settings):
        rig.put(checks=True, **settings)
        rig.listing(ids(1, 100), predicate=predicate)
        request = rig.wait("48h").one("check.requested")
        assert (request["id"], request["predicate"]) == ("000", predicate)
        return request

    def test_no_mark_executes_without_an_answer_and_an_error_is_none(self, listed):
        self.ask(listed)
        listed.listing(ids(1, 100))
        assert listed.check("000", "error") == []
        assert listed.wait("48h").types == ["check.requested"] * 2

    @pytest.mark.parametrize(
        ("listing", "asked", "answer", "result"),
        [
            ("all", "all", "present", ["cleared"]),
            ("all", "exists", "present", ["cleared"]),
            ("all", "exists", "absent", ["withdrawn"]),
            ("group", "group", "present", ["cleared"]),
            ("group", "group", "absent", ["withdrawn"]),
            ("group", "exists", "present", []),
            ("group", "exists", "absent", ["withdrawn"]),
            ("group", "all", "absent", ["ignored"]),
        ],
    )
    def test_what_an_answer_does(self, listed, listing, asked, answer, result):
        self.ask(listed, listing)
        assert (listed.check("000", answer, asked) + listed.wait()).types == result

    def test_a_member_who_left_a_group_but_exists_goes_on_a_second_listing(self, listed):
        self.ask(listed, "group")
        listed.check("000", "present", "exists")
        assert (listed.listing(ids(1, 100), predicate="group") + listed.wait()).ids("withdrawn") == ["000"]

    def test_an_answer_to_no_open_request_is_ignored(self, listed):
        request = self.ask(listed)
        assert listed.check("001", "absent").one("ignored")["reason"] == "unrequested"
        assert listed.check("000", "absent", seq=request["seq"] - 1).types == ["ignored"]
        assert listed.check("000", "absent", seq=request["seq"] + 100).types == ["ignored"]
        assert listed.check("000", "present", seq=request["seq"]).one("cleared")["reason"] == "checked"
        listed.listing(ids(1, 100))
        assert listed.check("000", "absent").types == ["ignored"]

    def test_an_irreversible_target_needs_a_check_and_a_second_listing(self, listed):
        self.ask(listed, reversible=False)
        assert listed.check("000", "absent") + listed.wait() == []
        withdrawn = (listed.listing(ids(1, 100)) + listed.wait()).one("withdrawn")
        assert [seen["source"] for seen in withdrawn["observations"]] == ["listing", "listing", "check"]

    def test_checks_override_a_lasting_truncation_and_say_that_it_is_not_converging(self, listed):
        listed.put(checks=True)
        outcomes = listed.wait("0s")
        for _ in range(9):
            day = listed.listing(ids(5, 100)) + listed.wait("24h")
            outcomes += day + sum((listed.check(id, "present") for id in day.ids("check.requested")), listed.wait("0s"))
        assert outcomes.of("withdrawn", "held") == []
        assert [(o["kind"], o["id"]) for o in outcomes.of("alert")] == [("not_converging", id) for id in ids(5)]
