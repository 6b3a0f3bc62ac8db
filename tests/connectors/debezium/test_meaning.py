import json
import random

import pytest

from holdback.schemas.codec import decode, encode
from holdback.schemas.rejections import InputError
from tests.support.debezium import (
    NEW_KEY,
    OLD_KEY,
    change,
    delete,
    envelope,
    mongo,
    plain,
    read,
    record,
    truncate,
    wrapped,
)

ROW = {"id": 7, "name": "Zoë"}
KEY = {"id": 7}


@pytest.mark.parametrize("convert", [plain, wrapped])
@pytest.mark.parametrize(
    ("value", "kind"),
    [
        (envelope("c", after=ROW), "change"),
        (envelope("r", after=ROW), "change"),
        (envelope("u", before=KEY, after=ROW), "change"),
        (envelope("d", before=ROW), "deletion"),
        (envelope("d"), "deletion"),
        ({"op": "d"}, "deletion"),
        (ROW, "change"),
        (ROW | {"__deleted": "false"}, "change"),
        (ROW | {"__deleted": "true"}, "deletion"),
        (ROW | {"__deleted": True}, "deletion"),
        ({"__deleted": "true"}, "deletion"),
        (ROW | {"__op": "u"}, "change"),
        (ROW | {"__op": "d", "__deleted": "false"}, "deletion"),
        (ROW | {"op": "d", "source": "web", "before": None}, "change"),
    ],
)
def test_a_value_is_a_change_or_a_deletion_of_the_row_that_its_key_names(convert, value, kind):
    meaning = read(record(convert(KEY), convert(value)))
    assert (meaning.kind, meaning.id, meaning.trailer, meaning.move) == (kind, "7", False, False)
    if kind == "change":
        assert json.loads(bytes(meaning.data)) == value.get("after", value)


@pytest.mark.parametrize("value", [None, b"null", b" null\n", wrapped(None), b'{"schema":null,"payload":null}'])
def test_every_spelling_of_a_tombstone_is_a_trailer(value):
    assert read(record(KEY, value)).event("r") == {"type": "deletion", "rule": "r", "id": "7", "trailer": True}


@pytest.mark.parametrize("code", [b"d", b'"d"'])
def test_a_header_can_mark_a_flattened_delete(code):
    assert read(record(KEY, ROW, headers=[("__op", code)])).kind == "deletion"


def test_the_delete_and_the_tombstone_of_a_key_change_are_moves():
    assert [read(one).move for one in delete(1, headers=[(NEW_KEY, b"2")])] == [True, True]
    assert not read(change(2, headers=[(OLD_KEY, b"1")])).move
    assert not read(change(2, headers=[(NEW_KEY, b"1")])).move


def test_a_transaction_names_the_batch_of_its_deletions():
    assert read(record(KEY, envelope("d", txId=512))).batch == "512"
    assert read(record(KEY, envelope("d", gtid="3e11:23"))).batch == "3e11:23"
    assert read(truncate()).event("r") == {"type": "truncate", "rule": "r", "table": "customers", "batch": "77"}


@pytest.mark.parametrize(
    ("source", "transaction", "batch"),
    [
        ({"commit_lsn": "00000027:00000db0:0007", "change_lsn": "0:0:5"}, None, "00000027:00000db0:0007"),
        ({"gtid": None, "file": "mysql-bin.000003", "pos": 805, "row": 2}, None, "mysql-bin.000003:805"),
        ({"file": "bin.3", "pos": 805}, {"id": "file=bin.3,pos=700", "total_order": 4}, "file=bin.3,pos=700"),
        ({"gtid": "3e11:23", "file": "bin.3", "pos": 805}, None, "3e11:23"),
        ({"txId": 512}, {"id": "512:9000"}, "512"),
        ({"lsid": "abc", "txnNumber": 0}, None, "ba7816bf8f01cfea:0"),
        ({"lsid": None, "txnNumber": None, "ord": 3}, None, None),
        ({"file": "", "pos": 0, "commit_lsn": ["x"]}, {"id": {}}, None),
    ],
)
def test_each_connector_has_its_own_name_for_a_transaction(source, transaction, batch):
    assert read(record(KEY, envelope("d", **source) | {"transaction": transaction})).batch == batch


def test_a_mongodb_update_needs_no_document_but_a_create_does():
    for updated in ({"name": "Zoë"}, None):
        meaning = read(mongo(7, "u", updated=updated))
        assert (meaning.kind, meaning.id, meaning.patch) == ("change", "7", True)
    assert not read(mongo(7, "u", document=ROW, updated={"name": "Zoë"})).patch
    with pytest.raises(InputError, match="after: is null"):
        read(mongo(7, "c"))


@pytest.mark.parametrize("convert", [plain, wrapped])
def test_heartbeats_and_logical_messages_are_not_records(convert):
    message = {"op": "m", "ts_ms": 1, "source": {}, "message": {"prefix": "p", "content": "aGk="}}
    assert read(record(convert({"serverName": "shop"}), convert({"ts_ms": 1})), flattened=True).kind == "nothing"
    assert read(record(convert({"prefix": "p"}), convert(message))).kind == "nothing"


def test_a_table_whose_only_column_is_named_like_a_heartbeats_still_has_rows():
    assert read(record({"ts_ms": 5}, {"ts_ms": 5})).kind == "change"


def test_columns_named_schema_and_payload_are_not_a_wrapper():
    row = {"schema": "public", "payload": None}
    assert read(record({"schema": "public"}, row)).kind == "change"


def test_a_row_without_its_keys_columns_needs_the_setting():
    with pytest.raises(InputError, match="set flattened = true"):
        read(record(7, {"name": "Zoë"}))
    assert read(record(7, {"name": "Zoë"}), flattened=True).kind == "change"
    assert read(record(7, envelope("d")), flattened=True).kind == "deletion"


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        (KEY, b"", "value: is not JSON: it is empty"),
        (KEY, plain(envelope("d"))[:-9], "value: is not JSON"),
        (KEY, b'{"op":"c","after":{"name":"Zo\xeb"}}', "value: is not UTF-8: see byte 29"),
        (KEY, b"[1]", "value: is neither an object nor null"),
        (KEY, envelope("x", after=ROW), 'value: op: "x" is not one of'),
        (KEY, envelope(None, after=ROW), "value: op: null is not one of"),
        (KEY, envelope("u", before=ROW), "value: after: is null"),
        (KEY, {"before": ROW, "after": None}, "value: is not a change event"),
        (KEY, {"specversion": "1.0", "id": "lsn:5", "data": {"before": ROW, "after": None}}, "value: is a CloudEvent"),
        (KEY, ROW | {"__deleted": "yes"}, "value: __deleted: must be"),
        (KEY, ROW | {"__deleted": None}, "value: __deleted: must be"),
        (KEY, b"\0\0\0\0\1abc", "value: begins with a zero byte, as Avro does, but schema_registry is not set"),
        (KEY, b'{"a":' * 100_000, "value: nests too deep"),
        (b'{"id":', envelope("d"), "key: is not JSON"),
        (b"\xff\xfe", None, "key: is not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_might_be_a_delete_is_rejected_with_its_cause(key, value, message):
    with pytest.raises(InputError) as raised:
        read(record(key, value))
    assert str(raised.value).startswith(message)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ([{"id": 7}, {"renamed": 7}, {"id": "7"}, 7, wrapped({"id": 7}), b'{ "id" : 7 }'], "7"),
        ([{"id": -(2**70)}], str(-(2**70))),
        ([{"id": "é"}, '{"id":"é"}'.encode()], "é"),
        ([{"b": "x", "a": 1}, {"a": 1, "b": "x"}], '{"a":1,"b":"x"}'),
        ([{"id": ""}], '{"id":""}'),
        ([{"id": '{"id":""}'}], r'{"id":"{\"id\":\"\"}"}'),
        ([b"Struct{id=7}"], "Struct{id=7}"),
    ],
)
def test_an_id_depends_only_on_the_keys_values(keys, expected):
    assert {read(record(key, None)).id for key in keys} == {expected}


def test_long_keys_get_distinct_ids_that_fit():
    first = read(record({"id": "é" * 5000 + "a"}, None)).id
    ids = [first, *(read(record({"id": text}, None)).id for text in ("é" * 5000 + "b", first))]
    assert len(set(ids)) == 3
    assert all(len(one.encode()) <= 512 for one in ids)
    assert read(record(wrapped({"id": "é" * 5000 + "a"}), None)).id == first


@pytest.mark.parametrize("key", [None, b"", wrapped(None)])
def test_without_a_key_each_record_stands_alone_but_a_tombstone_follows_its_delete(key):
    values = [envelope("c", after=ROW), envelope("c", after=ROW), envelope("d", before=ROW), None]
    ids = [read(record(key, value, partition=2), offset).id for offset, value in enumerate(values)]
    assert ids == ["change@2:0", "change@2:1", "deletion@2:2", "deletion@2:2"]


@pytest.mark.parametrize("column", ["x" * 300_000, json.loads("[" * 63 + "]" * 63)], ids=["large", "deep"])
def test_a_row_that_the_ledger_would_refuse_has_empty_data(column):
    assert bytes(read(change(1, columns={"column": column})).data) == b"{}"


def test_damaged_records_are_rejected_or_give_valid_events():
    chance, accepted = random.Random(7), 0
    originals = [
        change(1, columns={"a": [1.5, "é\n"]}),
        *delete(1),
        record(wrapped({"k": "é", "n": 1.0}), wrapped(ROW)),
    ]

    def damaged(text):
        if text is None or chance.random() < 0.4:
            return text
        at = chance.randrange(len(text))
        junk = chance.choice([b"", b'"', b"\\ud800", b"1e999", b"9" * 5000, b"\n", b"{", chance.randbytes(1)])
        return text[:at] + junk + text[at + chance.randrange(3) :]

    for _ in range(5000):
        one = chance.choice(originals)
        try:
            meaning = read(record(damaged(one.key), damaged(one.value)))
        except InputError:
            continue
        accepted += 1
        assert decode(encode(meaning.event("r") | {"data": meaning.data})).id == meaning.id
    assert 500 < accepted < 4500
