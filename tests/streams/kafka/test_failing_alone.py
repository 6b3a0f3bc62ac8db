"""A failure or a rebalance stops only the tasks that it concerns."""

import gc
import logging
import threading
import time
import weakref
from collections import Counter

from holdback.schemas.topics import Side
from holdback.streams.kafka.commit import Committer
from holdback.streams.kafka.private import ChangelogConsumer
from holdback.streams.runtime import Observer
from holdback.streams.task import Task
from holdback.tables.header import read_header
from tests.support.events import awaited, change, key_on
from tests.support.ledger_load import NOTHING_AMISS, Load
from tests.support.local import becomes, eventually


class Starts(Observer):
    def __init__(self):
        self.of, self.stops = Counter(), Counter()

    def task_started(self, side, partition):
        self.of[f"{side}-{partition}"] += 1

    def task_stopped(self, side, partition):
        self.stops[f"{side}-{partition}"] += 1


def failures(worker):
    return {f"{status.side}-{status.partition}": status for status in worker.runtime.statuses() if status.failure}


def test_a_task_that_keeps_failing_is_reported_and_the_others_never_stop(start, client, monkeypatch, caplog):
    monkeypatch.setattr("holdback.streams.failures.STALLED_S", 1)
    monkeypatch.setattr("holdback.streams.failures._LONGEST_PAUSE_S", 0.2)
    starts, decide = Starts(), Task.decide
    worker = start(observer=starts)
    membership, load = worker.runtime._membership, Load(client)
    with load.flowing(), monkeypatch.context() as patch:
        patch.setattr(Task, "decide", lambda task: 1 / (task.side != "records" or task.partition) and decide(task))
        eventually(lambda: any(status.stalled for status in failures(worker).values()))
        ((name, status),) = failures(worker).items()
        assert (name, status.failure.error, worker.runtime.ready) == ("records-0", "ZeroDivisionError", False)
        before = worker.runtime.query(Side.RECORDS, 1, read_header).positions["records"]
        eventually(lambda: worker.runtime.query(Side.RECORDS, 1, read_header).positions["records"] > before)
    assert load.faults() == NOTHING_AMISS
    eventually(lambda: worker.runtime.ready and not failures(worker))
    assert starts.of.pop("records-0") > 2
    assert (starts.of, worker.runtime._membership) == ({"records-1": 1, "notices-0": 1, "notices-1": 1}, membership)
    assert "Task records-0 failed" in caplog.text


def test_a_fenced_task_fences_back_only_once_the_group_says_that_it_is_the_owner(start, client, prefix, monkeypatch):
    worker, asked = start(), []
    producer = weakref.ref(worker.runtime._membership.manager.assigned[Side.RECORDS, 0]._committer)
    other = client.bus.cluster.producer({"transactional.id": f"{prefix}-records-0"})
    other.init_transactions(30)

    async def of_another_generation(consumer, generation, is_member_of=ChangelogConsumer.is_member_of):
        asked.append(await is_member_of(consumer, generation - 1))
        return asked[-1]

    with monkeypatch.context() as patch:
        patch.setattr(ChangelogConsumer, "is_member_of", of_another_generation)
        client.send(change(key_on(0), 1))
        eventually(lambda: len(asked) > 5)
        other.begin_transaction()
        other.produce(f"{prefix}.rejected", b"{}", None, 0)
        other.commit_transaction(30)
    assert len(awaited(client, "record-outcomes", key_on(0))) == 1
    becomes(lambda: (gc.collect(), producer())[1], None)


def test_a_task_that_is_fenced_before_its_worker_knows_the_rebalance_s_result_has_not_failed(start, client, prefix):
    worker = start()
    manager = worker.runtime._membership.manager
    task = manager.assigned[Side.RECORDS, 0]
    manager.on_revoked()
    client.bus.cluster.producer({"transactional.id": f"{prefix}-records-0"}).init_transactions(30)
    client.send(change(key_on(0), 1))
    eventually(lambda: task.failed)
    assert (failures(worker), worker.runtime.ready) == ({}, False)
    manager.stable = True
    assert len(awaited(client, "record-outcomes", key_on(0))) == 1


def test_a_rebalance_stops_only_what_moves_and_a_commit_that_it_cuts_off_is_no_failure(
    start, client, monkeypatch, caplog
):
    caplog.set_level(logging.DEBUG, "holdback.streams.kafka.task_manager")
    starts, taken_over, held = Starts(), threading.Event(), set()
    first = start("a", observer=starts)
    slow = [first.runtime._membership.manager.assigned[Side.RECORDS, at]._committer for at in range(2)]

    def begin(committer, begin=Committer.begin):
        if committer in slow:
            held.add(committer)
            taken_over.wait(60)
        begin(committer)

    def send_rows(committer, batch, send_rows=Committer.send_rows):
        """As in a large commit, the producer learns that it is fenced while it is still given messages."""
        if committer in held and committer in slow:
            slow.remove(committer)
            time.sleep(0.5)
        send_rows(committer, batch)

    load = Load(client)
    monkeypatch.setattr(Committer, "send_rows", send_rows)
    monkeypatch.setattr(Committer, "begin", begin)
    with load.flowing():
        eventually(lambda: len(held) == 2)
        try:
            second = start("b")
            (moved,) = eventually(lambda: [at for at, phase in second.phases().items() if phase == "running"])
            # Its connectors must not wait for that commit, since the next owner's have started.
            eventually(lambda: starts.stops[f"records-{moved}"], 3)
        finally:
            taken_over.set()
        eventually(lambda: first.phases()[moved] == "standby")
        second.stop()
        eventually(lambda: first.phases() == {0: "running", 1: "running"} and first.runtime.ready)
    assert load.faults() == NOTHING_AMISS
    assert starts.of == {f"{side}-{at}": 1 + (at == moved) for side in Side for at in range(2)}
    assert starts.stops == {f"{side}-{moved}": 1 for side in Side}
    (said,) = [record for record in caplog.records if record.getMessage().startswith("Task records-")]
    assert (said.levelname, "fenced" in said.getMessage()) == ("DEBUG", True)
