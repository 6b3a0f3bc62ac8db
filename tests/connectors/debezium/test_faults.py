"""Crashes, rivals and retention."""

import contextlib
import json
import random
import time

import pytest
from confluent_kafka import TopicPartition

from holdback.client.client import Client
from holdback.connectors import registry
from holdback.connectors.debezium.config import DebeziumConfig
from holdback.connectors.debezium.errors import GateError
from holdback.connectors.debezium.payload import pack
from holdback.schemas.topics import Topic
from holdback.streams.bus import DeliveryError
from tests.support.connectors import supervised
from tests.support.debezium import Pipeline, by_key, change, create_topic, delete


@pytest.fixture
def pipeline(kafka_bus):
    with contextlib.closing(Pipeline(Client(kafka_bus), "shop")) as pipeline:
        create_topic(pipeline.cluster, pipeline.raw, 2)
        yield pipeline


def gate_alone(pipeline):
    """The gate's two halves, with no worker between them."""
    config = DebeziumConfig.model_validate({"from": pipeline.raw, "to": pipeline.to})
    return supervised(registry.gate(pipeline.rule, config), pipeline.client, raising=False)


def expire(pipeline, offset):
    for deleted in pipeline.cluster.admin.delete_records([TopicPartition(pipeline.raw, 0, offset)]).values():
        deleted.result()


def publish(pipeline, *records):
    """Outcomes for these records, as the rule would give them."""
    payloads = enumerate((pack(one, pipeline.raw, 0) for one in records), 1)
    outcomes = [{"type": "created", "id": "1", "seq": seq, "payload": payload} for seq, payload in payloads]
    pipeline.client.bus.append(Topic.RECORD_OUTCOMES, [(b"shop", json.dumps(one).encode()) for one in outcomes])


def test_nothing_is_lost_or_repeated_across_sigkill(pipeline, serve_kafka):
    written = []
    for n in range(6000):
        written += [change(n, op, partition=n % 2) for op in "cuu"] + delete(n, partition=n % 2)
    for number, one in enumerate(written, start=1_700_000_000_000):
        one.time_ms = number
    settings = 'deletion_delay = "1s"\nmin_count = 100000\nmax_count = 100000\nassume_known = 1000000'
    worker = serve_kafka(config=pipeline.toml(settings))
    for start in (0, 15_000):
        pipeline.write(*written[start : start + 15_000])
        seen = pipeline.sink.until(start + 1, timeout_s=180)
        worker.kill()
        assert len(seen) < start + 15_000
        worker.start()
    pipeline.sink.until(len(written), timeout_s=180)
    last = change(-1, time_ms=1_710_000_000_000)
    pipeline.write(last)
    seen = pipeline.sink.until(lambda seen: seen[-1].key == last.key)
    assert by_key(seen) == by_key([*written, last])


def test_a_second_gate_fences_the_first(pipeline):
    with gate_alone(pipeline) as first:
        pipeline.write(change(1))
        pipeline.outcomes(Topic.RECORDS, "change")
        with gate_alone(pipeline):
            written = 1
            while not first.done():
                written += 1
                pipeline.write(change(written))
                pipeline.outcomes(Topic.RECORDS, "change", written)
            copied = pipeline.outcomes(Topic.RECORDS, "change", written)
    assert isinstance(first.exception(), DeliveryError)
    assert [event["id"] for event in copied] == [str(n + 1) for n in range(written)]


def test_a_position_lost_to_retention_stops_the_gate_and_says_how_to_go_on(pipeline):
    with gate_alone(pipeline):
        pipeline.write(change(1))
        pipeline.outcomes(Topic.RECORDS, "change")
    pipeline.write(change(2), change(3))
    expire(pipeline, 2)
    with gate_alone(pipeline) as gate, pytest.raises(GateError, match=r"partition 0 of .* retention .*gate-in\.shop"):
        gate.result(90)
    assert len(pipeline.outcomes(Topic.RECORDS, "change")) == 1


def test_a_large_record_that_retention_has_removed_is_reported_and_blocks_nothing(pipeline):
    large, small = change(1, columns={"text": random.Random(1).randbytes(900_000).hex()}), change(2, time_ms=5)
    pipeline.write(change(1))
    expire(pipeline, 1)
    publish(pipeline, large, small)
    with gate_alone(pipeline):
        assert by_key(pipeline.sink.until(1)) == by_key([small])
    [rejected] = pipeline.outcomes(Topic.REJECTED, "rejected")
    assert rejected["message"].endswith(f"partition 0 of {pipeline.raw} no longer has it at offset 0")


@pytest.mark.parametrize("setting", ["retention_ms", "message_timestamp_before_max_ms"])
def test_a_record_that_would_soon_be_too_old_for_the_sinks_topic_gets_a_new_timestamp(pipeline, setting):
    now_ms, hour_ms = time.time_ns() // 1_000_000, 3_600_000
    create_topic(pipeline.cluster, pipeline.to, 2, **{setting: 10 * hour_ms})
    publish(pipeline, *(change(1, time_ms=now_ms - hours * hour_ms) for hours in (4, 6)))
    with gate_alone(pipeline):
        young, old = pipeline.sink.until(2)
    assert young.time_ms == now_ms - 4 * hour_ms
    assert old.time_ms >= now_ms
