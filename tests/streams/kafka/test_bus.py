import contextlib
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewTopic

from holdback.schemas.limits import MAX_MESSAGE_BYTES
from holdback.schemas.topics import Topic, partition_for
from holdback.streams.bus import DeliveryError, PositionLost
from holdback.streams.kafka.bus import KafkaBus
from tests.support.local import eventually, free_port


def take(reader, count):
    found = []
    eventually(lambda: found.extend(reader.poll(0.2)) or len(found) >= count)
    return found


def test_keys_land_where_a_java_client_puts_them(kafka_bus):
    keys = [f"règle-{n}" for n in range(40)]
    kafka_bus.append(Topic.RECORDS, [(key.encode(), b"{}") for key in keys])
    with contextlib.closing(kafka_bus.read(Topic.RECORDS)) as reader:
        placed = {message.key.decode(): message.partition for message in take(reader, 40)}
    assert placed == {key: partition_for(key, 2) for key in keys}


def test_threads_share_a_bus_and_each_keeps_its_order(kafka_bus):
    def send(key):
        for n in range(20):
            kafka_bus.append(Topic.NOTICES, [(key, b"%d" % n)])

    keys = [b"a", b"b", b"c", b"d"]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(send, keys))
    with contextlib.closing(kafka_bus.read(Topic.NOTICES)) as reader:
        found = take(reader, 80)
    for key in keys:
        assert [int(message.value) for message in found if message.key == key] == list(range(20))


def test_the_largest_message_passes_and_a_larger_one_is_an_error(kafka_bus):
    largest = random.Random(1).randbytes(MAX_MESSAGE_BYTES)
    with pytest.raises(DeliveryError, match="too large"):
        kafka_bus.append(Topic.RECORD_OUTCOMES, [(b"k", largest * 2)])
    kafka_bus.append(Topic.RECORD_OUTCOMES, [(b"k", largest)])
    with contextlib.closing(kafka_bus.read(Topic.RECORD_OUTCOMES)) as reader:
        assert [message.value for message in take(reader, 1)] == [largest]


def test_a_reader_skips_aborted_messages_and_its_position_passes_them(kafka_bus, prefix):
    producer = kafka_bus.cluster.producer({"transactional.id": prefix})
    producer.init_transactions(30)
    for value, end in ((b"kept", producer.commit_transaction), (b"aborted", producer.abort_transaction)):
        producer.begin_transaction()
        producer.produce(Topic.RECORDS.named(prefix), value, partition=0)
        producer.flush(30)
        end(30)
    eventually(lambda: kafka_bus.watermark_offsets(Topic.RECORDS) == {0: (0, 4), 1: (0, 0)})
    found = []
    with contextlib.closing(kafka_bus.read(Topic.RECORDS)) as reader:
        eventually(lambda: found.extend(reader.poll(0.1)) or reader.positions() == {0: 4, 1: 0})
    assert [message.value for message in found] == [b"kept"]


@pytest.mark.parametrize("shared", [False, True])
def test_a_group_resumes_after_its_commit(kafka_bus, shared):
    def reader():
        return kafka_bus.join(Topic.RECORDS, "g") if shared else kafka_bus.read(Topic.RECORDS, group="g")

    for value in (b"1", b"2"):
        kafka_bus.append(Topic.RECORDS, [(b"k", value)])
        with contextlib.closing(reader()) as opened:
            assert [message.value for message in take(opened, 1)] == [value]
            opened.commit()


def test_a_position_that_retention_passed_is_an_error(kafka_bus, prefix):
    kafka_bus.append(Topic.RECORDS, [(b"k", b"1"), (b"k", b"2"), (b"k", b"3")])
    home = partition_for("k", 2)
    for deleted in kafka_bus.cluster.admin.delete_records([TopicPartition(f"{prefix}.records", home, 2)]).values():
        deleted.result()
    with contextlib.closing(kafka_bus.read(Topic.RECORDS, start={home: 1})) as reader, pytest.raises(PositionLost):
        take(reader, 1)
    with contextlib.closing(kafka_bus.read(Topic.RECORDS)) as reader:
        assert [message.value for message in take(reader, 1)] == [b"3"]


def test_a_producer_s_clock_is_not_believed_on_an_input(brokers, prefix):
    bus, name = KafkaBus(brokers, prefix=prefix), f"{prefix}.records"
    bus.cluster.admin.create_topics([NewTopic(name, 1, config={"message.timestamp.type": "CreateTime"})])[name].result()
    producer, started_ms = bus.cluster.producer({}), int(time.time() * 1000)
    producer.produce(name, b"{}", timestamp=started_ms - 3_600_000)
    assert producer.flush(30) == 0
    with contextlib.closing(bus.read(Topic.RECORDS)) as reader:
        assert take(reader, 1)[0].time_ms >= started_ms


def test_missing_topics_are_named(brokers, prefix):
    with pytest.raises(DeliveryError, match=f"no topic {prefix}.notices.*holdback serve"):
        KafkaBus(brokers, prefix=prefix).append(Topic.NOTICES, [(b"k", b"{}")])


def test_a_missing_broker_is_named():
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(DeliveryError, match=f"cannot reach Kafka at {address}.*refused"):
        KafkaBus(address).append(Topic.RECORDS, [(b"k", b"{}")])


def test_a_mistyped_option_is_named():
    with pytest.raises(DeliveryError, match=r"options are not valid.*sasl\.pasword") as raised:
        KafkaBus(f"127.0.0.1:{free_port()}", options={"sasl.pasword": "hunter2"}).watermark_offsets(Topic.RECORDS)
    assert "hunter2" not in str(raised.value)
