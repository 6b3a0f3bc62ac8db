"""The Kubernetes worker's command and file, on a broker with SASL, TLS and no ACLs but those of deploy/acls.py."""

import re
import shlex
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from holdback import Client, DeliveryError, Topic
from holdback.events import Release
from holdback.streams.kafka.cluster import Cluster
from tests.support import debezium
from tests.support.deploy import DEPLOY, SECRETS, pod, replaced
from tests.support.events import awaited, change, deletion, notification, published
from tests.support.kafka import own_kafka
from tests.support.local import eventually
from tests.support.providers import SECRET, HttpServer, certificate
from tests.support.workers import Served, holdback

pytestmark = pytest.mark.broker

PASSWORD = "password-for-tests"
GRANTED = (
    "worker User:holdback",
    "gate User:holdback --from raw.customers --to customers",
    "producer User:shop",
    "producer User:notifier --only notices",
    "consumer User:search --group search",
    "operator User:on-call",
)
CONNECTORS = """
[rules.products]
deletion_delay = "1s"
target = {{kind = "sql", url = "sqlite:///shop.db", table = "products"}}
[rules.staff]
source = {{kind = "file", path = "staff.csv"}}
[rules.customers]
debezium = {{from = "raw.customers", to = "customers"}}
[senders]
hook = {{kind = "webhook", url = "{url}/notice", secret = "{secret}"}}
[alerts]
hook = {{kind = "webhook", url = "{url}/alert", secret = "{secret}"}}
"""


def script(arguments):
    command = [sys.executable, DEPLOY / "acls.py", "--bootstrap-server", "127.0.0.1:9092", *shlex.split(arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def acls(arguments):
    """What the printed commands would add: principal, resource type, name, pattern and operation."""
    for line in script(arguments).stdout.splitlines():
        options = re.findall(r"--([\w-]+) (?!--)(\S+)", line)
        principal, pattern = dict(options)["allow-principal"], dict(options)["resource-pattern-type"].upper()
        for kind, name in (pair for pair in options if pair[0] in ("topic", "group", "transactional-id")):
            for operation in (re.sub(r"\B(?=[A-Z])", "_", value) for key, value in options if key == "operation"):
                yield principal, kind.upper().replace("-", "_"), name, pattern, operation.upper()


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secured")
    authority, _ = certificate(folder)
    (folder / "both.pem").write_text((folder / "key.pem").read_text() + authority.read_text())
    properties = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        # Only the listeners between brokers let anyone in unnamed.
        "super.users": "User:ANONYMOUS",
        "sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.client.scram-sha-512.sasl.jaas.config": (
            "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        ),
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "both.pem",
    }
    granted = [acl for arguments in GRANTED for acl in acls(arguments)]
    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("JDK_JAVA_OPTIONS", "-Dorg.slf4j.simpleLogger.log.kafka.authorizer.logger=debug")
            kafka = stack.enter_context(own_kafka(folder / "kafka", protocol="SASL_SSL", properties=properties))
        root = Cluster(kafka.internal_brokers, "test", {})
        administer(root.admin, granted)
        for name in ("raw.customers", "customers"):
            debezium.create_topic(root, name, 1)

        def login(user):
            sasl = {"sasl.mechanism": "SCRAM-SHA-512", "sasl.username": user, "sasl.password": PASSWORD}
            return {"security.protocol": "SASL_SSL", "ssl.ca.location": str(authority), **sasl}

        hook = stack.enter_context(HttpServer())
        worker = kubernetes_worker(folder / "worker", kafka.brokers, authority, hook.url)
        stack.callback(worker.kill)
        worker.start()
        yield SimpleNamespace(
            kafka=kafka,
            root=root,
            granted=granted,
            worker=worker,
            hook=hook,
            login=login,
            client=lambda user: stack.enter_context(Client.kafka(kafka.brokers, options=login(user))),
        )


def administer(admin, granted):
    scram = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
    names = {principal.removeprefix("User:") for principal, *_ in granted}
    users = [UserScramCredentialUpsertion(name, scram, PASSWORD.encode()) for name in names]
    bindings = [
        AclBinding(kind, name, ResourcePatternType[pattern], who, "*", AclOperation[operation], AclPermissionType.ALLOW)
        for who, kind, name, pattern, operation in granted
    ]
    for done in (*admin.alter_user_scram_credentials(users).values(), *admin.create_acls(bindings).values()):
        done.result()


def kubernetes_worker(folder, brokers, authority, hook_url):
    local = {
        '"kafka.example.com:9093"': f'"{brokers}"\nssl_ca_location = "{authority}"',
        "https://holdback.example.com": "http://127.0.0.1",
        "/var/lib/holdback": folder,
        "partitions = 12": "partitions = 1",
    }
    config = replaced((DEPLOY / "kubernetes/holdback.toml").read_text(), local)
    config += CONNECTORS.format(url=hook_url, secret=SECRET)
    worker = Served(folder, config=config, token=SECRETS["HOLDBACK_TOKEN"], env=SECRETS | {"KAFKA_PASSWORD": PASSWORD})
    (folder / "staff.csv").write_text("id,name\n1,One\n")
    addresses = {"0.0.0.0": "127.0.0.1", "http://$(POD_NAME).holdback-workers:8470": worker.url}
    worker.arguments[:1] = replaced(" ".join(pod()["containers"][0]["args"]), addresses).split()
    return worker


@pytest.fixture(scope="module")
def worked(secured):
    """Every role and every kind of connector has done its work."""
    shop, search, hook = secured.client("shop"), secured.client("search"), secured.hook
    shop.send(*(change("products", n, data={}) for n in range(20)), *(deletion("products", n) for n in range(12)))
    shop.send(notification("acme", "r1", channels=["hook"]))
    secured.client("notifier").send(notification("acme", "r2"))
    debezium.write(secured.root, "raw.customers", [debezium.change(1), debezium.record(b"junk", b"junk")])
    awaited(search, "rule-outcomes", "products", "stop.opened")
    answer = secured.client("on-call").command(Release(rule="products", actor="on-call", stop_id=1, count=12))
    assert answer.type == "applied"
    assert secured.worker.post("/v1/rules/other/commands/stop", json={}).status_code == 200
    awaited(search, "record-outcomes", "products", "withdrawn", count=12)
    awaited(search, "rule-outcomes", "staff", "listing.accepted")
    awaited(search, "notice-outcomes", "acme", "delivery.sent")
    awaited(search, "rule-states", "products")
    eventually(lambda: {request.path for request in hook.requests} == {"/notice", "/alert"})
    with closing(debezium.Tap(secured.root, "customers")) as sink:
        sink.until(1)
    with secured.worker.client() as support:
        awaited(support, "rejected", None)
    with closing(sqlite3.connect(secured.worker.folder / "shop.db", timeout=60)) as table:
        eventually(lambda: table.execute("SELECT 1 FROM sqlite_master WHERE name = 'products'").fetchall())
        eventually(lambda: table.execute("SELECT count(*), count(deleted_at) FROM products").fetchall() == [(20, 12)])
    settings = {"bootstrap.servers": secured.kafka.brokers, "group.id": "search", "auto.offset.reset": "earliest"}
    with closing(Consumer(settings | secured.login("search"))) as consumer:
        consumer.subscribe(["holdback.record-outcomes"])
        consumer.commit(eventually(lambda: consumer.poll(1)), asynchronous=False)
    return secured


def test_the_worker_is_denied_nothing_and_passes_its_probes(worked):
    log = (worked.kafka.nodes[0].folder / "broker.log").read_text()
    assert not re.findall(r"User:holdback is Denied.*", log)
    assert not re.findall(r'.*"level": "(?:warning|error)".*', worked.worker.log)
    assert PASSWORD not in worked.worker.log
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        assert worked.worker.get(pod()["containers"][0][probe]["httpGet"]["path"], token="").status_code == 200


def test_no_grant_goes_unused(worked):
    log = (worked.kafka.nodes[0].folder / "broker.log").read_text()
    fields = r"resourceType=(\w+), resourceName=(\S+), patternType=(\w+), principal=(\S+), host=\*, operation=(\w+)"
    allowed = re.findall(rf"is Allowed operation = (\w+) .*{fields}", log)
    # A Read or Write that only ever stood in for Describe does not count.
    used = {(who, kind, name, pattern, op) for asked, kind, name, pattern, who, op in allowed if asked == op}
    assert set(worked.granted) - used == set()


def test_a_producer_cannot_issue_a_command(worked):
    shop, search = worked.client("shop"), worked.client("search")
    stop = {"type": "stop", "rule": "products", "actor": "shop"}
    with pytest.raises(DeliveryError, match=r"holdback\.commands"):
        shop.send(stop)
    errors = []
    producer = shop.bus.cluster.producer({"on_delivery": lambda error, _: errors.append(error.code())})
    producer.produce("holdback.commands", b'{"type":"stop","rule":"products","actor":"shop"}', b"products")
    producer.flush(60)
    assert errors == [KafkaError.TOPIC_AUTHORIZATION_FAILED]

    shop.bus.append(Topic.RECORDS, [(b"products", b'{"type":"stop","rule":"products","actor":"shop"}')])
    with worked.worker.client() as support:
        assert awaited(support, "rejected", "products")[0]["reason"] == "forbidden"
    assert [stop["kind"] for stop in published(search, "rule-outcomes", "products", "stop.opened")] == ["breaker"]


@pytest.mark.parametrize(
    ("user", "topic"),
    [("shop", "record-outcomes"), ("notifier", "records"), ("search", "record-outcomes"), ("on-call", "rule-outcomes")],
)
def test_a_role_writes_nowhere_else(worked, user, topic):
    with pytest.raises(DeliveryError, match=r"hides it from this user|uthorization failed"):
        worked.client(user).bus.append(Topic(topic), [(b"products", b"{}")])


@pytest.mark.parametrize(
    ("user", "topic"), [("shop", "records"), ("on-call", "record-outcomes"), ("search", "rejected")]
)
def test_a_role_reads_nowhere_else(worked, user, topic):
    with pytest.raises(DeliveryError, match=r"hides it from this user|uthorization failed"):
        published(worked.client(user), topic)


def test_a_producer_cannot_fence_a_task(worked):
    producer = worked.client("shop").bus.cluster.producer({"transactional.id": "holdback-records-0"})
    with pytest.raises(KafkaException, match="TRANSACTIONAL_ID_AUTHORIZATION_FAILED"):
        producer.init_transactions(60)


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("producer shop", "such as User:shop"),
        ("producer User:shop --only commands", "no topic holdback.commands"),
        ("consumer User:search --group '*'", "must be letters"),
        ("gate User:holdback --from raw", "--from and --to go together"),
        ("producer User:shop --group shop", "--group is for the role consumer"),
    ],
)
def test_the_script_explains_a_mistake(arguments, says):
    done = script(arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert says in done.stderr


def test_the_script_quotes_for_the_shell():
    (line,) = script("producer 'User:CN=shop, O=$(x)' --prefix eu --only records").stdout.splitlines()
    assert shlex.split(line)[5] == "User:CN=shop, O=$(x)"
    assert line.endswith("--operation Write --topic eu.records")


def test_the_workers_acls_suffice_to_back_up_and_to_load(worked, tmp_path):
    """It stops the worker, so it comes last."""
    worker, file = worked.worker, tmp_path / "backup"
    administer(worked.root.admin, [*acls("worker User:holdback --prefix moved")])
    assert worker.stop() == 0
    options = {"env": SECRETS | {"KAFKA_PASSWORD": PASSWORD}}
    for words in (["backup", file], ["load", file, "--prefix", "moved", "--partitions", 2]):
        done = holdback(*words, "--config", worker.folder / "holdback.toml", **options)
        assert (done.returncode, done.stderr) == (0, "")

    def groups(prefix):
        listed = worked.root.admin.list_consumer_groups().result().valid
        return {group.group_id.removeprefix(prefix) for group in listed if group.group_id.startswith(prefix)}

    assert groups("moved.") >= {"target.products", "sender.hook", "alerts.hook", "gate-in.customers"}
