from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka.admin import NewTopic

from holdback.streams.kafka.cluster import Cluster
from holdback.streams.kafka.topics import WrongTopics, ensure_topics, wanted_settings
from tests.support.local import eventually


@pytest.fixture
def cluster(brokers, prefix):
    return Cluster(brokers, prefix, {})


def create(cluster, name, partitions=1, settings=None):
    name = f"{cluster.prefix}.{name}"
    config = wanted_settings(cluster.prefix)[name] | (settings or {})
    cluster.admin.create_topics([NewTopic(name, partitions, config=config)])[name].result()
    eventually(lambda: cluster.contact()[1].get(name))


def test_workers_that_start_at_once_agree_on_the_topics(brokers, prefix):
    with ThreadPoolExecutor(3) as pool:
        layouts = list(pool.map(lambda _: ensure_topics(Cluster(brokers, prefix, {}), 1), range(3)))
    assert layouts[0] == layouts[1] == layouts[2]


def test_missing_topics_get_the_count_of_the_others_and_no_other_is_taken(cluster):
    create(cluster, "records", 2)
    assert ensure_topics(cluster).partitions == 2
    assert cluster.contact()[1] == dict.fromkeys(wanted_settings(cluster.prefix), 2)
    with pytest.raises(WrongTopics, match=r"records has 2 partitions, not 3.*--partitions 2"):
        ensure_topics(cluster, 3)


def test_unequal_counts_are_refused_before_anything_is_created(cluster):
    create(cluster, "records", 2)
    create(cluster, "commands", 1)
    with pytest.raises(WrongTopics, match=r"records has 2, .*commands has 1"):
        ensure_topics(cluster)
    assert len(cluster.contact()[1]) == 2


def test_each_wrong_setting_is_named_with_the_command_that_mends_it(cluster):
    wrong = [
        ("notices", "message.timestamp.type", "CreateTime", "LogAppendTime"),
        ("records", "cleanup.policy", "compact", "delete"),
        ("record-outcomes", "cleanup.policy", "compact,delete", "delete"),
        ("rule-states", "cleanup.policy", "delete", "compact"),
        ("records-changelog", "cleanup.policy", "compact,delete", "compact"),
        ("notice-outcomes", "max.message.bytes", "1048588", "4259840"),
    ]
    for name, setting, value, _ in wrong:
        create(cluster, name, settings={setting: value})
    create(cluster, "commands", settings={"max.message.bytes": "1048588"})
    with pytest.raises(WrongTopics) as raised:
        ensure_topics(cluster)
    message = str(raised.value)
    assert len(message.splitlines()) == len(wrong)
    assert message.count("cannot run on a cluster that caps messages below 4,259,840 bytes") == 1
    for name, setting, value, right in wrong:
        assert f"{cluster.prefix}.{name} has {setting}={value}, so" in message
        assert f"--topic {cluster.prefix}.{name} --add-config {setting}={right}`" in message


def test_a_prefix_that_kafka_does_not_allow_is_refused(brokers):
    with pytest.raises(WrongTopics, match="would not create no spaces"):
        ensure_topics(Cluster(brokers, "no spaces", {}))


def test_more_replicas_than_brokers_are_refused(brokers, prefix):
    with pytest.raises(WrongTopics, match=r"would not create.*factor of 2"):
        ensure_topics(Cluster(brokers, prefix, {}, replication_factor=2))
