import random

import pytest

from holdback.connectors.debezium.payload import MAX_PAYLOAD_BYTES, Record, RecordPointer, checksum, pack, unpack
from holdback.schemas.codec import decode, encode
from holdback.schemas.limits import MAX_DATA_BYTES
from holdback.schemas.rejections import InputError

HEADERS = [("a", b"\xff\x00"), ("a", None), ("é", b"")]


@pytest.mark.parametrize("value", [None, b"", b"\x00\xff", b"row " * 1_000_000], ids=lambda value: len(value or ""))
@pytest.mark.parametrize("key", [None, b"", b"\x80"])
def test_a_record_comes_back_as_it_was(key, value):
    record = Record(3, 1_700_000_000_123, key, value, HEADERS)
    assert unpack(pack(record, "raw", 9)) == record


def test_a_record_too_large_for_an_event_leaves_its_place():
    record = Record(3, 5, b"k", random.Random(1).randbytes(600_000), [])
    assert unpack(pack(record, "raw", 9)) == RecordPointer("raw", 3, 9, checksum(record))


def test_the_largest_payload_fits_beside_the_largest_data_and_names():
    name, data = "\x01" * 512, {"a": "x" * (MAX_DATA_BYTES - 8)}
    event = {"type": "change", "rule": name, "id": name, "batch": name, "data": data}
    assert decode(encode(event | {"payload": "x" * (MAX_PAYLOAD_BYTES + 8)})).id == name


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ("k:lQECxAFrxAF2kZKhaMA=", Record(1, 2, b"k", b"v", [("h", None)])),
        ("kz:eAGbysh0hDH7CGPZxEkLMw4AACYNBfA=", Record(1, 2, b"k", b"v", [("h", None)])),
        ("kp:lKNyYXcBAgM=", RecordPointer("raw", 1, 2, 3)),
    ],
)
def test_stored_payloads_stay_readable(stored, expected):
    assert unpack(stored) == expected


@pytest.mark.parametrize("payload", ["", "hello", "k:", "k:é", "kz:AAAA", "kp:AAAA"])
def test_another_programs_payload_is_refused(payload):
    with pytest.raises(InputError, match="not a Kafka record"):
        unpack(payload)
