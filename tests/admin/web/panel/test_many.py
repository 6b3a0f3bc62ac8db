"""Working through many stops, records and fields, in Chromium."""

import pytest

from holdback.admin.web.paths import path
from holdback.agents.records.views import records
from tests.support.api import hold_events, token
from tests.support.browser import press, text_of
from tests.support.local import eventually
from tests.support.panel import browser_of, visit

pytestmark = pytest.mark.browser


def test_stops_are_sorted_and_filtered_and_a_scoped_token_is_not_told_that_all_is_well(api, tab):
    for rule, size, deleted in (("old", 100, 20), ("large", 100, 40), ("whole", 10, 10)):
        api.hold(rule, hold_events(rule, range(size), deleted))
    eventually(lambda: [stop["size"] for stop in api.get("stops")["stops"]] == [20, 40, 10])

    def listed(**query):
        return [stop["rule"] for stop in api.get("stops", **query)["stops"]]

    assert listed(sort="share") == listed(sort="newest") == ["whole", "large", "old"]
    assert listed(sort="size", cursor=api.get("stops", sort="size", limit=1)["next"]) == ["old", "whole"]
    assert (listed(min_share=0.4), listed(min_age=3600), listed(search="OL")) == (
        ["large", "whole"],
        [],
        ["old", "whole"],
    )

    page = tab("/")
    page.get_by_label("First").select_option(label="The largest")
    page.get_by_label("Size at least").fill(" 15 ")
    assert "3 stops are open 2 of them match." in press(page, "Filter")
    assert page.locator(".stop h2 a").all_inner_texts() == ["large", "old"]
    assert "40 held, 40% of the target" in text_of(page)
    page.goto("/?min_age=60&min_share=5")
    assert "Open at least: must be a length of time with its unit" in text_of(page)
    assert "Share at least: must be from 0% to 100%" in text_of(page)

    scoped = tab("/", "shop")
    assert "Nothing is stopped" not in scoped.title() + text_of(scoped) and "Others may be stopped" in text_of(scoped)


def test_ticks_last_across_pages_a_search_and_going_back(api, tab, rule):
    page = tab(path("rules", rule, "stops", api.hold(rule, hold_events(rule, range(100, 200), 60))))
    page.get_by_label("Select 101").check()
    press(page, "Next page")
    page.get_by_label("Select 130").check()
    page.get_by_role("searchbox").fill(" 159 ")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    page.get_by_label("Select 159").check()
    press(page, "Keep the selected")
    press(page, "Go back")
    assert page.locator("input:checked").count() == 3
    press(page, "Keep the selected")
    press(page, "Keep 3 records")
    api.runtime.drain()
    held = {each["id"] for each in api.get("rules", rule, "records", only="held", limit=200)["records"]}
    assert {str(number) for number in range(100, 160)} - held == {"101", "130", "159"}


def test_an_exact_id_comes_first_without_a_search_of_the_rest(api, tab, rule, monkeypatch):
    hold = api.hold(rule, hold_events(rule, [*range(100, 200), 1, 9], 101))
    monkeypatch.setitem(records.__globals__, "MAX_EXAMINED", 20)
    page = tab(path("rules", rule, "stops", hold) + "?search=+1+")
    assert page.locator(".pick a").first.inner_text() == "1" and "among 20 records searched" in text_of(page)

    found, query = [], {"search": "1", "limit": 1}
    while query.get("cursor", "") is not None:
        answer = api.get("rules", rule, "stops", hold, "records", **query)
        found += [each["id"] for each in answer["records"]]
        query |= {"cursor": answer["next"], "limit": 50}
    assert found == ["1", *map(str, range(100, 200))]
    assert api.get("rules", rule, "stops", hold, "records", search="9")["records"][0]["id"] == "109"


def test_every_bad_setting_is_named_by_its_label_and_what_was_typed_stays(api, tab, rule):
    api.command(rule, "rule.put", settings={"max_fraction": 2.9 / 100})
    page = tab(path("rules", rule, "settings"))
    assert page.input_value("[name=max_fraction]") == "2.9%"
    typed = {"retention": "60", "min_count": "many", "grace": "1h", "max_fraction": "1.1%", "note": "Agreed with Ben"}
    for name, text in typed.items():
        page.fill(f"[name={name}]", text)
    press(page, "Save the changes")
    assert [text.partition(": ")[0] for text in page.locator("[role=alert] li").all_inner_texts()] == [
        "Lowest limit",
        "Retention",
        "Grace",
    ]
    assert "Retention: must be a length of time with its unit" in text_of(page)
    assert {name: page.input_value(f"[name={name}]") for name in typed} == typed
    for name, text in (("retention", "30d"), ("min_count", "5"), ("grace", "")):
        page.fill(f"[name={name}]", text)
    press(page, "Save the changes")
    assert api.get("rules", rule)["settings"]["max_fraction"] == 0.011


def test_a_long_id_leaves_the_other_columns_their_room(api, tab, rule):
    ids = ["x" * 500, *range(19)]
    events = hold_events(rule, ids, data=lambda _: {"name": "Oak desk", "category": "Furniture", "price": 129.5})
    page = tab(path("rules", rule, "stops", api.hold(rule, events)))
    lines = page.locator("tbody tr:first-child td > bdi").evaluate_all("all => all.map(b => b.getClientRects().length)")
    assert lines == [1, 1, 1]


def test_signing_out_works_from_a_tab_of_an_earlier_session(api, browser, url):
    with browser.new_context(base_url=url, java_script_enabled=False) as context:
        older = context.new_page()
        older.goto(f"/signin?token={token('ana')}")
        context.request.get(f"/signin?token={token('ben')}", max_redirects=0)
        assert "Sign in" in press(older, "Sign out") and context.cookies() == []


def test_without_ticks_the_next_page_has_an_address_of_its_own(api, rule):
    first = visit(
        browser_of(api, "ana"), path("rules", rule, "stops", api.hold(rule, hold_events(rule, range(60), 40)))
    )
    assert first.press("Next page").response.request.method == "GET"
