"""Failures as pages."""

import pytest

from holdback.admin.web.paths import path
from holdback.streams.runtime import Unavailable
from tests.support.api import hold_events
from tests.support.panel import browser_of, visit, with_panel


def raising(error):
    def fail(*arguments, **options):
        raise error

    return fail


@pytest.fixture
def overview(api, support, rule):
    api.send(*hold_events(rule, deleted=0))
    return visit(support, path("rules", rule))


def test_a_panel_with_nothing_in_it_says_so(tmp_path):
    with with_panel(tmp_path) as api:
        browser = browser_of(api, "ana")
        empty = {"/": "Nothing is stopped", "/rules": "No rules yet", "/audit": "No commands", "/rejected": "Nothing"}
        for address, words in empty.items():
            assert words in visit(browser, address).text


@pytest.mark.parametrize(
    ("address", "status", "words"),
    [
        ("/nowhere", 404, "No page has this address."),
        ("/rules/unheard", 404, "There is no rule 'unheard'."),
        ("/rules/unheard/stops/1", 404, "There is no rule 'unheard'."),
        ("/rules/{rule}/stops/9", 404, "Stop 9 is not open."),
        ("/rules/{rule}/stops/x", 400, "stop_id: must be a valid integer"),
        ("/rules/{rule}/records?only=some", 400, "only: must be"),
        ("/rules/{rule}/records?only=held&cursor=x", 400, "cursor: must be"),
        ("/rules/{rule}/confirm/release", 405, "only follows a form"),
    ],
)
def test_a_wrong_address_gets_a_page_that_names_the_cause(support, rule, overview, address, status, words):
    page = visit(support, address.format(rule=rule))
    assert (page.status, "Sign out" in page.buttons) == (status, True) and words in page.text


def test_the_api_still_answers_in_json(api, support):
    assert support.get("/v1/nowhere").json()["reason"] == api.http.get("/nowhere").json()["reason"] == "not_found"


def test_a_moving_partition_is_explained_and_the_page_tries_again(api, support, overview, monkeypatch):
    monkeypatch.setattr(api.runtime, "query", raising(Unavailable("restoring")))
    page = visit(support, overview.url)
    assert page.status == 503 and "moving to another worker" in page.text
    assert page.response.headers["Refresh"] == "2"
    assert visit(support, "/").status == 200


def test_an_unanswered_command_is_not_called_a_failure_or_sent_again(api, overview, monkeypatch):
    monkeypatch.setattr(api.client, "command", raising(TimeoutError("no answer in 30 s")))
    page = overview.press("Stop this rule")
    assert page.status == 504 and "may still take effect" in page.text and "Refresh" not in page.response.headers


def test_a_bug_is_logged_and_not_shown(api, support, overview, monkeypatch, caplog):
    monkeypatch.setattr(api.runtime, "query", raising(RuntimeError("a secret")))
    page = visit(support, overview.url)
    assert page.status == 500 and "a secret" not in page.text and "a secret" in caplog.text


def test_an_oversized_form_is_refused(api, rule, overview):
    assert overview.press("Stop this rule", note="x" * 1_000_000).status == 413
    assert overview.press("Stop this rule", note="x" * 20_000).status == 413
    assert api.get("rules", rule)["state"] == "active"
