"""The durable log: appends and table writes commit together, in one synced write batch."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from ...schemas.limits import MAX_AHEAD_MS
from ...schemas.topics import Topic
from ...tables.errors import StateError
from ...tables.header import decode_versioned
from ...tables.keys import range_end
from ...tables.rocks import RocksStore
from ...tables.store import Write
from ..bus import DeliveryError, PositionLost
from ..clock import wall_ms
from ..messages import Message
from ..runtime import DEFAULT_PARTITIONS
from . import layout
from .layout import Chunk, Meta, Span, TopicPartition

POLL_BYTES = 4 * 1024 * 1024
_FOLDER = "embedded"
_CHUNK_MESSAGES = 500
_CHUNK_BYTES = 256 * 1024
_SCAN_CHUNKS = 200
_MAX_GROUPS = 10_000

Appends = Mapping[TopicPartition, Sequence[tuple[bytes | None, bytes]]]


def holds_log(data: Path) -> bool:
    return (data / _FOLDER).is_dir()


class Log:
    """Safe to share between threads. A message is visible only once it is durable."""

    def __init__(self, data: Path, *, partitions: int | None = None, retention_ms: int | None = None) -> None:
        """`partitions` and `retention_ms` default to what the folder has stored."""
        if (data / "kafka").is_dir():
            raise StateError(f"{data} belongs to a worker on Kafka: add --brokers, or name another folder with --data")
        self.store = RocksStore(data / _FOLDER, sync=True)
        try:
            meta = self._load_meta(data, partitions, retention_ms)
            self.partitions, self.retention_ms = meta.partitions, meta.retention_ms
            tps = [(topic, partition) for topic in Topic for partition in range(self.partitions)]
            stored = self.store.get_many([layout.span_key(tp) for tp in tps])
        except BaseException:
            self.store.close()
            raise
        self.spans = {tp: layout.unpack_span(row) if row else Span() for tp, row in zip(tps, stored, strict=True)}
        self.clock_ms = max(span.time_ms for span in self.spans.values())
        """The last append time. One clock for all topics keeps a command behind the events that preceded it."""
        self.failure: StateError | None = None
        """Why a write failed. The spans in memory may then be wrong, so no other write is tried."""
        self._closed = False
        self._watchers: dict[TopicPartition, set[threading.Event]] = {tp: set() for tp in tps}

    def commit(self, appends: Appends, writes: Sequence[Write] = ()) -> None:
        with self.store.lock:
            self._check_open()
            time_ms = self._next_time_ms()
            rows = list(writes)
            spans = {}
            for tp, messages in appends.items():
                span = self.spans[tp]
                pack = self._compacted_rows if tp[0] is Topic.RULE_STATES else _rows
                rows.extend(pack(tp, Chunk(span.end, time_ms, messages)))
                spans[tp] = Span(span.first, span.end + len(messages), time_ms)
            self._write(rows, spans)
            if spans:
                self.clock_ms = time_ms
        for tp in spans:
            for watcher in tuple(self._watchers[tp]):
                watcher.set()

    def read(self, tp: TopicPartition, offset: int, limit: int, max_bytes: int) -> list[Message]:
        """Up to `limit` messages from `offset` on. It stops at the first chunk that takes it past `max_bytes`."""
        topic, partition = tp
        found: list[Message] = []
        span, start = self.spans[tp], offset
        # One chunk at a time to begin with: a scan of many large ones would be read only to be thrown away.
        chunks = 1
        while span.first <= offset < span.end and len(found) < limit and max_bytes > 0:
            rows = self._scan(tp, offset, span.end, chunks)
            for _, row in rows:
                chunk = layout.unpack_chunk(row)
                offset = max(offset, chunk.first)
                wanted = chunk.messages[offset - chunk.first :][: limit - len(found)]
                found += [
                    tuple.__new__(Message, (topic, partition, at, chunk.time_ms, key, value))  # Twice as fast.
                    for at, (key, value) in enumerate(wanted, offset)
                ]
                offset += len(wanted)
                max_bytes -= len(row)
                if len(found) == limit or max_bytes <= 0:
                    break
            if not rows:
                break
            chunks = max(1, min(_SCAN_CHUNKS, (limit - len(found)) // len(chunk.messages)))
        # Checked after reading, since retention may have run meanwhile.
        with self.store.lock:
            self._check_open()
            span = self.spans[tp]
        if not span.first <= start <= span.end:
            raise PositionLost(
                f"partition {partition} of {topic} holds offsets {span.first} to {span.end}, "
                f"and a reader asked for {start}: retention has removed it, or the data folder was replaced"
            )
        return found

    def expire(self, tp: TopicPartition, before_ms: int, before_offset: int) -> bool:
        """Remove a slice of the messages that are older than both bounds. True if there may be more."""
        with self.store.lock:
            span = self.spans[tp]
            first, expired = span.first, []
            dated_from = dated_ms = 0
            for key, row in self._scan(tp, first, min(span.end, before_offset), _SCAN_CHUNKS):
                chunk = layout.unpack_chunk(row)
                if chunk.time_ms > span.time_ms and chunk.first >= dated_from:
                    dated_from, dated_ms = self._next_dated_rightly(tp, chunk.first)
                if (dated_ms if chunk.first < dated_from else chunk.time_ms) >= before_ms:
                    break
                first = chunk.first + len(chunk.messages)
                expired.append((key, None))
            if expired:
                self._write([*expired], {tp: Span(first, span.end, span.time_ms)})
            return bool(expired)

    def _next_time_ms(self) -> int:
        """Time in the log goes back only when the machine's clock had been badly wrong."""
        now_ms = wall_ms()
        if self.clock_ms <= now_ms + MAX_AHEAD_MS:
            return max(now_ms, self.clock_ms)
        return max([now_ms, *(span.time_ms for span in self.spans.values() if span.time_ms <= now_ms + MAX_AHEAD_MS)])

    def _next_dated_rightly(self, tp: TopicPartition, offset: int) -> tuple[int, int]:
        """The offset and time of the next chunk that is not dated in the future. Those before it are as old as it."""
        span = self.spans[tp]
        while True:
            for _, row in self._scan(tp, offset, span.end, _SCAN_CHUNKS):
                chunk = layout.unpack_chunk(row)
                if chunk.time_ms <= span.time_ms:
                    return chunk.first, chunk.time_ms
                offset = chunk.first + len(chunk.messages)

    def group_position(self, tp: TopicPartition, group: str) -> int | None:
        with self.store.lock:
            self._check_open()
            row = self.store.get(layout.group_key(tp, group))
        return None if row is None else int.from_bytes(row)

    def slowest_group(self, tp: TopicPartition) -> int:
        """The first offset that some group has yet to read."""
        start = layout.group_key(tp, "")
        with self.store.lock:
            rows = self.store.scan(start, range_end(start), _MAX_GROUPS)
        return min((int.from_bytes(row) for _, row in rows), default=self.spans[tp].end)

    @contextmanager
    def watch(self, tps: Sequence[TopicPartition], appended: threading.Event) -> Iterator[None]:
        """Have `appended` set by each append to one of these partitions, and by `close`."""
        for tp in tps:
            self._watchers[tp].add(appended)
        try:
            yield
        finally:
            for tp in tps:
                self._watchers[tp].discard(appended)

    def close(self) -> None:
        with self.store.lock:
            if self._closed:
                return
            self._closed = True
            try:
                self.store.close()
            except Exception:
                # RocksDB repeats a failed write's error as it closes, which would hide the one that names the remedy.
                if self.failure is None:
                    raise
        for watchers in self._watchers.values():
            for watcher in tuple(watchers):
                watcher.set()

    def _load_meta(self, data: Path, partitions: int | None, retention_ms: int | None) -> Meta:
        row, name = self.store.get(layout.META_KEY), f"the log in {data}"
        meta = Meta(layout.FORMAT, partitions or DEFAULT_PARTITIONS)
        if row is not None:
            meta = decode_versioned(row, Meta, layout.FORMAT, whole=name, part=name)
        if partitions not in (None, meta.partitions):
            raise StateError(
                f"{name} was created with {meta.partitions} partitions, not {partitions}, and the number "
                "cannot change in place: leave out --partitions, or move to a new folder with `holdback backup` and "
                "`holdback load`"
            )
        meta.retention_ms = retention_ms or meta.retention_ms
        if (updated := msgspec.json.encode(meta)) != row:
            self.store.write([(layout.META_KEY, updated)])
        return meta

    def _check_open(self) -> None:
        if self._closed:
            raise DeliveryError("the embedded log has been closed")

    def _scan(self, tp: TopicPartition, start: int, end: int, limit: int) -> list[tuple[bytes, bytes]]:
        """The chunks whose last offset lies between these."""
        if start >= end:
            return []
        with self.store.lock:
            self._check_open()
            return self.store.scan(layout.chunk_key(tp, start), layout.chunk_key(tp, end), limit)

    def _write(self, rows: list[Write], spans: Mapping[TopicPartition, Span]) -> None:
        if self.failure is not None:
            raise self.failure
        rows += [(layout.span_key(tp), layout.pack(span)) for tp, span in spans.items()]
        try:
            self.store.write(rows)
        except StateError as error:
            self.failure = error
            raise
        self.spans.update(spans)

    def _compacted_rows(self, tp: TopicPartition, appended: Chunk) -> Iterator[Write]:
        """A chunk for each key's last message, which replaces the one before it."""
        latest = {key: (offset, value) for offset, (key, value) in enumerate(appended.messages, appended.first)}
        for key, (offset, value) in latest.items():
            pointer, row_key = layout.latest_key(tp, key or b""), layout.chunk_key(tp, offset)
            if replaced := self.store.get(pointer):
                yield replaced, None
            yield pointer, row_key
            yield row_key, layout.pack(Chunk(offset, appended.time_ms, [(key, value)]))


def _rows(tp: TopicPartition, appended: Chunk) -> Iterator[Write]:
    """Cut an append into chunks small enough that a reader of one message does not load many."""
    messages, start, size = appended.messages, 0, 0
    for end, (_, value) in enumerate(messages, 1):
        size += len(value)
        if end == len(messages) or end - start == _CHUNK_MESSAGES or size >= _CHUNK_BYTES:
            chunk = Chunk(appended.first + start, appended.time_ms, messages[start:end])
            yield layout.chunk_key(tp, appended.first + end - 1), layout.pack(chunk)
            start, size = end, 0
