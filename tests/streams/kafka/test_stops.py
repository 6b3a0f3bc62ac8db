"""What only a person can put right stops the worker, with the remedy."""

import shutil

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import NewPartitions
from msgspec.structs import replace

from holdback.schemas.topics import Topic, partition_for
from holdback.streams.kafka.changelog_store import ChangelogLost
from holdback.streams.kafka.progress import InputLost, read_reported
from holdback.streams.kafka.topics import WrongTopics
from holdback.tables.errors import CorruptState, DiskFull, NewerFormat
from holdback.tables.header import write_header
from holdback.tables.rocks import RocksStore
from tests.support.events import awaited, change, key_on
from tests.support.local import eventually

RULE = key_on(0)


def done(futures):
    for future in futures.values():
        future.result()


def process_one_and_stop(start, client):
    worker = start()
    client.send(change(RULE, "first"))
    awaited(client, "record-outcomes", RULE)
    worker.stop()
    return worker


def test_wrong_topics(start, client):
    assert isinstance(start(partitions=3, wait=False).refusal(), WrongTopics)


def test_input_lost_to_retention_and_the_remedy_that_it_names(start, client, prefix):
    process_one_and_stop(start, client)
    admin, records = client.bus.cluster.admin, f"{prefix}.records"
    client.send(change(RULE, "lost"))
    end = client.bus.watermark_offsets(Topic.RECORDS)[0][1]
    client.send(change(RULE, "next"))
    done(admin.delete_records([TopicPartition(records, 0, end)]))
    error = start(wait=False).refusal()
    assert isinstance(error, InputLost)
    assert f"--group {prefix}.progress --topic {records}:0" in str(error)

    reset = ConsumerGroupTopicPartitions(f"{prefix}.progress", [TopicPartition(records, 0, end)])
    done(admin.alter_consumer_group_offsets([reset]))
    start()
    assert [outcome["id"] for outcome in awaited(client, "record-outcomes", RULE, count=2)] == ["first", "next"]


def test_a_recreated_changelog_with_or_without_the_disk_and_the_remedy(start, client, prefix):
    worker, cluster = process_one_and_stop(start, client), client.bus.cluster
    assert read_reported(cluster, [Topic.RECORDS], [0])[Topic.RECORDS, 0].offset >= 1

    def delete(*sides):
        names = [f"{prefix}.{side}-changelog" for side in sides]
        done(cluster.admin.delete_topics(names))
        eventually(lambda: cluster.contact()[1].keys().isdisjoint(names))

    delete("records")
    for says in ("created again", "were processed"):
        error = start(wait=False).refusal()
        assert isinstance(error, ChangelogLost)
        assert says in str(error)
        shutil.rmtree(worker.data)

    delete("records", "notices")
    done(cluster.admin.delete_consumer_groups([f"{prefix}.progress"]))
    start()
    assert [outcome["id"] for outcome in awaited(client, "record-outcomes", RULE, count=2)] == ["first", "first"]


def test_a_newer_format_in_the_changelog(start, client, prefix):
    producer = client.bus.cluster.producer({})
    producer.produce(f"{prefix}.notices-changelog", b'{"format":99}', b"#", 1)
    assert producer.flush(30) == 0
    error = start(wait=False).refusal()
    assert isinstance(error, NewerFormat)
    assert "upgrade" in str(error)


def test_a_full_disk_loses_nothing(start, client, monkeypatch):
    worker = start()
    with monkeypatch.context() as patch:
        patch.setattr(RocksStore, "write", lambda store, _: store._fail(Exception("IO error: No space left on device")))
        client.send(change(RULE, 1))
        assert isinstance(worker.refusal(), DiskFull)
    start()
    client.send(change(RULE, 1, data={"new": True}))
    assert [outcome["type"] for outcome in awaited(client, "record-outcomes", RULE, count=2)] == ["created", "updated"]


def test_rebuilds_are_counted_for_each_store(start, monkeypatch):
    monkeypatch.setattr("holdback.streams.kafka.task_manager._REBUILDS", 1)
    worker = start(partitions=1)

    def corruption(side):
        manager = worker.runtime._membership.manager
        damaged = manager.assigned[side, 0]
        damaged.corruption = CorruptState(side)
        eventually(lambda: manager.assigned[side, 0] is not damaged or manager.failure)

    for side in ("records", "notices"):
        corruption(side)
        worker.wait_ready()
    corruption("records")
    assert isinstance(worker.refusal(), CorruptState)


@pytest.mark.parametrize("records_its_count", [True, False])
def test_added_partitions_with_or_without_the_disk(start, client, prefix, monkeypatch, records_its_count):
    moving = next(key for key in map(str, range(99)) if (partition_for(key, 2), partition_for(key, 3)) == (0, 2))
    with monkeypatch.context() as patch:
        if not records_its_count:
            patch.setattr(
                "holdback.streams.task.write_header", lambda header: write_header(replace(header, partitions=0))
            )
        worker = start()
        client.send(change(moving, "first"))
        awaited(client, "record-outcomes", moving)
        worker.stop()
    cluster = client.bus.cluster
    done(cluster.admin.create_partitions([NewPartitions(name, 3) for name in cluster.contact()[1]]))
    eventually(lambda: set(cluster.contact()[1].values()) == {3})
    for name, partitions in (("a", None), ("a", 2), ("empty", 3)):
        error = start(name, partitions=partitions, wait=False).refusal()
        assert "written for 2 partitions, and the topics now have 3" in str(error)
    assert cluster.watermark_offsets(f"{prefix}.records-changelog", [2], committed=False) == {2: (0, 0)}
