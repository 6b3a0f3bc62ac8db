"""What happens to each record: the `record-outcomes` topic."""

from typing import Any, Literal

from .fields import Model, Outcome, Time

Cause = Literal["deletion", "absence", "move", "blanking"]


class Observation(Model):
    """One piece of evidence that a record is absent."""

    source: Literal["listing", "check"]
    predicate: str
    at: Time
    listing: str | None = None
    watermark: str | None = None
    count: int | None = None


class RecordOutcome(Outcome):
    rule: str
    id: str


class Upserted(RecordOutcome):
    """The target should hold this record. All three types are upserts."""

    type: Literal["created", "updated", "restored"]
    version: int | None
    data: dict[str, Any] | None
    """Null if no event has carried data for the record."""
    remote_id: str | None
    payload: str | None = None
    retry_of: int | None = None


class Held(RecordOutcome):
    """The record's deletion is waiting for a hold to be settled."""

    type: Literal["held"]
    stop_id: int
    fields: list[str] = []
    """If set, the record stays either way: what waits is a change that blanks these guarded fields."""


class Withdrawn(RecordOutcome):
    """The target should soft-delete this record."""

    type: Literal["withdrawn"]
    remote_id: str | None
    cause: Cause
    batch: str | None
    observations: list[Observation]
    stop_id: int | None
    """The hold that it was released from, or whose discard let it pass."""
    approved_by: str | None = None
    """Who released or discarded that hold, announced the clear-out, or withdrew the record by its id."""
    payload: str | None = None
    change_payload: str | None = None
    """If the deletion brought no payload, as in a truncate: the payload of the record's last change."""
    trailers: list[str] = []
    """The payloads of the trailers that arrived while it waited."""
    retry_of: int | None = None


class Trailer(RecordOutcome):
    """The payload of a trailer that arrived after its record was withdrawn."""

    type: Literal["trailer"]
    payload: str


class Kept(RecordOutcome):
    """The record's deletion was called off."""

    type: Literal["kept"]
    fields: list[str] = []
    """If set, what was called off is the blanking of these fields."""


class Purged(RecordOutcome):
    """The withdrawn record's retention has ended or it was erased, and the ledger has forgotten it."""

    type: Literal["purged"]
    erased: bool = False
    """Support has erased it. The target should delete its copy for good, even if it keeps purged records."""


class Failed(RecordOutcome):
    """The target could not apply the record's latest outcome."""

    type: Literal["failed"]
    error: str | None


class Marked(RecordOutcome):
    """An accepted listing lacks the record. Nothing reaches the target."""

    type: Literal["marked"]
    observation: Observation


class Cleared(RecordOutcome):
    """The record's mark is gone."""

    type: Literal["cleared"]
    reason: Literal["listed", "changed", "checked", "voided"]


class CheckRequested(RecordOutcome):
    """The source should answer with a `check.result`."""

    type: Literal["check.requested"]
    predicate: str


class Duplicate(RecordOutcome):
    """The record just created has the natural key of another."""

    type: Literal["duplicate"]
    of: str


class Merged(RecordOutcome):
    """The target should move this record's links to the survivor, and drop it."""

    type: Literal["merged"]
    survivor: str
    remote_id: str | None
    survivor_remote_id: str | None
    retry_of: int | None = None


class RecordIgnored(Outcome):
    """An event had no effect."""

    type: Literal["ignored"]
    rule: str
    reason: Literal["stale", "policy", "merged", "unrequested", "not_open", "blocked"]
    id: str | None = None
    listing: str | None = None


RECORD_OUTCOMES = (
    Upserted,
    Held,
    Withdrawn,
    Trailer,
    Kept,
    Purged,
    Failed,
    Marked,
    Cleared,
    CheckRequested,
    Duplicate,
    Merged,
    RecordIgnored,
)
