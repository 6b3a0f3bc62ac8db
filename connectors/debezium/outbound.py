"""From `record-outcomes` to the sink's topic."""

import threading
import time
from collections.abc import Iterator

import msgspec

from ...schemas.rejections import InputError
from ...schemas.topics import Topic, partition_for
from ...streams.bus import PositionLost
from ...streams.clock import wall_ms
from ...streams.kafka.bus import KafkaBus
from ...streams.kafka.cluster import MAX_BATCH_BYTES
from ...streams.kafka.reader import KafkaReader
from ...streams.messages import Message
from ..runtime.groups import group_name
from .config import DebeziumConfig
from .copier import Copier, Write
from .errors import GateError, patiently
from .meaning import Interpreter
from .payload import Place, Record, unpack
from .reader import RawReader
from .topics import Shape, partition_count
from .truncates import deletion_of

_FOR_THE_SINK = frozenset(("created", "updated", "restored", "withdrawn", "trailer"))
_BATCH_OUTCOMES = 5000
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


class Outbound:
    def __init__(self, bus: KafkaBus, rule: str, config: DebeziumConfig, shape: Shape) -> None:
        self._bus, self._rule, self._to, self._shape = bus, rule, config.to, shape
        self._name, self._source = group_name("gate-out", rule), Topic.RECORD_OUTCOMES.named(bus.prefix)
        self._interpreter = Interpreter(config)
        self._raw_readers: dict[str, RawReader] = {}

    def run(self, stopping: threading.Event) -> None:
        max_bytes = self._shape.max_bytes
        # The broker judges a record's size after compression, and librdkafka does so before.
        largest_bytes = min(max(16 * max_bytes, MAX_BATCH_BYTES), _LARGEST_MESSAGE_BYTES)
        sizes = {"batch.size": min(max_bytes * 9 // 10, 1_000_000), "message.max.bytes": largest_bytes}
        copier = Copier(self._bus, self._rule, self._name, sizes)
        reader = KafkaReader(self._bus.cluster, Topic.RECORD_OUTCOMES, self._name)
        try:
            reader.assign({partition_for(self._rule, self._bus.partitions): None})
            while not stopping.is_set():
                self._copy(reader, copier, stopping)
        except PositionLost as error:
            raise GateError(
                f"{error}, so the sink would miss records, and the gate has stopped. To go on without them, stop the "
                f"workers and reset the group {self._bus.prefix}.{self._name} to the earliest offset"
            ) from None
        finally:
            reader.close()
            for raw_reader in self._raw_readers.values():
                raw_reader.close()

    def _copy(self, reader: KafkaReader, copier: Copier, stopping: threading.Event) -> None:
        writes: list[Write] = []
        key, size_bytes = self._rule.encode(), 0
        for message in reader.fetch(0.2, _BATCH_OUTCOMES):
            if message.key != key:
                continue
            for write in self._writes(message, copier, stopping):
                writes.append(write)
                size_bytes += len(write[1].value or b"")
            if size_bytes >= _BATCH_BYTES:
                copier.commit(writes, reader.consumer, self._source, {message.partition: message.offset + 1})
                writes, size_bytes = [], 0
                if stopping.is_set():
                    return
        copier.commit(writes, reader.consumer, self._source, reader.positions())

    def _writes(self, message: Message, copier: Copier, stopping: threading.Event) -> Iterator[Write]:
        outcome = _read_outcome(message.value)
        if outcome.type not in _FOR_THE_SINK:
            return
        for payload in (outcome.payload, *outcome.trailers):
            try:
                if payload is not None:
                    yield self._to, self._record(payload)
                elif outcome.change_payload is not None:
                    last, now_ms = self._record(outcome.change_payload), wall_ms()
                    for record in patiently(stopping, deletion_of, last, self._interpreter, now_ms):
                        yield self._to, record
                else:
                    raise InputError("invalid", "it has no payload, since the record did not come through the gate")
            except InputError as cause:
                error = InputError(cause.reason, f"{outcome.type} {outcome.id} was not written to {self._to}: {cause}")
                yield copier.rejection(error, message.value, self._source, message.partition, message.offset)

    def _record(self, payload: str) -> Record:
        record = unpack(payload)
        if isinstance(record, Place):
            record = self._look_up(record)
        if not 0 <= record.partition < self._shape.partitions:
            raise InputError("invalid", f"its partition, {record.partition}, does not exist there")
        # Retention goes by timestamps, so a delete that was held for long could expire before the sink had read it.
        max_age_ms = self._shape.max_age_ms
        if max_age_ms is not None and time.time() * 1000 - record.time_ms > max_age_ms / 2:
            record.time_ms = 0
        return record

    def _look_up(self, place: Place) -> Record:
        record = None
        if place.partition < partition_count(self._bus.cluster, place.topic):
            if place.topic not in self._raw_readers:
                self._raw_readers[place.topic] = RawReader(self._bus.cluster, place.topic)
            record = self._raw_readers[place.topic].look_up(place)
        if record is None:
            raise InputError(
                "too_large",
                f"it was too large to store, and partition {place.partition} of {place.topic} "
                f"no longer has it at offset {place.offset}",
            )
        return record
