"""A real Apache Kafka: one named in the environment, else a container, else one fetched with Maven."""

import contextlib
import os
import uuid

import pytest

from holdback.admin.cli.broker.local_kafka import KAFKA_VERSION, LocalKafka
from holdback.admin.cli.broker.maven import MissingTool
from holdback.streams.bus import DeliveryError
from holdback.streams.kafka.bus import KafkaBus
from holdback.streams.kafka.cluster import Cluster
from holdback.streams.kafka.topics import ensure_topics
from tests.support.local import docker_answers, eventually, free_port, unavailable


def pytest_configure():
    # A test's JVM does too little to repay the optimising compiler.
    os.environ.setdefault("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1")


def _answers(address):
    with contextlib.suppress(DeliveryError):
        return Cluster(address, "test", {}).contact()


@contextlib.contextmanager
def _container():
    from testcontainers.core.container import DockerContainer

    port = free_port()
    settings = {
        "NODE_ID": 1,
        "PROCESS_ROLES": "broker,controller",
        "LISTENERS": "CLIENT://:9092,INTERNAL://localhost:9093,CONTROLLER://localhost:9094",
        "ADVERTISED_LISTENERS": f"CLIENT://127.0.0.1:{port},INTERNAL://localhost:9093",
        "LISTENER_SECURITY_PROTOCOL_MAP": "CLIENT:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "INTER_BROKER_LISTENER_NAME": "INTERNAL",
        "CONTROLLER_LISTENER_NAMES": "CONTROLLER",
        "CONTROLLER_QUORUM_VOTERS": "1@localhost:9094",
        "AUTO_CREATE_TOPICS_ENABLE": "false",
        "GROUP_INITIAL_REBALANCE_DELAY_MS": 0,
        "OFFSETS_TOPIC_REPLICATION_FACTOR": 1,
        "OFFSETS_TOPIC_NUM_PARTITIONS": 2,
        "TRANSACTION_STATE_LOG_REPLICATION_FACTOR": 1,
        "TRANSACTION_STATE_LOG_MIN_ISR": 1,
        "TRANSACTION_STATE_LOG_NUM_PARTITIONS": 2,
    }
    container = DockerContainer(f"apache/kafka:{KAFKA_VERSION}").with_bind_ports(9092, ("127.0.0.1", port))
    for key, value in settings.items():
        container.with_env(f"KAFKA_{key}", str(value))
    with container:
        eventually(lambda: _answers(f"127.0.0.1:{port}"), 180, "Kafka in its container")
        yield f"127.0.0.1:{port}"


@contextlib.contextmanager
def own_kafka(folder, **arguments):
    """A `LocalKafka` that a test may stop, kill or configure."""
    kafka = LocalKafka(folder, **arguments)
    try:
        kafka.start()
        yield kafka
    except MissingTool as error:
        unavailable(str(error))
    finally:
        kafka.kill()


@pytest.fixture(scope="session")
def brokers(tmp_path_factory):
    """Each of pytest-xdist's processes that has to start a broker starts its own."""
    if address := os.environ.get("HOLDBACK_TEST_BROKERS"):
        yield address
    elif docker_answers():
        with _container() as address:
            yield address
    else:
        with own_kafka(tmp_path_factory.mktemp("kafka")) as kafka:
            yield kafka.brokers


@pytest.fixture
def prefix(request):
    """A topic prefix of this test's own. Its topics are deleted afterwards, since each partition costs the broker."""
    name = f"test-{uuid.uuid4().hex[:10]}"
    address = "brokers" in request.fixturenames and request.getfixturevalue("brokers")
    yield name
    if address:
        cluster = Cluster(address, name, {})
        if topics := list(cluster.contact()[1]):
            for deleted in cluster.admin.delete_topics(topics).values():
                deleted.exception()


@pytest.fixture
def kafka_bus(brokers, prefix):
    """A bus whose topics exist, with two partitions and no worker."""
    with contextlib.closing(KafkaBus(brokers, prefix=prefix)) as bus:
        ensure_topics(bus.cluster, 2)
        yield bus
