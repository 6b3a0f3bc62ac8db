"""In Chromium: a clock that jumps while the worker runs."""

import time

import pytest

from holdback.admin.web.paths import path
from tests.support.api import hold_events
from tests.support.browser import text_of
from tests.support.local import eventually

pytestmark = pytest.mark.browser

YEAR_NS = 365 * 86_400 * 10**9


def test_a_clock_that_is_ahead_is_shown_until_it_is_reset_and_deletions_then_go(api, tab, rule, monkeypatch):
    api.command(rule, "rule.put", settings={"deletion_delay": 0.2})
    real = time.time_ns
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: real() + YEAR_NS)
        api.send(*hold_events(rule, deleted=0))
    api.send({"type": "deletion", "rule": rule, "id": 1})
    page = tab(path("rules", rule))
    assert "has jumped ahead" in text_of(page)
    assert api.get("rules", rule)["counts"]["waiting"] == 1
    api.command(rule, "reset_clock")
    eventually(lambda: api.get("rules", rule)["counts"]["withdrawn"] == 1)
    page.reload()
    assert "has jumped ahead" not in text_of(page)
