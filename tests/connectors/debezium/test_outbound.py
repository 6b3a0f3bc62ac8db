"""The gate's output as a target, on real Kafka. The worker is in this process, where a test can hold it back."""

import contextlib
import json
import threading
import uuid

import pytest
from confluent_kafka import TopicPartition

from holdback.admin.config import load_config
from holdback.admin.worker.worker import Worker
from holdback.agents.records import receipts
from holdback.client.client import Client
from holdback.connectors.debezium.outbound import Outbound
from holdback.connectors.runtime import errors
from holdback.schemas.commands import Rebuild, Restore, Resume, Stop
from holdback.schemas.times import parse_time, to_ms
from holdback.schemas.topics import Topic
from tests.support.debezium import (
    NEW_KEY,
    OLD_KEY,
    UNAVAILABLE,
    Pipeline,
    Tap,
    afters,
    by_key,
    change,
    create_topic,
    delete,
    rows,
    stamped,
)
from tests.support.local import eventually

PROMPT = 'deletion_delay = "0s"\nmin_count = 100\nassume_known = 1000'
TRIPPING = 'deletion_delay = "1s"\nmin_count = 0\nmax_count = 0'
RULES = dict.fromkeys(("source", "again", "moved", "refused", "expired", "twice"), PROMPT) | {"release": TRIPPING}
PARTIAL = {"a": UNAVAILABLE}
BATCH = 10
RETRY_MS = 200


class Gate(Pipeline):
    batches = None
    """How many more batches its output may write, or None for any number."""
    down = False

    def __init__(self, client, rule, taps):
        super().__init__(client, rule)
        self.taps = taps

    def before_delivery(self, batch):
        """Whether it may go ahead."""
        if self.down:
            raise errors.Outage("the sink's topic is down")
        if self.batches is None or not batch.messages:
            return True
        self.batches -= (allowed := self.batches > 0)
        return allowed

    def messages(self, topic):
        """From a reader that stays open, since opening one for each look would take most of the tests' time."""
        return [json.loads(one.value) for one in self.taps[topic].until(0) if one.key == self.rule.encode()]

    def status(self):
        states = self.messages(Topic.RULE_STATES)
        return (states and states[-1]["target"]) or {}

    def drain(self):
        """Let it catch up, and return the records that the sink has had since the last call."""
        self.batches, start, last = None, len(self.sink.seen), change(uuid.uuid4().hex)
        self.write(last)
        seen = self.sink.until(lambda seen: seen and seen[-1].key == last.key, 30)
        return [one for one in seen[start:] if type(json.loads(one.key)["id"]) is int]

    def outcomes_end(self):
        return self.client.bus.watermark_offsets(Topic.RECORD_OUTCOMES)[0][1]

    def expire_outcomes(self, end):
        place = TopicPartition(Topic.RECORD_OUTCOMES.named(self.cluster.prefix), 0, end)
        self.cluster.admin.delete_records([place])[place].result()

    def published(self, kind, count=1):
        return self.outcomes(Topic.RECORD_OUTCOMES, kind, count)


@pytest.fixture(scope="module")
def gate(brokers, tmp_path_factory):
    prefix, path = f"test-{uuid.uuid4().hex[:10]}", tmp_path_factory.mktemp("outbound") / "holdback.toml"
    with Client.kafka(brokers, prefix=prefix) as client, contextlib.ExitStack() as stack:
        cluster, patch = client.bus.cluster, stack.enter_context(pytest.MonkeyPatch.context())
        stack.callback(lambda: [done.exception() for done in cluster.admin.delete_topics(names()).values()])

        def names():
            return [name for name in cluster.contact()[1] if name.startswith(prefix)]

        def apply(self, batch, apply=Outbound.apply):
            return apply(self, batch) if gates[self.rule].before_delivery(batch) else 0.05

        taps = {}
        gates = {rule: stack.enter_context(contextlib.closing(Gate(client, rule, taps))) for rule in RULES}
        patch.setattr(Outbound, "apply", apply)
        patch.setattr(errors, "LONGEST_RETRY_S", errors.FIRST_RETRY_S)
        patch.setattr(Outbound, "batch_size", BATCH)
        patch.setattr(receipts, "_FIRST_RETRY_MS", RETRY_MS)
        config = (
            f'[server]\ndata = "data"\nport = 0\npartitions = 1\n[kafka]\nbrokers = "{brokers}"\nprefix = "{prefix}"\n'
        )
        for rule, one in gates.items():
            create_topic(cluster, one.raw, 1)
            config += one.toml(RULES[rule])
        path.write_text(config)
        worker = stack.enter_context(contextlib.closing(Worker(load_config(path))))
        thread = threading.Thread(target=worker.run)
        thread.start()
        stack.callback(thread.join)
        stack.callback(worker.stop)
        eventually(lambda: worker.runtime.ready)
        for topic in (Topic.RECORD_OUTCOMES, Topic.RULE_OUTCOMES, Topic.RULE_STATES, Topic.REJECTED):
            taps[topic] = stack.enter_context(contextlib.closing(Tap(cluster, topic.named(prefix))))
        yield gates.__getitem__


def test_a_release_that_is_stopped_and_restored_deletes_no_more_rows(gate):
    pipeline, older_than_the_gate = gate("release"), 99
    updates = [change(n, "u", columns=PARTIAL) for n in range(30)]
    pipeline.write(*(change(n, columns={"a": "x"}) for n in range(BATCH)), *stamped(updates))
    pipeline.write(*(one for n in (*range(30), older_than_the_gate) for one in delete(n)))
    stop = pipeline.stop_number(1)
    pipeline.drain()
    pipeline.batches = 1
    pipeline.release(stop)
    pipeline.published("withdrawn", 31)
    eventually(lambda: pipeline.batches == 0 and len(pipeline.sink.until(0)) > 41)
    pipeline.command(Stop)
    pipeline.batches = 5  # It is offered enough for the whole release, and must take none.
    eventually(lambda: pipeline.batches == 0)
    pipeline.batches = None
    pipeline.command(Restore, stop_id=1)
    eventually(lambda: pipeline.status().get("behind"))
    pipeline.command(Resume, stop_id=2)
    pipeline.drain()
    seen = pipeline.sink.seen[41:-1]
    gone = [n for n, op in rows(seen) if op == "d"]
    assert 0 < len(gone) <= BATCH
    assert rows(seen[: 2 * len(gone)]) == [(n, op) for n in gone for op in ("d", None)]
    restored = seen[2 * len(gone) :]
    assert afters(restored[: len(gone)]) == [{"id": n, "a": "x"} for n in gone]
    assert by_key(restored[len(gone) :]) == by_key(updates[len(gone) :])
    assert pipeline.messages(Topic.REJECTED) == []
    eventually(lambda: pipeline.status()["behind"] == 0)
    assert (pipeline.status()["kind"], pipeline.status()["error"]) == ("debezium", None)


def test_a_gate_that_is_behind_passes_a_delete_and_insert_of_the_sources_own(gate):
    pipeline = gate("source")
    pipeline.batches = 0
    written = stamped([change(1), *delete(1), change(1, columns={"a": "new"})])
    pipeline.write(*written[:-1])
    pipeline.published("withdrawn")
    pipeline.write(written[-1])
    pipeline.published("restored")
    assert by_key(pipeline.drain()) == by_key(written)


def test_a_row_is_made_whole_if_only_the_repeat_of_its_withdrawal_was_passed_over(gate):
    pipeline = gate("again")
    pipeline.write(change(1, columns={"a": "x"}), change(1, "u", columns=PARTIAL), *delete(1))
    pipeline.published("withdrawn")
    assert rows(pipeline.drain())[2:] == [(1, "d"), (1, None)]
    pipeline.batches = 0
    pipeline.command(Rebuild)
    pipeline.command(Restore, ids=["1"])
    pipeline.published("restored")
    assert afters(pipeline.drain()) == [{"id": 1, "a": "x"}]


def test_a_key_change_whose_delete_is_passed_over_still_gives_the_new_row_its_values(gate):
    pipeline = gate("moved")
    pipeline.batches = 0
    moved = [*delete(1, headers=[(NEW_KEY, b'{"id":2}')]), change(2, columns=PARTIAL, headers=[(OLD_KEY, b'{"id":1}')])]
    pipeline.write(*stamped([change(1, columns={"a": "x"}), *moved]))
    pipeline.published("created", 2)
    pipeline.command(Restore, ids=["1"])
    pipeline.published("restored")
    assert afters(pipeline.drain()) == [{"id": n, "a": "x"} for n in (1, 2, 1)]


def test_a_refused_record_is_offered_again_and_rejected_once(gate):
    pipeline = gate("refused")
    pipeline.write(change(1, "u", columns=PARTIAL), *delete(1))
    pipeline.published("withdrawn")
    pipeline.drain()
    pipeline.command(Restore, ids=["1"])
    pipeline.published("failed", 3)
    assert pipeline.drain() == []
    first, second, third = (to_ms(parse_time(one["at"])) for one in pipeline.published("restored", 3)[:3])
    assert second - first >= RETRY_MS
    assert third - first >= 3 * RETRY_MS
    assert len(pipeline.outcomes(Topic.REJECTED, "rejected")) == 1
    assert [one["kind"] for one in pipeline.outcomes(Topic.RULE_OUTCOMES, "alert")] == ["records_refused"]
    pipeline.write(*(snapshot := stamped([change(1, "r", columns={"a": "x"})])))
    assert by_key(pipeline.drain()) == by_key(snapshot)


def test_a_rebuild_mends_the_sink_after_retention_has_passed_the_gate(gate):
    pipeline = gate("expired")
    pipeline.write(change(1), change(2))
    pipeline.drain()
    pipeline.down = True
    pipeline.write(change(3, columns={"a": "x"}), delete(2)[0])
    pipeline.published("withdrawn")
    pipeline.write(delete(2)[1])
    pipeline.published("trailer")
    end = pipeline.outcomes_end()
    pipeline.write(change(3, "u", columns=PARTIAL), change(4, "u", columns=PARTIAL))
    pipeline.published("created", 5)
    pipeline.expire_outcomes(end)
    pipeline.down = False
    eventually(lambda: "run `holdback target rebuild expired`" in (pipeline.status()["error"] or ""))
    pipeline.command(Rebuild)
    seen = pipeline.drain()
    assert rows(seen) == [(1, "c"), (2, "d"), (2, None), (3, "u")]
    assert afters(seen[-1:]) == [{"id": 3, "a": "x"}]
    assert pipeline.published("failed")[0]["id"] == "4"
    pipeline.write(change(4, "r", columns={"a": "y"}))
    assert afters(pipeline.drain()) == [{"id": 4, "a": "y"}]
    eventually(lambda: [pipeline.status()[name] for name in ("behind", "error", "rebuild")] == [0, None, None])


def test_a_rebuild_that_retention_has_passed_too_must_be_run_again(gate):
    pipeline = gate("twice")
    pipeline.drain()
    pipeline.down = True
    pipeline.write(change(1))
    pipeline.published("created", 2)
    pipeline.command(Rebuild)
    pipeline.published("created", 4)
    pipeline.expire_outcomes(pipeline.outcomes_end())
    pipeline.down = False
    eventually(lambda: "no longer has the start of the last rebuild" in (pipeline.status()["error"] or ""))
    pipeline.command(Rebuild)
    assert rows(pipeline.drain()) == [(1, "c")]
