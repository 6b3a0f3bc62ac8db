import pytest

from holdback.client.outbox.table import OutboxError
from holdback.client.outbox.writer import Outbox
from holdback.connectors.outbox.rows import BATCH_BYTES, BATCH_ROWS
from holdback.schemas.jsontext import loads
from holdback.schemas.times import parse_time
from holdback.schemas.topics import Topic
from holdback.streams.bus import DeliveryError
from tests.support.local import eventually
from tests.support.outbox import Log, change, notification, only_postgres, only_sqlite


def test_rows_are_published_in_order_under_their_keys_and_then_deleted(db):
    db.add(notification("a"), *map(change, range(BATCH_ROWS + 5)), {"type": "redact", "tenant": "t", "request_id": 1})
    log = db.published()
    assert [event["id"] for event in log.events if "rule" in event] == list(range(BATCH_ROWS + 5))
    assert {message[:2] for message in log.messages} == {
        (Topic.NOTICES, b"acme"),
        (Topic.NOTICES, b"t"),
        (Topic.RECORDS, b"users"),
    }
    assert db.left() == []


def test_rows_that_the_log_did_not_acknowledge_are_published_again(db):
    def lose_the_answer():
        raise DeliveryError("no answer")

    db.add(change(1), change(2))
    with pytest.raises(DeliveryError):
        db.relay(Log(lose_the_answer))
    assert db.published().ids == [1, 2]


@only_postgres
def test_a_row_whose_transaction_commits_late_is_not_missed(db):
    with db.engine.connect() as slow, db.engine.connect() as slower:
        Outbox().add(slower, change(1))
        Outbox().add(slow, change(2))
        db.add(change(3))
        # One commits while the relay is between reading and deleting, and the other long after.
        db.relay(log := Log(slow.commit))
        assert (log.ids, db.published().ids) == ([3], [2])
        slower.commit()
    assert db.published().ids == [1]


def test_while_one_relay_publishes_a_second_stands_by_and_producers_go_on(db):
    second = Log()

    def meanwhile():
        db.add(change(2))
        assert db.relay(second) == 0

    db.add(change(1))
    db.relay(first := Log(meanwhile))
    assert (first.ids, second.ids) == ([1], [])
    db.relay(second)
    assert second.ids == [2]


def test_three_running_relays_publish_each_row_once_and_in_order(db, client):
    with db.relays(client, 3):
        for first in range(0, 200, 5):
            db.add(*map(change, range(first, first + 5)))
        eventually(lambda: not db.left())
    assert [loads(value)["id"] for value in client.values(Topic.RECORDS, key="users", follow=False)] == list(range(200))


@only_postgres
def test_a_relay_that_loses_its_connection_frees_its_turn_and_its_rows(db):
    second = Log()

    def cut_off():
        db.execute(
            "SELECT pg_terminate_backend(pid, 30000) FROM pg_locks WHERE locktype = 'advisory'"
            " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
        )
        db.relay(second)

    db.add(change(1))
    with pytest.raises(OutboxError, match="database cannot be used"):
        db.relay(Log(cut_off))
    assert (second.ids, db.left()) == ([1], [])


def test_a_bad_row_is_set_aside_with_its_reason_and_blocks_nothing(db, caplog):
    bad = {
        "{oops": "invalid: the event is not JSON",
        "": "invalid: the event is not JSON: it is empty",
        "[1]": "invalid: the event must be a JSON object",
        '{"type":"notification","data":' + "[" * 100_000: "too_large: the event nests deeper",
        "x" * 1_000_000: "too_large: the event is larger than",
        '{"type":"cancellation","request_id":"a"}': "invalid: tenant: is required",
        '{"type":"tick"}': "forbidden: type: tick",
        '{"type":"release","rule":"r","actor":"a","stop_id":1,"count":1}': "forbidden: type: release is a command",
        '{"type":"stop","rule":"r","actor":"a","\\u0000":1}': "invalid: ",
        '{"type":"cancellation","tenant":"t","request_id":1,"occurred_at":"8000-01-01T00:00:00Z"}': "invalid: occ",
    }
    for number, text in enumerate(bad):
        db.insert(text)
        db.insert(change(number))
    assert db.published().ids == list(range(len(bad)))
    assert [error[: len(start)] for (_, error), start in zip(db.left(), bad.values(), strict=True)] == [*bad.values()]
    assert caplog.text.count("was set aside") == len(bad)


def test_a_corrected_row_is_published_once_its_error_is_cleared(db):
    db.insert('{"type":"change","id":1}')
    assert db.published().ids == []
    db.execute("UPDATE holdback_outbox SET event = :event, error = NULL", event='{"type":"change","rule":"r","id":1}')
    assert db.published().ids == [1]


@only_sqlite
def test_sqlite_may_hold_blobs_and_text_that_is_not_utf8(db):
    db.execute("INSERT INTO holdback_outbox (event) VALUES (CAST(x'7b22ff223a317d' AS TEXT))")
    db.insert(b'{"type":"change","rule":"r","id":1}')
    assert db.published().ids == [1]
    assert db.left() == [(1, "invalid: the event is not UTF-8: see byte 2")]


def test_stamping_a_row_alters_no_number_and_no_text(db):
    data = '{"big":123456789012345678901234567890,"a":0.10000000000000000001,"b":1e5,"c":-0,"d":"é\\u0000"}'
    fields = '"tenant":"t","request_id":1,"definition":"d","recipients":[],"title":"x","occurred_at":null'
    db.insert(f'\ufeff{{"type":"notification",\r\n{fields},"data":{data}}}')
    db.insert(f'{{"type":"change","rule":"r","id":1,"data":{data}}}')
    assert [data.encode() in value for _, _, value in db.published().messages] == [True, True]


def test_a_row_with_no_occurred_at_gets_its_own_time_however_late_it_is_published(db):
    db.insert({"type": "cancellation", "tenant": "t", "supersede_key": "k"})
    db.insert(notification("a", supersede_key="k"))
    db.insert(notification("b"))
    ((created_at,),) = db.execute("SELECT created_at FROM holdback_outbox WHERE id = 1")
    db.execute("UPDATE holdback_outbox SET created_at = '2020-01-01 05:30:00.250+05:30' WHERE id = 2")
    db.execute("UPDATE holdback_outbox SET created_at = 'infinity' WHERE id = 3")
    times = [parse_time(event["occurred_at"]) for event in db.published().events]
    assert times == [parse_time(created_at), parse_time("2020-01-01T00:00:00.250Z")]
    assert db.left() == [(3, "invalid: occurred_at: is missing, and the row's created_at is not a time")]


def test_a_batch_of_large_rows_is_bounded_in_bytes(db):
    db.add(*(change(number, data={"text": "x" * 250_000}) for number in range(20)))
    assert db.relay(Log()) == BATCH_BYTES // 250_000 + 1
    assert db.published().ids == [17, 18, 19]
