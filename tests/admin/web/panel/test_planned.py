"""In Chromium: observing, announcing a clear-out, and withdrawing by id."""

import pytest

from holdback.admin.web.paths import path
from tests.admin.web.panel.test_effects import banner, counts, delete
from tests.support.api import hold_events
from tests.support.browser import follow, press, text_of
from tests.support.local import eventually

pytestmark = pytest.mark.browser


@pytest.fixture
def page(api, tab, rule):
    api.command(rule, "rule.put", settings={"deletion_delay": 0})
    api.send(*hold_events(rule, range(100), 0))
    return tab(path("rules", rule, "withdraw"))


def test_a_rule_that_observes_is_marked_wherever_it_is_named(api, rule, page):
    api.command(rule, "rule.put", settings={"mode": "observe"})
    delete(api, rule, range(11))
    page.goto(path("rules", rule, "history"))
    assert "Unprotected" in text_of(page) and "A hold would have opened" in text_of(page)
    eventually(lambda: page.goto(f"/rules?search={rule}") and "Unprotected" in text_of(page))


def test_a_misspelt_guard_is_named_on_the_rules_page(api, rule, page):
    api.send({"type": "change", "rule": rule, "id": 1, "data": {"mail": "a@b"}})
    api.command(rule, "rule.put", settings={"guard_fields": ["mail", "<b>mial"]})
    page.goto(path("rules", rule))
    assert "guard_fields names '<b>mial'" in text_of(page) and "names 'mail'" not in text_of(page)


def test_a_clear_out_is_announced_shown_and_called_off(api, tab, rule, page):
    page.get_by_label("How many deletions").fill("thirty")
    page.get_by_label("Within").fill("2")
    wrong = press(page, "Review the announcement")
    assert "How many deletions: must be a whole number" in wrong and "Within: must be a length of time" in wrong
    page.get_by_label("How many deletions").fill("30")
    page.get_by_label("Within").fill("2h")
    assert "Up to 30 deletions will pass" in press(page, "Review the announcement")
    page.get_by_label("Note").fill("End of season")
    press(page, "Announce it")
    delete(api, rule, range(20))
    page.goto(path("rules", rule))
    assert "10 of its 30 deletions may still pass" in text_of(page) and "End of season" in text_of(page)
    assert api.get("rules", rule, caller="wall")["expectation"]["note"] is None
    assert "Approved by ana, in an announced clear-out" in text_of(tab(path("rules", rule, "records", 3)))
    assert "may still pass" not in press(page, "Call it off")
    assert counts(api, rule, "withdrawn", "expected") == [20, 0]


def test_an_announcement_asks_again_if_a_burst_has_come_that_it_would_let_through(api, rule, page):
    api.command(rule, "rule.put", settings={"deletion_delay": "1h"})
    page.get_by_label("How many deletions").fill("30")
    page.get_by_label("Within").fill("2h")
    press(page, "Review the announcement")
    api.send(*({"type": "deletion", "rule": rule, "id": id} for id in range(25)))
    again = press(page, "Announce it")
    assert "Nothing was changed" in again and "25 records will be withdrawn" in again
    assert counts(api, rule, "expected") == [0]
    press(page, "Announce it")
    assert counts(api, rule, "expected") == [30]


def test_a_record_is_withdrawn_and_blocked_from_its_page_and_restored(api, rule, page):
    page.goto(path("rules", rule, "records", 7))
    follow(page, "Withdraw it now")
    page.get_by_label("Block them").check()
    assert "1 record will be withdrawn. 1 id will be blocked." in press(page, "Review the withdrawal")
    press(page, "Withdraw 1 record")
    assert banner(page).startswith("1 record was withdrawn. 1 id was blocked.")
    page.goto(path("rules", rule, "records", 7))
    assert "It is blocked" in text_of(page) and "Deleted by the source" not in text_of(page)
    press(page, "Restore this record")
    press(page, "Restore 1 record")
    assert counts(api, rule, "known", "blocked") == [100, 0]


def test_an_erasure_is_not_called_restorable_and_its_block_can_be_lifted(api, rule, page):
    page.get_by_label("Ids").fill("7\ntypo")
    for box in ("Block them", "Erase them"):
        page.get_by_label(box).check()
    asked = press(page, "Review the withdrawal")
    assert "never seen 1 of those ids" in asked and "can never be restored" in asked and "You can restore" not in asked
    press(page, "Erase 2 records")
    assert counts(api, rule, "known", "withdrawn", "blocked") == [99, 0, 2]
    page.get_by_label("Ids").fill("typo")
    press(page, "Unblock and restore these ids")
    press(page, "Unblock 1 id")
    assert counts(api, rule, "blocked") == [1]
