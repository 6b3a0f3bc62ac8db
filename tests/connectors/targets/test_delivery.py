"""A target under a stop, behind the ledger, and put right from it."""

import threading
from contextlib import suppress

import pytest
import sqlalchemy as sa

from holdback.agents.records import views
from holdback.connectors import registry
from holdback.connectors.runtime.errors import ConnectorError, Outage
from holdback.connectors.runtime.sink import SinkTask
from holdback.connectors.targets import target as target_module
from holdback.connectors.targets.config import WebhookTargetConfig
from holdback.connectors.targets.sql import comparison
from holdback.connectors.targets.sql.database import savepoint
from holdback.schemas.topics import Side
from tests.support.connectors import supervised
from tests.support.local import eventually
from tests.support.providers import HttpServer, Reply
from tests.support.targets import RULE, change, deletion, embedded_rule

IDS = [f"r{n:02}" for n in range(30)]


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    monkeypatch.setattr(target_module, "_IDLE_POLL_S", 0.05)
    monkeypatch.setattr(comparison, "_PAGE_ROWS", 7)


@pytest.fixture
def server():
    with HttpServer() as server:
        yield server


def webhook(server):
    return registry.target(RULE, WebhookTargetConfig(**server.settings()))


def running(rule, target):
    return supervised(SinkTask(target), rule.client, query=rule.runtime.query)


def status(rule):
    return rule.runtime.query(Side.RECORDS, 0, lambda store: views.rule(store, RULE)).target


def settled(rule):
    """The differences, once the target has nothing left to apply or compare."""

    def found():
        target = status(rule)
        return target and not (target.behind or target.rebuild or target.verifying or target.error) and target

    return (target := eventually(found)).comparison and target.comparison.samples


def posted(server, kind):
    return [request.json["id"] for request in list(server.requests) if request.json["type"] == kind]


def test_a_stop_pauses_a_webhook_at_the_request_in_flight_and_a_restore_calls_off_the_rest(tmp_path, server):
    stopped = threading.Event()
    with embedded_rule(tmp_path, min_count=1, assume_known=0) as rule, running(rule, target := webhook(server)):

        def respond(request):
            if (request.json["type"], request.json["id"]) == ("withdrawn", "r04"):
                rule.command("stop")
                stopped.set()

        server.respond = respond
        rule.send(*map(change, IDS))
        rule.send({"type": "truncate"})
        rule.command("release", stop_id=1, count=30)
        eventually(lambda: stopped.is_set() and target.paused and status(rule) and status(rule).behind == 25)
        rule.command("restore", stop_id=1)
        rule.command("resume", stop_id=2)
        settled(rule)
    assert (posted(server, "withdrawn"), posted(server, "restored")) == (IDS[:5], IDS)


def test_a_stop_pauses_a_table_that_is_behind(rule, database):
    rule.send(change("a"))
    rule.command("stop")
    with running(rule, target := database.target()):
        eventually(lambda: target.paused and status(rule))
        assert (database.live(), status(rule).behind) == (set(), 1)
        rule.command("resume", stop_id=1)
        settled(rule)
    assert database.live() == {"a"}


def test_a_purge_that_a_new_record_has_undone_costs_no_row_its_other_columns(rule, database):
    """With no status from the target, as under the released version, the ledger purges on time."""
    database.run("CREATE TABLE staff (id text PRIMARY KEY, data text, notes text, deleted_at text)")
    database.run("INSERT INTO staff VALUES ('a', NULL, 'local', NULL), ('b', NULL, 'local', NULL)")
    rule.command("rule.put", settings={"retention": "1ms"})
    rule.send(change("a"), change("b"), deletion("a"), deletion("b"))
    eventually(lambda: len(rule.ids("purged")) == 2)
    rule.send(change("a"))
    rule.apply(database.target(purge=True))
    assert database.run("SELECT id, notes, deleted_at FROM staff") == [("a", "local", None)]


def test_an_outage_shows_in_the_rules_state_until_an_outcome_is_taken(rule, server):
    server.respond = lambda request: Reply(503)
    rule.send(change("a"), change("b"))
    with running(rule, webhook(server)):
        eventually(lambda: len(server.requests) >= 2 and status(rule))
        assert (status(rule).behind, status(rule).error) == (2, "HTTP 503 Service Unavailable")
        server.respond = lambda request: None
        settled(rule)


def test_verify_names_each_kind_of_difference_and_rebuild_puts_it_right(rule, database):
    rule.send(*(change(id, name=id) for id in IDS), deletion("r00"), deletion("r01"))
    with running(rule, database.target(columns=["name"])):
        settled(rule)
        rule.command("verify")
        assert settled(rule) == {}
        rule.expire_outcomes()
        database.run(
            "UPDATE staff SET deleted_at = NULL WHERE id = 'r00'",
            "DELETE FROM staff WHERE id IN ('r01', 'r10')",
            "UPDATE staff SET name = 'edited' WHERE id = 'r20'",
            "UPDATE staff SET deleted_at = '2020-01-01' WHERE id = 'r29'",
            "INSERT INTO staff (id, name) VALUES ('stranger', 'S'), ('zed', 'Z')",
        )
        rule.command("verify")
        faults = {"wrongly_live": ["r00"], "missing": ["r10"], "differing": ["r20"], "wrongly_deleted": ["r29"]}
        assert settled(rule) == faults | {"unknown": ["stranger", "zed"]}
        rule.command("rebuild")
        assert settled(rule) == {"unknown": ["stranger", "zed"]}
        rule.command("rebuild", adopt=True)
        assert settled(rule) == {}
    assert set(database.run("SELECT id, name FROM staff WHERE deleted_at IS NULL")) == {
        *((id, id) for id in IDS[2:]),
        *(("stranger", "S"), ("zed", "Z")),
    }


def test_a_worker_notices_a_truncated_table_within_a_refresh(rule, database):
    rule.command("rule.put", settings={"refresh": "200ms"})
    rule.send(*map(change, IDS))
    with running(rule, database.target()):
        settled(rule)
        database.run("DELETE FROM staff")
        eventually(lambda: (found := status(rule).comparison) and found.finished and found.counts == {"missing": 30})


@pytest.mark.parametrize("kind", ["sql", "webhook"])
def test_rebuild_is_the_remedy_for_what_retention_took(rule, sqlite, server, kind):
    make = sqlite.target if kind == "sql" else lambda: webhook(server)
    rule.send(change("a", n=1), change("b", n=1))
    rule.apply(make())
    rule.send(deletion("a"), change("lost", n=1))
    rule.expire_outcomes()
    rule.send(change("c", n=1))
    with pytest.raises(ConnectorError, match="run `holdback target rebuild staff`") as raised:
        rule.apply(make())
    assert not isinstance(raised.value, Outage)
    rule.command("rebuild")
    for _ in range(2):
        rule.apply(make())
    assert status(rule).rebuild is None
    if kind == "sql":
        assert (sqlite.live(), sqlite.withdrawn()) == ({"b", "c", "lost"}, {"a"})
    else:
        assert (set(posted(server, "created")), posted(server, "withdrawn")) == ({"a", "b", "c", "lost"}, ["a"])


def test_a_busy_rule_is_verified_too(rule, sqlite):
    rule.send(*map(change, IDS))
    with running(rule, sqlite.target()):
        settled(rule)
        sqlite.run("DELETE FROM staff WHERE id = 'r00'")
        rule.command("verify")
        numbers = iter(range(10**6))
        eventually(lambda: rule.send(change("busy", n=next(numbers))) or not status(rule).verifying)
    assert status(rule).comparison.samples == {"missing": ["r00"]}


def test_outcomes_that_expired_are_missed_though_none_follows_them(rule, sqlite):
    rule.send(change("a"))
    rule.apply(sqlite.target())
    rule.send(deletion("a"))
    rule.expire_outcomes()
    with pytest.raises(ConnectorError, match="removed its outcomes 2 to 2"):
        rule.apply(sqlite.target())


def test_an_error_that_is_not_text_is_still_reported(rule, server, monkeypatch):
    def fail(*arguments):
        raise Outage("no such file: \udcff\0" + "x" * 50_000)

    monkeypatch.setattr(type(target := webhook(server)), "deliver", fail)
    with pytest.raises(Outage):
        rule.apply(target)
    assert eventually(lambda: status(rule)).error.startswith("no such file: \\udcff xxx")


def test_refused_rows_leave_no_savepoints_open(postgres):
    """Each would hold a lock, and a batch of thousands ended in "out of shared memory"."""
    postgres.run("CREATE TABLE staff (id text PRIMARY KEY)")
    with postgres.engine.begin() as connection:
        for _ in range(20):
            with suppress(sa.exc.IntegrityError), savepoint(connection):
                connection.exec_driver_sql("INSERT INTO staff VALUES ('a'), ('a')")
        locks = "SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'transactionid'"
        assert connection.exec_driver_sql(locks).scalar() == 1
