import asyncio
import contextlib
import gc
import os
import resource
import threading
import time
import weakref
from pathlib import Path

import pytest

from holdback.schemas.commands import Stop
from holdback.schemas.jsontext import dumps
from holdback.schemas.topics import Side, Topic
from holdback.streams.kafka.changelog_store import ChangelogStore
from holdback.streams.kafka.commit import Committer
from holdback.streams.kafka.private import ChangelogConsumer
from holdback.streams.kafka.progress import read_reported
from holdback.streams.kafka.task_manager import Stalled
from holdback.streams.runtime import OwnedElsewhere, Unavailable
from holdback.streams.task import Task
from holdback.tables.header import read_header
from tests.support.events import awaited, change, key_on, notification, published
from tests.support.ledger_load import NOTHING_AMISS, Load
from tests.support.local import eventually, free_port
from tests.support.runtimes import Running

RULE = key_on(0)


def shared_out(*workers):
    def done():
        phases = [list(worker.phases().values()) for worker in workers]
        running = [held.count("running") for held in phases]
        return all(worker.runtime.ready for worker in workers) and sum(running) == 2 and max(running) == 1

    eventually(done, what="one partition for each of two workers")


def test_input_on_the_wrong_partition_is_forwarded_once_and_poison_is_rejected(start, client, prefix):
    start()
    producer = client.bus.cluster.producer({})
    for value in (None, b"\xff", dumps(change(RULE, 1))):
        producer.produce(f"{prefix}.records", value, None, 1)
    producer.produce(f"{prefix}.commands", dumps({"type": "stop", "rule": RULE, "actor": "me"}), None, 1)
    assert producer.flush(30) == 0
    awaited(client, "rule-outcomes", RULE, "stop.opened")
    awaited(client, "rejected", None, count=2)
    inputs = eventually(lambda: published(client, "records", RULE, "change"))
    assert inputs == [change(RULE, 1)]


def test_aborted_input_is_passed_over_and_lag_monitors_see_none_left(start, client, prefix):
    worker = start()
    producer = client.bus.cluster.producer({"transactional.id": f"{prefix}-producer"})
    producer.init_transactions(30)
    for id, end in (("kept", producer.commit_transaction), ("aborted", producer.abort_transaction)):
        producer.begin_transaction()
        producer.produce(f"{prefix}.records", dumps(change(RULE, id)), RULE.encode())
        producer.flush(30)
        end(30)

    def caught_up():
        reported = read_reported(client.bus.cluster, [Topic.RECORDS], [0]).get((Topic.RECORDS, 0))
        return reported and reported.offset == client.bus.watermark_offsets(Topic.RECORDS)[0][1] >= 4

    eventually(caught_up)
    eventually(lambda: {status.lag for status in worker.runtime.statuses()} == {0})
    assert [outcome["id"] for outcome in published(client, "record-outcomes")] == ["kept"]


def test_a_stop_that_was_sent_while_no_worker_ran_goes_ahead_of_the_backlog(start, client):
    client.send(*(change(RULE, id) for id in range(500)), Stop(rule=RULE, actor="me"))
    worker = start()
    eventually(lambda: worker.runtime.query(Side.RECORDS, 0, read_header).positions["records"] >= 500)
    assert published(client, "record-outcomes") == []


def test_a_stuck_task_holds_up_no_other_and_is_reported(start, client, monkeypatch):
    worker, stuck, freed, decide = start(), threading.Event(), threading.Event(), Task.decide

    def stick(task):
        if task.side is Side.RECORDS and task.partition == 0:
            stuck.set()
            freed.wait(90)
        decide(task)

    def stalled():
        return {(status.side, status.partition) for status in worker.runtime.statuses() if status.stalled}

    monkeypatch.setattr(Task, "decide", stick)
    monkeypatch.setattr("holdback.streams.kafka.assigned_task.STALLED_S", 1.5)
    try:
        assert stuck.wait(60)
        client.send(notification(RULE, "n1"))
        awaited(client, "notice-outcomes", RULE, "accepted")
        eventually(lambda: stalled() == {(Side.RECORDS, 0)})
    finally:
        freed.set()
    eventually(lambda: not stalled())


def test_workers_come_and_go_under_load_and_queries_find_the_owner(start, client):
    first = start("a")
    load = Load(client)
    with load.flowing():
        workers = [first, start("b"), start("c")]
        shared_out(*workers)
        (owner,) = (worker for worker in workers if worker.phases().get(0) == "running")
        assert owner.runtime.query(Side.RECORDS, 0, read_header).positions["records"] > 0
        for worker in set(workers) - {owner}:
            with pytest.raises(OwnedElsewhere) as raised:
                worker.runtime.query(Side.RECORDS, 0, read_header)
            assert raised.value.url == f"http://{owner.data.name}"
        owner.stop()
        with pytest.raises(Unavailable):
            owner.runtime.query(Side.RECORDS, 0, read_header)
        workers.remove(owner)
        shared_out(*workers)
    assert load.faults() == NOTHING_AMISS
    eventually(lambda: [s.lag for w in workers for s in w.runtime.statuses() if s.phase == "standby"] == [0] * 4)
    workers[0].stop()
    assert load.faults() == NOTHING_AMISS


def test_a_rebalance_and_a_stop_in_mid_restore(start, client, monkeypatch, caplog):
    first = start("a")
    load = Load(client)
    load.send(2000)
    assert load.faults() == NOTHING_AMISS
    first.stop()
    hurry, restore, begun = threading.Event(), ChangelogStore.restore, set()

    def slowly(state, fetched, until=None):
        """Half of each fetch arrives, and the rest never does, until the test says so."""
        if hurry.is_set():
            return restore(state, fetched, until)
        begun.add(state.folder.parents[1].name)
        return restore(state, fetched, fetched.end // 2) if fetched.begin <= state.next_offset else None

    monkeypatch.setattr(ChangelogStore, "restore", slowly)
    stopped = start("b", wait=False)
    eventually(lambda: "b" in begun)
    stopped.stop()
    second = start("c", wait=False)
    eventually(lambda: "c" in begun and second.phases() == {0: "restoring", 1: "restoring"})
    with pytest.raises(Unavailable):
        second.runtime.query(Side.RECORDS, 0, read_header)
    monkeypatch.setattr(Committer, "fence", lambda self, fence=Committer.fence: hurry.set() or fence(self))
    shared_out(second, start("b"))
    load.send(2000)
    assert load.faults() == NOTHING_AMISS


def test_a_store_that_turns_out_damaged_is_rebuilt(start, client, caplog):
    worker = start()
    load = Load(client, ids=5000)
    load.send(5000)
    assert load.faults() == NOTHING_AMISS
    worker.stop()
    for file in worker.data.glob("kafka/records-0/*.sst"):
        with file.open("r+b") as opened:
            # Rows in the middle of a table are not read until an event needs them.
            opened.seek(file.stat().st_size // 3)
            opened.write(b"\xfe" * 64)
    start()
    load.send(5000)
    assert load.faults() == NOTHING_AMISS
    assert "Corruption" in caplog.text


def test_a_worker_that_rejoins_lets_go_of_its_old_app(start, caplog):
    # A captured entry would hold the exception, and its frames the app.
    caplog.set_level("ERROR", "holdback.streams.kafka.runtime")
    worker = start()
    app = weakref.ref(worker.runtime._membership.app)
    app().manager.fail(Stalled("shaken"))
    eventually(lambda: app() is None and worker.runtime.ready)


def test_what_faust_had_under_way_at_a_stop_fails_without_a_traceback(start, monkeypatch, caplog):
    async def leave(consumer, leave=ChangelogConsumer.leave):
        await leave(consumer)
        asyncio.ensure_future(consumer.perform_seek())  # noqa: RUF006
        await asyncio.sleep(0.1)

    monkeypatch.setattr(ChangelogConsumer, "leave", leave)
    caplog.set_level("DEBUG", "holdback.streams.kafka.membership")
    start().stop()
    gc.collect()
    assert [record.levelname for record in caplog.records if "never retrieved" in record.message] == ["DEBUG"]


def test_rebalances_and_rejoins_leak_no_threads_or_descriptors(start, client, monkeypatch):
    if not os.path.isdir("/proc/self/task"):
        pytest.skip("threads are counted in /proc")
    monkeypatch.setattr("holdback.streams.kafka.runtime._LONGEST_PAUSE_S", 0.1)
    worker = start("a")

    def shake():
        other = start("b")
        shared_out(worker, other)
        other.stop()
        membership = worker.runtime._membership
        membership.manager.fail(RuntimeError("shaken"))
        eventually(lambda: worker.runtime._membership is not membership and worker.runtime.ready)

    def usage():
        # RocksDB's table files come and go with its compactions.
        files = []
        for link in Path("/proc/self/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                files.append(os.readlink(link))
        return len(os.listdir("/proc/self/task")), sum(not file.endswith(".sst") for file in files)

    shake()
    time.sleep(1.5)
    threads, descriptors = usage()
    for _ in range(2):
        shake()
    eventually(lambda: usage()[0] <= threads + 2 and usage()[1] <= descriptors + 2, 20, f"{threads}, {descriptors}")


def test_a_low_limit_on_descriptors_is_raised(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (512, limits[1]))
    worker = Running(f"127.0.0.1:{free_port()}", tmp_path)
    try:
        eventually(lambda: resource.getrlimit(resource.RLIMIT_NOFILE)[0] > 512)
    finally:
        worker.stop()
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_a_worker_waits_for_a_missing_broker_and_can_be_stopped(tmp_path, caplog):
    worker = Running(f"127.0.0.1:{free_port()}", tmp_path)
    eventually(lambda: "cannot reach Kafka" in caplog.text)
    assert not worker.runtime.ready
    worker.stop()
    assert worker.error is None
