"""Connectors inside real workers: where they run, and how they end."""

import base64
import socket
import sqlite3
from contextlib import closing, suppress

from tests.support.events import change, key_on, notification
from tests.support.local import eventually


def test_a_rules_target_follows_its_partition_to_the_worker_that_is_left(serve_kafka, tmp_path):
    rules = key_on(0), key_on(1)
    config = "".join(
        f'rules.{rule}.target = {{kind = "sql", url = "sqlite:///{tmp_path / rule}", table = "items"}}\n'
        for rule in rules
    )
    first, second = (serve_kafka(config=config, wait=False) for _ in range(2))

    def mirrored(rule):
        with closing(sqlite3.connect(tmp_path / rule)) as database, suppress(sqlite3.OperationalError):
            return [id for (id,) in database.execute("SELECT id FROM items ORDER BY id")]

    def owned(worker):
        lags = [line for line in worker.get("/metrics").text.splitlines() if line.startswith("holdback_lag")]
        return sum('side="records"' in line for line in lags)

    eventually(lambda: first.ready() and second.ready() and (owned(first), owned(second)) == (1, 1), 180)
    with second.client() as client:
        client.send(*(change(rule, "before", data={}) for rule in rules))
        eventually(lambda: all(mirrored(rule) == ["before"] for rule in rules))
        assert first.stop() == 0
        client.send(*(change(rule, "later", data={}) for rule in rules))
        eventually(lambda: all(mirrored(rule) == ["before", "later"] for rule in rules), 180)
    assert "Traceback" not in first.log + second.log


def test_a_provider_that_never_answers_does_not_hold_up_the_exit(serve):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        url, secret = f"http://127.0.0.1:{silent.getsockname()[1]}", base64.b64encode(bytes(32)).decode()
        worker = serve(
            config=f'senders.hook = {{kind = "webhook", url = "{url}", secret = "whsec_{secret}", timeout = 50}}'
        )
        with worker.client() as client:
            client.send(notification("t", "a", channels=["hook"]))
        with silent.accept()[0]:
            worker.process.terminate()
            assert worker.process.wait(30) == 0


def test_a_target_that_is_taken_out_of_the_file_loses_its_status(serve):
    worker = serve(config='rules.shop.target = {kind = "sql", url = "sqlite:///shop.db", table = "items"}')
    eventually(lambda: worker.get("/v1/rules/shop").json().get("target"))
    assert worker.stop() == 0
    (worker.folder / "holdback.toml").write_text("")
    worker.start()
    eventually(lambda: worker.get("/v1/rules/shop").json().get("target", "not yet") is None)
