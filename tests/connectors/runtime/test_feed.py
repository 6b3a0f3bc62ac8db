"""Many subscribers on one reader."""

import random
from contextlib import closing

import pytest

from holdback.connectors.runtime import feed as feed_module
from holdback.connectors.runtime.feed import Feed
from holdback.schemas.topics import Topic, partition_for
from holdback.streams.bus import PositionLost
from holdback.streams.embedded.runtime import running
from tests.support.local import eventually

TOPIC = Topic.RECORD_OUTCOMES


@pytest.fixture
def embedded_bus(tmp_path):
    with running(tmp_path, partitions=2) as runtime:
        yield runtime.bus


@pytest.fixture(params=["embedded_bus", pytest.param("kafka_bus", marks=pytest.mark.broker)])
def bus(request):
    return request.getfixturevalue(request.param)


def subscribe(feed, bus, rule, start=0):
    partition = partition_for(rule, 2)
    return feed.subscribe(partition, rule, start, bus.watermark_offsets(TOPIC)[partition][1], lambda: None)


def take(subscription, into, limit=1000):
    messages, after = subscription.peek(limit)
    subscription.acknowledge(after)
    into += [message.value for message in messages]
    return into


def test_each_rule_gets_its_own_messages_once_and_in_order_while_one_takes_none(bus, monkeypatch):
    monkeypatch.setattr(feed_module, "SUBSCRIBER_BYTES", 40_000)
    monkeypatch.setattr(feed_module, "TOPIC_BYTES", 100_000)
    dice, rules = random.Random(3), [f"r{n}" for n in range(6)]
    sent, got, subscriptions = {rule: [] for rule in [*rules, "dead"]}, {rule: [] for rule in rules}, {}
    with closing(Feed(bus, TOPIC)) as feed:
        dead = subscribe(feed, bus, "dead")
        for step in range(30):
            messages = [(dice.choice(list(sent)), b"%d.%d" % (step, n)) for n in range(dice.randrange(300))]
            bus.append(TOPIC, [(rule.encode(), value) for rule, value in messages])
            for rule, value in messages:
                sent[rule].append(value)
            rule = dice.choice(rules)
            if earlier := subscriptions.get(rule):
                take(earlier, got[rule], dice.randrange(1, 200))
                earlier.close()
            subscriptions[rule] = subscribe(feed, bus, rule, earlier.position if earlier else 0)
            assert feed.size_bytes <= 2 * 100_000 + 7 * 300
        subscriptions = {rule: subscriptions.get(rule) or subscribe(feed, bus, rule) for rule in rules}
        eventually(lambda: min([len(take(subscriptions[r], got[r])) >= len(sent[r]) for r in rules]))
        assert got == {rule: sent[rule] for rule in rules}
        assert 0 < len(dead.buffer) < len(sent["dead"])
        late = []
        eventually(lambda: len(take(dead, late)) >= len(sent["dead"]))
        assert late == sent["dead"]


def test_rules_that_keep_up_share_one_read_of_their_partition(embedded_bus, monkeypatch):
    bus, read, count = embedded_bus, embedded_bus._log.read, []
    monkeypatch.setattr(bus._log, "read", lambda *where: count.append(len(found := read(*where))) or found)
    rules = [rule for rule in (f"r{n}" for n in range(100)) if partition_for(rule, 2) == 0]
    with closing(Feed(bus, TOPIC)) as feed:
        subscriptions = [subscribe(feed, bus, rule) for rule in rules]
        bus.append(TOPIC, [(rule.encode(), b"x") for rule in rules * 10])
        eventually(lambda: all(len(subscription.buffer) == 10 for subscription in subscriptions))
    assert sum(count) == 10 * len(rules)


def test_a_lost_position_fails_its_own_subscriber_alone(embedded_bus):
    bus, place = embedded_bus, (TOPIC, partition_for("a", 2))
    bus.append(TOPIC, [(b"a", b"expired")])
    bus._log.expire(place, 2**62, 1)
    bus.append(TOPIC, [(b"a", b"kept")])
    with closing(Feed(bus, TOPIC)) as feed:
        lost, sound = subscribe(feed, bus, "a", 0), subscribe(feed, bus, "a", 1)
        with pytest.raises(PositionLost):
            eventually(lambda: lost.peek(1)[0])
        assert eventually(lambda: take(sound, [])) == [b"kept"]
    assert lost.position == 0
