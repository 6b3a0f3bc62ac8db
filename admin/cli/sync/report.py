"""What a run did, and the exit code that sums it up."""

from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, get_args

from ....schemas.record_events import Comparison
from ....schemas.rule_outcomes import Counts, DeliveryAlertKind, OpenStop, ReleaseProgress, TargetStatus


class Status(IntEnum):
    """2 is left to a mistake in the command line or the configuration, as for every command."""

    CLEAN = 0
    FAILED = 1
    BUSY = 3
    HELD = 4
    SUSPICIOUS = 5


@dataclass
class Read:
    source: str
    listing: str | None
    """None for an incremental stream."""
    count: int
    complete: bool
    rejected: str | None = None
    marked: int = 0
    confirmed: int = 0
    cleared: int = 0


@dataclass
class Report:
    rule: str
    dry_run: bool
    busy: bool = False
    adopted: int | None = None
    read: Read | None = None
    checks: Counter[str] = field(default_factory=Counter)
    """By answer."""
    applied: Counter[str] = field(default_factory=Counter)
    """What the target took, by type of outcome."""
    counts: Counts | None = None
    stops: list[OpenStop] = field(default_factory=list)
    target: TargetStatus | None = None
    release: ReleaseProgress | None = None
    spike_stands: bool = False
    """Some record is still marked from a spike, be that this run's or an earlier one's."""
    rule_outcomes: list[dict[str, Any]] = field(default_factory=list)
    """The alerts, ended stops and repairs since the last report. Timers and commands act between runs too."""
    failures: dict[str, str] = field(default_factory=dict)
    """The target's errors for a few of the failed records, by id."""
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def comparison(self) -> Comparison | None:
        return self.target.comparison if self.target else None

    @property
    def status(self) -> Status:
        if self.busy:
            return Status.BUSY
        if self.problems or self.failures or (self.comparison and self.comparison.faults):
            return Status.FAILED
        if any(stop.kind != "clear_burst" for stop in self.stops):
            return Status.HELD
        # What an alert about delivery says has either failed the run, or has since been put right.
        alerted = any(
            outcome["type"] == "alert" and outcome["kind"] not in get_args(DeliveryAlertKind)
            for outcome in self.rule_outcomes
        )
        if alerted or self.stops or self.spike_stands or (self.read and self.read.rejected):
            return Status.SUSPICIOUS
        return Status.CLEAN
