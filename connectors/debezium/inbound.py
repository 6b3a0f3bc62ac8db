"""From Debezium's topic to `records`."""

import contextlib
import time

from ...schemas.rejections import InputError
from ...schemas.times import to_ms
from ...schemas.topics import Topic
from ...streams.bus import PositionLost
from ..runtime.connector import Connector
from ..runtime.context import Context
from ..runtime.offsets import group_name
from .config import DebeziumConfig
from .errors import GateError
from .feed import OrderedStream, Watermark
from .meaning import Interpreter
from .merge import Item
from .payload import pack
from .reader import RawReader
from .topics import ensure_pair, partition_count
from .writer import TransactionalWriter, Write, require_kafka

_RECOUNT_S = 30
_IDLE_POLL_S = 0.02


class Inbound(Connector):
    pool = "targets"

    def __init__(self, rule: str, config: DebeziumConfig) -> None:
        self._rule, self._config, self._topic, self._name = rule, config, config.raw, group_name("gate-in", rule)
        self._held = contextlib.ExitStack()

    def open(self, context: Context) -> None:
        self._bus = bus = require_kafka(context.bus)
        self._partitions = range(ensure_pair(bus.cluster, self._topic, self._config.to).partitions)
        self._writer = TransactionalWriter(bus, self._rule, self._name, self._topic, {})
        self._held.callback(delattr, self, "_writer")
        reader = self._held.enter_context(contextlib.closing(RawReader(bus.cluster, self._topic, self._name)))
        committed = reader.committed(self._partitions)
        starts = self._edge(0) | committed
        watermark = Watermark(lambda: self._edge(1), to_ms(self._config.max_skew) / 1000)
        self._stream = OrderedStream(reader, starts, Interpreter(self._config).read, watermark)
        self._commit([])
        self._recount_s = time.monotonic() + _RECOUNT_S

    def poll(self) -> float:
        items = self._next_items()
        self._commit([write for item in items if (write := self._translate(item))])
        if time.monotonic() > self._recount_s:
            self._recount_s = time.monotonic() + _RECOUNT_S
            if (count := partition_count(self._bus.cluster, self._topic)) != len(self._partitions):
                raise GateError(f"{self._topic} now has {count} partitions, not {len(self._partitions)}")
        return 0 if items else _IDLE_POLL_S

    def close(self) -> None:
        self._held.close()

    def _commit(self, writes: list[Write]) -> None:
        self._writer.commit(writes, self._stream.positions())

    def _edge(self, side: int) -> dict[int, int]:
        """Where the partitions begin (0) or end (1)."""
        return {
            at: span[side] for at, span in self._bus.cluster.watermark_offsets(self._topic, self._partitions).items()
        }

    def _next_items(self) -> list[Item]:
        try:
            return self._stream.poll(0)
        except PositionLost as error:
            raise GateError(
                f"{error}. The sink would miss changes, so the gate has stopped. To go on without them, stop the "
                f"workers and run `kafka-consumer-groups.sh --bootstrap-server {self._bus.brokers} --group "
                f"{self._bus.prefix}.{self._name} --topic {self._topic}:PARTITION --reset-offsets --to-earliest "
                "--execute`; then have Debezium take a new snapshot"
            ) from None

    def _translate(self, item: Item) -> Write | None:
        record, meaning = item.record, item.meaning
        if isinstance(meaning, InputError):
            return self._writer.rejection(meaning, record.value, self._topic, record.partition, item.offset)
        if meaning.kind == "nothing":
            return None
        event = meaning.event(self._rule)
        if meaning.kind != "truncate":
            event["payload"] = pack(record, self._topic, item.offset)
        if meaning.data is not None:
            event["data"] = meaning.data
        return self._writer.for_rule(Topic.RECORDS, event)
