"""The keys and values of the embedded log's RocksDB. All of them are part of the stored format."""

from collections.abc import Iterable, Sequence
from threading import RLock
from typing import Final

import msgspec

from ...schemas.topics import Side, Topic
from ...tables.store import Store, Write

FORMAT: Final = 1
META_KEY: Final = b"#"

TopicPartition = tuple[Topic, int]


class Meta(msgspec.Struct):
    """A JSON object, so that every version can read `format` whatever else has changed."""

    format: int
    partitions: int
    retention_ms: int = 7 * 86_400_000


class Span(msgspec.Struct, array_like=True, frozen=True):
    """A partition's watermark offsets."""

    first: int = 0
    end: int = 0
    time_ms: int = 0
    """When the last message was appended."""


class Chunk(msgspec.Struct, array_like=True):
    """Messages that were appended together, at consecutive offsets. One row for many is what makes the log fast."""

    first: int
    time_ms: int
    messages: Sequence[tuple[bytes | None, bytes]]


pack: Final = msgspec.msgpack.Encoder().encode
unpack_span: Final = msgspec.msgpack.Decoder(Span).decode
unpack_chunk: Final = msgspec.msgpack.Decoder(Chunk).decode


def _key(kind: bytes, name: str, partition: int) -> bytes:
    return b"%b%b/%b" % (kind, name.encode(), partition.to_bytes(2))


def span_key(tp: TopicPartition) -> bytes:
    return _key(b"S", *tp)


def chunk_key(tp: TopicPartition, last_offset: int) -> bytes:
    """A chunk is filed under its last offset, so a scan from any offset meets the chunk that holds it first."""
    return _key(b"L", *tp) + last_offset.to_bytes(8)


def latest_key(tp: TopicPartition, key: bytes) -> bytes:
    """On a compacted topic, the row that points to a key's one surviving chunk."""
    return _key(b"K", *tp) + key


def group_key(tp: TopicPartition, group: str) -> bytes:
    return _key(b"G", *tp) + group.encode()


class TaskStore:
    """One task's tables: the keys under its own prefix."""

    def __init__(self, store: Store, side: Side, partition: int) -> None:
        self.lock = RLock()
        self._store = store
        self._prefix = _key(b"T", side, partition)

    def get(self, key: bytes) -> bytes | None:
        return self._store.get(self._prefix + key)

    def get_many(self, keys: list[bytes]) -> Sequence[bytes | None]:
        return self._store.get_many([self._prefix + key for key in keys])

    def scan(self, start: bytes, end: bytes, limit: int) -> list[tuple[bytes, bytes]]:
        prefix, cut = self._prefix, len(self._prefix)
        return [(key[cut:], value) for key, value in self._store.scan(prefix + start, prefix + end, limit)]

    def prefixed(self, writes: Iterable[Write]) -> list[Write]:
        prefix = self._prefix
        return [(prefix + key, value) for key, value in writes]

    def write(self, writes: Iterable[Write]) -> None:
        with self.lock:
            self._store.write(self.prefixed(writes))

    def close(self) -> None:
        """The log owns the database."""
