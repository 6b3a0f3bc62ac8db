"""Real processes: two at once, killed midway, on a terminal, and as the how-to runs them."""

import json
import os
import pty
import re
import shutil
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from holdback.admin.cli.sync.folder import open_folder
from holdback.schemas.times import format_time
from holdback.streams.embedded.runtime import running
from tests.support.cron import people
from tests.support.local import eventually
from tests.support.targets import Database
from tests.support.workers import HOLDBACK, environment, holdback

ROOT = Path(__file__).parents[4]


@contextmanager
def started(cron, *flags, **options):
    command = [*HOLDBACK, "sync", "staff", "--config", cron.config, "--json", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment(TERM="xterm"), **options) as process:
        try:
            yield process
        finally:
            process.kill()


def test_two_at_once_apply_each_change_once(cron):
    cron.export(people(2000))
    with started(cron) as one, started(cron) as other:
        reports = [json.loads(process.communicate()[0]) for process in (one, other)]
    assert {report["status"] for report in reports} <= {"clean", "busy"}
    assert sorted(report["applied"].get("created", 0) for report in reports) == [0, 2000]
    assert len(cron.database.live()) == 2000


def test_a_folder_in_use_says_by_what(cron):
    with open_folder(cron.data, dry_run=False, patience_s=0):
        report = cron.sync("--wait", "0s")
    assert (report["code"], "another `holdback sync`" in report["problems"][0]) == (3, True)
    with running(cron.data):
        for flags in ([], ["--dry-run"]):
            done = holdback("sync", "staff", "--config", cron.config, "--wait", "0s", *flags)
            assert (done.returncode, "in use by `holdback serve`" in done.stderr) == (3, True)


def test_a_terminal_gets_a_progress_bar_and_the_report_stays_clean(cron):
    cron.export(people(10))
    screen, terminal = pty.openpty()
    with started(cron, stderr=terminal) as process:
        os.close(terminal)
        drawn = b""
        with suppress(OSError), open(screen, "rb", buffering=0) as output:
            while chunk := output.read(4096):
                drawn += chunk
        assert json.loads(process.stdout.read())["status"] == "clean"
    assert "━" in drawn.decode()


def kill_when_blocked(cron, database, lock):
    with database.engine.begin() as blocker:
        blocker.exec_driver_sql(lock)
        with started(cron) as process:
            waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
            eventually(lambda: process.poll() is not None or database.run(waiting))
            assert process.poll() is None, process.stdout.read()
    eventually(lambda: not database.run(waiting))


def test_repair_restores_exactly_the_wrongly_withdrawn_twice_over_and_across_sigkill(cron, postgres_url):
    database = Database(postgres_url)
    database.run(
        "CREATE TABLE people AS SELECT 'p' || n AS id, 'Name ' || n AS name FROM generate_series(0, 499) AS n",
        "CREATE TABLE export AS TABLE people",
        "CREATE TABLE loads AS SELECT '' AS at",
    )
    cron.configure(
        "deletion_delay = 0\nchecks = true",
        f'kind = "sql"\nurl = "{postgres_url}"\nquery = "SELECT * FROM export"\nas_of_query = "SELECT at FROM loads"\n'
        'check_query = "SELECT * FROM people WHERE id = :id"\ncheck_predicate = "listing"',
        f'kind = "sql"\nurl = "{postgres_url}"\ntable = "staff"\ncolumns = ["name"]',
    )

    def lose(ids):
        database.run(*(f"DELETE FROM {table} WHERE id = ANY(ARRAY{ids})" for table in ("people", "export")))
        database.run(f"UPDATE loads SET at = '{format_time(time.time_ns() // 10**6)}'")
        listing = cron.sync()["read"]["listing"]
        cron.pass_days(3)
        assert cron.sync()["applied"] == {"withdrawn": len(ids)}
        return listing

    database.run("UPDATE loads SET at = '2020-01-01T00:00:00Z'")
    cron.sync()
    unrelated, relisted, found_by_check, truly_gone = people(5), people(35, 5), people(45, 35), people(50, 45)
    lose(unrelated)
    suspect = lose(relisted + found_by_check + truly_gone)
    for table, ids in (("people", unrelated + relisted + found_by_check), ("export", relisted)):
        database.run(f"INSERT INTO {table} SELECT id, 'Name ' || substr(id, 2) FROM unnest(ARRAY{ids}) AS id")
    database.run("UPDATE loads SET at = to_json(now()) #>> '{}'")

    def repair():
        assert holdback("rule", "repair", "staff", "--listing", suspect, "--data", cron.data).returncode == 0

    def finish():
        with started(cron) as process:
            report = json.loads(process.communicate()[0])
        finished = [
            (each["restored"], each["absent"]) for each in report["outcomes"] if each["type"] == "repair.finished"
        ]
        assert database.withdrawn() == {*unrelated, *truly_gone}
        assert database.run("SELECT count(*) FROM staff WHERE name = 'Name ' || substr(id, 2)") == [(500,)]
        return report["applied"], finished

    repair()
    kill_when_blocked(cron, database, "LOCK TABLE people")
    kill_when_blocked(cron, database, "SELECT 1 FROM staff WHERE id = 'p44' FOR UPDATE")
    assert len(database.withdrawn()) == 50
    assert finish() == ({"restored": 40}, [(40, 5)])
    repair()
    assert finish() == ({}, [(0, 0)])


def test_the_how_to_prints_what_it_shows(tmp_path):
    """Each `console` block's commands are run in the example's folder."""
    folder = shutil.copytree(
        ROOT / "examples/cron-sync", tmp_path / "cron-sync", ignore=shutil.ignore_patterns("*.db", "*-data")
    )
    os.utime(folder / "staff.csv")
    page = (ROOT / "docs/how-to/cron-sync.md").read_text()
    steps = re.findall(
        r"^\$ (.*)\n((?:[^$\n].*\n|\n)*)", "".join(re.findall(r"```console\n(.*?)```", page, re.S)), re.M
    )
    assert len(steps) >= 5
    for command, shown in steps:
        script = f'holdback() {{ "{HOLDBACK[0]}" -m holdback "$@"; }}; {command}'
        done = subprocess.run(["sh", "-c", script], cwd=folder, env=environment(), capture_output=True, text=True)
        assert (done.stdout + done.stderr).replace(f"{folder}/", "…/") == shown, command


@pytest.mark.timeout(400)
def test_a_source_and_a_target_run_under_serve_on_kafka(serve_kafka, postgres_url, tmp_path):
    database, export = Database(postgres_url), tmp_path / "staff.csv"
    database.run(
        "CREATE TABLE staff (id text PRIMARY KEY, name text CHECK (name <> 'bad'), deleted_at timestamptz)",
        "INSERT INTO staff VALUES ('a', 'Old'), ('left', 'Gone')",
    )
    export.write_text("id,name\na,Ada\nb,Bo\nc,bad\n")
    worker = serve_kafka(
        partitions=1,
        config=f'[rules.staff]\ndeletion_delay = 0\n[rules.staff.source]\nkind = "file"\npath = "{export}"\n'
        f'[rules.staff.target]\nkind = "sql"\nurl = "{postgres_url}"\ntable = "staff"\n'
        'columns = ["name"]\nadopt = true',
    )

    def counts():
        found = worker.get("/v1/rules/staff").json().get("counts", {})
        return found.get("marked"), found.get("failed")

    eventually(lambda: counts() == (1, 1), 120)
    assert database.run("SELECT id, name FROM staff ORDER BY id") == [("a", "Ada"), ("b", "Bo"), ("left", "Gone")]

    worker.stop()
    worker.start()
    with worker.client() as client:
        client.send({"type": "deletion", "rule": "staff", "id": "b"})
    eventually(lambda: database.withdrawn() == {"b"}, 120)
