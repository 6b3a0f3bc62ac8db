"""From `record-outcomes` to the sink's topic."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing

import msgspec

from ...schemas.rejections import InputError
from ...schemas.topics import Topic
from ...streams.bus import GroupPartition
from ...streams.clock import wall_ms
from ...streams.kafka.cluster import MAX_BATCH_BYTES
from ...streams.messages import Message
from ..runtime.context import Context
from ..runtime.offsets import group_name
from ..runtime.sink import Batch, Sink
from .config import DebeziumConfig
from .errors import GateError
from .meaning import Interpreter
from .payload import Place, Record, unpack
from .reader import RawReader
from .topics import ensure_pair, partition_count
from .truncates import deletion_of
from .writer import EMPTY_COMMIT_S, TransactionalWriter, Write, require_kafka

_FOR_THE_SINK = frozenset(("created", "updated", "restored", "withdrawn", "trailer"))
# A payload can stand for a record of any size, so a batch of outcomes may need several transactions.
_BATCH_BYTES = 16 * 1024 * 1024
_LARGEST_MESSAGE_BYTES = 1_000_000_000


class _Outcome(msgspec.Struct, gc=False):
    type: str
    id: str | None = None
    payload: str | None = None
    trailers: list[str] = []
    change_payload: str | None = None


_read_outcome = msgspec.json.Decoder(_Outcome).decode


class Outbound(Sink):
    """Its position is committed in its own transactions, so the runtime keeps no group for it."""

    pool, topic = "targets", Topic.RECORD_OUTCOMES
    rule: str

    def __init__(self, rule: str, config: DebeziumConfig) -> None:
        self.rule, self._config, self._to, self._name = rule, config, config.to, group_name("gate-out", rule)
        self._held = ExitStack()

    def open(self, context: Context) -> int | None:
        self._bus = bus = require_kafka(context.bus)
        self.partition, self._source = context.partition_of(self.rule), self.topic.named(bus.prefix)
        self._limits = ensure_pair(bus.cluster, self._config.raw, self._to)
        self._interpreter = Interpreter(self._config)
        self._raw_readers: dict[str, RawReader] = {}
        # The broker judges a record's size after compression, and librdkafka does so before.
        largest_bytes = min(max(16 * self._limits.max_bytes, MAX_BATCH_BYTES), _LARGEST_MESSAGE_BYTES)
        sizes = {"batch.size": min(self._limits.max_bytes * 9 // 10, 1_000_000), "message.max.bytes": largest_bytes}
        self._writer = TransactionalWriter(bus, self.rule, self._name, self._source, sizes)
        self._held.callback(delattr, self, "_writer")
        return bus.committed_offset(GroupPartition(self._name, self.topic, self.partition))

    def on_position_lost(self, offset: int, first: int) -> None:
        raise GateError(
            f"partition {self.partition} of {self._source} no longer has offset {offset}, so the sink would miss "
            "records, and the gate has stopped. To go on without them, stop the workers and reset the group "
            f"{self._bus.prefix}.{self._name} to the earliest offset"
        )

    def apply(self, batch: Batch) -> float:
        writes: list[Write] = []
        end, size_bytes = batch.end, 0
        for message in batch.messages:
            if size_bytes >= _BATCH_BYTES:
                end = message.offset
                break
            for write in self._writes(message):
                writes.append(write)
                size_bytes += len(write[1].value or b"")
        self._writer.commit(writes, {self.partition: end})
        batch.acknowledge(end)
        return EMPTY_COMMIT_S

    def close(self) -> None:
        self._held.close()

    def _writes(self, message: Message) -> Iterator[Write]:
        outcome = _read_outcome(message.value)
        if outcome.type not in _FOR_THE_SINK:
            return
        for payload in (outcome.payload, *outcome.trailers):
            try:
                if payload is not None:
                    yield self._to, self._record(payload)
                elif outcome.change_payload is not None:
                    last, now_ms = self._record(outcome.change_payload), wall_ms()
                    for record in deletion_of(last, self._interpreter, now_ms):
                        yield self._to, record
                else:
                    raise InputError("invalid", "it has no payload, since the record did not come through the gate")
            except InputError as cause:
                error = InputError(cause.reason, f"{outcome.type} {outcome.id} was not written to {self._to}: {cause}")
                yield self._writer.rejection(error, message.value, self._source, message.partition, message.offset)

    def _record(self, payload: str) -> Record:
        record = unpack(payload)
        if isinstance(record, Place):
            record = self._look_up(record)
        if not 0 <= record.partition < self._limits.partitions:
            raise InputError("invalid", f"its partition, {record.partition}, does not exist there")
        # Retention goes by timestamps, so a delete that was held for long could expire before the sink had read it.
        max_age_ms = self._limits.max_age_ms
        if max_age_ms is not None and time.time() * 1000 - record.time_ms > max_age_ms / 2:
            record.time_ms = 0
        return record

    def _look_up(self, place: Place) -> Record:
        record = None
        if place.partition < partition_count(self._bus.cluster, place.topic):
            if place.topic not in self._raw_readers:
                reader = RawReader(self._bus.cluster, place.topic)
                self._raw_readers[place.topic] = self._held.enter_context(closing(reader))
            record = self._raw_readers[place.topic].look_up(place)
        if record is None:
            raise InputError(
                "too_large",
                f"it was too large to store, and partition {place.partition} of {place.topic} "
                f"no longer has it at offset {place.offset}",
            )
        return record
