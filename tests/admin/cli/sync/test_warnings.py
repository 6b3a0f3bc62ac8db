"""A run is not plainly clean while its export is in doubt, and each remedy that it prints works as printed."""

import json
import re
import shlex
import sqlite3

import pytest
from openpyxl import Workbook

from tests.support.cron import FILE_SOURCE, SQLITE_TARGET, people
from tests.support.sources import serving

ALL = people(10)
COLUMNS = f'{SQLITE_TARGET}\ncolumns = ["name", "team"]'


def kinds(report):
    return report["code"], [warning["kind"] for warning in report["listing_warnings"]]


def printed_option(report):
    return re.search(r"set(?:ting)? (\w+ = .+?) in the source", report["warnings"][0])[1]


def test_an_untouched_export_is_first_old_and_then_stale_at_every_run(cron):
    cron.configure('max_age = "5d"')
    cron.day(ALL)
    cron.pass_days(4)
    result = cron.text()
    assert (result.exit_code, result.stdout.splitlines()[0]) == (0, "staff: clean, but the export is 4 days old")
    cron.pass_days(2)
    reports = [cron.sync(), cron.sync()]
    assert [kinds(report) for report in reports] == [(5, ["export_stale"])] * 2
    assert [len(report["outcomes"]) for report in reports] == [1, 0]
    assert kinds(cron.day(ALL)) == (0, [])


def test_a_fresh_export_after_a_pause_in_the_runs_raises_no_alert(cron):
    cron.configure('max_age = "2d"')
    cron.day(ALL)
    cron.pass_days(5)
    report = cron.day(ALL)
    assert (kinds(report), report["outcomes"]) == ((0, []), [])


def test_the_printed_option_brings_respelled_ids_back_and_the_hold_names_the_twins(cron):
    padded, bare = [f"{number:04}" for number in range(20)], list(map(str, range(20)))
    cron.day(padded)
    report = cron.day(bare)
    assert (kinds(report), printed_option(report)) == ((5, ["ids_respelled"]), "pad_id = 4")
    cron.configure(source=f"{FILE_SOURCE}\n{printed_option(report)}")
    for _ in range(5):
        report = cron.day(bare)
    said = "20 of them are still listed in another spelling, as '9' is in '0009'."
    assert said in cron.text().stdout
    assert said in cron.cli("hold", "show", "staff", "--data", cron.data).stdout
    assert cron.cli(*shlex.split(report["commands"]["release"])[1:]).exit_code == 0
    assert (kinds(cron.day(bare)), cron.database.live()) == ((0, []), set(padded))


@pytest.fixture(params=["csv", "xlsx", "jsonl", "sql", "http"])
def publish(request, cron):
    """Makes the source give these rows, and returns the source's table of the configuration."""
    kind, served = request.param, []

    def write(rows):
        path, table = cron.folder / f"staff.{kind}", [list(rows[0]), *(list(row.values()) for row in rows)]
        if kind == "http":
            served[:] = rows
            return f'kind = "http"\nurl = "{server.url}"'
        path.unlink(missing_ok=True)
        if kind == "sql":
            with sqlite3.connect(path) as database:
                database.execute(f"CREATE TABLE staff ({', '.join(table[0])})")
                database.executemany("INSERT INTO staff VALUES (?, ?, ?)", table[1:])
            database.close()
            return 'kind = "sql"\nurl = "sqlite:///staff.sql"\nquery = "SELECT * FROM staff"'
        if kind == "xlsx":
            book = Workbook()
            list(map(book.active.append, table))
            book.save(path)
        else:
            path.write_text(
                "".join(f"{line}\n" for line in (map(",".join, table) if kind == "csv" else map(json.dumps, rows)))
            )
        return f'kind = "file"\npath = "{path.name}"\nnew_export = "changed"'

    with serving(lambda _: served) as server:
        yield write


@pytest.fixture
def today(cron):
    """Sources date their reads by the real clock."""
    cron.pass_days(20)


@pytest.mark.usefixtures("today")
def test_a_renamed_heading_keeps_its_values_until_the_printed_option_accepts_the_change(cron, publish):
    cron.configure(source=publish([{"id": id, "name": "old", "team": "red"} for id in ALL]), target=COLUMNS)
    cron.sync()
    source = publish([{"id": id, "name": "new", "unit": "red"} for id in ALL])
    reports = [cron.sync(), cron.sync()]
    assert [kinds(report) for report in reports] == [(5, ["fields_missing"])] * 2
    assert set(cron.database.run("SELECT name, team FROM staff")) == {("new", "red")}
    cron.configure(source=f"{source}\n{printed_option(reports[1])}", target=COLUMNS)
    assert kinds(cron.sync()) == (0, [])
    assert set(cron.database.run("SELECT name, team FROM staff")) == {("new", None)}


def test_a_lost_field_that_the_target_does_not_store_is_only_a_warning(cron):
    cron.configure(target=f'{SQLITE_TARGET}\ncolumns = {{ key = "id" }}')
    cron.day(ALL)
    cron.pass_days(1)
    cron.export(ALL, "id,label")
    assert kinds(cron.sync()) == (0, ["fields_missing"])


def test_the_printed_command_brings_back_a_record_whose_version_went_down(cron):
    cron.configure(source=f'{FILE_SOURCE}\nversion = "v"')

    def day(ids, version):
        cron.pass_days(1.01)
        cron.export(ids, "id,v", version)
        return cron.sync()

    for ids in (ALL, ALL[1:], ALL[1:], ALL[1:]):
        day(ids, "5")
    report = day(ALL, "1")
    assert (kinds(report), cron.database.live()) == ((5, ["listed_but_withdrawn", "versions_lower"]), set(ALL[1:]))
    assert cron.cli(*shlex.split(report["commands"]["reset_versions"])[1:]).exit_code == 0
    assert (kinds(cron.sync()), cron.database.live()) == ((0, []), set(ALL))
