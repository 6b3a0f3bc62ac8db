"""What goes into a task, and what comes out of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ..agents.context import Published
from ..schemas.jsontext import dumps
from ..schemas.topics import Topic
from ..tables.store import Write


class Message(NamedTuple):
    topic: Topic
    partition: int
    offset: int
    time_ms: int
    """When the log appended it."""
    key: bytes | None
    value: bytes
    """Empty for a tombstone."""

    def text(self) -> bytes:
        """The value, with a tombstone of `rule-states` as the JSON of a `RuleDeleted`."""
        if self.value or self.topic is not Topic.RULE_STATES:
            return self.value
        return dumps({"type": "rule.deleted", "rule": (self.key or b"").decode(errors="replace")})


@dataclass(frozen=True)
class Batch:
    """One commit: all of it happens, or none."""

    outputs: list[Published]
    """For the task's own partition of each topic."""
    forwards: list[tuple[int, Message]]
    """Input that landed on the wrong partition, with the one it belongs on. Its key has been corrected."""
    writes: list[Write]
    """Changed rows. The last is the header, which holds the clock and the positions."""
    positions: dict[Topic, int]
    unknown_fields: Mapping[tuple[str, str, str], int] = field(default_factory=dict)
    """How many of its events had each unknown field, by producer, type and name."""
