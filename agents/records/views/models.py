"""The shapes that the views give, which are also the API's."""

from typing import Literal

from ....schemas.fields import Data, Model, Time
from ....schemas.record_outcomes import Cause, Observation
from ....schemas.rule_outcomes import (
    Counts,
    ListingWarning,
    OpenStop,
    ReleaseProgress,
    SourceStatus,
    State,
    StopReason,
    TargetStatus,
)
from ....schemas.settings import Settings
from ..state import Status

Selection = Literal["all", "waiting", "held", "withdrawn", "marked", "failed", "duplicate"]
Delivery = Literal["published", "applied", "refused"]


class Bucket(Model):
    """Withdrawals that still count against the limit."""

    first_at: Time
    last_at: Time
    count: int


class ListingView(Model):
    listing: str
    watermark: str
    predicate: str
    as_of: Time
    started_at: Time
    ended_at: Time | None
    received: int
    """Distinct ids."""
    cleared: int


class RepairView(Model):
    opened_at: Time
    awaiting: Literal["listing", "checks"]
    """A healthy listing, or the source's answers about the candidates."""
    expected_count: int | None
    left: int
    restored: int
    absent: int


class RuleView(Model):
    rule: str
    at: Time
    seq: int
    """Of the latest rule outcome that this reflects."""
    state: State
    settings: Settings
    counts: Counts
    stops: list[OpenStop]
    recent: list[Bucket]
    open_listing: ListingView | None
    last_listing: ListingView | None
    """The last one that was accepted."""
    repair: RepairView | None
    target: TargetStatus | None = None
    source: SourceStatus | None = None
    release: ReleaseProgress | None = None
    warnings: list[ListingWarning] = []


class Evidence(Model):
    """Why some of the sampled records are to be deleted."""

    cause: Cause
    batch: str | None
    observations: list[Observation]
    records: int


class Hold(Model):
    """How a breaker stop stands now. Its finding is frozen; these figures are not."""

    still_waiting: int
    """Of the deletions that the finding counted. A release withdraws these."""
    no_longer_waiting: int
    """Counted by the finding, and since come back, kept, or released by id."""
    arrived_since: int
    """Waiting, but not counted by the finding. A release leaves these to a fresh limit."""
    held: int
    recent: list[Bucket]
    evidence: list[Evidence]
    sampled: int
    """How many of the oldest held records `evidence` covers."""


class StopEnd(Model):
    at: Time
    reason: StopReason
    actor: str | None


class StopView(OpenStop):
    rule: str
    state: State
    counts: Counts
    """The rule's, now."""
    summary: str = ""
    """Why it stopped, in a sentence."""
    hold: Hold | None = None
    """For an open stop of kind `breaker`."""
    ended: StopEnd | None = None


class DeletionView(Model):
    at: Time
    cause: Cause
    batch: str | None
    observations: list[Observation]
    spike: bool
    counted: bool
    """The open hold's finding counted it."""


class WithdrawalView(Model):
    at: Time
    stop_id: int | None
    """The hold that it was released from."""
    restorable_until: Time
    gone: bool
    """A repair has found it truly gone."""


class MarkView(Model):
    observation: Observation
    first_at: Time
    grace_ends_at: Time
    spike: bool
    confirmations: list[Observation]
    check_open: bool


class Record(Model):
    id: str
    status: Status
    version: int | None
    data: Data | None
    """The last that was seen, exactly as it came."""
    remote_id: str | None
    in_target: bool
    """The target should hold it as live. `delivery` says whether it is known to."""
    delivery: Delivery | None = None
    """Of its latest outcome for the target, if it has had one. `published` until the target reports on it."""
    deletion: DeletionView | None
    """If it is waiting or withdrawn."""
    withdrawal: WithdrawalView | None
    mark: MarkView | None
    error: str | None
    duplicate_of: str | None
    merged_into: str | None


class RecordPage(Model):
    records: list[Record]
    next: str | None
    """Pass it as `cursor` to go on. A search may give few records or none, and still have more to examine."""
    examined: int
    total: int | None
    """In the whole selection, before any search. Null where no count is kept."""
