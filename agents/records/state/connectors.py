"""What a rule's source and target have reported."""

from typing import Any

from ....tables.table import Stored


class Failure(Stored):
    """A connector's run of failures."""

    error: str
    since_ms: int
    alerted: bool = False


class TargetReport(Stored):
    """What the rule's target has reported."""

    kind: str
    compared_ms: int
    """When the last comparison ended, or else when the target first reported."""
    seq: int = 0
    behind_since_ms: int | None = None
    failure: Failure | None = None
    comparison: dict[str, Any] | None = None
    verified: int = 0
    """The number of the last `verify` that it has finished."""
    faults: int = 0
    """Of the last comparison that finished."""


class OpenRebuild(Stored):
    number: int
    first_seq: int
    adopt: bool
    last_seq: int = 0


class Retries(Stored):
    """From a refusal until the target has everything."""

    rounds: int = 0
    after_seq: int | None = None
    """The rule's `record_seq` when refused records were first offered again."""
    offered: int = 0
    alerted: bool = False
