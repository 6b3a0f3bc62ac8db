"""The records side's stored jobs.

Each is run by a generator, which the task may drop at any yield and start again from the stored job. So whatever must
outlast a yield lives in the job or the tables, never in a local variable.
"""

from typing import Any

from msgspec import Raw

from ...schemas.rule_outcomes import StopReason
from ..context import Job
from .state import Approval, Forecast, Listing


class RuleJob(Job):
    rule: str


class ById(RuleJob, kw_only=True):
    after: str = ""


class ByNumber(RuleJob, kw_only=True):
    after: int = 0


class OnIds(RuleJob):
    ids: list[str]
    """The remaining ids, reversed so that `pop` gives the next."""


def id_stack(ids: list[str]) -> list[str]:
    """The `ids` of an `OnIds`, each once."""
    return list(dict.fromkeys(ids))[::-1]


class TruncateRows(ById, tag="truncate"):
    batch: str | None
    count: int = 0
    table: str | None = None
    shared: bool | None = None
    """Whether the ledger has a row of another table. None until that is known."""
    others: int = 0
    """Rows that were spared as another table's."""
    unplaced: int = 0
    """Live rows that were spared because their table is not known."""


class EvaluateBreaker(RuleJob, tag="step"):
    heal: bool = False


class Hold(RuleJob, tag="hold"):
    through: int = 0
    """Deletions up to this number become held even if they are not due."""


class WithdrawDue(RuleJob, tag="withdraw"):
    """Withdraws the waiting deletions whose delay has ended."""


class ReleaseIds(OnIds, tag="release-ids"):
    stop_id: int
    approval: Approval | None = None


class ReleaseWhere(RuleJob, tag="release-where"):
    """Goes on with the open hold's `releasing`."""


class KeepWhere(ByNumber, tag="keep-where"):
    where: dict[str, Any]


class Foresee(RuleJob, tag="foresee"):
    """Counts what a command would do, and then answers it."""

    command: str
    issued_ms: int
    forecast: Forecast
    overtaken: bool = False


class KeepThrough(RuleJob, tag="keep"):
    through: int


class KeepIds(OnIds, tag="keep-ids"):
    pass


class EndIfEmpty(RuleJob, tag="end-if-kept"):
    actor: str
    reason: StopReason = "kept"
    only_after: str | None = None
    """The running command must have had this effect on some record."""


class Flush(RuleJob, tag="flush"):
    """Emits what a manual stop deferred."""


class RetryAll(ById, tag="retry"):
    pass


class RetryIds(OnIds, tag="retry-ids"):
    pass


class Republish(ById, tag="republish"):
    pass


class AdoptEntries(RuleJob, tag="adopt"):
    entries: list[tuple[str, int | None, Raw]]


class Purge(RuleJob, tag="purge"):
    pass


class ApplyPage(RuleJob, tag="page"):
    entries: list[tuple[str, int | None, Raw]]
    """The remaining entries, reversed so that `pop` gives the next."""
    fields: dict[str, Any] | None = None


class SettleFields(ById, tag="settle-fields"):
    listing: Listing | None
    """Without it, the entries that were put aside are only dropped."""


class FindAbsent(ById, tag="survey"):
    """Counts the live records that are absent from an accepted listing, and then marks them."""

    listing: Listing
    burst: bool
    new_predicate: bool
    counted: bool = False
    lacking: int = 0
    marked: int = 0
    confirmed: int = 0
    limit: int = 0
    trusted: int = 0
    marked_by_burst: dict[int, int] = {}
    """By a burst's `rows`: the new marks of the records from before it."""
    respelled: int = 0
    respelled_sample: list[str] = []


class ForgetArrivals(ById, tag="forget-arrivals"):
    pass


class ReviewMarks(ById, tag="review-marks"):
    listing: str | None = None
    """The listing that the `mark_stale` alert names. Without it, no alert is raised."""
    stale: int = 0


class VoidMarks(ById, tag="void-marks"):
    citing: list[str] | None = None


class DropPresence(RuleJob, tag="drop-presence"):
    number: int
    into: int | None = None


class KeepSuspects(ByNumber, tag="keep-suspects"):
    listings: list[str]
    batches: list[str]
    through: int | None = None


class BeginRepair(ByNumber, tag="begin-repair"):
    listings: list[str]
    batches: list[str]
    expected_count: int | None


class FindCandidates(ByNumber, tag="find-candidates"):
    listings: list[str]
    batches: list[str]


class ForgetWatermarks(RuleJob, tag="forget-watermarks"):
    pass


class Examine(ByNumber, tag="examine"):
    listing: Listing | None = None
    """The healthy listing to compare the candidates with. Without it, their check requests are only repeated."""


class WithdrawIds(ById, tag="withdraw-ids"):
    ids: list[str]
    block: bool
    erase: bool
    duplicates: list[str] = []
    """Merged into a record that is to be erased. They are the same real thing, so they are erased too."""


class EraseTraces(ById, tag="erase-traces"):
    digests: list[str]
    step: int = 0
    after_number: int = 0


class RestoreIds(OnIds, tag="restore-ids"):
    pass


class RestoreMatching(ByNumber, tag="restore"):
    batches: list[str]
    stop_id: int | None


class Reindex(ById, tag="reindex"):
    pass


class Resample(ById, tag="resample"):
    bits: int


class AlertClock(ById, tag="alert-clock"):
    """Goes through every rule of the partition."""

    true_ms: int


class ResetClock(RuleJob, tag="reset-clock"):
    """Goes through every rule of the partition."""

    ahead_ms: int
    table: int = 0
    after: list[str | int] = []


class DropRule(RuleJob, tag="drop-rule"):
    table: int = 0
    """The prefix of the table that it has reached."""
    after: list[str | int] = []
    after_timer: tuple[int, int] = (0, 0)
