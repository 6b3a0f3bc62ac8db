import json
import random

import msgspec

from holdback.schemas.codec import decode
from holdback.schemas.fast_decoder import fast_decode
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


def test_whatever_the_shortcut_accepts_the_models_accept_and_read_alike():
    rnd, accepted = random.Random(1), 0
    for _ in range(4000):
        event = dict(rnd.choice(EVENTS))
        event[rnd.choice([*event, "novel"])] = rnd.choice(ODD)
        event.pop(rnd.choice([*event, *"abcdefgh"]), None)
        value = bytearray(json.dumps(event, ensure_ascii=False).encode())
        if rnd.random() < 0.3:
            value[rnd.randrange(len(value))] = rnd.choice(b"\n\r \xff\xc3{[")
        if (fast := fast_decode(bytes(value))) is None:
            continue
        accepted += 1
        assert fast.has_unknown_fields == bool(unknown_fields(fast.type, bytes(value)))
        model = dict(decode(bytes(value), Topic.RECORDS)) | {"at": NULL}
        if "data" in model:
            model["data"] = as_raw(model["data"])
        assert msgspec.structs.asdict(fast) | {"type": fast.type} == model
    assert 300 < accepted < 2000
