"""Starting each engine on a `Wire`."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import httpx

from holdback.admin.cli.broker.local_kafka import KAFKA_ARTIFACTS, KAFKA_VERSION
from holdback.admin.cli.broker.maven import fetch_artifacts, java
from holdback.admin.web.access import read_local_token

from ..postgres import free_port
from .peers.environment import own_environment
from .wire import PARTITIONS, Wire, wait_for

QUIX = "quixstreams==3.28.1"
STREAMS_FOR_THROUGHPUT = (
    "commit.interval.ms=2000",
    "num.stream.threads=2",
    "statestore.cache.max.bytes=268435456",
    "producer.linger.ms=100",
    "producer.batch.size=200000",
    "producer.compression.type=lz4",
)
NO_LIMIT = "deletion_delay = 0, max_fraction = 1, max_count = 1_000_000_000, assume_known = 1_000_000_000"

_PEERS = Path(__file__).parent / "peers"


class Engine:
    """A process, with a folder for its state and its log."""

    def __init__(self, folder: Path, command: Iterable[object], url: str = "") -> None:
        self.data, self.url = folder / "data", url
        self._log, self._command = folder / "log", [str(part) for part in command]
        self.start()

    def start(self) -> None:
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def log(self) -> str:
        """Raises if the process has ended."""
        text = self._log.read_text(errors="replace")
        if self.process.poll() is not None:
            raise RuntimeError(f"{self._command} exited with {self.process.returncode}:\n{text[-3000:]}")
        return text

    def peak_megabytes(self) -> float:
        """The sum over its processes."""
        return sum(int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) for status in self._read_proc("status")) / 1000

    def cpu_seconds(self) -> float:
        """So far, in all its processes and in the kernel on their behalf."""
        fields = [stat.rpartition(")")[2].split() for stat in self._read_proc("stat")]
        return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")

    def _read_proc(self, name: str) -> list[str]:
        pids = [str(self.process.pid)]
        for children in Path(f"/proc/{self.process.pid}/task").glob("*/children"):
            with suppress(FileNotFoundError, ProcessLookupError):  # The thread has ended.
                pids += children.read_text().split()
        return [Path("/proc", pid, name).read_text() for pid in pids]

    def wait_ready(self) -> None:
        def ready() -> bool:
            self.log()
            with suppress(httpx.TransportError):
                return http.get("/readyz").is_success
            return False

        with httpx.Client(base_url=self.url, trust_env=False) as http:
            wait_for(ready, "the worker to be ready", 0.1)

    def http(self) -> httpx.Client:
        headers = {"Authorization": f"Bearer {read_local_token(self.data)}"}
        return httpx.Client(base_url=self.url, headers=headers, trust_env=False, timeout=60)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Stage:
    """Fresh topics, and the engines that run on them."""

    def __init__(self, wire: Wire, folder: Path) -> None:
        self.wire, self.folder = wire, folder
        self.engines: list[Engine] = []

    def holdback(self, unlimited_rules: Iterable[str] = (), processes: int = 1) -> Engine:
        """The whole product, as `holdback serve` runs it. These rules withdraw at once, as the peers' job does."""
        rules = "".join(f"{rule} = {{{NO_LIMIT}}}\n" for rule in unlimited_rules)
        return self.serve(f"server.processes = {processes}\n[rules]\n{rules}")

    def serve(self, toml: str, *, on_kafka: bool = True) -> Engine:
        folder, port = self._folder(), free_port()
        (config := folder / "holdback.toml").write_text(toml)
        command = [sys.executable, "-m", "holdback", "serve", "--config", config, "--data", folder / "data"]
        command += ["--port", str(port)]
        if on_kafka:
            command += ["--brokers", self.wire.brokers, "--prefix", self.wire.prefix]
        return self._start(Engine(folder, command, f"http://127.0.0.1:{port}"))

    def faust(self) -> Engine:
        return self._peer([sys.executable, _PEERS / "on_faust.py"], free_port())

    def quix(self) -> Engine:
        return self._peer([own_environment(QUIX.replace("==", "-"), QUIX), _PEERS / "on_quix.py"])

    def streams(self, *settings: str) -> Engine:
        jars = fetch_artifacts("streams", [f"org.apache.kafka:kafka-streams:{KAFKA_VERSION}", KAFKA_ARTIFACTS[1]])
        jvm = [java(), "-Xms2g", "-Xmx2g", "-XX:+UseParallelGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
        return self._peer([*jvm, "-cp", jars / "*", _PEERS / "OnStreams.java"], *settings)

    def _peer(self, program: Iterable[object], *more: object) -> Engine:
        folder = self._folder()
        return self._start(Engine(folder, [*program, self.wire.brokers, self.wire.prefix, folder / "data", *more]))

    def _folder(self) -> Path:
        folder = self.folder / str(len(self.engines))
        folder.mkdir()
        return folder

    def _start(self, engine: Engine) -> Engine:
        self.engines.append(engine)
        return engine


@contextmanager
def staged(brokers: str, partitions: int = PARTITIONS) -> Iterator[Stage]:
    with closing(Wire(brokers, partitions)) as wire, tempfile.TemporaryDirectory(prefix="holdback-speed-") as folder:
        stage = Stage(wire, Path(folder))
        try:
            yield stage
        finally:
            for engine in stage.engines:
                engine.kill()
