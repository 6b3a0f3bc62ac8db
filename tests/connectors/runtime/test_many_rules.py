"""Real targets side by side, and their positions."""

import threading
from contextlib import closing

import pytest

from holdback.client.client import Client
from holdback.connectors import registry
from holdback.connectors.runtime import offsets
from holdback.connectors.runtime.sink import SinkTask
from holdback.connectors.runtime.supervisor import THREADS
from holdback.connectors.targets.config import WebhookTargetConfig
from holdback.schemas.jsontext import dumps
from holdback.schemas.topics import Topic, partition_for
from holdback.streams.bus import GroupPartition
from tests.support.connectors import supervised
from tests.support.local import eventually
from tests.support.providers import HttpServer, Reply
from tests.support.targets import Database, change, embedded_rule


def webhook(server, rule):
    return SinkTask(registry.target(rule, WebhookTargetConfig(**server.settings(timeout="5m"))))


@pytest.mark.parametrize("kind", ["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def test_rules_on_one_database_neither_race_nor_lock_each_other_out(kind, request, tmp_path, caplog):
    database = Database(f"sqlite:///{tmp_path}/t.db" if kind == "sqlite" else request.getfixturevalue("postgres_url"))
    targets = [database.target(f"r{n}", table=f"t{n}") for n in range(30)]
    with embedded_rule(tmp_path / "data") as rule:
        rule.client.send_all({"rule": target.rule, **change(str(n))} for target in targets for n in range(20))
        with supervised(list(map(SinkTask, targets)), rule.client):
            eventually(lambda: all(target.tally.applied.total() == 20 for target in targets))
            if database.is_postgres:
                ours = "application_name = 'holdback' AND datname = current_database()"
                assert 0 < len(database.run(f"SELECT 1 FROM pg_stat_activity WHERE {ours}")) <= 4
    assert {len(database.live(f"t{n}")) for n in range(30)} == {20}
    assert caplog.text == ""


def test_more_hung_targets_than_there_are_threads_delay_no_other(tmp_path):
    over, hung = threading.Event(), [f"hung{n}" for n in range(THREADS["targets"] + 1)]
    with embedded_rule(tmp_path) as rule, HttpServer() as dead, HttpServer() as sound:
        dead.respond = lambda request: over.wait(200) and None
        rule.client.send_all({"rule": name, **change("a")} for name in hung)
        with supervised([*(webhook(dead, name) for name in hung), webhook(sound, "staff")], rule.client):
            eventually(lambda: len(dead.requests) == 16)
            rule.send(change("a"))
            eventually(lambda: sound.requests)
            assert len(dead.requests) == 16
            over.set()


@pytest.mark.parametrize("status", [200, 503])
def test_a_consumers_position_is_taken_over_and_kept_alive_while_nothing_moves(kafka_bus, monkeypatch, status):
    """The released format: an offset that a consumer of the group `target.RULE` has committed."""
    monkeypatch.setattr(offsets, "KEEP_ALIVE_S", 0)
    at = GroupPartition("target.shop", Topic.RECORD_OUTCOMES, partition_for("shop", 2))
    outcomes = [{"type": "created", "rule": "shop", "id": id, "seq": n, "at": "t"} for n, id in enumerate("ab", 1)]
    kafka_bus.append(at.topic, [(b"shop", dumps(outcome)) for outcome in outcomes])
    with closing(kafka_bus.read(at.topic, partitions=[at.partition], group=at.group)) as reader:
        reader.commit({at.partition: 1})
    commits, commit, due = [], kafka_bus.commit_offsets, 2 if status == 200 else 1
    monkeypatch.setattr(kafka_bus, "commit_offsets", lambda offsets: commit(offsets) or commits.append(offsets[at]))
    with HttpServer() as server:
        server.respond = lambda request: Reply(status)
        with supervised(webhook(server, "shop"), Client(kafka_bus)):
            eventually(lambda: server.requests and commits.count(due) >= 3)
    assert {request.json["id"] for request in server.requests} == {"b"}
    assert kafka_bus.committed_offset(at) == due
