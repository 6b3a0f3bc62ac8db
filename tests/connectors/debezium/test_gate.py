"""The gate in a real worker on real Kafka. The tests share the worker, and each has a rule of its own."""

import contextlib
import json
import random
import uuid

import pytest

from holdback.client.client import Client
from holdback.schemas.commands import Keep, Restore, Resume, Retry, Stop, Withdraw
from holdback.schemas.topics import Topic
from tests.support.debezium import (
    NEW_KEY,
    OLD_KEY,
    UNAVAILABLE,
    Pipeline,
    afters,
    by_key,
    change,
    create_topic,
    delete,
    envelope,
    mongo,
    record,
    rows,
    schema_registry,
    stamped,
    truncate,
    wrapped,
)
from tests.support.local import eventually
from tests.support.workers import serving

PROMPT = 'deletion_delay = "200ms"\nmin_count = 100'
# A hold opens before the last known record goes, however high the limit.
EMPTIED = f"{PROMPT}\nassume_known = 100"
STRICT = 'deletion_delay = "1h"\nmin_count = 0\nmax_count = 0'
TRIPPING = 'deletion_delay = "2s"\nmin_count = 0\nmax_count = 0'
RULES = {
    "exact": PROMPT,
    "large": PROMPT,
    "avro": PROMPT,
    "restore": PROMPT,
    "stop": PROMPT,
    "foreign": PROMPT,
    "toast": EMPTIED,
    "lost": PROMPT,
    "deferred": PROMPT,
    "rekey": PROMPT,
    "mongo": EMPTIED,
    "tables": EMPTIED,
    "off": STRICT,
    "move": STRICT,
    "undecodable": STRICT,
    "hold": TRIPPING,
    "truncate": TRIPPING,
    "guard": f'{TRIPPING}\nguard_fields = ["mail"]',
}


@pytest.fixture(scope="module")
def registry():
    with schema_registry() as registry:
        yield registry


@pytest.fixture(scope="module")
def running(brokers, registry, tmp_path_factory):
    prefix = f"test-{uuid.uuid4().hex[:10]}"
    with Client.kafka(brokers, prefix=prefix) as client, contextlib.ExitStack() as stack:
        cluster = client.bus.cluster
        stack.callback(lambda: [done.exception() for done in cluster.admin.delete_topics(names()).values()])

        def names():
            return list(cluster.contact()[1])

        pipelines, config = {rule: Pipeline(client, rule) for rule in RULES}, ""
        for rule, pipeline in pipelines.items():
            stack.callback(pipeline.close)
            several = rule in ("exact", "move", "truncate", "hold", "rekey")
            create_topic(cluster, pipeline.raw, 3 if several else 1, max_message_bytes=3_000_000)
            config += pipeline.toml(RULES[rule], f'schema_registry = "{registry.url}"' if rule == "avro" else "")
        start = stack.enter_context(serving(tmp_path_factory.mktemp("gate")))
        yield start(brokers=brokers, prefix=prefix, config=config), pipelines


@pytest.fixture
def gate(running):
    return running[1].__getitem__


def test_the_sink_sees_every_byte_partition_and_timestamp_in_order_per_key(gate):
    pipeline, headers = gate("exact"), [("a", b"\xff\x00"), ("a", None), ("é", b""), ("a", b"\xff\x00")]
    long_key, row = {"id": "k" * 5000}, {"id": 3, "__deleted": "false"}
    written = [
        record(b'{ "id" :1}', b'{"op":"c",\n "after":{"id":1,"n":1.10,"s":"\\u00e9"}} ', partition=2, headers=headers),
        *(change(2, "u", partition=1) for _ in range(3)),
        *delete(2, partition=1, headers=headers),
        record(wrapped({"id": 3}), wrapped(row)),
        record(wrapped({"id": 3}), wrapped(row | {"__deleted": "true"})),
        record({"id": 4}, b"null", partition=1),
        record(long_key, envelope("c", after=long_key)),
        record(long_key, envelope("d")),
        *(record(None, envelope("c", after={"n": 1}), partition=2) for _ in range(2)),
        record(None, envelope("d", before={"n": 1}), partition=2),
        record(None, None, partition=2),
    ]
    heartbeat, message = record({"serverName": "shop"}, {"ts_ms": 1}), record({"prefix": "p"}, envelope("m"))
    pipeline.write(heartbeat, message, *stamped(written))
    assert by_key(pipeline.sink.until(len(written))) == by_key(written)


def test_rows_past_every_size_limit_arrive_whole(gate):
    pipeline, noise = gate("large"), random.Random(1).randbytes(1_000_000).hex()
    written = [
        change(1, columns={"text": "x" * 300_000}),
        change(2, columns={"text": "x" * 2_000_000}),
        change(3, columns={"text": noise}),
        record({"id": 3}, envelope("d", before={"id": 3, "text": noise})),
        record({"id": 3}, None),
    ]
    pipeline.write(*stamped(written))
    assert by_key(pipeline.sink.until(5)) == by_key(written)


def test_a_hold_keeps_deletes_and_tombstones_back_and_counts_each_pair_once(gate):
    pipeline = gate("hold")
    deletes = [one for n in range(30) for one in delete(n, partition=n % 3)]
    written = stamped([*(change(n, partition=n % 3) for n in range(31)), *deletes, change(30, "u")])
    pipeline.write(*written[:-1])
    stop = pipeline.stop_number(1)
    assert stop["finding"]["waiting"] == 30
    pipeline.write(written[-1])
    assert {op for _, op in rows(pipeline.sink.until(32))} == {"c", "u"}
    pipeline.release(stop)
    assert by_key(pipeline.sink.until(len(written))) == by_key(written)


def test_updates_that_blank_a_column_are_held_and_an_erased_row_is_deleted_for_good(gate):
    pipeline, whole, blank = gate("guard"), {"mail": "a@b"}, {"mail": None}
    pipeline.write(*(change(n, columns=whole) for n in range(3)), *(change(n, "u", columns=blank) for n in (0, 1)))
    stop = pipeline.stop_number(1)
    pipeline.command(Withdraw, ids=["1"], erase=True, block=True)
    pipeline.write(change(1, "u", columns=whole), change(2, "u", columns=whole))
    assert rows(pipeline.sink.until(6))[3:] == [(1, "d"), (1, None), (2, "u")]
    pipeline.release(stop)
    assert afters(pipeline.sink.until(7)[6:]) == [{"id": 0, "mail": None}]


def test_a_delete_that_is_called_off_is_never_written_nor_is_its_tombstone(gate):
    pipeline, (event, tombstone) = gate("off"), delete(2)
    pipeline.write(change(1), change(2), *delete(1), change(1), event, change(3))
    pipeline.sink.until(4)
    pipeline.command(Keep, ids=["2"])
    pipeline.write(tombstone, change(4))
    assert rows(pipeline.sink.until(5)) == [(1, "c"), (2, "c"), (1, "c"), (3, "c"), (4, "c")]


def test_key_changes_pass_uncounted_and_each_delete_precedes_its_new_row(gate):
    pipeline = gate("move")
    written = [change(n, partition=n % 3) for n in range(20)]
    for n in range(20):
        written += delete(n, partition=n % 3, headers=[(NEW_KEY, b"%d" % (n + 100))])
        written.append(change(n + 100, partition=(n + 100) % 3, headers=[(OLD_KEY, b"%d" % n)]))
    pipeline.write(*stamped(written))
    assert by_key(pipeline.sink.until(len(written))) == by_key(written)
    left = {one["id"]: one["seq"] for one in pipeline.outcomes(Topic.RECORD_OUTCOMES, "withdrawn", 20)}
    came = {one["id"]: one["seq"] for one in pipeline.outcomes(Topic.RECORD_OUTCOMES, "created", 40)}
    assert all(left[str(n)] < came[str(n + 100)] for n in range(20))


def test_a_truncate_meets_the_breaker_and_deletes_just_the_rows_before_it(gate):
    pipeline = gate("truncate")
    before, after = ([change(n, partition=n % 3) for n in numbers] for numbers in (range(9), range(8, 14)))
    stamped([*before, cut := truncate(partition=1), *after])
    pipeline.write(*sorted([*before, cut, *after], key=lambda one: -one.partition))
    stop = pipeline.stop_number(1)
    assert stop["finding"]["waiting"] == 8
    assert {op for _, op in rows(pipeline.sink.until(15))} == {"c"}
    pipeline.release(stop)
    deletions = pipeline.sink.until(15 + 16)[15:]
    assert sorted(rows(deletions), key=lambda row: row[0]) == [(n, op) for n in range(8) for op in ("d", None)]
    assert all(one.partition == json.loads(one.key)["id"] % 3 for one in deletions)
    assert all(json.loads(one.value)["before"] == json.loads(one.key) for one in deletions if one.value)


def test_an_undecodable_record_is_rejected_with_its_position_and_blocks_nothing(gate):
    pipeline, cut_short = gate("undecodable"), b'{"op":"d","before":{"id":1'
    pipeline.write(change(1), record({"id": 1}, cut_short), record({"id": 1}, None), change(2))
    assert rows(pipeline.sink.until(2)) == [(1, "c"), (2, "c")]
    [first] = pipeline.outcomes(Topic.REJECTED, "rejected")
    assert (first["topic"], first["partition"], first["offset"]) == (pipeline.raw, 0, 1)
    assert (first["input"], first["message"][:18]) == (cut_short.decode(), "value: is not JSON")


def test_avro_waits_out_an_outage_of_the_registry(running, gate, registry):
    pipeline, registry.outage = gate("avro"), (503, b"down")
    written = [registry.record(1, envelope("c", after={"id": 1})), registry.record(1, envelope("d"))]
    pipeline.write(*stamped(written))
    eventually(lambda: "the Schema Registry answered HTTP 503" in running[0].log)
    registry.outage = None
    assert by_key(pipeline.sink.until(2)) == by_key(written)


def test_a_restore_writes_the_rows_last_change_again(gate):
    pipeline = gate("restore")
    pipeline.write(change(1), change(1, "u"), *delete(1))
    pipeline.sink.until(4)
    pipeline.command(Restore, ids=["1"])
    seen = pipeline.sink.until(5)
    assert seen[4] == seen[1]


def test_a_manual_stop_reduces_a_keys_changes_to_the_last_and_keeps_a_move_in_order(gate):
    pipeline = gate("stop")
    pipeline.write(change(1), change(2))
    pipeline.sink.until(2)
    pipeline.command(Stop)
    last = change(1, "u", columns={"n": 2})
    pipeline.write(change(1, "u"), last, *delete(2, headers=[(NEW_KEY, b"3")]), change(3), *delete(4))
    eventually(lambda: any(b'"waiting":1' in state for state in states(pipeline)))
    assert len(pipeline.sink.until(2)) == 2
    pipeline.command(Resume, stop_id=1)
    seen = pipeline.sink.until(8)[2:]
    assert rows(seen) == [(1, "u"), (2, "d"), (2, None), (3, "c"), (4, "d"), (4, None)]
    assert seen[0].value == last.value


def states(pipeline):
    return pipeline.client.values(Topic.RULE_STATES, key=pipeline.rule, follow=False)


def test_an_outcome_that_did_not_come_through_the_gate_is_rejected(gate):
    pipeline = gate("foreign")
    event = {"type": "change", "rule": "foreign", "data": {}}
    pipeline.client.send(event | {"id": "a"}, event | {"id": "b", "payload": "mine"})
    pipeline.write(change(1))
    assert rows(pipeline.sink.until(1)) == [(1, "c")]
    assert [one["message"].partition(": ")[2] for one in pipeline.outcomes(Topic.REJECTED, "rejected", 2)] == [
        "it has no payload, since the record did not come through the gate",
        "its payload is not a Kafka record",
    ]
    assert [one["id"] for one in pipeline.outcomes(Topic.RECORD_OUTCOMES, "failed", 2)] == ["a", "b"]


def test_a_restore_has_the_latest_value_of_each_column_that_the_last_update_left_out(gate):
    pipeline = gate("toast")
    states = [("c", "a1", "b1"), ("u", "a2", UNAVAILABLE), ("u", UNAVAILABLE, None), ("u", UNAVAILABLE, UNAVAILABLE)]
    written = [change(n, op, columns={"a": a, "b": b}) for op, a, b in states for n in (1, 2)]
    written += [change(3, op, columns={"a": a, "b": b}) for op, a, b in states[:2]]
    pipeline.write(*stamped([*written, *delete(1), *delete(2), *delete(3)]))
    assert by_key(pipeline.sink.until(16)[:10]) == by_key(written)
    pipeline.command(Restore, ids=["1", "2", "3"])
    assert sorted(afters(pipeline.sink.until(19)[16:]), key=lambda row: row["id"]) == [
        {"id": 1, "a": "a2", "b": None},
        {"id": 2, "a": "a2", "b": None},
        {"id": 3, "a": "a2", "b": "b1"},
    ]


def test_a_row_that_cannot_be_made_whole_fails_and_stays_out_until_a_whole_one_comes(gate):
    pipeline, partial = gate("lost"), {"a": UNAVAILABLE}
    pipeline.write(older_than_the_gate := stamped([change(1, "u", columns=partial)])[0], *delete(1))
    assert by_key(pipeline.sink.until(3)[:1]) == by_key([older_than_the_gate])
    pipeline.command(Restore, ids=["1"])
    [failed], [rejected] = (
        pipeline.outcomes(Topic.RECORD_OUTCOMES, "failed"),
        pipeline.outcomes(Topic.REJECTED, "rejected"),
    )
    assert failed["error"] == rejected["message"]
    assert "placeholder for a, " in failed["error"]
    assert "incremental snapshot" in failed["error"]
    pipeline.command(Retry)
    pipeline.outcomes(Topic.RECORD_OUTCOMES, "failed", 2)
    pipeline.write(change(1, "u", columns=partial))
    pipeline.outcomes(Topic.RECORD_OUTCOMES, "failed", 3)
    assert pipeline.outcomes(Topic.RECORD_OUTCOMES, "updated")[0]["remote_id"] == "(not in the sink)"
    pipeline.write(*(mended := stamped([change(1, "r", columns={"a": "x"}), change(1, "u", columns=partial)])))
    assert by_key(pipeline.sink.until(5)[3:]) == by_key(mended)


def test_a_create_that_a_manual_stop_dropped_gives_its_values_to_the_update(gate):
    pipeline, partial = gate("deferred"), {"a": UNAVAILABLE}
    pipeline.command(Stop)
    older_than_the_gate = [change(2, "u", columns=partial | {"n": n}) for n in range(2)]
    pipeline.write(change(1, columns={"a": "x"}), change(1, "u", columns=partial), *older_than_the_gate, *delete(4))
    eventually(lambda: any(b'"waiting":1' in state for state in states(pipeline)))
    pipeline.command(Resume, stop_id=1)
    first, second = pipeline.sink.until(2)[:2]
    assert (afters([first]), second.value) == ([{"id": 1, "a": "x"}], older_than_the_gate[1].value)


def test_a_key_change_takes_the_old_rows_values_to_the_new_one(gate):
    def moved(old, new, lsn):
        gone = {"partition": old % 3, "headers": [(NEW_KEY, b'{"id":%d}' % new)]}
        came = {"partition": new % 3, "headers": [(OLD_KEY, b'{"id":%d}' % old)]}
        return [
            record({"id": old}, envelope("d", lsn=lsn), **gone),
            record({"id": old}, None, **gone),
            record({"id": new}, envelope("c", after={"id": new, "a": UNAVAILABLE}, lsn=lsn), **came),
        ]

    pipeline = gate("rekey")
    pipeline.write(*stamped([change(1, columns={"a": "x"}, partition=1), *moved(1, 2, 10), *moved(7, 8, 11)]))
    assert [one["id"] for one in pipeline.outcomes(Topic.RECORD_OUTCOMES, "failed")] == ["8"]
    assert afters(one for one in pipeline.sink.until(6) if one.partition == 2) == [{"id": 2, "a": "x"}]


def test_mongodb_patches_pass_and_a_restore_sends_the_document_before_them(gate):
    pipeline = gate("mongo")
    patches = [mongo(1, "u", updated={"n": n}) for n in (2, 3)]
    written = [mongo(1, "c", document={"_id": 1, "n": 1}), *patches, mongo(2, "u", updated={"n": 2})]
    pipeline.write(*stamped(written), mongo(1, "d"), mongo(2, "d"))
    assert by_key(pipeline.sink.until(6)[:4]) == by_key(written)
    pipeline.command(Restore, ids=["1", "2"])
    [failed] = pipeline.outcomes(Topic.RECORD_OUTCOMES, "failed")
    assert (failed["id"], "capture.mode" in failed["error"]) == ("2", True)
    assert by_key(pipeline.sink.until(9)[6:]) == by_key(written[:3])


def test_a_truncate_deletes_no_row_of_another_table(gate):
    def insert(number, schema, table):
        return record({"id": number}, envelope("c", after={"id": number}, schema=schema, table=table))

    def cut(schema, table):
        return record(None, envelope("t", schema=schema, table=table))

    pipeline = gate("tables")
    pipeline.write(insert(1, "a", "part_1"), insert(2, "a", "part_2"), insert(3, "b", "part_1"))
    moved_to_another_partition = [insert(4, "a", "part_1"), *delete(4), insert(4, "a", "part_2")]
    pipeline.write(*moved_to_another_partition, cut("a", "empty"), cut("a", "part_1"), *delete(9))
    seen = rows(pipeline.sink.until(lambda seen: (9, None) in rows(seen)))
    assert seen[-5:] == [(4, "c"), (1, "d"), (1, None), (9, "d"), (9, None)]
    pipeline.write(cut("a", "part_2"), *delete(10))
    later = rows(pipeline.sink.until(lambda seen: (10, None) in rows(seen)))[len(seen) :]
    assert later == [(n, op) for n in (2, 4, 10) for op in ("d", None)]
