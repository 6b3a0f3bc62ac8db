"""What a run did, and the exit code that sums it up."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Final, get_args

from ....connectors.alerts.listing_wording import word_warning
from ....schemas.record_events import Comparison
from ....schemas.rule_outcomes import DeliveryAlertKind, ListingAlertKind
from ....schemas.rule_states import Counts, ListingWarning, OpenStop, ReleaseProgress, TargetStatus

STANDING_ALERTS: Final = (*get_args(DeliveryAlertKind), *get_args(ListingAlertKind), "clock_ahead", "erase_refused")
"""The report says how the cause of such an alert stands now, since it may have been put right."""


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
    is_stored: Callable[[str], bool]
    """Whether the target stores a field."""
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
    clock_is_ahead: bool = False
    spike_stands: bool = False
    """Some record is still marked from a spike, be that this run's or an earlier one's."""
    spike_passes: bool = False
    listing_warnings: list[ListingWarning] = field(default_factory=list)
    rule_outcomes: list[dict[str, Any]] = field(default_factory=list)
    """The alerts, ended stops and repairs since the last report. Timers and commands act between runs too."""
    failures: dict[str, str] = field(default_factory=dict)
    """The target's errors for a few of the failed records, by id."""
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def note(self, listing_warnings: list[ListingWarning]) -> None:
        self.listing_warnings = listing_warnings
        self.warnings += (word_warning(self.rule, each)[1] for each in listing_warnings)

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
        alerted = any(
            outcome["type"] == "alert" and outcome["kind"] not in STANDING_ALERTS for outcome in self.rule_outcomes
        )
        doubted = any(map(self._is_grave, self.listing_warnings))
        if alerted or doubted or self.stops or self.spike_stands or (self.read and self.read.rejected):
            return Status.SUSPICIOUS
        return Status.CLEAN

    def _is_grave(self, warning: ListingWarning) -> bool:
        if warning.kind == "fields_missing" and warning.count == len(warning.sample):
            return any(map(self.is_stored, warning.sample))
        return warning.kind in get_args(ListingAlertKind)
