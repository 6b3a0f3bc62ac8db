"""The shapes that the views give, which are also the API's."""

from typing import Any, Literal

from ....schemas.fields import Data, Model, Time
from ....schemas.record_outcomes import Cause, Observation
from ....schemas.rule_outcomes import Consequence, State, StopReason
from ....schemas.rule_states import (
    Burst,
    Counts,
    Expectation,
    ListingWarning,
    OpenStop,
    ReleaseProgress,
    SourceStatus,
    TargetStatus,
    TemplateUse,
)
from ....schemas.settings import Settings
from ..state import Status
from .explanation import Explanation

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
    bursts: list[Burst] = []
    expectation: Expectation | None = None
    template: TemplateUse | None = None
    warnings: list[ListingWarning] = []
    unmatched_guard_fields: list[str] = []
    """The names in `guard_fields` that none of the first 1,000 records has, and which may be misspelt."""


class Evidence(Model):
    """The held records that have one cause, batch and listing."""

    cause: Cause
    batch: str | None
    listing: str | None = None
    """The first that lacked them, or the one that blanked their fields."""
    observations: list[Observation]
    """Of that listing, if one of the oldest held records cites it."""
    records: int


class Hold(Model):
    """How a breaker stop stands now. Its finding is frozen; these figures are not."""

    still_waiting: int
    """Of the deletions that the finding counted. A release withdraws these."""
    blankings: int = 0
    """How many of those are changes that blank a guarded field."""
    no_longer_waiting: int
    """Counted by the finding, and since come back, kept, or released by id."""
    arrived_since: int
    """Waiting, but not counted by the finding. A release leaves these to a fresh limit."""
    held: int
    fits: bool = False
    """All that waits is now within the limit, so a `discard` would withdraw it."""
    recent: list[Bucket]
    evidence: list[Evidence]
    """The largest groups first."""
    sampled: int
    """How many of the held records `evidence` covers."""
    exact: bool = False
    """Each group is counted over the whole hold, and not only among its oldest records."""
    causes: dict[str, int] | None = None
    """Null unless `evidence` covers every held record."""
    explanation: Explanation | None = None


class _Fates(Model):
    withdrawn: int = 0
    blanked: int = 0
    kept: int = 0


class DecisionView(_Fates):
    """A command that settled some or all of a hold."""

    at: Time
    action: str
    actor: str
    note: str | None


class Settlement(_Fates):
    """What has become of a hold's records so far, those that joined it later included."""

    came_back: int = 0
    replaced: int = 0
    """By a later change, deletion or merge of the same record."""
    unapproved: int
    """Of `withdrawn` and `blanked`: they came after the finding, and passed within the fresh limit."""
    untold: int
    """They left the hold under an older release, which kept no account of them."""
    carried_over: int
    """Into the next hold."""
    still_to_go: int
    restorable: int
    """Of those that were withdrawn with approval. A `restore` by `stop_id` brings these back."""
    restored: int
    decisions: list[DecisionView]
    """The oldest first."""
    more_decisions: bool


class DayView(Model):
    at: Time
    """When the day began, in UTC."""
    size: int
    """The records in the target at its end, or now."""
    deletions: int
    """That arrived, whatever became of them."""
    withdrawn: int


class StopEnd(Model):
    at: Time
    reason: StopReason
    actor: str | None
    note: str | None = None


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
    settlement: Settlement | None = None
    """For a hold, open or ended, unless an older release settled it."""
    days: list[DayView] = []
    """For a hold: the rule's last 30 days, as far as they are on record."""


class CommandView(Model):
    command_id: str
    action: str
    actor: str
    note: str | None
    issued_at: Time
    details: dict[str, Any] = {}
    reason: str | None = None
    message: str | None = None
    """Why it was refused, if it was."""
    result_follows: bool = False
    result: Consequence | None = None
    """What it did. While `result_follows` is true and this is null, its work is still under way."""


class BlankedField(Model):
    field: str
    old: str
    """As JSON. The target still has it."""
    new: str | None
    """As JSON. Null if the change lacks the field."""


class DeletionView(Model):
    at: Time
    cause: Cause
    batch: str | None
    observations: list[Observation]
    spike: bool
    counted: bool
    """The open hold's finding counted it."""
    listing: str | None = None
    blanked: list[BlankedField] = []
    """For a blanking: the listing whose entry it was, and the fields that would lose their values."""


class WithdrawalView(Model):
    at: Time
    stop_id: int | None
    """The hold that it was released from, or whose discard let it pass."""
    approved_by: str | None = None
    approved_with: str | None = None
    note: str | None = None
    """Who approved it, with which command, and their note."""
    blocked: bool = False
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
