from urllib.parse import quote

import pytest

from holdback.admin.web.paths import path
from holdback.agents.records import views
from holdback.agents.records.views import records
from tests.support.api import ODD_NAMES, hold_events, token
from tests.support.local import eventually
from tests.support.panel import browser_of, listing, visit


@pytest.fixture
def held(api, support, rule):
    """The page of a hold of 12 records out of 20, whose limit is 5."""
    return visit(support, path("rules", rule, "stops", api.hold(rule)))


def counts(api, rule, *names):
    api.runtime.drain()
    return [api.get("rules", rule)["counts"][name] for name in names]


def test_the_first_page_lists_holds_and_manual_stops_together(api, support, rule, held):
    api.command("paused", "stop", note="Upgrading")
    eventually(
        lambda: {(rule, 12), ("paused", 0)} <= {(s["rule"], s["counts"]["held"]) for s in api.get("stops")["stops"]}
    )
    page = visit(support, "/")
    assert f"{rule} Withdrawals held 12 of 20 records were about to be withdrawn" in page.text
    assert "paused Stopped by hand ana stopped the rule. Upgrading" in page.text and "Open for" in page.text
    assert page.follow(f"Review hold 2 of {rule}").url == held.url


def test_a_hold_says_what_came_back_and_what_arrived_and_warns_when_those_will_hold_it_again(api, support, rule, held):
    api.send(*({"type": "change", "rule": rule, "id": each} for each in (0, 1)))
    api.send(*({"type": "deletion", "rule": rule, "id": each} for each in range(12, 19)))
    page = visit(support, held.url)
    assert "Waiting deletes nothing." in page.text and "Deleted in batch “night”: 10 records" in page.text
    assert "Still waiting 10 of 12 counted Arrived since 7 and still waiting Came back 2" in page.text
    assert "17 withdrawn or waiting, which is 12 over the limit of 5." in page.text

    confirmation = page.press("Withdraw these 10")
    assert "nothing will be withdrawn" in confirmation.text and "The new hold covers all 17" in confirmation.text
    after = confirmation.press("Release into a new hold", note="Agreed")
    assert "Nothing was withdrawn." in after.text and "over: 2 came back, 17 passed to the next hold." in after.text
    assert counts(api, rule, "withdrawn", "held") == [0, 17]
    assert [api.get("audit", rule=rule)["entries"][0][name] for name in ("actor", "note")] == ["ana", "Agreed"]
    visit(support, held.url).follow(f"Review hold 3 of {rule}").press("Withdraw these 17").press("Withdraw 17 records")
    assert counts(api, rule, "withdrawn", "held") == [17, 0]


def test_keeping_calls_the_deletions_off(api, rule, held):
    after = held.press("Keep them").press("Keep 12 records")
    assert "12 records were kept. Asked: Keep the records of hold 2." in after.text
    assert counts(api, rule, "known", "waiting") == [20, 0]


def test_discarding_says_first_whether_it_will_withdraw(api, support, rule, held):
    confirmation = held.press("Recount into a new hold")
    assert "a new hold will open" in confirmation.text
    confirmation.press("Recount into a new hold")
    assert counts(api, rule, "held") == [12]
    api.command(rule, "rule.put", settings={"min_count": 15})
    page = visit(support, path("rules", rule, "stops", 3))
    assert "The limit was 5 when the hold opened." in page.text
    confirmation = page.press("Recount and withdraw 12")
    assert "12 records will be withdrawn" in confirmation.text
    confirmation.press("Recount and withdraw 12 records")
    assert counts(api, rule, "withdrawn") == [12]


def test_a_stale_page_cannot_release_the_next_hold_though_its_count_is_the_same(api, rule, held):
    confirmation = held.press("Withdraw these 12")
    api.command(rule, "discard", stop_id=2)
    for refused in (held.press("Withdraw these 12"), confirmation.press("Withdraw 12 records")):
        assert refused.status == 409 and "Nothing was changed" in refused.text and "out of date" in refused.text
    assert counts(api, rule, "held", "withdrawn") == [12, 0]
    assert "Refused" in visit(held.browser, f"/audit?rule={rule}").text


def test_a_double_click_acts_once_and_is_not_refused(api, rule, held):
    confirmation = held.press("Withdraw these 12")
    assert all("12 records were withdrawn." in confirmation.press("Withdraw 12 records").text for _ in range(2))
    assert [entry["action"] for entry in api.get("audit", rule=rule)["entries"][:2]] == ["release", "resume"]


def test_a_link_cannot_forge_an_answer(support, held):
    assert "Applied" not in visit(support, f"{held.url}?answer=released").text


@pytest.mark.parametrize("button", ["Keep the selected", "Withdraw the selected"])
def test_an_empty_selection_never_means_everything(held, button):
    refused = held.press(button)
    assert refused.status == 400 and "No record is selected" in refused.text and refused.links["Go back"] == held.url


def test_chosen_rows_reach_the_command_whatever_their_ids_hold(api, support, rule):
    ids = [*ODD_NAMES, "a\r\nb", "nul\0"]
    page = visit(support, path("rules", rule, "stops", api.hold(rule, hold_events(rule, [*ids, *range(9)], 16))))
    for link in page.links.values():
        assert support.get(link.partition("#")[0] or "/").status_code == 200, link
    page = page.press("Withdraw the selected", tick=range(len(ids))).press(f"Withdraw {len(ids)} records")
    api.runtime.drain()
    assert {each["id"] for each in api.get("rules", rule, "records", only="withdrawn")["records"]} == set(ids)
    visit(support, page.url).press("Select this page").press("Keep the selected").press("Keep 2 records")
    assert counts(api, rule, "waiting", "known") == [0, 9]


@pytest.mark.parametrize("name", ["a/b", "100%", "why?x=1#y", "café/日本語😀", "a\nb"])
def test_an_alerts_link_works_after_signing_in_and_after_the_hold_has_ended(api, name):
    link = f"/rules/{quote(name, safe='')}/stops/{api.hold(name)}"
    page = visit(browser_of(api), link).press("Sign in", token=token("ana"))
    page.press("Withdraw these 12").press("Withdraw 12 records")
    assert counts(api, name, "withdrawn") == [12]
    assert "ana · Release: 12 withdrawn." in visit(page.browser, link).text


def test_records_are_paged_and_a_search_goes_past_what_one_query_examines(api, support, rule, monkeypatch):
    first = visit(support, path("rules", rule, "stops", api.hold(rule, hold_events(rule, range(100), 60))))
    last = first.press("Next page").press("Next page")
    assert "Showing 10 of 60." in last.text and "Item 59" in last.text and "Next page" not in last.buttons
    assert "Item 0" in last.press("Back to the first page").text

    monkeypatch.setitem(records.__globals__, "MAX_EXAMINED", 20)
    monkeypatch.setattr("holdback.admin.web.queries.records._SEARCH_S", 60)
    found = first.press("Search", search=" ITEM 57 ")
    assert "1 found among 60 records searched." in found.text
    assert len(support.get(found.links["Export the matches as CSV"]).text.splitlines()) == 2
    assert "No match" in first.press("Search", search="nothing").text

    monkeypatch.setattr("holdback.admin.web.queries.records._SEARCH_S", 0)
    hurried = first.press("Search", search="Item 27")
    assert "No match so far" in hurried.text and "27" in hurried.press("Search further").links


def test_a_hold_that_is_settled_while_its_page_loads_is_shown_as_ended(api, support, rule, held, monkeypatch):
    queries = api.app.state.queries.records
    ask = queries.search

    def too_late(*arguments, **options):
        api.command(rule, "keep", stop_id=2)
        return ask(*arguments, **options)

    monkeypatch.setattr(queries, "search", too_late)
    assert "This hold is over: 12 kept." in visit(support, held.url).text


def test_a_holds_page_reads_as_many_rows_however_large_the_hold(api, support, monkeypatch):
    reads, query = [], api.runtime.query

    class Counting:
        def __init__(self, store):
            self.store = store

        def get(self, key):
            reads.append(key)
            return self.store.get(key)

        def scan(self, *bounds):
            reads.extend(found := self.store.scan(*bounds))
            return found

    def rows_read(size):
        rule = f"size-{size}"
        api.command(rule, "rule.put", settings={"deletion_delay": 0})
        api.send(*listing(rule, "all", [{"id": number} for number in range(size)]), {"type": "truncate", "rule": rule})
        reads.clear()
        with monkeypatch.context() as patch:
            patch.setattr(api.runtime, "query", lambda *at: query(*at[:2], lambda store: at[2](Counting(store))))
            assert f"Withdraw these {size:,}" in visit(support, path("rules", rule, "stops", 1)).buttons
        return len(reads)

    assert 200 < rows_read(1000) == rows_read(8000) < 1000


def test_a_long_job_is_shown_as_under_way_until_it_has_its_result(api, support, rule, held, monkeypatch):
    after = held.press("Keep them").press("Keep 12 records")
    done = views.command
    monkeypatch.setattr(views, "command", lambda *asked: done(*asked).model_copy(update={"result": None}))
    waiting = visit(support, after.url)
    assert "Under way: Keep" in waiting.text and "Refresh" in waiting.response.headers
    assert "Refresh" not in after.response.headers
