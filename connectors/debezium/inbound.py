"""From Debezium's topic to `records`."""

import contextlib
import threading
import time

from ...schemas.rejections import InputError
from ...schemas.times import to_ms
from ...schemas.topics import Topic
from ...streams.bus import PositionLost
from ...streams.kafka.bus import KafkaBus
from ..runtime.groups import group_name
from .config import DebeziumConfig
from .copier import Copier, Write
from .errors import GateError, patiently
from .feed import Feed, Horizon
from .meaning import Interpreter, Meaning
from .merge import Item
from .payload import Record, pack
from .reader import RawReader
from .topics import Shape, partition_count

_RECOUNT_S = 30


class Inbound:
    def __init__(self, bus: KafkaBus, rule: str, config: DebeziumConfig, shape: Shape) -> None:
        self._bus, self._rule, self._topic, self._name = bus, rule, config.raw, group_name("gate-in", rule)
        self._partitions = range(shape.partitions)
        self._interpreter = Interpreter(config)
        self._horizon = Horizon(lambda: self._edge(1), to_ms(config.max_skew) / 1000)

    def run(self, stopping: threading.Event) -> None:
        def interpret(record: Record, offset: int) -> Meaning:
            return patiently(stopping, self._interpreter.read, record, offset)

        copier = Copier(self._bus, self._rule, self._name, {})
        with contextlib.closing(RawReader(self._bus.cluster, self._topic, self._name)) as reader:
            feed = Feed(reader, self._edge(0) | reader.committed(self._partitions), interpret, self._horizon)
            copier.commit([], reader.consumer, self._topic, feed.positions())
            recount_s = time.monotonic() + _RECOUNT_S
            while not stopping.is_set():
                writes = [write for item in self._poll(feed) if (write := self._translate(item, copier))]
                copier.commit(writes, reader.consumer, self._topic, feed.positions())
                if time.monotonic() > recount_s:
                    recount_s = time.monotonic() + _RECOUNT_S
                    if (count := partition_count(self._bus.cluster, self._topic)) != len(self._partitions):
                        raise GateError(f"{self._topic} now has {count} partitions, not {len(self._partitions)}")

    def _edge(self, side: int) -> dict[int, int]:
        """Where the partitions begin (0) or end (1)."""
        return {
            at: span[side] for at, span in self._bus.cluster.watermark_offsets(self._topic, self._partitions).items()
        }

    def _poll(self, feed: Feed) -> list[Item]:
        try:
            return feed.poll()
        except PositionLost as error:
            raise GateError(
                f"{error}. The sink would miss changes, so the gate has stopped. To go on without them, stop the "
                f"workers and run `kafka-consumer-groups.sh --bootstrap-server {self._bus.brokers} --group "
                f"{self._bus.prefix}.{self._name} --topic {self._topic}:PARTITION --reset-offsets --to-earliest "
                "--execute`; then have Debezium take a new snapshot"
            ) from None

    def _translate(self, item: Item, copier: Copier) -> Write | None:
        record, meaning = item.record, item.meaning
        if isinstance(meaning, InputError):
            return copier.rejection(meaning, record.value, self._topic, record.partition, item.offset)
        if meaning.kind == "nothing":
            return None
        event = meaning.event(self._rule)
        if meaning.kind != "truncate":
            event["payload"] = pack(record, self._topic, item.offset)
        if meaning.data is not None:
            event["data"] = meaning.data
        return copier.for_rule(Topic.RECORDS, event)
