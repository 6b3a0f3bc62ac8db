"""From a task's crash loop to its going on, as an operator sees it."""

import contextlib
import re
import shlex

import httpx
import pytest
from click.testing import CliRunner

from holdback.admin.cli.main import main
from holdback.client.client import Client
from holdback.schemas.jsontext import dumps, loads
from holdback.schemas.topics import Topic
from holdback.streams.steps import SetAside
from tests.support.api import ROLES, bearer, token, tokens_toml
from tests.support.events import awaited, change, key_on, notification, published
from tests.support.local import eventually
from tests.support.poison import poison
from tests.support.workers import in_process

KEY = key_on(1)


@pytest.fixture(params=["embedded", pytest.param("kafka", marks=pytest.mark.broker)])
def workers(request, tmp_path, monkeypatch):
    """The owner of partition 1, and the worker to ask. On Kafka they differ."""
    poison(monkeypatch)
    config, names = tokens_toml(ROLES | {"team": {"role": "support", "rules": ["t*"]}}), ["a"]
    if request.param == "kafka":
        brokers, prefix = map(request.getfixturevalue, ("brokers", "prefix"))
        config, names = f'{config}\n[kafka]\nbrokers = "{brokers}"\nprefix = "{prefix}"', ["a", "b"]
    with contextlib.ExitStack() as stack:
        for name in names:
            (tmp_path / name).mkdir()
        started = [stack.enter_context(in_process(tmp_path / name, config)) for name in names]
        started.sort(key=lambda worker: {s.partition for s in worker.runtime.statuses() if s.phase == "running"} == {0})
        yield started[0], started[-1]


def get(worker, path, caller="ana", **params):
    return httpx.get(worker.url + path, params=params, headers=bearer(caller), trust_env=False)


def run(worker, line, caller="ana"):
    return CliRunner().invoke(main, [*shlex.split(line), "--url", worker.url], env={"HOLDBACK_TOKEN": token(caller)})


def test_each_side_s_failing_event_is_named_and_only_that_can_be_set_aside(workers, caplog, monkeypatch):
    (owner, asked), ids = workers, ["a", "b", "poison", "c"]
    monkeypatch.setattr("holdback.streams.failures.STALLED_S", 0)
    client, events = asked.client, {"records": [change(KEY, id) for id in ids]}
    events["notices"] = [notification(KEY, id) for id in ids]
    client.send(*events["records"], *events["notices"], change(key_on(0), "neighbour"))

    def traced():
        return [task for task in get(asked, "/v1/tasks").json()["tasks"] if task["event"]]

    eventually(lambda: len(traced()) == 2)
    awaited(client, "record-outcomes", key_on(0))
    for probe in ("/readyz", "/healthz"):
        said = get(owner, probe).json()["message"]
        assert "notices-1 (it fails with ArithmeticError at offset" in said
        assert KEY not in said
        eventually(lambda probe=probe: get(owner, probe, ignore_blocked=True).status_code == 200)
    assert 'holdback_task_failures{error="ArithmeticError",partition="1",side="records"}' in get(owner, "/metrics").text

    for task in traced():
        topic, offset = task["side"], task["event"]["offset"]
        line = f"task set-aside {topic} 1 {offset}"
        assert (task["owner"], f"`holdback {line}`" in caplog.text) == (KEY, True)
        assert line in " ".join(run(asked, "task list").output.split())
        for mistake, caller, says in (
            (f"task set-aside {topic} 1 {offset + 1}", "ana", f"fails at something else.*{line}"),
            (f"task set-aside {topic} 0 {offset}", "ana", "is not failing"),
            (f"task set-aside {topic} 2 {offset}", "ana", "there is no partition 2"),
            (line, "wall", "needs the role support"),
            (line, "desk", "covers every rule and tenant"),
        ):
            refusal = run(asked, mistake, caller)
            assert refusal.exit_code and re.search(says, refusal.output), refusal.output
        done = run(asked, f"{line} --note 'a bad export'")
        assert (done.exit_code, "was set aside by ana" in done.output) == (0, True), done.output
        assert "is not failing" in run(asked, line).output

    assert [each["id"] for each in awaited(client, "record-outcomes", KEY, count=3)] == ["a", "b", "c"]
    accepted = awaited(client, "notice-outcomes", KEY, "accepted", count=3)
    assert [each["request_id"] for each in accepted] == ["a", "b", "c"]
    rejected = {each["topic"]: loads(each["input"]) for each in published(client, "rejected")}
    sent = {"records": published(client, "records", KEY, "change"), "notices": published(client, "notices", KEY)}
    assert rejected == {topic: found[2] for topic, found in sent.items()}
    assert owner.runtime.ready
    # `Client.command` reads `rule` of whatever is published while it waits.
    assert [entry["rule"] for entry in published(client, "rule-outcomes", None, "task.action")] == [KEY, None]
    for caller, count in (("ana", 2), ("team", 0)):
        with Client.http(asked.url, token=token(caller)) as reader:
            assert len(published(reader, "rule-outcomes", None, "task.action")) == count
    forged = dumps(SetAside(Topic.RECORDS, 0, "", "ana", None, ""))
    for path in ("/v1/events", "/v1/topics/commands"):
        assert httpx.post(asked.url + path, content=forged, headers=bearer("ana"), trust_env=False).status_code == 400
    for whose in ("rule", "tenant"):
        (entry,) = get(asked, "/v1/audit", action="set_aside", **{whose: KEY}).json()["entries"]
        assert (entry["actor"], entry["note"]) == ("ana", "a bad export")
    assert run(asked, "audit").output.count("set_aside") == 2
    for page, says in (("/audit", "Set aside offset"), (f"/audit/{entry['ref']}", "a bug"), ("/rejected", "by ana")):
        text = get(asked, page).text
        assert (says in text, "<b>" in text) == (True, False)
