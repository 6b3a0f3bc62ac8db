"""Starting and stopping. What a running worker does is in tests/contract."""

import json
import signal
import socket
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from click.testing import CliRunner

from holdback.admin.cli.main import main
from holdback.streams.embedded.runtime import running
from tests.support.local import eventually, free_port

MIRROR = """
[server]
port = 1
log_format = "text"

[rules.shop]
source = {kind = "file", path = "../../export.csv"}
target = {kind = "sql", url = "sqlite:///shop.db", table = "products", columns = ["name"]}
"""

LEAVES_A_THREAD_IN_ROCKSDB = """
import atexit, pathlib, threading
from holdback.admin.cli.main import main
from holdback.admin.worker.worker import Worker
from holdback.tables.rocks import RocksStore

def churn(began):
    while True:
        store = RocksStore(pathlib.Path("store"))
        store.write([(b"key", b"value")])
        began.set()
        store.close()

def run(worker):
    atexit.register(print, "a library's exit handler ran", flush=True)
    threading.Thread(target=churn, args=(began := threading.Event(),), daemon=True).start()
    began.wait()

Worker.run = run
main(["serve", "--port", "0"])
"""


@pytest.fixture
def refusal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("holdback.admin.cli.serve.start_logging", lambda *_: None)
    monkeypatch.setattr("holdback.admin.worker.worker.Worker.run", lambda _: pytest.fail("it started"))

    def refusal(*flags):
        result = CliRunner().invoke(main, ["serve", "--port", "0", *map(str, flags)], catch_exceptions=False)
        assert result.exit_code == 2
        return result.stderr.splitlines()[-1]

    return refusal


def test_a_port_in_use_is_found_before_the_folder_is_touched(refusal, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port} on 127.0.0.1 is in use" in refusal("--port", port)
    assert list(tmp_path.iterdir()) == []


def test_without_tokens_it_will_not_listen_beyond_loopback(refusal):
    assert "listens on loopback only" in refusal("--host", "0.0.0.0")


def test_bad_flags_are_named(refusal):
    assert refusal("--partitions", 0) == "Error: --partitions: must be greater than or equal to 1"
    assert refusal("--advertise-url", "worker:1").startswith("Error: --advertise-url: must be a plain URL")
    assert refusal("--prefix", "a/b").startswith("Error: --prefix: must be 1 to 200 letters")


def test_a_folder_that_does_not_fit_is_refused(refusal, tmp_path):
    with running("embedded", partitions=2):
        assert "in use by another process" in refusal("--data", "embedded")
    assert "created with 2 partitions, not 3" in refusal("--data", "embedded", "--partitions", 3)
    assert "holds an embedded log" in refusal("--data", "embedded", "--brokers", f"127.0.0.1:{free_port()}")
    (tmp_path / "other/kafka").mkdir(parents=True)
    assert "belongs to a worker on Kafka" in refusal("--data", "other")


def test_several_processes_need_kafka_and_a_file_that_each_can_read(refusal, tmp_path):
    assert refusal("--processes", 2).startswith("Error: --processes needs Kafka")
    assert refusal("--processes", 0) == "Error: --processes: must be greater than or equal to 1"
    assert refusal("--processes", 2, "--brokers", "127.0.0.1:1", "--config", "/dev/null").endswith("a plain file")
    assert list(tmp_path.iterdir()) == []


def test_a_gate_needs_kafka(refusal, tmp_path):
    (tmp_path / "gate.toml").write_text("rules.orders.debezium = {from = 'raw', to = 'clean'}")
    assert refusal("--config", "gate.toml") == "Error: rules.orders.debezium: needs Kafka, so start with --brokers"


def test_it_runs_the_files_connectors_logs_json_and_ends_a_long_poll_on_sigint(serve, tmp_path):
    (tmp_path / "export.csv").write_text("id,name\n1,Kettle\n2,Toaster\n")
    worker = serve("--log-format", "json", config=MIRROR)

    def mirrored():
        with closing(sqlite3.connect(worker.folder / "shop.db")) as database, suppress(sqlite3.OperationalError):
            return database.execute("SELECT name FROM products ORDER BY id").fetchall() == [("Kettle",), ("Toaster",)]

    eventually(mirrored)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(worker.post, "/v1/topics/rejected/read", json={"wait": 30})
        assert 'holdback_connector_failures_total{connector="rules.shop.target"} 0.0' in worker.get("/metrics").text
        assert worker.stop(signal.SIGINT) == 0
    listening, sign_in, *log = worker.log.splitlines()
    assert (listening, sign_in) == (
        f"Holdback is listening on {worker.url}",
        f"Sign in at {worker.url}/signin?token={worker.token}",
    )
    assert {json.loads(line)["level"] for line in log} == {"info"}
    assert worker.token not in "".join(log)


def test_it_waits_for_brokers_that_are_away_and_can_be_stopped_meanwhile(serve):
    worker = serve("--brokers", f"127.0.0.1:{free_port()}", wait=False)
    eventually(lambda: worker.ready() is False)
    assert worker.get("/healthz").status_code == 200
    assert "holdback_ready 0.0" in worker.get("/metrics").text
    assert worker.stop() == 0


def test_a_thread_that_is_left_behind_in_native_code_does_not_abort_the_exit(tmp_path):
    done = subprocess.run([sys.executable, "-c", LEAVES_A_THREAD_IN_ROCKSDB], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, b"a library's exit handler ran")
