"""The panel in Chromium."""

import csv
import re

import pytest

from holdback.admin.web.paths import path
from tests.support.api import hold_events, token
from tests.support.browser import press
from tests.support.demo import demo
from tests.support.local import eventually
from tests.support.panel import furnish

pytestmark = pytest.mark.browser

MARKUP = "\"'></textarea></title><img src=x onerror=\"document.title='ran'\" class=planted>"


def test_support_signs_in_releases_a_hold_and_the_target_changes(browser, tmp_path):
    with demo(tmp_path) as run, browser.new_context(java_script_enabled=False) as context:
        run.wait_for_panel()
        context.set_default_timeout(90_000)
        complaints = []
        context.on("console", lambda message: "Content Security Policy" in message.text and complaints.append(message))
        page = context.new_page()
        page.goto(run.url)
        page.get_by_label("Token").fill(run.token)
        assert "1,200 of 1,940 records were about to be withdrawn" in press(page, "Sign in")
        page.get_by_role("link", name="Review hold 1").click()
        page.get_by_role("img", name="Withdrawn recently: 60. Counted by this hold: 1,160.").wait_for()

        stale_hold, stale_confirmation = context.new_page(), context.new_page()
        for tab in (stale_hold, stale_confirmation):
            tab.goto(page.url)
        press(stale_confirmation, "Withdraw these 1,160")

        assert "1,160 of the target's 1,940 records" in press(page, "Withdraw these 1,160")
        assert run.target() == (1940, 60)
        assert "Asked: Release hold 1" in press(page, "Withdraw 1,160 records")
        eventually(lambda: run.target() == (780, 1220))
        run.wait_for("The storefront has 780 on sale, and 1,220 soft-deleted.")

        assert "Refused. Nothing was changed" in press(stale_hold, "Withdraw these 1,160")
        assert "Refused. Nothing was changed" in press(stale_confirmation, "Withdraw 1,160 records")

        press(page, "Restore what this hold withdrew")
        press(page, re.compile("^Restore [0-9]"))
        eventually(lambda: run.target() == (1940, 60))
        assert complaints == []


def test_markup_stays_text_and_every_page_fits_a_phone(api, browser, url):
    pages = furnish(api, lambda text: f"{text}{MARKUP}{'w' * 60}")
    eventually(lambda: len(api.get("stops")["stops"]) >= 2)
    # Without its policy, so that escaping alone is what is tested.
    with browser.new_context(bypass_csp=True, viewport={"width": 360, "height": 640}) as context:
        page = context.new_page()
        page.goto(f"{url}/signin?token={token('ana')}")
        for name, address in pages.items():
            assert page.goto(url + address).status == 200, name
            found = page.evaluate(
                """() => ({
                    planted: document.querySelectorAll(".planted").length,
                    width: document.documentElement.scrollWidth,
                    unlabelled: [...document.querySelectorAll("input:not([type=hidden]), select, textarea")]
                        .filter(field => !field.labels.length && !field.ariaLabel).length,
                    text: document.body.innerText + [...document.querySelectorAll("input")].map(field => field.value),
                })"""
            )
            assert MARKUP in found.pop("text"), name
            assert found == {"planted": 0, "width": 360, "unlabelled": 0}, name


def test_rows_are_chosen_by_keyboard_and_a_formula_is_exported_as_text(api, browser, url, tmp_path):
    ids = ["two\nlines", "=SUM(1,2)", *map(str, range(18))]
    hold = api.hold("keys", hold_events("keys", ids))
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{url}/signin?token={token('ana')}&next={path('rules', 'keys', 'stops', hold)}")
        with page.expect_download() as download:
            page.get_by_role("link", name="Export all as CSV").click()
        with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
            assert [row["id"] for row in csv.DictReader(file)][:3] == ["two\nlines", "'=SUM(1,2)", "0"]

        page.keyboard.press("Tab")
        page.keyboard.press("Space")
        page.get_by_role("button", name="Keep the selected").focus()
        with page.expect_navigation():
            page.keyboard.press("Enter")
        for key in ("Tab", "Enter", "Tab", "Tab"):
            page.keyboard.press(key)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        assert "1 record was kept." in page.inner_text("main")
    assert api.get("rules", "keys", "records", "two\nlines")["status"] == "delivered"
