"""The Compose file's two workers as plain processes on loopback, and the metrics that they really serve."""

import re
import tomllib
import uuid
from contextlib import ExitStack
from pathlib import PurePosixPath

import pytest
from prometheus_client.parser import text_string_to_metric_families

from holdback.client.client import Client
from holdback.schemas.jsontext import dumps
from holdback.schemas.topics import Topic
from tests.support.api import comparison, target_status
from tests.support.deploy import DEPLOY, SECRETS, alert_rules, compose, dashboard, panel_queries, replaced
from tests.support.events import awaited, change, deletion, key_on, notification
from tests.support.local import eventually
from tests.support.workers import Served

pytestmark = pytest.mark.broker

RULES = [key_on(partition, 4) for partition in range(4)]
# A connector that cannot start, so that there is a failure to count.
BROKEN_OUTBOX = '[outbox]\nurl = "sqlite:///no-such-folder/app.db"\n'
ADDED_BY_PROMETHEUS = {"job": "holdback", "instance": "worker"}
SELECTOR = re.compile(r"\b((?:holdback|process)_\w+|up)\b(?:\{(.*?)\})?")


def as_process(name, folder, brokers, prefix):
    service = compose()["services"][name]
    mounts = {PurePosixPath(inside): source for source, inside, *_ in (one.split(":") for one in service["volumes"])}
    variables = {key: re.sub(r"\$\{(\w+).*\}", lambda m: SECRETS[m[1]], v) for key, v in service["environment"].items()}
    config = (DEPLOY / mounts[PurePosixPath(variables.pop("HOLDBACK_CONFIG"))]).read_text()
    assert tomllib.loads(config)["kafka"]["brokers"] in compose()["services"]["kafka"]["healthcheck"]["test"]
    config = replaced(config, {"kafka:9093": brokers, "/var/lib/holdback": folder}) + BROKEN_OUTBOX
    worker = Served(folder, "--prefix", prefix, config=config, token=SECRETS["HOLDBACK_TOKEN"], env=variables)
    command = replaced(" ".join(service["command"]), {"0.0.0.0": "127.0.0.1", f"http://{name}:8470": worker.url})
    worker.arguments[:1] = command.split()
    return worker


@pytest.fixture(scope="module")
def workers(tmp_path_factory, brokers):
    """They have a hold on every partition, a target's status, a notice, a rejection and a forward behind them."""
    folder, prefix = tmp_path_factory.mktemp("compose"), f"test-{uuid.uuid4().hex[:10]}"
    pair = [as_process(name, folder / name, brokers, prefix) for name in ("worker-1", "worker-2")]
    with ExitStack() as stack:
        client = stack.enter_context(Client.kafka(brokers, prefix=prefix))
        cluster = client.bus.cluster
        stack.callback(lambda: [d.exception() for d in cluster.admin.delete_topics([*cluster.contact()[1]]).values()])
        for worker in pair:
            stack.callback(worker.kill)
            worker.start(wait=False)
        eventually(lambda: all(worker.ready() and "holdback_lag{" in scrape(worker) for worker in pair), 180)
        for rule in RULES:
            put = pair[0].post(f"/v1/rules/{rule}/commands/rule.put", json={"settings": {"deletion_delay": 1}})
            assert put.status_code == 200, put.text
            client.send(*(change(rule, n) for n in range(20)), *(deletion(rule, n) for n in range(12)))
        client.send(notification("acme", "r1"), target_status(RULES[0], seq=1, comparison=comparison()))
        producer = cluster.producer({})
        for value in (dumps(change(RULES[0], "astray")), b"not JSON"):
            producer.produce(Topic.RECORDS.named(prefix), value, RULES[0], partition=1)
        assert producer.flush(60) == 0
        for rule in RULES:
            awaited(client, "rule-outcomes", rule, "stop.opened")
        yield pair


def scrape(worker):
    return worker.get("/metrics", token=SECRETS["METRICS_TOKEN"]).raise_for_status().text


def served(workers):
    """Each metric's series, as Prometheus would store them."""
    series = {"up": [ADDED_BY_PROMETHEUS]}
    for worker in workers:
        for family in text_string_to_metric_families(scrape(worker)):
            for sample in family.samples:
                series.setdefault(sample.name, []).append(sample.labels | ADDED_BY_PROMETHEUS)
    return series


def unserved(query, text, series):
    """The metrics, label values and labels that a query and its legend or summary name in vain."""
    named = {label for labels in re.findall(r"by \((.*?)\)", query) for label in labels.split(", ")}
    named |= set(re.findall(r"\{\{ ?(?:\$labels\.)?(\w+) ?\}\}", text))
    selectors = SELECTOR.findall(query)
    missing = [] if selectors else [query]
    for name, matchers in selectors:
        found = series.get(name, [])
        missing += [] if found else [name]
        missing += [f"{name}: {label}" for label in sorted(named) if not all(label in labels for labels in found)]
        for label, choices in re.findall(r'(\w+)=~?"(.*?)"', matchers):
            values = [labels[label] for labels in found if label in labels]
            missing += [
                f"{name}: {label}={v}" for v in choices.split("|") if not any(re.fullmatch(v, x) for x in values)
            ]
    return missing


def test_either_worker_answers_for_every_partition(workers):
    for worker in workers:
        for rule in RULES:
            answer = eventually(lambda w=worker, r=rule: (a := w.get(f"/v1/rules/{r}")).status_code != 503 and [a])[0]
            assert answer.json()["state"] == "withdrawals_held"


def test_the_token_of_prometheus_cannot_release(workers):
    release = {"json": {"stop_id": 1, "count": 12}, "token": SECRETS["METRICS_TOKEN"]}
    assert workers[0].post(f"/v1/rules/{RULES[0]}/commands/release", **release).status_code == 403


def test_all_that_the_rules_and_the_dashboard_name_is_served(workers):
    queries = [(rule["expr"], rule["annotations"]["summary"]) for rule in alert_rules()] + panel_queries()
    for variable in dashboard()["templating"]["list"]:
        if lookup := re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"].replace("$job", "holdback")):
            queries.append((lookup[1], "{{" + lookup[2] + "}}"))
    missing = []

    def all_served():
        series = served(workers)
        missing[:] = [fault for query, text in queries for fault in unserved(query, text, series)]
        return not missing

    eventually(all_served, what=[missing])


@pytest.mark.parametrize(
    ("query", "text", "fault"),
    [
        ("holdback_holds > 0", "", "holdback_holds"),
        ('holdback_task_stalled{side="record"}', "", "holdback_task_stalled: side=record"),
        ("sum by (rule) (holdback_task_stalled)", "", "holdback_task_stalled: rule"),
        ("holdback_ready", "{{ $labels.pod }}", "holdback_ready: pod"),
    ],
)
def test_a_name_that_is_not_served_is_caught(workers, query, text, fault):
    assert unserved(query, text, served(workers)) == [fault]
