import json
import random
from itertools import takewhile

import msgspec

from holdback.schemas.codec import decode
from holdback.schemas.fast_decoder import fast_decode, fast_decode_leading
from holdback.schemas.jsontext import NULL, as_raw
from holdback.schemas.topics import Topic
from holdback.schemas.unknown_fields import unknown_fields

EVENTS = [
    {"type": "change", "rule": "r", "id": "a", "version": 1, "data": {"é": [1]}, "payload": "p"},
    {"type": "deletion", "rule": "r", "id": "a", "version": 1, "batch": "b", "trailer": True, "move": False},
    {"type": "receipt", "rule": "r", "id": "a", "seq": 1, "ok": True, "remote_id": "x", "error": "e"},
]
DEEP = json.loads('{"a":' * 64 + "1" + "}" * 64)
ODD = [None, True, 0, -1, 1.0, 2**64, "", "1", "😀" * 128, "😀" * 129, [], {}, DEEP, {"x": "y" * 262_144}]


def odd_value(rnd):
    event = dict(rnd.choice(EVENTS))
    event[rnd.choice([*event, "novel"])] = rnd.choice(ODD)
    event.pop(rnd.choice([*event, *"abcdefgh"]), None)
    value = bytearray(json.dumps(event, ensure_ascii=False).encode())
    if rnd.random() < 0.3:
        value[rnd.randrange(len(value))] = rnd.choice(b"\n\r \xff\xc3{[")
    return bytes(value)


def damaged_value(rnd):
    value = json.dumps(rnd.choice(EVENTS) | {"data": {"text": "x" * 40}}).encode()
    at = rnd.randrange(len(value) + 1)
    return value[:at] + rnd.choice([b"\n", b"\r", b"\0", b"\xff", b"\xc3", b"[" * 5000, value]) + value[at:]


def test_a_run_is_decoded_as_its_values_are_one_by_one():
    rnd, cut_short = random.Random(2), 0
    for _ in range(2000):
        values = [json.dumps(rnd.choice(EVENTS)).encode() for _ in range(rnd.randrange(6))]
        for _ in range(rnd.randrange(3)):
            values.insert(rnd.randrange(len(values) + 1), rnd.choice([odd_value, damaged_value])(rnd))
        one_by_one = list(takewhile(bool, map(fast_decode, values)))
        assert fast_decode_leading(values) == one_by_one
        cut_short += len(one_by_one) < len(values)
    assert 500 < cut_short < 1500


def test_whatever_the_shortcut_accepts_the_models_accept_and_read_alike():
    rnd, accepted = random.Random(1), 0
    for _ in range(4000):
        if (fast := fast_decode(value := odd_value(rnd))) is None:
            continue
        accepted += 1
        assert fast.has_unknown_fields == bool(unknown_fields(fast.type, value))
        model = dict(decode(value, Topic.RECORDS)) | {"at": NULL}
        if "data" in model:
            model["data"] = as_raw(model["data"])
        assert msgspec.structs.asdict(fast) | {"type": fast.type} == model
    assert 300 < accepted < 2000
