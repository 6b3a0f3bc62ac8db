import pytest

from holdback.connectors.debezium.errors import GateError
from holdback.connectors.debezium.topics import TopicLimits, _settings, ensure_pair
from holdback.streams.kafka.cluster import Cluster
from tests.support.debezium import create_topic


@pytest.fixture
def pair(brokers, prefix):
    return Cluster(brokers, prefix, {}), f"{prefix}.raw", f"{prefix}.sink"


def test_the_sinks_topic_is_created_like_the_raw_one(pair):
    cluster, raw, to = pair
    create_topic(cluster, raw, 3, max_message_bytes=2_000_000, cleanup_policy="compact")
    assert ensure_pair(*pair) == TopicLimits(3, 2_000_000)
    assert _settings(cluster, to, "cleanup.policy") == {"cleanup.policy": "compact"}


def test_the_raw_topic_is_created_like_the_sinks_but_is_not_compacted(pair):
    cluster, raw, to = pair
    create_topic(cluster, to, 3, max_message_bytes=2_000_000, cleanup_policy="compact")
    assert ensure_pair(*pair) == TopicLimits(3, 2_000_000)
    assert _settings(cluster, raw, "cleanup.policy") == {"cleanup.policy": "delete"}


@pytest.mark.parametrize(
    ("partitions", "max_bytes", "message"),
    [(1, 2_000_000, r"give .*\.sink 2 partitions"), (2, 1000, r"set max.message.bytes=2000000 on .*\.sink")],
)
def test_topics_that_differ_are_refused_with_the_remedy(pair, partitions, max_bytes, message):
    cluster, raw, to = pair
    create_topic(cluster, raw, 2, max_message_bytes=2_000_000)
    create_topic(cluster, to, partitions, max_message_bytes=max_bytes)
    with pytest.raises(GateError, match=message):
        ensure_pair(*pair)


def test_missing_topics_and_holdbacks_own_are_refused(pair):
    cluster, raw, _ = pair
    with pytest.raises(GateError, match=r"neither .* exists yet"):
        ensure_pair(*pair)
    with pytest.raises(GateError, match="one of Holdback's own topics"):
        ensure_pair(cluster, raw, f"{cluster.prefix}.records")
