"""The operator commands say what they would do, and what they did."""

import pytest

from holdback.admin.cli import decisions, settle
from holdback.admin.web.queries import router
from tests.support.api import hold_events


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setattr("click.testing._NamedTextIOWrapper.isatty", lambda self: self.name == "<stdin>", raising=False)


def delete(api, rule, ids, **fields):
    api.send(*({"type": "deletion", "rule": rule, "id": each, **fields} for each in ids))


def withdrawn(api, rule):
    return api.get("rules", rule)["counts"]["withdrawn"]


def test_a_release_reports_later_arrivals_and_at_most_refuses_them(api, cli):
    api.hold("late")
    delete(api, "late", [12, 13])
    assert "14 records will be withdrawn. That includes 2 that" in cli("hold", "release", "late", "--dry-run")
    assert "exceeds_at_most" in cli("hold", "release", "late", "--count", 12, "--at-most", 12, code=1)
    assert "14 records were withdrawn. That includes 2" in cli("hold", "release", "late", "--count", 12, "--note", "Go")
    shown = " ".join(cli("hold", "show", "late", "--stop", 2).split())
    assert "Approved by nobody 2" in shown and "ana release 12 withdrawn Go" in shown
    assert "already withdrawn" in (kept := cli("hold", "keep", "late", "--id", 1)) and "record restore late" in kept
    assert "No record was affected." in cli("record", "restore", "late", "--batch", "nihgt")
    assert "14 records were withdrawn." in cli("audit", "--rule", "late", "--command", "release")


def test_what_was_shown_at_a_terminal_is_all_that_may_go(api, cli, terminal, monkeypatch):
    api.hold("shown")
    ask = settle._prompt_for_count
    monkeypatch.setattr(settle, "_prompt_for_count", lambda *asked: delete(api, "shown", [12]) or ask(*asked))
    assert "exceeds_at_most" in cli("hold", "release", "shown", input="12\n", code=1)

    confirm = decisions.confirm

    def confirm_late(preview):
        confirm(preview)
        api.command("shown", "rule.put", settings={"min_count": 15})

    monkeypatch.setattr(decisions, "confirm", confirm_late)
    said = cli("hold", "discard", "shown", input="y\n", code=1)
    assert "nothing will be withdrawn" in said and "exceeds_at_most" in said and withdrawn(api, "shown") == 0


def test_a_setting_that_would_purge_needs_its_count(api, cli):
    api.command("purged", "release", stop_id=api.hold("purged"), count=12)
    assert "12 withdrawn records will be purged" in cli("rule", "set", "purged", "retention=0", code=2)
    assert withdrawn(api, "purged") == 12
    assert "12 withdrawn records were purged" in cli("rule", "set", "purged", "retention=0", "--at-most", 12)
    cli("rule", "set", "purged", "max_fraction=2.9%")
    assert "2.9%" in cli("rule", "show", "purged")


def test_a_hold_is_explained_and_settled_by_value_and_by_batch(api, cli):
    ids = [*range(0, 200, 4), *(number for number in range(200) if number % 4)]
    api.hold("valued", hold_events("valued", ids, 50, lambda n: {"shelf": n % 4, "code": str(n % 8)}))
    assert "shelf is 0 in 50 of 50, and in 0 of the other 150." in cli("hold", "show", "valued")
    assert "add --count 25" in cli("hold", "keep", "valued", "--where", "code=4", code=2)
    assert "25 records were kept." in cli("hold", "keep", "valued", "--where", "code=4", "--count", 25)
    assert "25 records will be withdrawn" in cli("hold", "release", "valued", "--where", "shelf=0", "--dry-run")
    assert "no held record whose batch is “day”" in cli("hold", "release", "valued", "--batch", "day", code=1)
    assert "count_mismatch" in cli("hold", "release", "valued", "--batch", "night", "--count", 50, code=1)
    assert "25 records were withdrawn." in cli("hold", "release", "valued", "--batch", "night", "--count", 25)


def test_the_result_of_a_long_job_is_waited_for(api, cli, monkeypatch):
    api.hold("long")
    monkeypatch.setattr(router, "_EFFECT_WAIT_S", 0)
    assert "12 records were kept." in cli("hold", "keep", "long")
