"""`holdback serve --processes`, as real processes on Kafka."""

import fcntl
import os
import signal
from contextlib import suppress
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from holdback.admin.web.siblings import merge_metrics
from holdback.admin.worker.endpoint_file import worker_url
from tests.support.events import as_lines, change, key_on
from tests.support.local import eventually, free_port
from tests.support.workers import holdback

RULES = [key_on(partition, 4) for partition in range(4)]
OLD, NEW = "old-secret-0123456789abcdef", "new-secret-0123456789abcdef"


def config(secret):
    return f'tokens.ana = {{token = "{secret}", role = "support"}}'


def children(worker):
    threads = Path(f"/proc/{worker.process.pid}/task").glob("*/children")
    found = []
    for thread in threads:
        with suppress(OSError):
            found += map(int, thread.read_text().split())
    return found


def samples(text, name):
    families = list(text_string_to_metric_families(text))
    assert len({family.name for family in families}) == len(families)
    return [(sample.labels, sample.value) for family in families for sample in family.samples if sample.name == name]


def has_every_record(worker, **options):
    return all(worker.get(f"/v1/rules/{rule}/records/a", **options).status_code == 200 for rule in RULES)


def test_two_processes_are_one_worker_to_a_user_and_one_that_is_killed_comes_back(serve_kafka):
    worker = serve_kafka("--processes", 2, partitions=4)
    assert worker.post("/v1/events", content=as_lines(*(change(rule, "a") for rule in RULES))).status_code == 200
    eventually(lambda: has_every_record(worker))
    assert worker.log.count("Holdback is listening") == worker.log.count("Sign in at") == 1
    with httpx.Client(base_url=worker.url, trust_env=False, follow_redirects=True) as browser:
        browser.get("/signin", params={"token": worker.token})
        assert RULES[1] in browser.get(f"/rules/{RULES[1]}").raise_for_status().text
    assert RULES[1] in holdback("rule", "show", RULES[1], "--data", worker.data, env=worker._env).stdout

    page = worker.get("/metrics").text
    owners = {(labels["partition"], labels["process"]) for labels, _ in samples(page, "holdback_lag")}
    assert owners == {("0", "1"), ("1", "2"), ("2", "1"), ("3", "2")}
    assert [count for _, count in samples(page, "holdback_outcomes_total")] == [2, 2]
    assert samples(page, "holdback_ready") == [({}, 1)]
    assert samples(page, "holdback_restore_remaining") == []
    assert worker.get("/metrics", token="").status_code == worker.get("/v1/peer/metrics").status_code == 401

    (child,) = children(worker)
    os.kill(child, signal.SIGKILL)
    eventually(lambda: not worker.ready())
    assert worker.get("/readyz").json()["message"].startswith("process 2: ")
    assert samples(worker.get("/metrics").text, "holdback_ready") == [({}, 0)]
    assert worker.get("/healthz").status_code == 200
    worker.wait_ready()
    assert has_every_record(worker)
    assert "[1] Process 2 was ended by signal 9, and will be started again." in worker.log

    assert worker.stop(signal.SIGINT) == 0
    assert "[2] Stopping." in worker.log
    assert worker_url(worker.data / "process-2") is None


def test_other_workers_sighup_the_probe_and_the_parent_s_death_all_reach_each_process(serve_kafka):
    other = serve_kafka(partitions=4, config=config(OLD), token=OLD, wait=False)
    worker = serve_kafka("--processes", 2, partitions=4, config=config(OLD), token=OLD)
    other.post("/v1/events", content=as_lines(*(change(rule, "a") for rule in RULES))).raise_for_status()
    eventually(lambda: has_every_record(other))
    assert "2" in {labels["process"] for labels, _ in samples(worker.get("/metrics").text, "holdback_lag")}
    assert worker.post("/processes/2/v1/peer/query", content=b"{}").status_code == 401
    assert worker.post("/processes/3/v1/peer/query", content=b"{}").status_code == 503

    for each in (worker, other):
        (each.folder / "holdback.toml").write_text(config(NEW))
        each.process.send_signal(signal.SIGHUP)
    eventually(lambda: has_every_record(worker, token=NEW))
    eventually(lambda: "[2] Reloaded the configuration." in worker.log)

    (child,) = children(worker)
    os.kill(child, signal.SIGSTOP)
    try:
        assert worker.get("/healthz").json()["message"] == "process 2: it does not answer"
    finally:
        os.kill(child, signal.SIGCONT)
    worker.kill()
    eventually(lambda: worker_url(worker.data / "process-2") is None, 3)


def test_a_process_that_cannot_run_ends_them_all_with_its_exit_code(serve):
    worker = serve("--processes", 2, "--brokers", f"127.0.0.1:{free_port()}", wait=False)
    (folder := worker.data / "process-2" / "kafka").mkdir(parents=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert worker.process.wait(60) == 2
    assert "process-2 is in use by another worker" in worker.log
    assert "Stopping, since process 2 has failed with exit code 2." in worker.log


def test_merged_metrics_keep_odd_names_as_they_are():
    page = b'# HELP a_total A.\n# TYPE a_total counter\na_total{rule="x{ \\"\\n\r#"} 2.0\n# TYPE b gauge\nb 1.0\n'
    merged = merge_metrics({1: page, 2: page, 3: b""}).decode()
    assert 'a_total{process="2",rule="x{ \\"\\n\r#"} 2.0\n' in merged
    assert merged.endswith('# TYPE b gauge\nb{process="1"} 1.0\nb{process="2"} 1.0\nholdback_ready 0.0\n')
