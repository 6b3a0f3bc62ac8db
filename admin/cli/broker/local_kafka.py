"""Apache Kafka on loopback, for trying things out and for tests."""

import contextlib
import secrets
import socket
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Final, Self

from ....streams.bus import DeliveryError
from ....streams.kafka.cluster import Cluster
from .maven import fetch_artifacts, java

KAFKA_VERSION: Final = "4.2.0"
KAFKA_ARTIFACTS: Final = (f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}", "org.slf4j:slf4j-simple:1.7.36")

_HOST = "127.0.0.1"
_START_S = 180
_STOP_S = 30


class BrokerFailed(Exception):
    """The broker did not start."""


def _free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as held:
        return [held.enter_context(socket.create_server((_HOST, 0))).getsockname()[1] for _ in range(count)]


class Node:
    """One broker and controller. Its data survives `kill`, so it can be launched again."""

    def __init__(self, folder: Path, node_id: int, ports: list[int]) -> None:
        self.folder, self.node_id = folder, node_id
        self.port, self.internal_port, self.controller_port = ports
        self.process: subprocess.Popen[bytes] | None = None

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def launch(self, properties: Mapping[str, object], cluster_id: str) -> None:
        try:
            socket.create_server((_HOST, self.port)).close()
        except OSError as error:
            raise BrokerFailed(f"cannot listen on port {self.port} ({error.strerror}): choose another") from None
        jvm = [java(), "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Xmx1g", "-XX:+UseParallelGC"]
        jvm += ["-cp", str(fetch_artifacts("kafka", KAFKA_ARTIFACTS) / "*")]
        self.folder.mkdir(parents=True, exist_ok=True)
        settings = self.folder / "server.properties"
        settings.write_text("".join(f"{key}={value}\n" for key, value in properties.items()), encoding="latin-1")
        with (self.folder / "broker.log").open("wb") as log:
            if not (self.folder / "data" / "meta.properties").exists():
                command = [*jvm, "kafka.tools.StorageTool", "format", f"--cluster-id={cluster_id}", "-c", str(settings)]
                if subprocess.run(command, cwd=self.folder, stdout=log, stderr=log, timeout=_START_S).returncode:
                    raise self.failure()
            command = [*jvm, "kafka.Kafka", str(settings)]
            self.process = subprocess.Popen(command, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def failure(self) -> BrokerFailed:
        log = self.folder / "broker.log"
        ending = log.read_text(errors="replace")[-1500:]
        return BrokerFailed(f"Kafka, which needs Java 17 or later, is not running. {log} ends:\n{ending}")

    def kill(self) -> None:
        if self.process is not None:
            self.process.kill()
            self.process.wait()


class LocalKafka:
    """A cluster whose files are in `folder`. As a context manager, it runs for the length of the block."""

    def __init__(
        self,
        folder: Path,
        *,
        nodes: int = 1,
        port: int | None = None,
        protocol: str = "PLAINTEXT",
        properties: Mapping[str, object] | None = None,
    ) -> None:
        """Clients connect to the listener named CLIENT, which speaks `protocol`; the first node's is on `port`."""
        ports = _free_ports(3 * nodes)
        ports[0] = port or ports[0]
        self.nodes = [Node(folder.absolute() / f"node-{n + 1}", n + 1, ports[3 * n : 3 * n + 3]) for n in range(nodes)]
        self._folder, self._protocol, self._properties = folder, protocol, dict(properties or {})

    @property
    def brokers(self) -> str:
        return ",".join(f"{_HOST}:{node.port}" for node in self.nodes)

    @property
    def internal_brokers(self) -> str:
        """The listeners that never ask for SASL or TLS."""
        return ",".join(f"{_HOST}:{node.internal_port}" for node in self.nodes)

    def start(self) -> None:
        """Start each node that is not running, and wait until all take requests."""
        cluster_id = self._cluster_id()
        for node in self.nodes:
            if not node.running:
                node.launch(self._properties_of(node), cluster_id)
        deadline = time.monotonic() + _START_S
        for node in self.nodes:
            while not self._is_ready(node):
                if not node.running or time.monotonic() > deadline:
                    raise node.failure()
                time.sleep(0.2)

    def kill(self) -> None:
        for node in self.nodes:
            node.kill()

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        # Only a single node is shut down cleanly. The last of several would wait for a quorum that has gone.
        if len(self.nodes) == 1 and (process := self.nodes[0].process) is not None:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_S)
        self.kill()

    def _is_ready(self, node: Node) -> bool:
        try:
            socket.create_connection((_HOST, node.port), timeout=1).close()
            Cluster(f"{_HOST}:{node.internal_port}", "local", {}).contact()
        except (OSError, DeliveryError):
            return False
        return True

    def _cluster_id(self) -> str:
        saved = self._folder / "cluster-id"
        if not saved.exists():
            self._folder.mkdir(parents=True, exist_ok=True)
            saved.write_text(secrets.token_urlsafe(16))
        return saved.read_text()

    def _properties_of(self, node: Node) -> dict[str, object]:
        copies = min(3, len(self.nodes))
        listeners = f"CLIENT://{_HOST}:{node.port},INTERNAL://{_HOST}:{node.internal_port}"
        return {
            "process.roles": "broker,controller",
            "node.id": node.node_id,
            "controller.quorum.voters": ",".join(f"{n.node_id}@{_HOST}:{n.controller_port}" for n in self.nodes),
            "listeners": f"{listeners},CONTROLLER://{_HOST}:{node.controller_port}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": f"CLIENT:{self._protocol},INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT",
            "inter.broker.listener.name": "INTERNAL",
            "controller.listener.names": "CONTROLLER",
            "log.dirs": "data",
            "auto.create.topics.enable": "false",
            "group.initial.rebalance.delay.ms": 0,
            "default.replication.factor": copies,
            "min.insync.replicas": max(1, copies - 1),
            "offsets.topic.replication.factor": copies,
            "offsets.topic.num.partitions": 2,
            "transaction.state.log.replication.factor": copies,
            "transaction.state.log.min.isr": max(1, copies - 1),
            "transaction.state.log.num.partitions": 2,
            "share.coordinator.state.topic.replication.factor": copies,
            **self._properties,
        }
