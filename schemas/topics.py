"""Topic names, and the partition on which a key belongs."""

from enum import StrEnum
from functools import lru_cache
from typing import Final

DEFAULT_PREFIX: Final = "holdback"


class Topic(StrEnum):
    RECORDS = "records"
    COMMANDS = "commands"
    NOTICES = "notices"
    RECORD_OUTCOMES = "record-outcomes"
    RULE_OUTCOMES = "rule-outcomes"
    RULE_STATES = "rule-states"
    NOTICE_OUTCOMES = "notice-outcomes"
    REJECTED = "rejected"

    def named(self, prefix: str) -> str:
        return f"{prefix}.{self}"


class Side(StrEnum):
    """The two halves of the processor, which share no state."""

    RECORDS = "records"
    NOTICES = "notices"

    @property
    def inputs(self) -> tuple[Topic, ...]:
        """The topics that a task of this side reads. The first one moves its clock."""
        return (Topic.RECORDS, Topic.COMMANDS) if self is Side.RECORDS else (Topic.NOTICES,)


INPUTS: Final = (Topic.RECORDS, Topic.COMMANDS, Topic.NOTICES)
OWNER_FIELD: Final = {Side.RECORDS: "rule", Side.NOTICES: "tenant"}
"""The field of an event or a job that names its owner, which decides its partition."""


def _murmur2(data: bytes) -> int:
    multiplier, mask = 0x5BD1E995, 0xFFFFFFFF
    whole = len(data) & ~3
    state = 0x9747B28C ^ len(data)
    for start in range(0, whole, 4):
        word = int.from_bytes(data[start : start + 4], "little") * multiplier & mask
        state = (state * multiplier ^ (word ^ word >> 24) * multiplier) & mask
    if whole < len(data):
        state = (state ^ int.from_bytes(data[whole:], "little")) * multiplier & mask
    state = (state ^ state >> 13) * multiplier & mask
    return state ^ state >> 15


@lru_cache(maxsize=65_536)
def partition_for(key: str, partitions: int) -> int:
    """Where Kafka's Java client would put this rule or tenant."""
    return (_murmur2(key.encode()) & 0x7FFFFFFF) % partitions
