"""A task that keeps failing names the cause, and setting that aside is as if it had never been sent."""

import base64

import pytest

from holdback.agents.records.agent import RecordsAgent
from holdback.client.client import Client
from holdback.schemas.commands import Stop
from holdback.schemas.jsontext import dumps, loads
from holdback.schemas.limits import MAX_EVENT_BYTES, MAX_MESSAGE_BYTES
from holdback.schemas.topics import Side, Topic
from holdback.streams.embedded.runtime import running
from holdback.streams.embedded.task_thread import TaskThread
from holdback.streams.kafka.commit import CommitFailed
from holdback.streams.messages import Message
from holdback.streams.runtime import Blocked
from holdback.streams.steps import SetAside, Steps
from tests.support.events import change, published
from tests.support.local import eventually
from tests.support.poison import poison


@pytest.fixture
def runtime(tmp_path, monkeypatch):
    poison(monkeypatch)
    with running(tmp_path, partitions=1) as runtime:
        yield runtime


def cause(runtime):
    with pytest.raises(Blocked):
        runtime.drain()
    return eventually(lambda: (failure := runtime.statuses()[0].failure) and failure.step)


def command_for(step):
    return dumps(SetAside(step.topic, step.offset, step.digest, "ana", None, "why"))


def set_aside(runtime, step):
    runtime.bus.append(Topic.COMMANDS, [(b"task", command_for(step))])
    eventually(lambda: runtime.ready)
    runtime.drain()


def ids(client, rule, *types):
    return [outcome["id"] for outcome in published(client, "record-outcomes", rule, *types)]


def test_a_replay_sets_the_same_event_aside_and_a_command_for_another_does_nothing(runtime, tmp_path):
    events = [change("shop", "poison" if n == 700 else n) for n in range(1000)]
    client = Client(runtime.bus)
    client.send(*events)
    step = cause(runtime)
    assert (step.topic, step.offset, step.owner, len(ids(client, "shop"))) == ("records", 700, "shop", 700)
    strays = SetAside(Topic.RECORDS, 701, step.digest, "bo", None, ""), SetAside(Topic.RECORDS, 700, "", "bo", None, "")
    runtime.bus.append(Topic.COMMANDS, [(b"task", dumps(stray)) for stray in strays])
    set_aside(runtime, step)
    with running(tmp_path / "replay", partitions=1) as twin:
        twin.bus.append(Topic.COMMANDS, [(b"task", command_for(step))])
        Client(twin.bus).send(*events)
        twin.drain()
        for each in (client, Client(twin.bus)):
            assert ids(each, "shop") == [str(n) for n in range(1000) if n != 700]
            (rejected,) = published(each, "rejected")
            assert (rejected["offset"], rejected["set_aside_by"], loads(rejected["input"])) == (700, "ana", events[700])


def test_a_failing_commit_is_put_down_to_an_event_only_if_a_message_is_too_large(runtime, monkeypatch):
    def commit(thread, batch, commit=TaskThread.commit):
        if any(topic is Topic.RECORD_OUTCOMES and b"unsendable" in value for topic, _, value in batch.outputs):
            raise RuntimeError(says)
        commit(thread, batch)

    says = "the log is away"
    monkeypatch.setattr(TaskThread, "commit", commit)
    Client(runtime.bus).send(*(change("shop", id) for id in ("a", "unsendable", "b")))
    eventually(lambda: (failure := runtime.statuses()[0].failure) and failure.count > 4)
    assert runtime.statuses()[0].failure.step is None
    says = "Message size too large"
    set_aside(runtime, cause(runtime))
    assert ids(Client(runtime.bus), "shop") == ["a", "b"]


def test_a_backlog_gets_through_though_a_full_commit_times_out(runtime, monkeypatch):
    def commit(thread, batch, commit=TaskThread.commit):
        if len(batch.writes) > 200:
            raise CommitFailed("timed out")
        commit(thread, batch)

    monkeypatch.setattr(TaskThread, "commit", commit)
    client = Client(runtime.bus)
    client.send(*(change("shop", n) for n in range(1000)))
    eventually(lambda: ids(client, "shop") == [str(n) for n in range(1000)], 15)


@pytest.mark.parametrize("command", [{"type": "stop"}, {"type": "retry"}])
def test_a_command_that_jumps_the_queue_or_waits_in_it(runtime, command):
    client = Client(runtime.bus)
    client.send(change("shop", "a"), command | {"rule": "shop", "actor": "poison"}, Stop(rule="shop", actor="ana"))
    step = cause(runtime)
    assert (step.topic, step.offset) == ("commands", 0)
    set_aside(runtime, step)
    assert [answer["actor"] for answer in published(client, "rule-outcomes", "shop", "applied", "refused")] == ["ana"]
    assert [loads(each["input"])["actor"] for each in published(client, "rejected")] == ["poison"]


def test_an_event_that_waits_in_a_lane(runtime):
    client = Client(runtime.bus)
    client.send(*(change("shop", n) for n in range(3000)))
    runtime.drain()
    client.send({"type": "truncate", "rule": "shop"}, *(change("shop", id) for id in ("a", "poison", "b")))
    step = cause(runtime)
    assert runtime._tasks[Side.RECORDS, 0].committed[Topic.RECORDS] > step.offset > 3000
    set_aside(runtime, step)
    assert ids(client, "shop", "created")[3000:] == ["a", "b"]


def test_a_job_is_named_and_goes_on_once_it_is_mended(runtime, monkeypatch):
    client = Client(runtime.bus)
    with monkeypatch.context() as patch:
        patch.setattr(RecordsAgent, "work", lambda *_: 1 / 0)
        client.send(change("shop", "a"), {"type": "truncate", "rule": "shop"}, change("shop", "b"))
        with pytest.raises(Blocked, match=r"the job `truncate`, for the rule 'shop'\. That cannot be set aside"):
            runtime.drain()
    eventually(lambda: ids(client, "shop", "created") == ["a", "b"])


@pytest.mark.parametrize("filler", [b"x", b'"', b"\x01", b"\xff"])
def test_the_largest_event_is_rejected_whole(filler):
    message = Message(Topic.RECORDS, 0, 7, 1000, b"shop", filler * MAX_EVENT_BYTES)
    (finding := Steps(Side.RECORDS, 1, None)).begin(message, 0)
    command = SetAside(Topic.RECORDS, 7, finding.current.digest, "ana", None, "why")
    (_, _, value), _ = Steps(Side.RECORDS, 1, command).begin(message, 0)
    rejected = loads(value)
    exact = base64.b64decode(rejected["input_base64"]) if "input_base64" in rejected else rejected["input"].encode()
    assert (exact == message.value, len(value) < MAX_MESSAGE_BYTES) == (True, True)
