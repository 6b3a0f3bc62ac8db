"""What is stored for each record."""

from typing import Any, Literal

from msgspec import Raw

from ....schemas.jsontext import NULL
from ....schemas.record_outcomes import Cause
from ....tables.table import Stored
from ....tables.timers import TimerKey
from ..policy import Policy

Status = Literal["pending", "delivered", "failed", "held", "withdrawn", "merged"]
Via = Literal["hold", "expect", "withdraw"]
Sent = Literal["", "created", "updated", "restored", "withdrawn", "merged"]


class Pending(Stored):
    """A change that has not gone out: a manual stop deferred it, or the record was waiting at the resume."""

    number: int
    """Its place in `deferred`, or 0 while it waits for its record's deletion to be called off."""
    digest: str
    """A hash of the data that the target has, so that a change which was undone meanwhile sends nothing."""
    version: int | None
    """The version that the target has."""
    forced: bool = False
    """Send it even if the data is the same."""
    retry_of: int | None = None


class Row(Stored):
    """One record in the ledger."""

    rarely_set_from = "marked"

    number: int
    """Counts up within its rule. It is the row's index in the listings' bitmaps."""
    data: Raw = NULL
    version: int | None = None
    """The highest seen, deletions included."""
    data_version: int | None = None
    in_target: bool = False
    sent: Sent = ""
    """The type of its latest outcome for the target."""
    seq: int = 0
    """The `seq` of that outcome."""
    event_ms: int = 0
    """When its last change or deletion arrived."""
    event_listing: int = 0
    """How many listings had started by then, which orders an event and a listing of the same millisecond."""
    waiting: int = 0
    """Its number in `waiting`, or 0."""
    withdrawal: int = 0
    """Its number in `withdrawals`, or 0."""
    listed: bool = False
    """A listing created or adopted it."""
    marked: bool = False
    remote_id: str | None = None
    remote_seq: int = 0
    payload: str | None = None
    called_off: bool = False
    """Its last event was a deletion that will never be emitted, so that deletion's trailers are dropped too."""
    failed: bool = False
    pending: Pending | None = None
    check_clears: int = 0
    natural_key: str = ""
    """The digest under which it stands in `natural_keys`."""
    merged_into: str | None = None
    receipt_seq: int = 0
    """The latest `seq` that a receipt has reported as applied."""
    table: str | None = None
    """The last that a change has named."""
    blanking: int = 0
    """The number in `waiting` of its change that blanks guarded fields. Never set together with `waiting`."""
    twin: str | None = None
    """When it was last missing, the listed id that was the same but for its spelling. Fixed while it waits."""
    returned_ms: int = 0
    """When it last came back after a listing had lacked it, unless that was in a spike."""
    rejoined: int = 0
    """The number that a new row would have had when this one last came back to the target."""

    @property
    def seniority(self) -> int:
        return self.rejoined or self.number

    @property
    def live(self) -> bool:
        return not (self.waiting or self.withdrawal or self.merged_into)


class Observation(Stored):
    source: Literal["listing", "check"]
    predicate: str
    at_ms: int
    listing: str | None = None
    watermark: str | None = None
    count: int | None = None
    as_of_ms: int = 0
    known: int = 0
    """How many records the target held just before."""
    trusted: int = 0
    """How many records the listing's limit for a spike was taken from."""


class Deletion(Stored):
    """A deletion with its evidence. Its number, which counts up, is its place in the queue."""

    id: str
    at_ms: int
    known: int
    cause: Cause = "deletion"
    batch: str | None = None
    payload: str | None = None
    trailers: list[str] = []
    observations: list[Observation] = []
    spike: bool = False
    fields: list[str] = []
    """For a blanking: the guarded fields that lose their values. `data`, `version` and `payload` are the change's."""
    counted_as: list[str] = []
    """The keys in `Rule.fields` that count it."""
    data: Raw = NULL
    version: int | None = None
    listing: str | None = None
    """The listing whose entry it was."""

    @property
    def first_listing(self) -> str | None:
        return self.observations[0].listing if self.observations else self.listing


class Withdrawal(Stored):
    """What a repair or restore needs. The prior data and `remote_id` stay in the row."""

    deletion: Deletion
    at_ms: int
    stop_id: int | None = None
    silent: bool = False
    """The target never had the record, so no outcome was emitted."""
    gone: bool = False
    """A repair has found the record truly gone."""
    repair: int = 0
    """The number of the repair whose candidate it is."""
    asked_seq: int = 0
    """The `seq` of the earliest check request that is still unanswered."""
    refused: bool = False
    """The target has refused it since its retention began."""
    retained_from_ms: int = 0
    """When its retention began again, because the target lacked it."""
    approved_by: str | None = None
    decision: int = 0
    """With `stop_id`, the key of the `Decision` that approved it."""
    via: Via = "hold"
    """How `approved_by` approved it."""
    note: str | None = None
    """Their note, if there is no `Decision` to hold it."""
    blocked: bool = False

    def purge_due_ms(self, retention_ms: int) -> int:
        return max(self.at_ms, self.retained_from_ms) + retention_ms


class ErasureStep(Stored):
    """One of the two outcomes that erase a record."""

    withdraws: bool
    """It is the withdrawal or merge, and not the purge."""
    is_retry: bool = False


class RefusedErasure(Stored):
    error: str = ""
    withdraws: bool = False
    """The withdrawal was refused, so it too must be offered again."""


class Mark(Stored):
    observation: Observation
    first_ms: int
    spike: bool = False
    doubled: bool = False
    """It was made during a clear burst, and gets twice the grace."""
    timer: TimerKey | None = None
    confirmation: Observation | None = None
    """A later listing that lacked the record too."""
    absent: Observation | None = None
    """A check that confirmed it."""
    answered: bool = False
    asked_seq: int = 0
    """The `seq` of the earliest check request that is still unanswered."""
    flapping: bool = False
    """The record had lately come back from an earlier absence, so it gets `flap_grace`."""

    def grace_ms(self, policy: Policy) -> int:
        flap_grace_ms = policy.flap_grace_ms if self.flapping else None
        return max(policy.least_grace_ms * (2 if self.doubled else 1), flap_grace_ms or 0)


class Deferred(Stored):
    """What a manual stop deferred: `outcome` if it is set, and otherwise the record's net change."""

    id: str
    outcome: dict[str, Any] | None = None
