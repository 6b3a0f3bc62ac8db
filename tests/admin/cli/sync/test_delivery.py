"""A run is clean only if the table is as the ledger says."""

import shlex

import pytest

from tests.support.cron import SQLITE_TARGET, people
from tests.support.providers import HttpServer, Reply

ALL = people(100)


def test_rows_that_are_listed_again_after_weeks_without_a_run_are_not_purged_even_if_the_first_read_fails(cron):
    cron.database.run("CREATE TABLE staff (id text PRIMARY KEY, data text, notes text, deleted_at text)")
    cron.configure('deletion_delay = 0\nretention = "5d"', target=f"{SQLITE_TARGET}\npurge = true")
    cron.day(ALL)
    cron.database.run("UPDATE staff SET notes = 'local'")
    cron.day(ALL[8:])
    cron.day(ALL[8:])
    cron.pass_days(12)
    (cron.folder / "staff.csv").unlink()
    assert cron.sync()["code"] == 1
    assert cron.day(ALL[1:])["code"] == 0
    assert set(cron.database.run("SELECT id, notes FROM staff")) == {(id, "local") for id in ALL}
    cron.pass_days(4)
    cron.day(ALL[1:])
    assert set(cron.database.run("SELECT id, notes FROM staff")) == {(id, "local") for id in ALL[1:]}


def test_a_refused_withdrawal_outlasts_retention_and_goes_once_the_table_takes_it(cron):
    cron.configure('deletion_delay = 0\nretention = "2d"')
    cron.day(ALL)
    cron.database.run(
        "CREATE TRIGGER busy BEFORE UPDATE ON staff WHEN new.deleted_at IS NOT NULL "
        "BEGIN SELECT raise(abort, 'has open orders'); END"
    )
    assert [cron.day(ALL[1:])["code"] for _ in range(7)] == [0, 0, 1, 1, 1, 1, 1]
    cron.database.run("DROP TRIGGER busy")
    assert (cron.sync()["code"], cron.database.withdrawn()) == (0, {"p0"})


@pytest.mark.parametrize(
    ("damage", "counts"),
    [
        (["DELETE FROM staff"], {"missing": 100}),
        (["UPDATE staff SET id = 'other' WHERE id = 'p1'"], {"missing": 1, "unknown": 1}),
        (["UPDATE staff SET deleted_at = 'yesterday' WHERE id = 'p1'"], {"wrongly_deleted": 1}),
    ],
)
def test_a_table_that_lost_rows_fails_every_run(cron, damage, counts):
    cron.day(ALL)
    cron.database.run(*damage)
    for report in (cron.sync(), cron.day(ALL)):
        assert (report["code"], report["target"]["comparison"]["counts"]) == (1, counts)
        assert "target rebuild staff" in report["commands"]["rebuild"]


@pytest.mark.parametrize(
    ("damage", "counts"),
    [
        (["DROP TABLE staff"], {"missing": 100}),
        (["DELETE FROM holdback_positions", "UPDATE staff SET data = '{}' WHERE id = 'p1'"], {"differing": 1}),
    ],
)
def test_a_table_that_begins_again_after_the_logs_retention_fails_every_run(cron, damage, counts):
    cron.day(ALL)
    cron.pass_days(8)
    cron.day(ALL)
    cron.database.run(*damage)
    for report in (cron.sync(), cron.day(ALL)):
        assert (report["code"], report["target"]["comparison"]["counts"]) == (1, counts)


def test_unknown_rows_alone_are_a_warning(cron):
    cron.day(ALL)
    cron.database.run("INSERT INTO staff (id) VALUES ('stranger')")
    report = cron.sync()
    assert report["code"] == 0
    assert "1 live row that the ledger does not know, such as stranger" in report["warnings"][0]


def test_alerts_are_sent_once_even_if_they_fell_due_days_ago_or_the_destination_was_down(cron):
    with HttpServer(lambda request: Reply(503, headers={"Retry-After": 600})) as server:
        alerts = "[alerts.ops]\n" + "\n".join(f'{key} = "{value}"' for key, value in server.settings().items())
        cron.configure(target=f"{SQLITE_TARGET}\n{alerts}")
        cron.day(ALL)
        assert "[alerts.ops]" in cron.day(ALL[:30])["warnings"][0]
        server.respond, server.requests = lambda request: None, []
        cron.sync("--dry-run")
        assert server.requests == []
        cron.sync()
        cron.day(ALL[:30])
        cron.pass_days(4)
        assert (cron.day(ALL[:30])["code"], cron.sync()["code"]) == (4, 4)
    assert [request.json["data"]["kind"] for request in server.requests] == ["mark_spike", "breaker"]


def test_a_run_leaves_what_withdraw_rate_has_not_let_go_to_a_later_one(cron):
    cron.configure("deletion_delay = 0\nwithdraw_rate = 0.01")
    for ids in (ALL, ALL[:30], ALL[:30], ALL[:30]):
        held = cron.day(ids)
    cron.cli(*shlex.split(held["commands"]["release"])[1:])
    first = cron.sync("--wait", "1s")
    assert (first["code"], first["applied"], first["counts"]["waiting"]) == (0, {"withdrawn": 1}, 69)
    assert cron.sync("--dry-run", "--wait", "200s")["applied"] == {"withdrawn": 69}
    cron.pass_days(1)
    assert "waiting their turn at withdraw_rate" in cron.text("--wait", "1s").stdout
    assert len(cron.database.withdrawn()) == 2
