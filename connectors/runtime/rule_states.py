"""Every rule's latest state, from the compacted `rule-states` topic. A worker keeps one table for all who need it."""

import threading
import time
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import msgspec

from ...schemas.rule_outcomes import State, StopKind
from ...schemas.topics import Topic
from ...streams.bus import Bus, DeliveryError, PositionLost, Reader

_CATCH_UP_S = 10
_STALE_S = 3600
"""After so long unread, a tombstone may have come and been compacted away."""


class _Stop(msgspec.Struct):
    stop_id: int
    kind: StopKind
    opened_at: datetime


class _Comparison(msgspec.Struct):
    counts: dict[str, int]

    @property
    def faults(self) -> int:
        return sum(self.counts.values()) - self.counts.get("unknown", 0)


class _Progress(msgspec.Struct):
    done: int
    total: int
    seconds_left: float | None = None


class TargetFields(msgspec.Struct):
    kind: str
    behind: int
    behind_since: datetime | None
    error: str | None
    failing_since: datetime | None
    rebuild: _Progress | None
    comparison: _Comparison | None
    compared_at: datetime | None


class SourceFields(msgspec.Struct):
    failing_since: datetime


class TemplateFields(msgspec.Struct):
    name: str
    variables: dict[str, str]


class RuleFields(msgspec.Struct):
    rule: str
    state: State
    stops: list[_Stop]
    counts: dict[str, int]
    target: TargetFields | None = None
    source: SourceFields | None = None
    release: _Progress | None = None
    template: TemplateFields | None = None


class Entry(NamedTuple):
    fields: RuleFields
    """Those by which rules are chosen and counted. Decoding all of every state would cost far more."""
    value: bytes


_read_fields = msgspec.json.Decoder(RuleFields).decode


class RuleStateTable:
    """Safe to share between threads. It reads the topic only when it is asked."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._lock = threading.Lock()
        self._reader: Reader | None = None
        self._asked_s = time.monotonic()
        self._entries: dict[str, Entry] = {}
        self.deleted: set[str] = set()
        """The rules whose tombstones it has read. Kafka keeps those only for `delete.retention.ms`."""

    def current(self, timeout_s: float = _CATCH_UP_S) -> dict[str, Entry]:
        """By rule, with all that was committed before the call. After a `DeliveryError`, the next call reads on."""
        deadline = time.monotonic() + timeout_s
        ends = {at: end for at, (_, end) in self._bus.watermark_offsets(Topic.RULE_STATES).items()}
        while time.monotonic() < deadline:
            with self._lock:
                if time.monotonic() > self._asked_s + _STALE_S:
                    self._start_over()
                self._asked_s = time.monotonic()
                reader = self._reader = self._reader or self._bus.read(Topic.RULE_STATES)
                if all(offset >= ends[at] for at, offset in reader.positions().items()):
                    return self.last_read()
                self._read(reader, 0.05)
        raise DeliveryError("the list of rules is still being read: try again shortly")

    def last_read(self) -> dict[str, Entry]:
        return dict(self._entries)

    def close(self) -> None:
        with self._lock:
            self._start_over()

    def _start_over(self) -> None:
        """The topic is compacted, so reading it from its beginning gives every state again."""
        if self._reader is not None:
            self._reader.close()
        self._reader, self._entries = None, {}

    def _read(self, reader: Reader, timeout_s: float) -> None:
        try:
            messages = reader.poll(timeout_s)
        except PositionLost:
            self._start_over()
            return
        for message in messages:
            if not message.value:
                name = (message.key or b"").decode(errors="replace")
                self._entries.pop(name, None)
                self.deleted.add(name)
            # One foreign message must not hide every rule for as long as the topic keeps it.
            with suppress(msgspec.DecodeError):
                fields = _read_fields(message.value)
                self._entries[fields.rule] = Entry(fields, message.value)
                self.deleted.discard(fields.rule)
