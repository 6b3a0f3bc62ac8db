"""From `record-outcomes` to the sink's topic."""

import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from typing import Any

import msgspec

from ...schemas.rejections import InputError
from ...schemas.topics import Topic
from ...streams.bus import GroupPartition
from ...streams.clock import wall_ms
from ...streams.kafka.cluster import MAX_BATCH_BYTES
from ...streams.messages import Message
from ..runtime.context import Context
from ..runtime.offsets import group_name
from ..runtime.sink import Batch
from ..targets.target import Target, rebuild_command
from .config import DebeziumConfig
from .errors import GateError
from .lookback import Fingerprint, Past, look_back
from .meaning import Interpreter
from .missing import GateOutcome, IncompleteRow, MissingRows
from .payload import Record, RecordPointer, unpack
from .placeholders import Placeholders
from .reader import RawReader
from .stops import ManualStops
from .topics import ensure_pair, partition_count
from .truncates import deletion_of
from .writer import TransactionalWriter, Write, require_kafka

_UPSERTS = frozenset(("created", "updated", "restored"))
_FOR_THE_SINK = _UPSERTS | {"withdrawn", "trailer"}
# A payload can stand for a record of any size, so a batch of outcomes may need several transactions.
_BATCH_BYTES = 16 * 1024 * 1024
_LARGEST_MESSAGE_BYTES = 1_000_000_000


_read_outcome = msgspec.json.Decoder(GateOutcome).decode


class Outbound(Target):
    """Its position is committed in its own transactions, so the runtime keeps no group for it."""

    kind, copies_the_source = "debezium", True

    def __init__(self, rule: str, config: DebeziumConfig, *, reports: bool) -> None:
        super().__init__(rule)
        self.group, self.reports = None, reports
        self._config, self._to, self._name = config, config.to, group_name("gate-out", rule)
        self._held = ExitStack()

    def open(self, context: Context) -> int | None:
        super().open(context)
        self._spared: set[str | None] = set()
        """Rows whose withdrawal was passed over, and whose `restored` is still to come. The sink has them."""
        self._rebuild_seq = 0
        """After a lost position, and until it has been reached: the `seq` at which the rebuild begins."""
        self._bus = bus = require_kafka(context.bus)
        self.partition, self._source = context.partition_of(self.rule), self.topic.named(bus.prefix)
        self._limits = ensure_pair(bus.cluster, self._config.raw, self._to)
        self._interpreter = Interpreter(self._config)
        self._placeholders = Placeholders(self._interpreter, self._config.placeholder())
        stops, room_bytes = ManualStops(context, self.rule), self._limits.max_bytes * 9 // 10
        self._missing = MissingRows(self._interpreter, self._placeholders, stops, self._look_back, room_bytes)
        self._raw_readers: dict[str, RawReader] = {}
        # The broker judges a record's size after compression, and librdkafka does so before.
        largest_bytes = min(max(16 * self._limits.max_bytes, MAX_BATCH_BYTES), _LARGEST_MESSAGE_BYTES)
        sizes = {"batch.size": min(self._limits.max_bytes * 9 // 10, 1_000_000), "message.max.bytes": largest_bytes}
        self._writer = TransactionalWriter(bus, self.rule, self._name, self._source, sizes)
        self._held.callback(delattr, self, "_writer")
        return bus.committed_offset(GroupPartition(self._name, self.topic, self.partition))

    def on_position_lost(self, offset: int, first: int) -> None:
        rule = self.stored_rule()
        if rule is None or rule.rebuild is None:
            raise self._loss(f"offset {offset}")
        self._rebuild_seq = rule.rebuild.first_seq

    def deliver(self, batch: Batch) -> None:
        if self._rebuild_seq and (self.seq or 0) >= self._rebuild_seq:
            self.seq = None
            raise self._loss("the start of the last rebuild")
        outcomes, end = self.outcomes(batch), batch.end
        if outcomes and not self.drop_undone(outcomes):
            return
        self._missing.expect(lambda: self._unwritten(batch.messages))
        writes: list[Write] = []
        seq, size_bytes = self.seq, 0
        for message, outcome in zip(batch.messages, outcomes, strict=True):
            if size_bytes >= _BATCH_BYTES:
                end = message.offset
                break
            seq = outcome.seq
            if seq < self._rebuild_seq:
                continue  # It may be part of a row whose create was lost, and the rebuild sends that row whole.
            if outcome.type == "undone":
                self._pass_over(_read_outcome(message.value))
                continue
            for write in self._writes(message):
                writes.append(write)
                size_bytes += len(write[1].value or b"")
        # The position stays lost until the rebuild is reached, so that a restart skips the same outcomes.
        if not self._rebuild_seq or (seq is not None and seq + 1 >= self._rebuild_seq):
            self._writer.commit(writes, {self.partition: end})
            self._rebuild_seq = 0
        batch.acknowledge(end)
        self.seq = seq

    def close(self) -> None:
        self._held.close()

    def _loss(self, what: str) -> GateError:
        return GateError(
            f"partition {self.partition} of {self._source} no longer has {what}, so the sink would miss records, "
            f"and the gate has stopped. To send it every row again, run {rebuild_command(self.rule)}"
        )

    def _pass_over(self, outcome: GateOutcome) -> None:
        # The sink may have had the first of a withdrawal that was published again.
        if outcome.type == "withdrawn" and outcome.retry_of is None:
            self._spared.add(outcome.id)
            with suppress(InputError):
                if outcome.payload is not None:
                    self._missing.note_deletion(self._record(outcome.payload))

    def _writes(self, message: Message) -> Iterator[Write]:
        outcome, self._offset = _read_outcome(message.value), message.offset
        if outcome.type not in _FOR_THE_SINK:
            return
        if outcome.id in self._spared:
            if outcome.type == "trailer":
                return
            self._spared.remove(outcome.id)
            if outcome.type == "restored":
                if outcome.payload is None:
                    return  # The row is older than the gate, and the sink has it as it was.
                outcome.type = "updated"
        for number, payload in enumerate((outcome.payload, *outcome.trailers)):
            try:
                records = [self._unexpired(record) for record in self._records(outcome, payload, trailer=number > 0)]
            except InputError as cause:
                yield from self._refusal(message, outcome, cause)
                continue
            for record in records:
                yield self._to, record
            if outcome.type in _UPSERTS and self._missing.is_missing(outcome):
                yield self._receipt(outcome, ok=True, **self._missing.receipt_fields(outcome, missing=False))

    def _records(self, outcome: GateOutcome, payload: str | None, *, trailer: bool) -> list[Record]:
        if payload is not None:
            record = self._record(payload)
            if outcome.type == "withdrawn" and outcome.retry_of and not outcome.trailers and record.value is not None:
                # The ledger does not keep a tombstone that came after the withdrawal, and some sinks act on no other.
                return [*self._missing.records(outcome, record), msgspec.structs.replace(record, value=None)]
            return [record] if trailer else self._missing.records(outcome, record)
        if outcome.change_payload is not None:
            return deletion_of(self._record(outcome.change_payload), self._interpreter, wall_ms())
        raise InputError("invalid", "it has no payload, since the record did not come through the gate")

    def _refusal(self, message: Message, outcome: GateOutcome, cause: InputError) -> Iterator[Write]:
        error = InputError(cause.reason, f"{outcome.type} {outcome.id} was not written to {self._to}: {cause}")
        if outcome.retry_of is None:  # A refused record is offered again without end.
            yield self._writer.rejection(error, message.value, self._source, message.partition, message.offset)
        if outcome.type != "trailer":  # The ledger takes no receipt for one.
            missing = outcome.type in ("created", "restored") or isinstance(cause, IncompleteRow)
            fields = self._missing.receipt_fields(outcome, missing=True) if missing else {}
            yield self._receipt(outcome, ok=False, error=str(error), **fields)

    def _receipt(self, outcome: GateOutcome, **fields: Any) -> Write:
        receipt = {"type": "receipt", "rule": self.rule, "id": outcome.id, "seq": outcome.seq}
        return self._writer.for_rule(Topic.RECORDS, receipt | fields)

    def _unwritten(self, messages: list[Message]) -> Iterator[tuple[GateOutcome, Record]]:
        """Those after the one in hand, with their records unless these are too large to store."""
        for outcome in (_read_outcome(message.value) for message in messages if message.offset > self._offset):
            with suppress(InputError):
                if outcome.payload is not None and isinstance(record := unpack(outcome.payload), Record):
                    yield outcome, record

    def _record(self, payload: str) -> Record:
        record = unpack(payload)
        if isinstance(record, RecordPointer):
            record = self._look_up(record)
        if not 0 <= record.partition < self._limits.partitions:
            raise InputError("invalid", f"its partition, {record.partition}, does not exist there")
        return record

    def _unexpired(self, record: Record) -> Record:
        """Retention goes by timestamps, so a delete that was held for long could expire before the sink had read it."""
        max_age_ms = self._limits.max_age_ms
        if max_age_ms is not None and time.time() * 1000 - record.time_ms > max_age_ms / 2:
            return msgspec.structs.replace(record, time_ms=0)
        return record

    def _reader(self, topic: str) -> RawReader:
        if topic not in self._raw_readers:
            self._raw_readers[topic] = self._held.enter_context(closing(RawReader(self._bus.cluster, topic)))
        return self._raw_readers[topic]

    def _look_back(self, records: Iterable[Fingerprint]) -> dict[Fingerprint, Past]:
        present = (record for record in records if 0 <= record.partition < self._limits.partitions)
        return look_back(self._reader(self._config.raw), self._placeholders, present)

    def _look_up(self, place: RecordPointer) -> Record:
        record = None
        if place.partition < partition_count(self._bus.cluster, place.topic):
            record = self._reader(place.topic).look_up(place)
        if record is None:
            raise InputError(
                "too_large",
                f"it was too large to store, and partition {place.partition} of {place.topic} "
                f"no longer has it at offset {place.offset}",
            )
        return record
