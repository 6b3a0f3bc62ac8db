"""Real sources, day after day, through the real agents."""

import sqlite3
from collections import defaultdict
from contextlib import closing
from datetime import datetime

import pytest

from holdback.connectors.sources import base, paged
from holdback.streams.driver import Driver
from tests.support.sources import RULE, Directory, Reply, serving, source, write_export


class Days:
    def __init__(self, driver):
        self.driver, self.outcomes = driver, []

    def settings(self, **settings):
        self.driver.send({"type": "rule.put", "rule": RULE, "actor": "test", "settings": settings})

    def live(self, opened, days=1, each_day=lambda: None):
        """Each day has one read, and the answers to the checks that come up."""
        for _ in range(days):
            each_day()
            outcomes = self.driver.send(*opened.read()) + self.driver.advance("24h")
            requests = [outcome for outcome in outcomes if outcome["type"] == "check.requested"]
            self.outcomes += outcomes + self.driver.send(*opened.check_all(requests).results)

    @property
    def seen(self):
        """For each type of outcome, its ids, or else its reasons or kinds."""
        seen = defaultdict(list)
        for outcome in self.outcomes:
            seen[outcome["type"]].append(outcome.get("id") or outcome.get("reason") or outcome.get("kind"))
        return seen


@pytest.fixture
def days(monkeypatch):
    with Driver() as driver:

        class Clock(datetime):
            @staticmethod
            def now(zone):
                return driver.now

        for module in (base, paged):
            monkeypatch.setattr(module, "datetime", Clock)
        yield Days(driver)


@pytest.fixture
def export(tmp_path, days):
    def write(ids, tail=""):
        write_export(tmp_path / "a.csv", "id,name\n" + "".join(f"{n},x\n" for n in ids) + tail, days.driver.now)

    return write


@pytest.fixture
def file(tmp_path):
    return source("file", tmp_path, path="a.csv")


def test_a_torn_export_marks_nothing_however_long_it_lasts(days, export, file):
    days.live(file, 1, lambda: export(range(100)))
    days.live(file, 5, lambda: export(range(40), tail="4"))
    assert days.seen["listing.rejected"] == ["incomplete"] * 5
    assert days.seen["marked"] == days.seen["updated"] == days.seen["withdrawn"] == []


def test_a_truncated_export_marks_and_deletes_nothing(days, export, file):
    days.live(file, 1, lambda: export(range(100)))
    days.live(file, 5, lambda: export(range(40)))
    assert (len(days.seen["marked"]), days.seen["stop.opened"]) == (60, ["breaker"])
    days.live(file, 2, lambda: export(range(100)))
    assert (days.seen["withdrawn"], days.seen["stop.ended"]) == ([], ["self_healed"])


def test_reading_one_export_again_confirms_nothing_but_writing_it_again_does(days, export, file):
    days.live(file, 1, lambda: export(range(100)))
    export(range(99))
    days.live(file, 6)
    assert (days.seen["marked"], days.seen["withdrawn"]) == (["99"], [])
    days.live(file, 1, lambda: export(range(99)))
    assert days.seen["withdrawn"] == ["99"]


def test_downloading_one_export_again_confirms_nothing(days, export, tmp_path):
    file = source("file", tmp_path, path="a.csv", new_export="changed")
    days.live(file, 1, lambda: export(range(100)))
    days.live(file, 6, lambda: export(range(99)))
    assert (days.seen["marked"], days.seen["withdrawn"]) == (["99"], [])
    days.live(file, 1, lambda: export([*range(99), "new"]))
    assert days.seen["withdrawn"] == ["99"]


def test_a_change_of_case_is_a_spike_with_a_hint(days, export, file):
    days.live(file, 1, lambda: export(f"A{n}" for n in range(50)))
    days.live(file, 1, lambda: export(f"a{n}" for n in range(50)))
    assert days.seen["alert"] == ["mark_spike", "ids_respelled"]


def test_checks_override_a_lasting_truncation_of_an_api(days):
    people, listed = {str(n): {"id": n} for n in range(20)}, 20

    def respond(request):
        return (
            list(people.values())[:listed] if request.path == "/" else people.get(request.path[1:], Reply(status=404))
        )

    days.settings(checks=True)
    with serving(respond) as server:
        api = source("http", url=server.url, check_url=server.url + "/{id}", check_predicate="listing")
        days.live(api)
        listed = 16
        del people["3"]
        days.live(api, 9)
    assert days.seen["withdrawn"] == ["3"]
    assert set(days.seen["cleared"]) == {"17", "18", "19"}
    assert any(outcome.get("kind") == "not_converging" for outcome in days.outcomes)


def test_checks_override_a_lasting_truncation_of_a_table(days, tmp_path):
    with closing(sqlite3.connect(tmp_path / "hr.db", isolation_level=None)) as database:
        database.execute("CREATE TABLE people AS SELECT value AS id FROM json_each(?)", [str(list(range(100)))])
        database.execute("CREATE TABLE report AS SELECT * FROM people")
        options = {"query": "SELECT * FROM report", "check_query": "SELECT 1 FROM people WHERE id = 0 + :id"}
        table = source("sql", tmp_path, url="sqlite:///hr.db", check_predicate="listing", **options)
        days.settings(checks=True)
        days.live(table)
        database.execute("DELETE FROM report WHERE id >= 40")
        days.live(table, 10)
    assert len(set(days.seen["cleared"])) == 60
    assert days.seen["withdrawn"] == days.seen["held"] == []


@pytest.mark.parametrize("settings", [{}, {"checks": True}, {"checks": True, "reversible": False}])
def test_a_member_who_left_a_group_but_still_exists_is_withdrawn(days, settings):
    days.settings(**settings)
    with serving(directory := Directory(10)) as server:
        staff = source("scim", url=server.url, group="staff")
        days.live(staff)
        directory.members.remove("u4")
        days.live(staff, 4)
    assert (days.seen["withdrawn"], days.seen["cleared"]) == (["u4"], [])


def test_a_user_who_left_the_filter_is_withdrawn_though_a_check_finds_that_they_exist(days):
    days.settings(checks=True)
    with serving(directory := Directory(10)) as server:
        directory.filters = "one term only"
        active = source("scim", url=server.url, filter="active eq true")
        days.live(active)
        directory.users["u4"]["active"] = False
        days.live(active, 4)
    assert "/Users/u4" in [request.path for request in server.requests]
    assert (days.seen["withdrawn"], days.seen["cleared"]) == (["u4"], [])


def test_checks_that_fail_let_nothing_go(days):
    days.settings(checks=True)
    directory = Directory(10)
    with serving(lambda r: directory(r) if r.path == "/Users" else Reply(status=500)) as server:
        users = source("scim", url=server.url, retries=0)
        days.live(users)
        del directory.users["u4"]
        days.live(users, 6)
    assert len(days.seen["check.requested"]) > 2
    assert days.seen["withdrawn"] == []
