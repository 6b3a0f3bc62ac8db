"""What a run does, says and exits with, day after day."""

import os
import shlex

import pytest

from tests.support.cron import SQLITE_TARGET, people
from tests.support.providers import HttpServer, Reply
from tests.support.targets import Database

ALL = people(100)


def follow(cron, command):
    result = cron.cli(*shlex.split(command)[1:])
    assert result.exit_code == 0, result.output


def files_in(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in [folder, *folder.rglob("*")]
    }


def test_a_leaver_is_withdrawn_after_a_second_export_and_the_grace(cron):
    assert cron.day(ALL)["applied"] == {"created": 100}
    reports = [cron.day(ALL[1:]) for _ in range(3)]
    assert [(report["code"], report["applied"]) for report in reports] == [(0, {}), (0, {}), (0, {"withdrawn": 1})]
    assert (reports[0]["read"]["marked"], reports[1]["read"]["confirmed"]) == (1, 1)
    assert cron.database.withdrawn() == {"p0"}


def test_reading_one_export_again_never_deletes(cron):
    cron.day(ALL)
    cron.day(ALL[1:])
    cron.pass_days(3)
    assert cron.sync()["read"]["confirmed"] == 0
    cron.pass_days(3)
    assert [outcome["kind"] for outcome in cron.sync()["outcomes"]] == ["mark_stale"]
    assert cron.database.live() == set(ALL)


def test_a_truncated_export_is_suspicious_until_it_is_whole_again(cron):
    cron.day(ALL)
    spike, again, back, after = cron.day(ALL[:30]), cron.sync(), cron.day(ALL), cron.day(ALL)
    assert [report["code"] for report in (spike, again, back, after)] == [5, 5, 5, 0]
    assert [[outcome["kind"] for outcome in report["outcomes"]] for report in (spike, again, back)] == [
        ["mark_spike"],
        [],
        ["clear_burst"],
    ]
    assert not any(report["applied"] for report in (spike, again, back, after))


def test_a_lasting_loss_is_held_and_the_printed_command_releases_it(cron):
    cron.day(ALL)
    *_, held = (cron.day(ALL[:30]) for _ in range(3))
    assert (held["code"], held["counts"]["held"], cron.database.withdrawn()) == (4, 70, set())
    text = cron.text().stdout
    assert "Stop 1 holds 70 deletions" in text
    assert held["commands"]["release"] in text

    follow(cron, held["commands"]["release"])
    released = cron.sync()
    assert (released["code"], released["applied"]) == (0, {"withdrawn": 70})
    assert cron.database.live() == set(ALL[:30])


def test_what_timers_withdrew_between_runs_stays_in_the_target_if_it_is_listed_again(cron):
    cron.day(ALL)
    cron.day(ALL[2:])
    cron.day(ALL[2:])
    cron.database.run(
        "CREATE TABLE removed (id text)",
        "CREATE TRIGGER removal AFTER UPDATE ON staff WHEN new.deleted_at IS NOT NULL "
        "BEGIN INSERT INTO removed VALUES (new.id); END",
    )
    cron.pass_days(3)
    assert cron.day(ALL[1:])["applied"] == {"withdrawn": 1, "restored": 1}
    assert (cron.database.live(), cron.database.run("SELECT id FROM removed")) == (set(ALL[1:]), [("p0",)])
    assert cron.day(ALL)["applied"] == {"restored": 1}


def test_a_change_of_case_is_pointed_out(cron):
    cron.day(ALL)
    cron.pass_days(1)
    cron.export([id.upper() for id in ALL])
    result = cron.text()
    assert result.exit_code == 5
    assert "100 of the 100 missing ids match new ids but for case" in result.stderr


def test_an_older_export_is_suspicious(cron):
    cron.day(ALL)
    cron.export(ALL[1:])
    os.utime(cron.folder / "staff.csv", (1e9, 1e9))
    report = cron.sync()
    assert (report["code"], report["read"]["rejected"]) == (5, "outdated")


@pytest.mark.parametrize(("delay", "applied", "waiting"), [("1s", {"withdrawn": 1}, 0), ("1h", {}, 1)])
def test_a_short_delay_is_waited_out_and_a_long_one_left(cron, delay, applied, waiting):
    cron.configure(f'deletion_delay = "{delay}"')
    cron.day(ALL)
    cron.day(ALL[1:])
    cron.pass_days(2)
    dry, report = cron.day(ALL[1:], "--dry-run"), cron.sync()
    assert (report["code"], report["applied"], report["counts"]["waiting"]) == (0, applied, waiting)
    assert dry["applied"] == applied


def test_checks_are_answered_and_overrule_a_wrong_listing(cron):
    source = Database(f"sqlite:///{cron.folder}/source.db")
    source.run(
        "CREATE TABLE people (id text, listed integer)",
        "CREATE TABLE loads (at text)",
        "INSERT INTO loads VALUES ('2020-01-01T00:00:00Z')",
        *(f"INSERT INTO people VALUES ('{id}', 1)" for id in people(20)),
    )
    cron.configure(
        "deletion_delay = 0\nchecks = true",
        'kind = "sql"\nurl = "sqlite:///source.db"\nquery = "SELECT id FROM people WHERE listed"\n'
        'as_of_query = "SELECT at FROM loads"\ncheck_query = "SELECT id FROM people WHERE id = :id"\n'
        'check_predicate = "listing"',
    )
    cron.sync()
    source.run(
        "DELETE FROM people WHERE id = 'p0'",
        "UPDATE people SET listed = 0 WHERE id = 'p1'",
        "UPDATE loads SET at = '2020-01-02T00:00:00Z'",
    )
    cron.sync()
    cron.pass_days(4)
    report = cron.sync()
    assert (report["checks"], cron.database.withdrawn()) == ({"absent": 1, "present": 1}, {"p0"})


def test_a_dry_run_creates_nothing(cron):
    cron.export(ALL)
    before = files_in(cron.folder)
    assert cron.sync("--dry-run")["applied"] == {"created": 100}
    assert files_in(cron.folder) == before


def test_a_dry_run_changes_nothing_and_foretells_the_run(cron):
    cron.day(ALL)
    cron.day(ALL[1:])
    cron.day(ALL[1:])
    cron.pass_days(2)
    cron.export([*ALL[1:], "new"])
    before = files_in(cron.folder)
    dry = cron.sync("--dry-run")
    assert files_in(cron.folder) == before
    assert dry["applied"] == cron.sync()["applied"] == {"withdrawn": 1, "created": 1}


def test_a_full_table_is_adopted_by_a_run_and_not_by_a_dry_one(cron, postgres_url):
    database = Database(postgres_url)
    database.run(
        "CREATE TABLE staff (id text PRIMARY KEY, name text, deleted_at timestamptz)",
        "INSERT INTO staff VALUES ('p0', 'Old'), ('left', 'Gone')",
    )
    cron.configure(target=f'kind = "sql"\nurl = "{postgres_url}"\ntable = "staff"\ncolumns = ["name"]\nadopt = true')
    dry = cron.day(people(2), "--dry-run")
    assert database.tables() == {"staff"}
    for report in (dry, cron.sync()):
        assert (report["adopted"], report["applied"], report["read"]["marked"]) == (2, {"updated": 1, "created": 1}, 1)


def test_a_source_that_cannot_be_read_fails_and_marks_nothing(cron):
    cron.day(ALL)
    (cron.folder / "staff.csv").write_text("login,name\x1b[2J\nx,y\n")
    result = cron.text()
    assert result.exit_code == 1
    assert "staff.csv: row 1: there is no id column" in result.stderr
    assert "\x1b" not in result.output
    assert cron.sync()["counts"]["marked"] == 0


def test_a_refused_record_is_offered_again_and_fails_every_run_until_it_is_taken(cron):
    with HttpServer(lambda request: Reply(422 if request.json["id"] == "p1" else 200)) as server:
        cron.configure(target="\n".join(f'{key} = "{value}"' for key, value in server.settings().items()))
        first, second = cron.day(people(3)), cron.sync()
        assert (first["code"], first["applied"], second["code"]) == (1, {"created": 2}, 1)
        assert list(second["failures"]) == ["p1"]
        server.respond, server.requests = lambda request: None, []
        follow(cron, second["commands"]["retry"])
        assert (cron.sync()["code"], [request.json["id"] for request in server.requests]) == (0, ["p1"])


def test_a_stopped_rule_says_how_to_resume(cron):
    cron.day(ALL)
    follow(cron, f"holdback rule stop staff --data {cron.data}")
    stopped = cron.day([*ALL, "new"])
    assert (stopped["code"], stopped["applied"]) == (4, {})
    follow(cron, stopped["commands"]["resume"])
    assert cron.sync()["applied"] == {"created": 1}


def test_a_table_that_followed_another_folder_stops_the_run_before_the_source_is_read(cron):
    cron.day(ALL)
    report = cron.sync("--data", cron.folder / "elsewhere")
    assert (report["code"], report["read"]) == (1, None)
    assert "`holdback target rebuild staff --adopt`" in report["problems"][0]
    cron.database.run("DELETE FROM holdback_positions")
    cron.configure(target=f"{SQLITE_TARGET}\nadopt = true")
    report = cron.day(ALL[1:], "--data", cron.folder / "elsewhere")
    assert (report["code"], report["adopted"], report["applied"], report["read"]["marked"]) == (0, 100, {}, 1)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("[rules.other]", "has no rule 'staff'. Its rules: other"),
        ("[rules.staff]", "needs both"),
        ('[kafka]\nbrokers = "127.0.0.1:1"', "names Kafka brokers"),
    ],
)
def test_a_configuration_that_cannot_be_synced_is_explained(cron, config, message):
    cron.config.write_text(config)
    result = cron.text()
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_a_listing_that_the_ledger_refuses_as_invalid_is_not_clean(cron):
    cron.export(people(3))
    os.utime(cron.folder / "staff.csv")  # By the real clock, which is 20 days ahead of the log's.
    report = cron.sync()
    assert (report["code"], report["counts"]["known"]) == (1, 0)
    assert "took none of the export" in report["problems"][0]
