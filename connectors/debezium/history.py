"""What a Debezium topic already holds, as timed record events, for trying out a limit. Nothing is written."""

import contextlib
import time
from collections.abc import Iterator, Mapping
from typing import Any

from ...schemas.rejections import InputError
from ...schemas.times import format_time
from ...schemas.topics import DEFAULT_PREFIX
from ...streams.bus import DeliveryError
from ...streams.kafka.cluster import Cluster
from .config import Format
from .errors import GateError
from .feed import OrderedStream
from .meaning import Interpreter
from .reader import RawReader
from .topics import partition_count

_STALL_S = 60


def history(
    brokers: str, topic: str, rule: str, *, settings: Format | None = None, options: Mapping[str, Any] | None = None
) -> Iterator[dict[str, Any] | InputError]:
    """The events that the gate would have sent, up to where the topic ends now, without their data and payloads.

    Each has `at`, its record's timestamp, which never runs backwards. A record that the gate would reject gives an
    `InputError` that names its position. Raises `GateError`, `DeliveryError` or `PositionLost` if it cannot read on.
    """
    interpreter = Interpreter(settings or Format())
    with contextlib.closing(Cluster(brokers, DEFAULT_PREFIX, options or {})) as cluster:
        cluster.contact()
        if not (count := partition_count(cluster, topic)):
            raise GateError(f"Kafka at {brokers} has no topic {topic}")
        spans = cluster.watermark_offsets(topic, range(count))
        starts, ends = ({partition: span[side] for partition, span in spans.items()} for side in (0, 1))
        with contextlib.closing(RawReader(cluster, topic)) as reader:
            feed = OrderedStream(reader, starts, interpreter.read, lambda: (dict.fromkeys(ends, 2**63), ends))
            clock_ms, heard_s = 1, time.monotonic()
            while any(position < ends[partition] for partition, position in feed.positions().items()):
                if time.monotonic() - heard_s > _STALL_S:
                    raise DeliveryError(f"Kafka at {brokers} has sent nothing from {topic} for {_STALL_S} s")
                for item in (items := feed.poll()):
                    meaning, partition = item.meaning, item.record.partition
                    if item.offset >= ends[partition]:
                        continue
                    if isinstance(meaning, InputError):
                        yield InputError(meaning.reason, f"partition {partition}, offset {item.offset}: {meaning}")
                    elif meaning.kind != "nothing":
                        clock_ms = max(clock_ms, item.record.time_ms)
                        yield meaning.event(rule) | {"at": format_time(clock_ms)}
                if items:
                    heard_s = time.monotonic()
