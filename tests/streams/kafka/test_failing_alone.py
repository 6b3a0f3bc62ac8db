"""A failure or a rebalance stops only the tasks that it concerns."""

import gc
import weakref
from collections import Counter

from holdback.schemas.topics import Side
from holdback.streams.kafka.private import ChangelogConsumer
from holdback.streams.runtime import Observer
from holdback.streams.task import Task
from holdback.tables.header import read_header
from tests.support.events import awaited, change, key_on
from tests.support.ledger_load import NOTHING_AMISS, Load
from tests.support.local import eventually


class Starts(Observer):
    def __init__(self):
        self.of = Counter()

    def task_started(self, side, partition):
        self.of[f"{side}-{partition}"] += 1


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
    gc.collect()
    assert producer() is None


def test_only_the_tasks_that_move_are_stopped_by_a_rebalance(start, client):
    starts = Starts()
    first = start("a", observer=starts)
    load = Load(client)
    with load.flowing():
        second = start("b")
        (moved,) = eventually(lambda: [at for at, phase in second.phases().items() if phase == "running"])
        second.stop()
        eventually(lambda: first.phases() == {0: "running", 1: "running"} and first.runtime.ready)
    assert load.faults() == NOTHING_AMISS
    assert starts.of == {f"{side}-{at}": 1 + (at == moved) for side in Side for at in range(2)}
