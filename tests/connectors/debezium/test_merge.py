import random

import pytest

from holdback.connectors.debezium.feed import Watermark
from holdback.connectors.debezium.merge import Item, PartitionMerger, order_of
from tests.support.debezium import NEW_KEY, OLD_KEY, change, delete, envelope, read, record, truncate


def item(one, offset, stamped_by_broker=False):
    meaning = read(one, offset)
    return Item(one, offset, meaning, order_of(one, meaning, stamped_by_broker=stamped_by_broker), 1)


def merged(records, **how):
    """The records arrive partition by partition, the last one's first."""
    merge = PartitionMerger(dict.fromkeys(range(3), 0))
    for one in sorted(records, key=lambda one: -one.partition):
        merge.add(item(one, merge.fetched[one.partition], **how))
    return [taken.record for taken in merge.take(merge.fetched, merge.fetched)]


def test_a_truncate_falls_between_the_rows_before_and_after_it():
    written = [change(1, partition=2, time_ms=1), truncate(partition=1, time_ms=2), change(2, partition=0, time_ms=3)]
    assert merged(written) == written


@pytest.mark.parametrize("stamped_by_broker", [False, True])
@pytest.mark.parametrize("clue", [lambda n: {"ts_ns": n}, lambda n: {"ts_us": n}, lambda n: {"source": {"lsn": n}}])
def test_where_timestamps_say_nothing_the_events_settle_the_order(clue, stamped_by_broker):
    written = [
        record({"id": n}, envelope(op, after={}) | clue(n), partition=3 - n, time_ms=9 - n * stamped_by_broker)
        for n, op in enumerate("ctc", start=1)
    ]
    assert merged(written, stamped_by_broker=stamped_by_broker) == written


def test_a_moves_delete_precedes_its_new_row_within_one_millisecond():
    written = [*delete(1, partition=2, headers=[(NEW_KEY, b"2")]), change(2, partition=0, headers=[(OLD_KEY, b"1")])]
    assert merged(written) == written


def test_a_record_waits_until_it_has_settled_and_the_other_partitions_are_read():
    merge = PartitionMerger({0: 5, 1: 8})
    merge.add(item(change(1), 6))
    assert list(merge.take({0: 6}, {0: 7, 1: 8})) == []
    assert list(merge.take({0: 7}, {0: 7, 1: 9})) == []
    assert merge.positions() == {0: 6, 1: 8}
    assert len(list(merge.take({0: 7}, {0: 7, 1: 8}))) == 1
    assert merge.positions() == {0: 7, 1: 8}


@pytest.mark.parametrize("seed", range(20))
def test_write_order_is_restored_whatever_the_delays_within_the_skew(seed):
    chance, now_s = random.Random(seed), 0.0
    written = [change(n, partition=chance.choice((0, 0, 0, 1, 2)), time_ms=n * 20) for n in range(150)]
    logs = {at: [one for one in written if one.partition == at] for at in range(3)}
    delays_s = {at: chance.uniform(0, 0.49) for at in logs}

    def ends():
        return {at: sum(one.time_ms / 1000 + delays_s[at] <= now_s for one in log) for at, log in logs.items()}

    merge, watermark, taken = PartitionMerger(dict.fromkeys(logs, 0)), Watermark(ends, 0.5, lambda: now_s), []
    while now_s < 8:
        now_s += chance.uniform(0, 0.1)
        at = chance.randrange(3)
        for offset in range(merge.fetched[at], ends()[at]):
            merge.add(item(logs[at][offset], offset))
        taken += [one.record for one in merge.take(*watermark())]
    assert taken == written


def test_with_no_skew_what_is_there_has_settled():
    assert Watermark(lambda: {0: 3}, 0)() == ({0: 3}, {0: 3})
