"""What the queries over topics give."""

from typing import Final, Generic, TypeVar

from ....schemas.audit import TaskAction, TenantAction
from ....schemas.fields import Model, Time
from ....schemas.rejections import Rejected
from ....schemas.rule_outcomes import (
    Alert,
    Answer,
    Applied,
    ListingAccepted,
    ListingRejected,
    Refused,
    RepairFinished,
    RepairWaiting,
    State,
    StopEnded,
    StopOpened,
)
from ....schemas.rule_states import Counts, OpenStop
from ..delivery import RuleDelivery

QUOTED_ITEMS: Final = 20
"""An answer quotes at most this many items of a list."""

T = TypeVar("T")
HistoryEntry = StopOpened | StopEnded | Alert | RepairWaiting | RepairFinished


class RuleSummary(RuleDelivery):
    """As the rule last published it, which it does at most once a second."""

    at: Time
    stops: list[OpenStop]
    unprotected: bool = False
    """Its `mode` is `observe`."""
    warned: bool = False
    """The rule has `warnings` about its listings."""


class RulePage(Model):
    rules: list[RuleSummary]
    next: str | None
    """Pass it as `cursor` to go on."""
    total: int
    """Rules that match, on all pages."""


class StopSummary(OpenStop):
    rule: str
    state: State
    counts: Counts
    summary: str
    """Why it stopped, in a sentence."""
    size: int
    """The records that a hold holds, the changes that a manual stop has put off, or a clear burst's marks."""
    share: float
    """`size` against the records in the target, at most 1."""


class StopPage(Model):
    stops: list[StopSummary]
    next: str | None
    total: int
    """Stops that match, on all pages."""
    open: int
    """Before any filter."""
    scoped: bool
    """The token covers only some rules, so others may have stops too."""


class Backwards(Model, Generic[T]):
    entries: list[T]
    """The newest first."""
    next: str | None
    """Pass it as `cursor` for older ones. A page may hold few or none, and still have more behind it."""


class _Logged(Model):
    ref: str
    """Names the entry in a path."""
    logged_at: Time
    """When it was answered. The trail is ordered and filtered by this."""


class _LoggedAnswer(Answer, _Logged):
    @property
    def has_cut_list(self) -> bool:
        return any(isinstance(value, list) and len(value) == QUOTED_ITEMS for value in self.details.values())


class AppliedEntry(Applied, _LoggedAnswer):
    pass


class RefusedEntry(Refused, _LoggedAnswer):
    pass


class TenantEntry(TenantAction, _Logged):
    pass


class TaskEntry(TaskAction, _Logged):
    pass


AuditEntry = AppliedEntry | RefusedEntry | TenantEntry | TaskEntry


class AuditPage(Backwards[AuditEntry]):
    pass


class AuditDetail(Model):
    entry: AuditEntry
    whole: bool
    """The lists in its `details` are complete. False if the `commands` topic no longer has the command."""


class _Owned(Model):
    rule: str | None
    tenant: str | None
    """Each as the input names it, or else its key."""


class RejectedEntry(Rejected, _Owned):
    ref: str
    """Names the entry in a path."""


class SetAsideRow(_Owned):
    id: int
    created_at: str | None
    error: str
    input: str | None
    """Null if it is larger than an event may be."""


class SetAsidePage(Model):
    """The outbox's rows that are set aside now."""

    rows: list[SetAsideRow]
    """The newest first."""
    total: int | None
    """Before any filter."""
    examined: int
    """How many of the newest the filter was applied to."""
    error: str | None = None
    """Why the outbox could not be read."""


class RefusedSender(Model):
    token: str
    requests: int
    events: int
    """All those of its refused requests. A body that cannot be split into events counts as one."""
    last_at: Time
    last_message: str


class HttpRefusals(Model):
    """What the worker that answers has refused at `/v1/events`, whatever the filter."""

    since: Time
    """When it started."""
    events: int
    senders: list[RefusedSender]


class RejectedPage(Backwards[RejectedEntry]):
    outbox: SetAsidePage | None = None
    """On the first page, if an outbox is configured."""
    http: HttpRefusals | None = None
    """On the first page."""


class HistoryPage(Backwards[HistoryEntry]):
    pass


class ListingPage(Backwards[ListingAccepted | ListingRejected]):
    marked: int
    cleared: int
    clear_rate: float | None
    """Clears per mark over this page's listings. A high rate means that the source often omits live records."""
