"""Each remedy that a run prints is carried out as it was printed, and the table must then follow the source."""

import re
import shlex
import shutil

import pytest

from tests.support.cron import SQLITE_TARGET, people

ALL = people(100)


@pytest.fixture(autouse=True)
def beside_the_file(cron, monkeypatch):
    monkeypatch.chdir(cron.folder)


def carry_out(cron, report):
    printed = re.findall(r"`(holdback target [^`]+)`", " ".join(report["problems"] + report["warnings"]))
    result = cron.cli(*shlex.split(report["commands"].get("rebuild") or printed[0])[1:])
    assert result.exit_code == 0, result.output


def assert_it_follows(cron, ids):
    """Four days are enough for what the source lacks to leave."""
    reports = [cron.day(ids) for _ in range(4)]
    assert [(report["code"], report["warnings"]) for report in reports] == [(0, [])] * 4
    live = cron.database.run("SELECT id, data ->> 'name' FROM staff WHERE deleted_at IS NULL")
    assert set(live) == {(id, f"Name of {id}") for id in ids}


def test_a_table_that_was_dropped_after_the_logs_retention(cron):
    cron.day(ALL)
    cron.pass_days(8)
    cron.day(ALL)
    cron.database.run("DROP TABLE staff")
    carry_out(cron, cron.sync())
    assert cron.database.live() == set(ALL)
    assert_it_follows(cron, ALL)


def test_a_data_folder_that_was_restored_from_a_backup(cron):
    cron.day(ALL)
    shutil.copytree(cron.data, cron.folder / "backup")
    cron.day([*ALL, "later"])
    cron.database.run("""UPDATE staff SET data = '{"name": "since the backup"}' WHERE id = 'p1'""")
    shutil.rmtree(cron.data)
    shutil.copytree(cron.folder / "backup", cron.data)
    report = cron.sync()
    assert report["code"] == 1
    carry_out(cron, report)
    assert_it_follows(cron, ALL)


@pytest.mark.parametrize("adopt", ["true", "false"])
def test_a_data_folder_that_was_lost(cron, adopt):
    cron.configure(target=f"{SQLITE_TARGET}\nadopt = {adopt}")
    cron.day(ALL)
    shutil.rmtree(cron.data)
    report = cron.sync()
    assert report["code"] == 1
    carry_out(cron, report)
    assert_it_follows(cron, ALL[2:])


@pytest.mark.parametrize(("adopt", "code"), [("true", 1), ("false", 0)])
def test_a_rule_that_was_renamed(cron, adopt, code):
    cron.configure(target=f"{SQLITE_TARGET}\nadopt = {adopt}")
    renamed = cron.config.read_text()
    cron.config.write_text(renamed.replace("rules.staff", "rules.old"))
    cron.export(ALL)
    assert cron.cli("sync", "old").exit_code == 0
    cron.config.write_text(renamed)
    report = cron.day(ALL[2:])
    assert report["code"] == code
    carry_out(cron, report)
    assert_it_follows(cron, ALL[2:])


def test_adoption_that_was_turned_on_too_late(cron):
    cron.database.run("CREATE TABLE staff (id text PRIMARY KEY, data text, deleted_at text)")
    cron.database.run("INSERT INTO staff (id) VALUES ('left')")
    cron.day(ALL)
    cron.configure(target=f"{SQLITE_TARGET}\nadopt = true")
    report = cron.sync()
    assert report["code"] == 1
    carry_out(cron, report)
    assert_it_follows(cron, ALL)


@pytest.mark.parametrize("exported_meanwhile", [False, True])
def test_one_run_with_the_clock_a_year_ahead(cron, exported_meanwhile):
    cron.day(ALL)
    cron.pass_days(365)
    cron.day(ALL) if exported_meanwhile else cron.sync()
    cron.pass_days(-365)
    report = cron.day(ALL[3:])
    assert (report["code"], "days ahead, so no delay or grace ends" in report["problems"][0]) == (1, True)
    assert cron.cli(*shlex.split(report["commands"]["reset_clock"])[1:]).exit_code == 0
    assert cron.day(ALL[3:])["code"] == 0
    assert cron.database.live() == set(ALL)
    assert_it_follows(cron, ALL[3:])
