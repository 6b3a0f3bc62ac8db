"""Adding and deleting a rule in Chromium."""

import pytest

from tests.support.browser import follow, press
from tests.support.local import eventually
from tests.support.shops import TOKEN, TOKENS, export, live, template
from tests.support.workers import in_process

pytestmark = pytest.mark.browser

NAME = "<b>eu/shop</b> 42"


def test_support_adds_a_rule_and_deletes_it(browser, tmp_path):
    export(tmp_path, "42", "abc")
    with in_process(tmp_path, TOKENS + template(tmp_path)) as worker, browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{worker.url}/rules")
        page.get_by_label("Token").fill(TOKEN)
        press(page, "Sign in")
        follow(page, "Add a rule")
        page.get_by_label("The rule's name").fill(NAME)
        page.get_by_label("customer").fill("../42")
        assert "Nothing was added. The value of customer must match" in press(page, "Add the rule")
        page.get_by_label("customer").fill("42")
        text = press(page, "Add the rule")
        assert text.count(NAME) and "From the template shop, customer = 42." in text
        eventually(lambda: live(tmp_path) == {"42": "abc"})

        follow(page, "Settings")
        assert "Its ledger of 3 live records is dropped" in follow(page, "Delete this rule")
        page.get_by_label("Type the rule's name").fill("42")
        assert "Nothing was deleted" in press(page, "Delete the rule")
        page.get_by_label("Type the rule's name").fill(NAME)
        assert "No rules yet" in press(page, "Delete the rule")
        assert live(tmp_path) == {"42": "abc"}
        audit = follow(page, "Audit")
        assert "Delete the rule" in audit
        assert "Add the rule from the template shop, customer = 42" in audit
