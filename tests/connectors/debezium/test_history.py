import pytest

from holdback.connectors.debezium import feed
from holdback.connectors.debezium.errors import GateError
from holdback.connectors.debezium.history import history
from holdback.streams.kafka.cluster import Cluster
from tests.support.debezium import change, create_topic, delete, record, truncate, write


@pytest.fixture
def topic(brokers, prefix):
    cluster, name = Cluster(brokers, prefix, {}), f"{prefix}.shop"
    create_topic(cluster, name, 3)
    return cluster, name


def test_a_topic_is_read_in_write_order_to_its_end_and_nothing_is_created(brokers, topic):
    cluster, name = topic
    written = [
        change(1, partition=1, time_ms=1000),
        record({"serverName": "shop"}, {"ts_ms": 1}, time_ms=1500),
        *delete(1, partition=1, time_ms=2000),
        record({"id": 1}, b"{", time_ms=2500),
        truncate(time_ms=3000),
        change(2, time_ms=2999),
    ]
    write(cluster, name, written)
    *early, fault, cut, late = history(brokers, name, "shop")
    assert early == [
        {"type": "change", "rule": "shop", "id": "1", "table": "customers", "at": "1970-01-01T00:00:01Z"},
        {"type": "deletion", "rule": "shop", "id": "1", "at": "1970-01-01T00:00:02Z"},
        {"type": "deletion", "rule": "shop", "id": "1", "trailer": True, "at": "1970-01-01T00:00:02Z"},
    ]
    assert str(fault).startswith("partition 0, offset 1: value: is not JSON")
    assert (cut["type"], cut["at"], late["at"]) == ("truncate", "1970-01-01T00:00:03Z", "1970-01-01T00:00:03Z")
    assert list(cluster.contact()[1]) == [name]


def test_a_partition_that_runs_ahead_is_paused_without_losing_a_record(brokers, topic, monkeypatch):
    monkeypatch.setattr(feed, "_HELD_BYTES", 0)
    write(*topic, [change(n, partition=n // 10_000, time_ms=n + 1) for n in range(30_000)])
    assert [event["id"] for event in history(brokers, topic[1], "shop")] == [str(n) for n in range(30_000)]


def test_an_empty_topic_has_no_history_and_a_missing_one_is_named(brokers, topic):
    assert list(history(brokers, topic[1], "shop")) == []
    with pytest.raises(GateError, match=r"has no topic .*-typo"):
        list(history(brokers, f"{topic[1]}-typo", "shop"))
