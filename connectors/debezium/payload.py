"""A Kafka record, and the text in which it travels through Holdback as a `payload`.

Payloads are stored in the ledger, so every later version must read all three prefixes.
"""

import zlib
from base64 import b64decode, b64encode
from typing import Final

import msgspec

from ...schemas.limits import MAX_DATA_BYTES, MAX_EVENT_BYTES
from ...schemas.rejections import InputError

Headers = list[tuple[str, bytes | None]]

_PLAIN, _DEFLATED, _PLACE = "k:", "kz:", "kp:"
_DEFLATE_FROM_BYTES = 1024
# The rest of an event is its data, and a few names that escaping can make six times longer.
MAX_PAYLOAD_BYTES: Final = MAX_EVENT_BYTES - MAX_DATA_BYTES - 16 * 1024


class Record(msgspec.Struct, array_like=True, gc=False):
    partition: int
    time_ms: int
    """0 lets the producer take the present time."""
    key: bytes | None
    value: bytes | None
    headers: Headers


class RecordPointer(msgspec.Struct, array_like=True):
    """Stands in for a record that is too large for an event, and stays on the raw topic until it is needed."""

    topic: str
    partition: int
    offset: int
    checksum: int
    """Detects a different record at the same offset, after the topic was deleted and created again."""


_encode = msgspec.msgpack.Encoder().encode
_decode_record = msgspec.msgpack.Decoder(Record).decode


def checksum(record: Record) -> int:
    return zlib.crc32(_encode(record))


def pack(record: Record, topic: str, offset: int) -> str:
    form, body = _PLAIN, _encode(record)
    if len(body) >= _DEFLATE_FROM_BYTES:
        form, body = _DEFLATED, zlib.compress(body, 1)
    if len(body) * 4 // 3 > MAX_PAYLOAD_BYTES:
        form, body = _PLACE, _encode(RecordPointer(topic, record.partition, offset, checksum(record)))
    return form + b64encode(body).decode()


def unpack(payload: str) -> Record | RecordPointer:
    try:
        if payload.startswith(_PLAIN):
            return _decode_record(b64decode(payload[len(_PLAIN) :]))
        if payload.startswith(_DEFLATED):
            return _decode_record(zlib.decompress(b64decode(payload[len(_DEFLATED) :])))
        if payload.startswith(_PLACE):
            return msgspec.msgpack.decode(b64decode(payload[len(_PLACE) :]), type=RecordPointer)
    except (ValueError, zlib.error, msgspec.DecodeError):
        pass
    raise InputError("invalid", "its payload is not a Kafka record")
