import time
from datetime import timedelta

import pytest

from holdback.client.client import Client
from holdback.schemas.jsontext import dumps
from holdback.schemas.settings import SettingsPatch
from holdback.schemas.topics import Side, Topic
from holdback.streams.embedded import runtime as runtime_module
from holdback.streams.embedded import task_thread
from holdback.streams.embedded.runtime import EmbeddedRuntime, running
from holdback.streams.runtime import Observer, Unavailable
from holdback.tables.errors import DiskFull
from holdback.tables.header import read_header
from tests.support.events import change, deletion, key_on, published
from tests.support.local import eventually

DAY_MS = 86_400_000
RULE = key_on(0)


def test_drain_waits_for_all_input_and_due_timers_but_not_for_later_ones(tmp_path):
    configured = {"now": SettingsPatch(deletion_delay=0, max_fraction=1), "later": SettingsPatch(deletion_delay="1h")}
    with running(tmp_path, configured=configured) as runtime:
        client = Client(runtime.bus)
        for rule in configured:
            client.send(*(change(rule, id) for id in range(5000)), deletion(rule, 1))
        runtime.drain()
        assert len(published(client, "record-outcomes", None, "created")) == 10_000
        assert [each["rule"] for each in published(client, "record-outcomes", None, "withdrawn")] == ["now"]


def test_timers_that_fell_due_while_it_was_down_fire_when_it_is_back(tmp_path):
    with running(tmp_path, configured={RULE: SettingsPatch(deletion_delay="1s")}) as runtime:
        Client(runtime.bus).send(change(RULE, 1), deletion(RULE, 1))
        sent = time.time()
        runtime.drain()
    eventually(lambda: time.time() > sent + 1.01)
    with running(tmp_path) as runtime:
        runtime.drain()
        assert len(published(Client(runtime.bus), "record-outcomes", RULE, "withdrawn")) == 1


def test_bad_input_is_rejected_and_misplaced_input_is_forwarded(tmp_path):
    with running(tmp_path, partitions=2) as runtime:
        runtime.bus.append(Topic.RECORDS, [(key_on(1).encode(), b"\xff"), (key_on(1).encode(), dumps(change(RULE, 1)))])
        runtime.drain()
        client = Client(runtime.bus)
        assert [(each["reason"], each["partition"]) for each in published(client, "rejected")] == [("invalid", 1)]
        assert [each["id"] for each in published(client, "record-outcomes", RULE)] == ["1"]


def test_queries_and_statuses_follow_the_tasks(tmp_path):
    runtime = EmbeddedRuntime(tmp_path, partitions=2)
    Client(runtime.bus).send(change(RULE, 1), change(RULE, 2))
    assert (runtime.ready, [status.lag for status in runtime.statuses()]) == (False, [2, 0, 0, 0])
    with pytest.raises(Unavailable):
        runtime.query(Side.RECORDS, 0, read_header)
    runtime.close()
    with running(tmp_path) as runtime:
        runtime.drain()
        assert runtime.query(Side.RECORDS, 0, read_header).positions["records"] >= 2
        assert {(status.phase, status.stalled) for status in runtime.statuses()} == {("running", False)}


def test_a_task_that_fails_starts_again_from_its_last_commit_and_is_stalled_meanwhile(tmp_path, monkeypatch):
    class Watcher(Observer):
        seen = []

        def task_started(self, side, partition):
            self.seen.append((side, "started"))

        def task_stopped(self, side, partition):
            self.seen.append((side, "stopped"))

    with running(tmp_path, partitions=1, observer=Watcher()) as runtime:
        client = Client(runtime.bus)
        with monkeypatch.context() as patch:
            patch.setattr(task_thread.TaskThread, "commit", lambda *_: 1 / 0)
            patch.setattr(task_thread, "STALLED_S", 0.4)
            client.send(change(RULE, 1), change(RULE, 2))
            eventually(lambda: runtime.statuses()[0].stalled and not runtime.ready)
        runtime.drain()
        assert [(each["seq"], each["id"]) for each in published(client, "record-outcomes")] == [(1, "1"), (2, "2")]
        assert [what for side, what in Watcher.seen if side is Side.RECORDS][:3] == ["started", "stopped", "started"]


def test_a_full_disk_ends_the_run_with_its_own_error(tmp_path, monkeypatch):
    def full(*_):
        raise DiskFull("the disk is full")

    with pytest.raises(DiskFull), running(tmp_path) as runtime:
        monkeypatch.setattr(task_thread.TaskThread, "commit", full)
        Client(runtime.bus).send(change(RULE, 1))
        runtime.drain()
    monkeypatch.undo()
    with running(tmp_path) as runtime:
        runtime.drain()
        assert len(published(Client(runtime.bus), "record-outcomes")) == 1


def test_retention_removes_old_messages_but_keeps_rule_states_and_the_ledger(tmp_path):
    with running(tmp_path, partitions=2, retention=timedelta(milliseconds=100)) as runtime:
        client = Client(runtime.bus)
        client.send(change(RULE, 1, data={"v": 1}))
        eventually(lambda: runtime.bus.watermark_offsets(Topic.RECORD_OUTCOMES)[0] == (1, 1))
        eventually(lambda: runtime.bus.watermark_offsets(Topic.RECORDS)[0][0] >= 1)
        assert eventually(lambda: published(client, "rule-states"))[-1]["counts"]["known"] == 1
        reader = runtime.bus.read(Topic.RECORD_OUTCOMES, group="target")
        reader.commit()
        client.send(change(RULE, 1, data={"v": 2}))
        assert b'"updated"' in reader.poll(60)[0].value


@pytest.mark.parametrize(("days", "first_outcome"), [(6, 0), (8, 1), (98, 3)])
def test_retention_waits_a_while_for_a_group_and_for_ever_for_unread_input(tmp_path, days, first_outcome):
    with running(tmp_path, partitions=2) as runtime:
        for id in range(3):
            Client(runtime.bus).send(change(RULE, id))
            runtime.drain()
        runtime.bus.read(Topic.RECORD_OUTCOMES, group="monthly").commit({0: 1})
    runtime = EmbeddedRuntime(tmp_path)
    Client(runtime.bus).send(change(RULE, "unread"))
    assert runtime._expire(runtime_module.wall_ms() + days * DAY_MS)
    assert runtime.bus.watermark_offsets(Topic.RECORD_OUTCOMES)[0] == (first_outcome, 3)
    ids = [each["id"] for each in published(Client(runtime.bus), "records", None, "change")]
    assert ids == (["0", "1", "2", "unread"] if days < 7 else ["unread"])
    runtime.close()
