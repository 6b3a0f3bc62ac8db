"""The one row that each rule has."""

from typing import Any

import msgspec

from ....schemas.rule_outcomes import State, StopKind
from ....schemas.rule_states import ListingWarningKind
from ....tables.table import Stored
from ....tables.timers import TimerKey
from ..policy import Policy
from .connectors import Failure, OpenRebuild, Retries, TargetReport
from .decisions import Approval, Expectation, OpenStop, Running
from .limits import Buckets, Burst, Day, DeletionRange, Size, Tally
from .listings import Listing, MissingField, OpenRepair, Sampled
from .records import Row, Status


class MadeFrom(Stored):
    template: str
    variables: dict[str, str]


class Former(Stored):
    """The last rule of this name to be deleted. The outcomes up to its `seq`s are not the present rule's."""

    record_seq: int
    rule_seq: int
    deleted_ms: int
    template: MadeFrom | None


class Rule(msgspec.Struct, omit_defaults=True):
    """A rule's settings, counts and cursors: a JSON object of the fields that are not at their defaults."""

    name: str
    policy: Policy = msgspec.field(default_factory=Policy)
    configured: dict[str, Any] = {}
    """The settings last taken from the configuration file."""
    record_seq: int = 0
    rule_seq: int = 0
    state_seq: int = 0
    state_ms: int = 0
    timers: dict[str, TimerKey] = {}

    rows: int = 0
    known: int = 0
    sample_bits: int | None = None
    """One record in 2 to this power is in `sample`. None while that table is incomplete."""
    failed: int = 0
    marked: int = 0

    deletions: int = 0
    waiting_after: int = 0
    """No deletion up to this number is still waiting."""
    waiting: int = 0
    absences: int = 0
    spiked: int = 0
    held_through: int = 0
    """Deletions become held oldest first, so the held ones are those up to one number."""
    held: int = 0
    recent: Buckets = []
    release: DeletionRange | None = None
    blankings: int = 0
    """Of `waiting`. They count in `fields`, each field against a limit of its own."""
    fields: dict[str, Tally] = {}

    steady: tuple[int, int] | None = None
    """Since when the rule has grown by no more than a tenth, and from what size."""
    sizes: list[Size] = []
    doubles_at: int = 0
    bursts: list[Burst] = []
    peaks: list[tuple[int, int]] = []
    """Day and size, since the last release."""
    today: Day = msgspec.field(default_factory=lambda: Day(0))

    withdrawals: int = 0
    purged_through: int = 0
    withdrawn: int = 0

    expectation: Expectation | None = None
    blocked: int = 0

    running: Running | None = None
    refused_only: bool = False
    """It was deleted, or every command that named it was refused, so it does not exist. This row keeps its `seq`s."""
    former: Former | None = None
    template: MadeFrom | None = None
    last_hold: int = 0
    approval: Approval | None = None
    """The last release or discard of a whole hold, until the breaker trips again."""
    grouped_through: int = 0
    """The held deletions up to this number are counted in `held_groups`."""

    stop_count: int = 0
    stops: dict[StopKind, OpenStop] = {}
    deferrals: int = 0
    flushed_through: int = 0
    deferred: int = 0

    listings: int = 0
    listing: Listing | None = None
    """The open one."""
    previous: Listing | None = None
    """The last one to start, whatever became of it."""
    accepted: Listing | None = None
    showings: list[tuple[int, int]] = []
    """The number and `as_of` of rejected listings. An older listing does not mark ids that these showed."""
    clears: int = 0
    vouched_rows: int = 0
    unvouched: int = 0
    """Records in the target that listings have created since row number `vouched_rows`."""
    trusted: int | None = None
    """Once an operator has called a spike off, the most records that the limit for a spike may be taken from."""
    listed_rows: int = 0
    """`rows`, when the last listing was accepted."""

    warnings: dict[ListingWarningKind, Sampled] = {}
    awaited_ms: int = 0
    """When `max_age` was set. Until an export comes, its age counts from here."""
    is_stale: bool = False
    has_arrivals: bool = False
    respelled: int = 0
    """Of `waiting`: those that have a twin."""
    respelled_sample: list[str] = []
    missing_fields: dict[str, MissingField] = {}
    stand_ins: list[str] = []
    """The fields that came as the missing ones went. When the export is mended, their going is no loss."""
    lacked: dict[str, MissingField] = {}
    """The fields whose stored values the open listing's entries have kept."""
    lower_versions: dict[ListingWarningKind, Sampled] = {}
    """The open listing's entries that were ignored for their versions."""
    versions_reset_from: int = 0
    """After `reset_versions`, and until one is accepted: the number of the first listing that it covers."""

    repairs: int = 0
    repair: OpenRepair | None = None

    paced_ms: float = 0
    """Under `withdraw_rate`, the time up to which the withdrawals so far have used the rate."""
    target: TargetReport | None = None
    source_failure: Failure | None = None
    retries: Retries | None = None
    verifies: int = 0
    rebuilds: int = 0
    rebuild: OpenRebuild | None = None
    loaded_seq: int | None = None
    """If it came from a backup, its `record_seq` then. The outcomes up to that one had other offsets in the old log."""

    @property
    def is_deleted(self) -> bool:
        return self.refused_only and self.former is not None

    @property
    def state(self) -> State:
        if "manual" in self.stops:
            return "stopped"
        return "withdrawals_held" if "breaker" in self.stops else "active"

    def status_of(self, row: Row) -> Status:
        if row.failed:
            return "failed"
        if row.merged_into:
            return "merged"
        if row.withdrawal:
            return "withdrawn"
        if number := row.waiting or row.blanking:
            return "held" if number <= self.held_through and "breaker" in self.stops else "pending"
        return "pending" if row.pending else "delivered"
