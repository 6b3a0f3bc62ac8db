import pytest

from holdback.admin.web.panel.settings import GROUPS
from holdback.admin.web.paths import path
from holdback.schemas.settings import Settings
from tests.support.api import hold_events
from tests.support.local import eventually
from tests.support.panel import browser_of, fail, listing, visit

LABELS = {each.name: each.label for group in GROUPS.values() for each in group}
ENTRIES = [{"id": number} for number in range(20)]


@pytest.fixture
def overview(api, support, rule):
    api.send(*hold_events(rule, deleted=0))
    return visit(support, path("rules", rule))


def status(api, rule, record_id):
    api.runtime.drain()
    return api.get("rules", rule, "records", record_id)["status"]


def test_a_rule_is_stopped_and_resumed(api, rule, overview):
    stopped = overview.press("Stop this rule", note="Upgrading")
    assert "Applied: Stop the rule." in stopped.text and "Stop this rule" not in stopped.buttons
    api.send({"type": "change", "rule": rule, "id": 1, "data": {"name": "New"}})
    stop = stopped.follow(f"Review stop 1 of {rule}")
    assert "Upgrading" in stop.text and status(api, rule, 1) == "pending"
    assert "Resumed by ana" in stop.press("Resume and send 1 change").text
    assert status(api, rule, 1) == "delivered"
    assert "Stop 1 has ended" in overview.follow("History").links


def test_a_burst_of_clears_is_explained_and_resumed(api, support, rule):
    api.send(*listing(rule, "a", ENTRIES), *listing(rule, "b", ENTRIES[10:]), *listing(rule, "c", ENTRIES))
    stop = visit(support, path("rules", rule, "stops", 1))
    assert "Listings in doubt" in stop.text
    assert "Many records went missing at once" in visit(support, path("rules", rule, "history")).text
    stop.press("Resume the rule")
    assert api.get("rules", rule)["stops"] == []


def test_the_form_has_every_setting():
    assert sorted(each.name for group in GROUPS.values() for each in group) == sorted(Settings.model_fields)


def test_settings_are_read_as_people_type_them_and_only_edits_are_sent(api, rule, overview):
    form = overview.follow("Settings")
    api.command(rule, "rule.put", settings={"retention": "7d"})
    typed = {"max_fraction": "5%", "min_count": "1,200", "max_count": "", "window": "90m", "checks": "yes"}
    saved = form.press("Save the changes", natural_key="email\n region \n", **typed)
    assert "Applied: Change" in saved.text
    expected = {"max_fraction": 0.05, "min_count": 1200, "max_count": None, "window": 5400, "checks": True}
    expected |= {"natural_key": ["email", "region"], "retention": 7 * 86_400}
    assert expected.items() <= api.get("rules", rule)["settings"].items()
    assert "No setting was changed." in saved.press("Save the changes").text


@pytest.mark.parametrize(
    ("name", "typed"),
    [
        ("window", "soon"),
        ("min_count", "1,5"),
        ("max_fraction", "10"),
        ("max_fraction", "nan"),
        ("max_fraction", "101%"),
        ("grace", "1h"),
    ],
)
def test_a_bad_setting_is_named_and_what_was_typed_is_kept(api, rule, overview, name, typed):
    before = api.get("rules", rule)["settings"]
    refused = overview.follow("Settings").press("Save the changes", assume_known="70", **{name: typed})
    assert refused.status == 400 and f"Nothing was saved. {LABELS[name]}: must" in refused.text
    assert [each["name"] for _, each in refused.tags if "aria-invalid" in each] == [name]
    assert {(name, typed), ("assume_known", "70")} <= set(refused.forms[-1].fields)
    assert api.get("rules", rule)["settings"] == before


def test_failed_records_are_retried_by_choice_or_all_together(api, rule, overview):
    for record_id in "1234":
        fail(api, rule, record_id, "The disk is full")
    page = overview.follow("Failed")
    assert "The disk is full" in page.text and page.press("Retry the selected").status == 400
    page.press("Retry the selected", tick=[0])
    page.follow("2").press("Retry this record")
    assert [status(api, rule, each) for each in "123"] == ["delivered", "delivered", "failed"]
    overview.follow("Failed").press("Retry 2 failed records")
    assert status(api, rule, 4) == "delivered"


def test_withdrawn_records_are_restored_singly_by_choice_and_by_batch(api, rule, overview):
    api.command(rule, "rule.put", settings={"deletion_delay": 0})
    api.send(*({"type": "deletion", "rule": rule, "id": each, "batch": "a b"} for each in range(3)))
    page = overview.follow("Withdrawn")
    page.follow("0").press("Restore this record").press("Restore 1 record")
    page.press("Restore the selected", tick=[1]).press("Restore 1 record")
    assert [status(api, rule, each) for each in range(3)] == ["delivered", "delivered", "withdrawn"]
    after = overview.follow("Repair").press("Restore these batches", typed_batches="a b").press("Restore 1 record")
    assert "because of batch a b" in after.text and status(api, rule, 2) == "delivered"


def test_listings_show_their_clear_rate_and_a_repair_starts_from_one(api, support, rule):
    api.send(*listing(rule, "a", ENTRIES), *listing(rule, "b%20", ENTRIES[4:]), *listing(rule, "c", ENTRIES[3:]))
    api.send(*listing(rule, "d", [], count=99))
    page = visit(support, path("rules", rule, "listings"))
    assert "Clear rate 25%" in page.text and "did not hold as many records as it said" in page.text
    assert "Showing 3 of 3." in page.follow("Marked now").text

    form = page.follow("Repair")
    assert "Name a suspect listing or batch" in form.press("Review the repair").text
    assert (
        "because of listing b%20"
        in form.press("Review the repair", tick=[1], expected_count="20").press("Start the repair").text
    )
    api.runtime.drain()
    assert api.get("rules", rule)["counts"]["marked"] == 0


def test_an_open_repair_shows_what_it_waits_for(api, support, rule):
    api.command(rule, "rule.put", settings={"deletion_delay": 0})
    api.send(*listing(rule, "a", ENTRIES), {"type": "deletion", "rule": rule, "id": 1, "batch": "night"})
    form = visit(support, path("rules", rule, "repair"))
    form.press("Review the repair", typed_batches="night", expected_count="20").press("Start the repair")
    api.send(*listing(rule, "short", ENTRIES[2:]))
    assert "a healthy listing of at least 20 records" in visit(support, form.url).text
    api.send(*listing(rule, "whole", ENTRIES))
    history = form.follow("History").text
    assert "It has 18 records, and 20 are expected." in history and "It restored 1 record" in history


def test_a_duplicate_is_merged_into_the_record_that_is_chosen(api, rule, overview):
    api.command(rule, "rule.put", settings={"natural_key": ["name"]})
    api.send({"type": "change", "rule": rule, "id": "twin", "data": {"name": "Item 3"}})
    page = overview.follow("Records").follow("Duplicates").follow("twin")
    assert "Applied: Merge 3 into twin." in page.press("Merge 3 into it").press("Merge the two records").text
    assert [status(api, rule, each) for each in (3, "twin")] == ["merged", "delivered"]
    assert "cannot be merged" in page.press("Merge it into 3").text


def test_a_records_numbers_keep_their_digits(api, support, rule):
    data = '{"n":12345678901234567890123,"price":1.10,"huge":1e999,"text":"caf\\u00e9","":null}'
    api.send(f'{{"type":"change","rule":"{rule}","id":1,"data":{data}}}'.encode())
    for parts in (("records",), ("records", 1)):
        text = visit(support, path("rules", rule, *parts)).text
        assert all(value in text for value in ("12345678901234567890123", "1.10", "1e999", "café"))


def test_rules_are_found_by_name_and_state(api, support):
    api.send(*hold_events("found-active", deleted=0))
    api.command("found-stopped", "stop")
    eventually(lambda: api.get("rules", search="found")["total"] == 2)
    page = visit(support, "/rules").press("Search", search="FOUND")
    assert "2 rules" in page.text
    assert [name for name in page.follow("Stopped").links if "found" in name] == ["found-stopped"]
    assert "No rule matches" in page.follow("Withdrawals held").text


def test_a_double_click_on_resume_is_not_refused(api, rule, overview):
    stop = overview.press("Stop this rule").follow(f"Review stop 1 of {rule}")
    assert [stop.press("Resume the rule").status for _ in range(2)] == [200, 200]


def test_a_doubtful_export_is_flagged_and_its_remedy_is_offered_to_support_alone(api, support, rule):
    def entries(version):
        return [{"id": "secret-id", "version": version, "data": {"version": version}}]

    api.send(*listing(rule, "a", entries(9)), *listing(rule, "b", entries(1)))
    eventually(lambda: "Export in doubt" in visit(support, f"/rules?search={rule}").text)
    assert "A listing is in doubt" in visit(browser_of(api, "wall"), path("rules", rule)).text
    assert "secret-id" not in str(api.get("rules", rule, caller="wall"))
    page = visit(support, path("rules", rule))
    assert "Listed changes are being ignored" in page.text and "secret-id" in page.text
    page.press("Accept the lower versions").press("Accept the lower versions")
    api.send(*listing(rule, "c", entries(1)))
    assert api.get("rules", rule, "records", "secret-id")["data"] == {"version": 1}
