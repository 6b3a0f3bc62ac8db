"""`holdback target`: in a cron user's folder with a real table, and through a worker whose target the test plays."""

import json
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from holdback.admin.cli import target
from holdback.admin.cli.main import main
from tests.support.api import comparison, hold_events, listening, target_status, token
from tests.support.cron import Cron, people
from tests.support.local import eventually, free_port


@pytest.fixture
def cron(tmp_path, monkeypatch):
    made = Cron(tmp_path, monkeypatch)
    monkeypatch.chdir(tmp_path)
    for name in ("HOLDBACK_URL", "HOLDBACK_CONFIG"):
        monkeypatch.delenv(name, raising=False)
    assert made.day(people(10))["code"] == 0
    return made


def test_a_damaged_table_is_found_and_put_right_with_no_worker(cron):
    cron.database.run(
        "DELETE FROM staff WHERE id = 'p1'",
        "UPDATE staff SET data = '{}' WHERE id = 'p2'",
        "UPDATE staff SET deleted_at = '2020-01-01 00:00:00' WHERE id = 'p3'",
        "INSERT INTO staff (id, data) VALUES ('stray', '{}')",
    )
    found = cron.cli("target", "verify", "staff", "--json")
    report = json.loads(found.stdout)
    samples = {"missing": ["p1"], "differing": ["p2"], "wrongly_deleted": ["p3"], "unknown": ["stray"]}
    assert found.exit_code == 1 and samples.items() <= report["target"]["comparison"]["samples"].items()

    rebuilt = cron.cli(*report["commands"]["rebuild"].split()[1:])
    assert rebuilt.exit_code == 0 and "Warning: the table has live rows" in rebuilt.stderr
    assert cron.database.live() == {*people(10), "stray"}
    adopted = cron.cli(*report["commands"]["adopt"].split()[1:])
    assert adopted.exit_code == 0 and "Warning: the table has live rows" not in adopted.stderr
    assert "In the target  Yes" in cron.cli("record", "show", "staff", "stray", "--data", cron.data).stdout


def test_a_target_that_is_down_or_not_there_is_named(cron):
    cron.configure(target=f'kind = "webhook"\nurl = "http://127.0.0.1:{free_port()}/"\nsecret = "whsec_{"s" * 32}"')
    down = cron.cli("target", "rebuild", "staff", "--timeout", 1.5)
    assert down.exit_code == 3 and "the target keeps failing" in down.stderr and "refused" in down.stderr
    cron.config.write_text('[server]\ndata = "data"\n[rules.staff]\n')
    for rule, says in (("staff", "has no [rules.staff.target]"), ("stuff", "has no rule 'stuff'")):
        result = cron.cli("target", "verify", rule)
        assert result.exit_code == 2 and says in result.stderr
    cron.config.unlink()
    assert "give --config" in cron.cli("target", "verify", "staff", "--data", cron.data).stderr


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with listening(tmp_path_factory.mktemp("data")) as made:
        yield made


@pytest.fixture
def follow(api, monkeypatch):
    """Runs a command. Each time that it pauses, 20 seconds pass and the next of `events` is sent."""

    def run(*arguments, events=()):
        waiting, clock = list(events), SimpleNamespace(now=0)

        def sleep(_):
            clock.now += 20
            api.send(*waiting[:1])
            del waiting[:1]

        monkeypatch.setattr(target, "time", SimpleNamespace(sleep=sleep, monotonic=lambda: clock.now))
        return CliRunner().invoke(main, [*arguments, "--url", api.url, "--token", token("ana")], catch_exceptions=False)

    return run


def test_an_error_from_before_a_rebuild_does_not_count(api, follow):
    broken = target_status("old", "webhook", seq=0, error="position lost")
    api.send(*hold_events("old", deleted=0), broken)
    result = follow("target", "rebuild", "old", events=[broken] * 3 + [target_status("old", "webhook", seq=40)])
    assert (result.exit_code, result.stdout) == (0, "old: the target has taken every record again\n")


@pytest.mark.parametrize(("rule", "error", "says"), [("new", "disk full", "disk full"), ("mute", None, "no progress")])
def test_a_target_that_fails_or_falls_silent_ends_the_wait(api, follow, rule, error, says):
    api.send(*hold_events(rule, deleted=0), target_status(rule, seq=20))
    result = follow("target", "verify", rule, "--json", events=[target_status(rule, error=error)])
    assert result.exit_code == 3 and says in result.stderr and json.loads(result.stdout)["reason"] == "target_failing"


def test_refused_records_fail_a_verify_and_are_shown_with_the_rule(api, follow):
    refusal = {"type": "receipt", "rule": "refusing", "id": 0, "seq": 1, "ok": False, "error": "too \x1blong"}
    api.send(*hold_events("refusing", deleted=0), refusal, target_status("refusing", seq=21))
    result = follow("target", "verify", "refusing", events=[target_status("refusing", comparison=comparison(1))])
    assert result.exit_code == 1 and "0   too \\x1blong" in result.stdout
    assert f"holdback record retry refusing --url {api.url}" in result.stdout
    assert "The target refused the latest change of 1 record." in follow("rule", "show", "refusing").stdout


def test_a_stop_ends_the_wait(api, follow):
    api.send(*hold_events("halted", deleted=0), target_status("halted", seq=20))
    result = follow("target", "rebuild", "halted", events=[{"type": "stop", "rule": "halted", "actor": "ana"}])
    assert result.exit_code == 1 and "goes on when it is resumed" in result.stderr


def test_only_a_target_that_can_do_it_is_asked(api, follow):
    api.send(*hold_events("hook", deleted=0))
    assert "has no target" in follow("target", "rebuild", "hook").stderr
    assert "0: published" in follow("record", "show", "hook", "0").stdout
    assert "delivered" not in follow("record", "list", "hook").stdout
    api.send(target_status("hook", "webhook", seq=1, error="HTTP 503"))
    for arguments in (("verify", "hook"), ("rebuild", "hook", "--adopt")):
        assert "only an SQL table" in follow("target", *arguments).stderr
    assert api.get("audit", rule="hook")["entries"] == []
    assert "with 19 outcomes to apply: HTTP 503" in follow("rule", "show", "hook").stdout
    eventually(lambda: "target down, 19 behind" in follow("rule", "list").stdout)
    for typed, rate in (("2.5", 2.5), ("null", None)):
        follow("rule", "set", "hook", f"withdraw_rate={typed}")
        assert api.get("rules", "hook")["settings"]["withdraw_rate"] == rate
