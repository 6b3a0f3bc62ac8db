"""Nothing is applied twice or skipped, whatever happens to the process, the database or the log."""

from contextlib import closing

import pytest

from holdback.client.client import Client
from holdback.connectors.runtime.context import open_context
from holdback.connectors.runtime.errors import ConnectorError, Outage
from holdback.connectors.runtime.sink import SinkTask
from holdback.connectors.targets.sql.writer import Writer
from holdback.schemas.topics import Topic
from holdback.streams.bus import DeliveryError
from tests.support.connectors import supervised
from tests.support.local import eventually, free_port
from tests.support.targets import Database, change, deletion, embedded_rule


def test_a_new_process_goes_on_where_the_last_stopped(rule, database):
    rule.send(change("a", n=1))
    rule.apply(database.target())
    rule.send(change("b", n=1))
    assert rule.apply(database.target()).applied == {"created": 1}
    assert not rule.apply(database.target()).applied


def test_an_overtaken_owner_changes_nothing(rule, database):
    rule.send(change("a", n=1), deletion("a"))
    with open_context(rule.runtime.bus) as context, closing(SinkTask(database.target())) as slow:
        slow.open(context)
        slow.poll()
        eventually(lambda: slow.subscription.buffer)
        rule.send(change("a", n=2))
        rule.apply(database.target())
        with pytest.raises(Outage, match="another process"):
            slow.poll()
    assert database.live() == {"a"}


def test_rows_and_position_roll_back_together(rule, database, monkeypatch):
    write = Writer.write

    def crash(self, outcomes):
        write(self, outcomes)
        raise KeyboardInterrupt

    rule.send(change("a", n=1))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Writer, "write", crash)
        rule.apply(database.target())
    assert (database.live(), database.run("SELECT seq FROM holdback_positions")) == (set(), [(0,)])
    rule.apply(database.target())
    assert database.live() == {"a"}


def test_a_crash_after_the_commit_loses_no_failure_receipt(rule, database, monkeypatch):
    def crash(*arguments):
        raise DeliveryError

    database.run("CREATE TABLE staff (id text PRIMARY KEY, n text NOT NULL, deleted_at date)")
    rule.send(change("a", n=1), change("b", n=None))
    with monkeypatch.context() as patch, pytest.raises(DeliveryError):
        patch.setattr(Client, "send", crash)
        rule.apply(database.target(columns=["n"]))
    assert (database.live(), rule.ids("failed")) == ({"a"}, [])
    for _ in range(2):
        rule.apply(database.target(columns=["n"]))
    assert rule.ids("failed") == ["b"]
    assert len(rule.read("receipt", Topic.RECORDS)) == 1


@pytest.mark.parametrize("new_outcomes", [0, 3, 6])
def test_a_position_from_another_log_is_refused_with_its_remedy(rule, sqlite, tmp_path, new_outcomes):
    rule.send(*(change(f"r{n}", n=n) for n in range(3)))
    rule.apply(sqlite.target())
    with embedded_rule(tmp_path / "wiped") as wiped:
        wiped.send(*(change(f"r{n}", n=n) for n in range(new_outcomes)))
        with pytest.raises(ConnectorError, match="not the log that it followed") as refusal:
            wiped.apply(sqlite.target())
        assert "`holdback target rebuild staff --adopt`" in str(refusal.value)
        wiped.command("rebuild", adopt=True)
        assert wiped.apply(sqlite.target()).applied.total() == new_outcomes


def test_retention_is_an_error_only_if_it_took_what_was_not_applied(rule, sqlite):
    rule.send(change("a", n=1))
    rule.apply(sqlite.target())
    rule.expire_outcomes()
    rule.send(change("b", n=1))
    assert rule.apply(sqlite.target()).applied == {"created": 1}

    rule.send(change("c", n=1))
    rule.expire_outcomes()
    rule.send(change("d", n=1))
    with pytest.raises(ConnectorError, match="removed its outcomes 3 to 3"):
        rule.apply(sqlite.target())
    (warning,) = rule.apply(sqlite.target(table="late")).warnings
    assert "first 3 outcomes" in warning


def test_a_dropped_table_is_filled_again(rule, database):
    rule.listing("first", {"a": {"n": 1}})
    rule.apply(database.target())
    database.run("DROP TABLE staff")
    rule.apply(database.target(adopt=True))
    assert database.live() == {"a"}


def test_a_lost_connection_is_retried_and_fails_no_record(rule, postgres):
    with supervised(SinkTask(postgres.target()), rule.client):
        rule.send(change("a", n=1))
        eventually(lambda: "staff" in postgres.tables() and postgres.live())
        ours = "application_name = 'holdback' AND datname = current_database()"
        assert postgres.run(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {ours}") == [(True,)]
        rule.send(change("b", n=1))
        eventually(lambda: postgres.live() == {"a", "b"})
    assert rule.read("receipt", Topic.RECORDS) == []


def test_an_unreachable_database_is_an_outage_that_shows_no_password(rule):
    with pytest.raises(Outage, match="refused") as outage:
        rule.apply(Database(f"postgresql+psycopg://u:hunter2@127.0.0.1:{free_port()}/db").target())
    assert "hunter2" not in str(outage.value)
