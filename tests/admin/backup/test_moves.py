"""Real workers and the real commands, judged by what the table and the receivers got."""

import json
from contextlib import closing, contextmanager

import pytest
from click.testing import CliRunner
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import NewPartitions, NewTopic

from holdback.admin.backup.kafka import KafkaDestination, KafkaSource
from holdback.admin.cli.main import main
from holdback.client.client import Client
from holdback.client.outbox.writer import Outbox
from holdback.schemas.commands import RuleAdd
from holdback.schemas.topics import Topic, partition_for
from holdback.streams.kafka.cluster import Cluster
from holdback.tables.errors import LoadUnfinished
from tests.support import runtimes
from tests.support.events import awaited, change, deletion, notification, published
from tests.support.local import becomes, eventually
from tests.support.providers import SECRET, HttpServer, Reply
from tests.support.targets import Database
from tests.support.workers import in_process

TABLE, HOOK, TENANT = "c", "f", "d"


def run(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    return result.exit_code, result.output


def succeeds(*arguments):
    code, printed = run(*arguments)
    assert code == 0, printed
    return printed


@pytest.fixture
def other_prefix(brokers, prefix):
    """It begins with `prefix`, so its topics are deleted too."""
    return f"{prefix}.next"


class World:
    """PostgreSQL with a table and an outbox, and a receiver for a webhook target, which can be down, and the rest."""

    def __init__(self, url, receiver):
        self.table, self.got, self.down = Database(url), [], False
        succeeds("outbox", "create", "--database", url)
        receiver.respond = self._respond
        hook = f'kind = "webhook", secret = "{SECRET}", url = "{receiver.url}'
        self.config = f"""
            templates.team.deletion_delay = 1
            templates.team.variables.rest = "[a-z]+"
            templates.team.target = {{kind = "sql", url = "{url}", table = "sta{{{{rest}}}}"}}
            rules.{HOOK} = {{target = {{{hook}/target"}}}}
            senders.out = {{{hook}/sender"}}
            alerts.ops = {{{hook}/alerts"}}
            outbox = {{url = "{url}", interval = "50ms"}}
        """
        self.count = 0

    def _respond(self, request):
        if self.down and request.path == "/target":
            return Reply(503)
        self.got.append((request.path, request.json))
        return Reply()

    def events(self):
        self.count += 1
        told = notification(TENANT, f"n{self.count}", channels=["out"])
        return change(TABLE, self.count), change(HOOK, self.count), told

    def add_to_outbox(self, *events):
        with self.table.engine.begin() as connection:
            Outbox().add(connection, *events)

    def at(self, path):
        return [body for where, body in self.got if where == path]

    def has_everything_once(self, held=()):
        ids = [str(number) for number in range(1, self.count + 1)]

        def received():
            sent = [body["data"]["owner"] for body in self.at("/sender") if body["type"] == "notice.delivered"]
            live = self.table.live() if "staff" in self.table.tables() else set()
            return live, [(body["seq"], body["id"]) for body in self.at("/target")], sorted(sent)

        becomes(received, ({*ids, *held}, list(enumerate(ids, 1)), sorted(f"n{id}" for id in ids)))


def test_from_the_embedded_log_to_kafka_to_more_partitions_and_back(
    tmp_path, brokers, prefix, other_prefix, postgres_url
):
    assert all(partition_for(name, 3) != partition_for(name, 4) for name in (TABLE, HOOK, TENANT))
    file, held = tmp_path / "backup", [f"held-{number}" for number in range(20)]
    first, second = (("--brokers", brokers, "--prefix", name) for name in (prefix, other_prefix))
    with HttpServer() as receiver:
        world = World(postgres_url, receiver)

        @contextmanager
        def serving(name, partitions, prefix=None):
            (tmp_path / name).mkdir(exist_ok=True)
            kafka = f'kafka = {{brokers = "{brokers}", prefix = "{prefix}"}}' * bool(prefix)
            with in_process(tmp_path / name, world.config + kafka, partitions) as worker:
                yield worker.client
            world.down = False

        def leave_the_target_behind(client):
            world.add_to_outbox(*world.events())
            world.has_everything_once(held)
            world.down = True
            client.send(*world.events())
            awaited(client, "notice-outcomes", TENANT, "delivery.sent", count=world.count)

        with serving("old", 2) as client:
            client.command(RuleAdd(rule=TABLE, actor="test", template="team", variables={"rest": "ff"}))
            client.send(*(event(TABLE, id) for event in (change, deletion) for id in held))
            (opened,) = awaited(client, "rule-outcomes", TABLE, "stop.opened")
            eventually(lambda: world.at("/alerts"))
            leave_the_target_behind(client)
        assert succeeds("backup", file, "--data", tmp_path / "old/data").startswith("Backed up 2 rules and 1 tenant")
        assert succeeds("load", file, *first, "--partitions", 3).endswith("with 3 partitions.\n")

        with serving("first", 3, prefix) as client:
            for command, cause in (("backup", f"{prefix}.workers has members"), ("load", "is not empty")):
                code, printed = run(command, file, *first)
                assert (code, cause in printed) == (2, True)
            leave_the_target_behind(client)
        cluster = Cluster(brokers, prefix, {})
        for grown in cluster.admin.create_partitions(
            [NewPartitions(name, 4) for name in cluster.contact()[1]]
        ).values():
            grown.result()
        eventually(lambda: set(cluster.contact()[1].values()) == {4})
        world.add_to_outbox({"type": "cancellation", "tenant": TENANT, "request_id": "due-during-the-move"})
        with Client.kafka(brokers, prefix=prefix) as client:
            client.send(notification(TENANT, "due-during-the-move", delay="1ms", channels=["out"]))
            client.send(*world.events(), {"type": "cancellation", "tenant": TENANT, "request_id": "n1"})
        assert "no worker had processed" in succeeds("backup", file, *first)
        succeeds("load", file, *second, "--partitions", 4)

        with serving("second", 4, other_prefix) as client:
            leave_the_target_behind(client)
        succeeds("backup", file, *second)
        succeeds("load", file, "--data", tmp_path / "new/data", "--partitions", 1)

        with serving("new", 1) as client:
            client.send(*world.events())
            world.has_everything_once(held)
            assert [body["type"] for body in world.at("/alerts")] == ["stop.opened"]
            assert [body["data"]["delivery_id"] for body in world.at("/sender") if "recalls" in body["data"]] == [
                "n1/reader/out"
            ]
            assert len(published(client, "notice-outcomes", TENANT, "notice.shown")) == world.count
            client.send({"type": "release", "rule": TABLE, "actor": "test", "stop_id": opened["stop_id"], "count": 20})
            world.has_everything_once()
            for topic, key in (("record-outcomes", TABLE), ("rule-outcomes", TABLE), ("notice-outcomes", TENANT)):
                numbers = [outcome["seq"] for outcome in published(client, topic, key)]
                assert numbers == list(range(1, len(numbers) + 1))


@pytest.fixture
def file(deployment, tmp_path):
    deployment.send(*(change(rule, number) for rule in "ad" for number in range(3)))
    deployment.close()
    succeeds("backup", tmp_path / "backup", "--data", deployment.data)
    return tmp_path / "backup"


def test_no_worker_runs_the_topics_of_an_interrupted_load(file, tmp_path, brokers, prefix, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(KafkaDestination, "commit_groups", interrupt)
    load = ("load", file, "--brokers", brokers, "--prefix", prefix, "--partitions", 1)
    assert run(*load)[0] == 130
    with runtimes.running(tmp_path, brokers, prefix) as start:
        assert isinstance(start(wait=False, partitions=1).refusal(), LoadUnfinished)
    code, printed = run(*load)
    assert (code, "delete them all and load again" in printed) == (2, True)


def position(brokers, group, topic, offset=None):
    with closing(Consumer({"bootstrap.servers": brokers, "group.id": group})) as consumer:
        if offset is not None:
            consumer.commit(offsets=[TopicPartition(topic, 0, offset)], asynchronous=False)
        return consumer.committed([TopicPartition(topic, 0)], 30)[0].offset


def test_a_gates_position_and_a_named_consumers_are_carried(file, tmp_path, brokers, prefix, other_prefix):
    first, second = (("--brokers", brokers, "--prefix", name) for name in (prefix, other_prefix))
    succeeds("load", file, *first, "--partitions", 1)
    raw, own = f"{prefix}.raw", f"search-{prefix}"
    cluster = Cluster(brokers, prefix, {})
    cluster.admin.create_topics([NewTopic(raw, 1)])[raw].result()
    eventually(lambda: raw in cluster.contact()[1])
    position(brokers, f"{prefix}.gate-in.a", raw, 7)
    position(brokers, own, f"{prefix}.record-outcomes", 4)
    assert "--group typo: it has no position" in run("backup", file, *first, "--group", "typo")[1]
    succeeds("backup", file, *first, "--group", own)

    code, printed = run("load", file, "--data", tmp_path / "new")
    assert (code, "--reset-gates" in printed) == (2, True)
    succeeds("load", file, "--data", tmp_path / "new", "--reset-gates")
    succeeds("load", file, *second, "--partitions", 1)
    assert position(brokers, f"{other_prefix}.gate-in.a", raw) == 7
    assert position(brokers, own, f"{other_prefix}.record-outcomes") == 4


def test_what_is_written_during_a_backup_does_not_go_unnoticed(tmp_path, brokers, prefix, kafka_bus, monkeypatch):
    backup = ("backup", tmp_path / "backup", "--brokers", brokers, "--prefix", prefix)
    with monkeypatch.context() as meanwhile:
        meanwhile.setattr(
            KafkaSource, "groups", lambda _: kafka_bus.append(Topic.REJECTED, [(b"a", b"{}")]) or ([], [])
        )
        code, printed = run(*backup)
    assert (code, "a worker ran during the backup" in printed, list(tmp_path.iterdir())) == (2, True, [])

    producer = kafka_bus.cluster.producer({"transactional.id": f"{prefix}.producer"})
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce(Topic.RECORDS.named(prefix), json.dumps(change("a", "late")), "a")
    assert producer.flush(30) == 0
    assert "is not in the backup" in succeeds(*backup)
    producer.abort_transaction(30)
