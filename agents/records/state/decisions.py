"""Stops, what people decided, and the command in hand."""

from typing import Any

from ....schemas.rule_outcomes import StopReason
from ....tables.table import Stored
from .limits import DeletionRange
from .records import Via


class Approval(Stored):
    """A person's word for a hold's deletions up to the number `through`, or with a `stop_id` of 0 for others."""

    stop_id: int
    decision: int = 0
    actor: str | None = None
    through: int = 0
    via: Via = "hold"
    note: str | None = None


class Expectation(Stored):
    count: int
    left: int
    until: int
    """In milliseconds. It is a date that a person chose, so a reset of the clock leaves it alone."""
    approval: Approval


class Releasing(Stored):
    """A release by `where`, which `withdraw_rate` or a manual stop can draw out."""

    where: dict[str, Any]
    approval: Approval
    left: int = 0
    after: int = 0


class HoldRecord(Stored):
    stop_id: int
    opened_ms: int
    finding: dict[str, Any]
    untold: int = 0
    """Deletions that had left a hold before it had this record. Only a hold opened by an older release has any."""
    counts: dict[str, int] = {}
    """The deletions that have left it, by `holds.Fate`. A blanking that went counts as `blanked`."""
    unapproved: int = 0
    """Of those withdrawn or blanked: they came after the finding, and passed within the fresh limit."""
    carried_over: int = 0
    """Into the next hold."""
    restorable: int = 0
    restored: int = 0
    ended_ms: int = 0
    reason: StopReason | None = None
    actor: str | None = None
    note: str | None = None


class Decision(Stored):
    """A command that settled some or all of a hold."""

    action: str
    actor: str
    note: str | None
    at_ms: int
    counts: dict[str, int] = {}


class Running(Stored):
    """The command whose jobs are being done, and the counts of its `Effect` so far."""

    answer_seq: int
    command_id: str | None
    action: str
    actor: str
    note: str | None
    stop_count: int
    counts: dict[str, int] = {}


class Forecast(Stored):
    """The counts of a command's `Effect`, were it applied now, and how far the counting has got."""

    counts: dict[str, int] = {}
    trips: bool = False
    """A new hold would open, so nothing would go."""
    step: int = 0
    after: int = 0
    after_id: str = ""
    creates: int = 0
    due_marks: int = 0
    due_spiked: int = 0


class OpenStop(Stored):
    stop_id: int
    opened_ms: int
    actor: str | None = None
    note: str | None = None
    finding: dict[str, Any] | None = None
    counted: DeletionRange | None = None
    """The deletions that the finding counted."""
    releasing: Releasing | None = None
