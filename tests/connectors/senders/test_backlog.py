"""What a sender is offered, and what its group commits."""

import random
from contextlib import closing

import pytest
from confluent_kafka import TopicPartition

from holdback.connectors.senders import backlog as backlog_module
from holdback.connectors.senders import queues
from holdback.connectors.senders.backlog import Backlog
from holdback.connectors.senders.envelope import Key
from holdback.schemas.jsontext import dumps
from holdback.schemas.topics import Topic, partition_for
from holdback.streams.bus import PositionLost
from tests.support.local import eventually

TENANTS = list({partition_for(name, 2): name for name in "abcdefgh"}.values())
USUAL = {"channel": "out", "attempt": 1, "notice_id": "n", "recipient": "ann", "to": None, "handle": None}
USUAL |= {"at": "2026-01-01T00:00:00Z", "seq": 1}


@pytest.fixture
def little_room(monkeypatch):
    monkeypatch.setattr(queues, "MAX_ENTRIES", 12)
    monkeypatch.setattr(queues, "MIN_SHARE", 4)
    monkeypatch.setattr(backlog_module, "_READ_MESSAGES", 7)


def publish(bus, tenant, type, *ids):
    outcomes = [dumps({"type": type, "tenant": tenant, "delivery_id": id, **USUAL}) for id in ids]
    bus.append(Topic.NOTICE_OUTCOMES, [(tenant.encode(), outcome) for outcome in outcomes])


def waiting(backlog):
    """Without taking any, which it does for none that it is told are busy."""

    class Everything(set):
        def __contains__(self, key):
            self.add((key.tenant, key.delivery_id))
            return True

    backlog.read(0.1)
    backlog.next_deliveries(1, offered := Everything())
    return set(offered)


def test_a_rebalance_and_a_crash_hand_on_all_that_was_not_claimed(kafka_bus):
    for tenant in TENANTS:
        publish(kafka_bus, tenant, "delivery.queued", "claimed", "waiting", "cancelled")
        publish(kafka_bus, tenant, "delivery.cancelled", "cancelled")
    left = {(tenant, "waiting") for tenant in TENANTS}
    with closing(Backlog(kafka_bus, "out")) as first:
        eventually(lambda: waiting(first) == left | {(tenant, "claimed") for tenant in TENANTS})
        for tenant in TENANTS:
            first.done(Key(tenant, "claimed"))
        first.commit(now=True)
        with closing(Backlog(kafka_bus, "out")) as second:
            eventually(lambda: sorted(map(sorted, map(waiting, (first, second)))) == [[each] for each in sorted(left)])
            first.commit(now=True)
        eventually(lambda: waiting(first) == left)


def test_a_group_that_retention_has_passed_says_so_and_goes_on(kafka_bus, caplog):
    tenant = TENANTS[0]
    publish(kafka_bus, tenant, "delivery.queued", "lost", "kept")
    with closing(Backlog(kafka_bus, "out")) as backlog:
        eventually(lambda: len(waiting(backlog)) == 2)
        backlog.commit(now=True)
    expired = TopicPartition(Topic.NOTICE_OUTCOMES.named(kafka_bus.prefix), partition_for(tenant, 2), 1)
    kafka_bus.cluster.admin.delete_records([expired])[expired].result(60)
    with closing(Backlog(kafka_bus, "out")) as backlog, pytest.raises(PositionLost):
        eventually(lambda: waiting(backlog))
    assert "expired unread" in caplog.text
    with closing(Backlog(kafka_bus, "out")) as backlog:
        assert eventually(lambda: waiting(backlog)) == {(tenant, "kept")}


def test_what_does_not_fit_hides_nothing_and_comes_later_in_order(kafka_bus, little_room):
    bulk = [f"d{number:03}" for number in range(60)]
    publish(kafka_bus, "bulk", "delivery.queued", *bulk)
    publish(kafka_bus, "bulk", "delivery.recall", "sent")
    publish(kafka_bus, "bulk", "delivery.cancelled", *bulk[5:40])
    with closing(Backlog(kafka_bus, "out")) as backlog:
        key, _ = eventually(lambda: backlog.read(0.1) and backlog.next_recall(()))
        assert key.delivery_id == "sent"
        while backlog.read(0.3):
            assert sum(map(len, backlog._deliveries)) <= 12
        taken = []

        def take():
            while backlog.read(0.05):
                pass
            for key in backlog.next_deliveries(100, ()):
                taken.append(key.delivery_id)
                backlog.done(key)
            return bulk[-1] in taken

        eventually(take)
    assert taken == bulk[:5] + bulk[40:]


@pytest.mark.parametrize("seed", range(12))
def test_no_mix_of_overflows_and_restarts_loses_work_or_repeats_it_within_a_run(runtime, little_room, seed):
    chance, bus, owed, taken = random.Random(seed), runtime.bus, set(), set()
    backlog = Backlog(bus, "out")

    def work(limit):
        more = backlog.read(0)
        recalls = [due[0] for _ in range(limit) if (due := backlog.next_recall(()))]
        for key in (keys := backlog.next_deliveries(limit, ()) + recalls):
            assert key not in taken
            taken.add(key)
            owed.discard((key.tenant, key.delivery_id))
            backlog.done(key)
        backlog.commit(now=True)
        return more or keys

    for step in range(60):
        tenant, ids = chance.choice("abcd"), [f"{step}-{number}" for number in range(chance.choice([1, 3, 25]))]
        publish(bus, tenant, chance.choice(["delivery.queued", "delivery.recall"]), *ids)
        owed |= {(tenant, id) for id in ids}
        for _ in range(chance.randrange(6)):
            work(chance.randrange(4))
        if chance.random() < 0.05:
            backlog.close()
            backlog = Backlog(bus, "out")
            taken.clear()
    while work(5):
        pass
    assert owed == set()
    assert backlog._committed == {at: end for at, (_, end) in bus.watermark_offsets(Topic.NOTICE_OUTCOMES).items()}
