"""In Chromium: a confirmation says what will happen, and the page after it says what did."""

from datetime import UTC, datetime, timedelta

import pytest

from holdback.admin.web.paths import path
from tests.support.api import hold_events
from tests.support.browser import follow, press, text_of
from tests.support.panel import listing

pytestmark = pytest.mark.browser


@pytest.fixture
def held(api, tab, rule):
    """The page of hold 2, of 60 records out of 400, whose limit is 40."""
    return tab(path("rules", rule, "stops", api.hold(rule, hold_events(rule, range(400), 60))))


def delete(api, rule, ids, **fields):
    api.send(*({"type": "deletion", "rule": rule, "id": each, **fields} for each in ids))


def counts(api, rule, *names):
    api.runtime.drain()
    return [api.get("rules", rule)["counts"][name] for name in names]


def banner(page):
    return " ".join(page.inner_text("[role=status]").split())


def test_later_arrivals_that_would_go_too_are_not_withdrawn_unannounced(api, rule, held):
    assert "If later arrivals would add to it, you are asked again." in press(held, "Withdraw these 60")
    held.get_by_label("Note").fill("Agreed")
    delete(api, rule, range(60, 75))
    again = press(held, "Withdraw 60 records")
    assert "Refused. Nothing was changed." in again and counts(api, rule, "withdrawn", "held") == [0, 75]
    assert "75 records will be withdrawn. That includes 15 that nobody approved" in again

    delete(api, rule, [75])
    held.get_by_label("The most that may be withdrawn").fill("80")
    after = press(held, "Withdraw 75 records")
    assert banner(held).startswith("76 records were withdrawn. That includes 16 that nobody approved")
    assert "ana · Release: 60 withdrawn. Agreed" in after and "Nobody approved 16" in after
    assert counts(api, rule, "withdrawn") == [76]
    held.goto(f"/audit?rule={rule}")
    assert "76 records were withdrawn." in text_of(held)


def test_a_release_that_only_opens_a_new_hold_is_not_called_released(api, tab, rule, held):
    second = tab(held.url)
    press(held, "Withdraw these 60")
    delete(api, rule, range(60, 110))
    assert "nothing will be withdrawn: a new hold will open" in press(second, "Withdraw these 60")
    after = press(held, "Withdraw 60 records")
    assert banner(held).startswith("Nothing was withdrawn. What waits needs approval, so hold 3 opened")
    assert "Released" not in after and "This hold is over: 110 passed to the next hold." in after
    assert counts(api, rule, "withdrawn", "held") == [0, 110]


def test_a_recount_is_refused_once_it_would_delete_and_its_button_then_says_so(api, rule, held):
    address = held.url
    assert "nothing will be withdrawn" in press(held, "Recount into a new hold")
    api.command(rule, "rule.put", caller="ben", settings={"min_count": 100})
    assert "Refused. Nothing was changed." in press(held, "Recount into a new hold")
    assert counts(api, rule, "withdrawn", "held") == [0, 60]

    held.goto(address)
    press(held, "Recount and withdraw 60")
    held.get_by_label("Note").fill("The limit was too low")
    assert "Hold 2 Recounted and withdrawn" in press(held, "Recount and withdraw 60 records")
    held.goto(path("rules", rule, "records", 7))
    assert "Passed at the recount of Hold 2 Approved by ana Their note The limit was too low" in text_of(held)


def test_keeping_a_record_that_has_gone_meanwhile_says_so_and_offers_to_restore_it(api, rule, held):
    press(held, "Select this page")
    press(held, "Keep the selected")
    api.command(rule, "release", caller="ben", stop_id=2, count=60)
    press(held, "Keep 25 records")
    assert banner(held).startswith("25 records are already withdrawn, and stay deleted unless restored.")
    press(held, "Restore")
    press(held, "Restore 25 records")
    assert banner(held).startswith("25 records were restored.") and counts(api, rule, "withdrawn") == [35]


def test_a_mistyped_batch_or_listing_matches_nothing_and_leaves_the_open_repair_alone(api, tab, rule):
    api.command(rule, "rule.put", settings={"deletion_delay": 0})
    api.send(*listing(rule, "a", [{"id": number} for number in range(40)]))
    delete(api, rule, range(3), batch="night")
    page = tab(path("rules", rule, "repair"))
    page.get_by_label("Suspect batches").fill("night")
    assert "3 withdrawn records will be checked against the source." in press(page, "Review the repair")
    press(page, "Start the repair")
    opened = api.get("rules", rule)["repair"]

    page.get_by_label("Older suspect listings").fill("nihgt")
    page.get_by_label("Fewest records").fill("lots")
    refused = press(page, "Review the repair")
    assert "Fewest records in a healthy listing: must be a whole number" in refused
    assert "Suspect listings: no mark, waiting deletion or withdrawn record cites any of these" in refused
    assert page.get_by_label("Older suspect listings").input_value() == "nihgt"
    page.locator("[name=typed_batches]").last.fill("nihgt")
    assert "Batches: no record that can still be restored" in press(page, "Restore these batches")
    assert not any(api.command(rule, "repair", batches=["nihgt"])["result"]["effect"].values())
    assert api.get("rules", rule)["repair"] == opened and opened["left"] == 3


def test_a_setting_that_would_purge_or_withdraw_asks_first(api, tab, rule):
    api.command(rule, "rule.put", settings={"deletion_delay": 0})
    api.send(*hold_events(rule, range(100), 4))
    api.command(rule, "rule.put", settings={"deletion_delay": "1h"})
    delete(api, rule, [4, 5])
    page = tab(path("rules", rule, "settings"))
    page.fill("[name=retention]", "1ms")
    assert "4 withdrawn records will be purged, and can never be restored." in press(page, "Save the changes")
    assert "Save and purge 4 records?" in text_of(page) and counts(api, rule, "withdrawn") == [4]

    follow(page, "Go back")
    page.fill("[name=deletion_delay]", "0s")
    press(page, "Save the changes")
    press(page, "Save and withdraw 2 records")
    assert banner(page).startswith("2 records were withdrawn.") and counts(api, rule, "withdrawn") == [6]


def test_a_release_under_a_stop_waits_and_the_resume_asks_first(api, tab, rule, held):
    api.command(rule, "stop")
    held.reload()
    press(held, "Withdraw these 60")
    after = press(held, "Withdraw 60 records")
    assert banner(held).startswith(
        "Nothing has been withdrawn yet. 60 records are still to go once the rule is resumed"
    )
    assert "held again" not in after and "What is left waits for the rule to be resumed" in after
    held.goto(path("rules", rule, "stops", 3))
    press(held, "Resume the rule")
    press(held, "Resume and withdraw 60 records")
    assert counts(api, rule, "withdrawn") == [60]


def test_a_hold_settled_by_ticking_names_each_person_and_can_be_undone_without_the_log(api, tab, rule, monkeypatch):
    address = path("rules", rule, "stops", api.hold(rule))
    api.send({"type": "change", "rule": rule, "id": 0})
    api.command(rule, "keep", ids=[1, 2])
    api.command(rule, "release", caller="ben", stop_id=2, count=1, ids=[3], note="Sold out")
    page = tab(address + "?step=all")
    assert "Settled so far 1 withdrawn, 2 kept, 1 came back." in text_of(page)
    press(page, "Withdraw the selected")
    press(page, "Withdraw 8 records")

    monkeypatch.setattr(api.app.state.queries.history, "of_stop", lambda *arguments: [])
    page.goto(address)
    text = text_of(page)
    assert "This hold is over: 9 withdrawn, 2 kept, 1 came back." in text and "by itself" not in text
    assert all(
        each in text for each in ("ana · Keep: 2 kept.", "ben · Release: 1 withdrawn. Sold out", "ana · Release: 8")
    )
    assert [api.get("rules", rule, "records", each)["withdrawal"]["approved_by"] for each in (3, 4)] == ["ben", "ana"]
    press(page, "Restore what this hold withdrew")
    assert "Since restored: 9." in press(page, "Restore 9 records") and "Was that a mistake?" not in text_of(page)


def test_a_hold_is_counted_exactly_explained_and_settled_by_batch_and_by_value(api, tab, rule):
    def data(number):
        return {"category": "Garden" if number % 3 == 0 else "Tools", "aisle": number // 3 % 2}

    events = hold_events(rule, range(1500), 0, data)
    events += [
        {"type": "deletion", "rule": rule, "id": 3 * at, "batch": "clean-up" if at < 210 else "migration"}
        for at in range(500)
    ]
    page = tab(path("rules", rule, "stops", api.hold(rule, events)))
    text = text_of(page)
    assert "“migration”: 290 records" in text and "“clean-up”: 210 records" in text and "aisle is" not in text
    assert "category is Garden in 500 of 500, and in 0 of the other 1,000." in text
    page.get_by_role("img", name="Deletions on each day, and this hold of 500").wait_for()

    assert "whose batch is “clean-up”" in press(page, "Withdraw those Deleted in batch “clean-up”")
    press(page, "Withdraw 210 records")
    page.get_by_text("Choose by a field's value").click()
    page.get_by_label("Field", exact=True).fill("aisle")
    page.get_by_label("Value", exact=True).fill(" 1")
    with page.expect_navigation():
        page.get_by_role("button", name="Keep those", exact=True).click()
    press(page, "Keep 145 records")
    press(page, "Withdraw those whose category is Garden")
    delete(api, rule, [0, 1])
    api.send({"type": "change", "rule": rule, "id": 636})
    assert "Refused. Nothing was changed." in press(page, "Withdraw 145 records")
    press(page, "Withdraw 144 records")
    assert counts(api, rule, "withdrawn", "held") == [354, 1]


def test_held_blankings_show_their_old_and_new_values_and_are_not_called_withdrawals(api, tab, rule):
    api.command(rule, "rule.put", settings={"deletion_delay": 0, "guard_fields": ["mail"]})
    api.send(*hold_events(rule, deleted=0, data=lambda number: {"mail": f"{number}@example.com"}))
    api.command(rule, "stop")
    api.send(*({"type": "change", "rule": rule, "id": n, "data": {"mail": ""} if n else {}} for n in range(12)))
    api.command(rule, "resume", stop_id=1)
    page = tab(path("rules", rule, "stops", 2))
    text = text_of(page)
    assert "mail: 0@example.com → absent" in text and 'mail: 1@example.com → ""' in text
    assert "restore them" not in text and "Withdraw these" not in text
    assert len(api.http.get(path("v1", "rules", rule, "stops", 2, "records.csv")).text.splitlines()) == 13
    assert 'mail 3@example.com ""' in text_of(tab(path("rules", rule, "records", 3)))

    assert "12 records will be blanked in a guarded field, which cannot be undone." in press(page, "Blank these 12")
    after = press(page, "Blank 12 records")
    assert "This hold is over: 12 blanked." in after and "Was that a mistake?" not in after
    assert api.get("rules", rule, "records", 3)["data"] == {"mail": ""}


def test_a_stop_on_a_quiet_rule_has_its_own_time_and_a_refused_command_makes_no_rule(api, tab, rule):
    api.send(*hold_events(rule, deleted=0))
    page = tab(path("rules", rule))
    before = datetime.now(UTC) - timedelta(milliseconds=1)
    press(page, "Stop this rule")
    page.goto(path("rules", rule, "history"))
    assert datetime.fromisoformat(page.get_attribute("article time", "datetime")) >= before

    api.command("mistyped", "keep", 409, ids=[1])
    assert page.goto("/rules/mistyped").status == 404
    page.goto("/audit?rule=mistyped")
    assert "There is no rule 'mistyped'." in text_of(page)
