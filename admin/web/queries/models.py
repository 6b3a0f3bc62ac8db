"""What the queries over topics give."""

from typing import Generic, TypeVar

from ....schemas.fields import Model, Time
from ....schemas.rejections import Rejected
from ....schemas.rule_outcomes import (
    Alert,
    Applied,
    Counts,
    ListingAccepted,
    ListingRejected,
    OpenStop,
    Refused,
    RepairFinished,
    RepairWaiting,
    State,
    StopEnded,
    StopOpened,
)
from ..delivery import RuleDelivery

T = TypeVar("T")
HistoryEntry = StopOpened | StopEnded | Alert | RepairWaiting | RepairFinished


class RuleSummary(RuleDelivery):
    """As the rule last published it, which it does at most once a second."""

    at: Time
    stops: list[OpenStop]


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


class StopPage(Model):
    stops: list[StopSummary]
    """The oldest first."""
    next: str | None
    total: int


class Backwards(Model, Generic[T]):
    entries: list[T]
    """The newest first."""
    next: str | None
    """Pass it as `cursor` for older ones. A page may hold few or none, and still have more behind it."""


class AuditPage(Backwards[Applied | Refused]):
    pass


class RejectedPage(Backwards[Rejected]):
    pass


class HistoryPage(Backwards[HistoryEntry]):
    pass


class ListingPage(Backwards[ListingAccepted | ListingRejected]):
    marked: int
    cleared: int
    clear_rate: float | None
    """Clears per mark over this page's listings. A high rate means that the source often omits live records."""
