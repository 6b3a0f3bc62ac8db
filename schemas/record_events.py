"""What integrations and targets publish on the `records` topic."""

from typing import Annotated, Any, Final, Literal

from pydantic import AfterValidator, Field

from .fields import Count, Data, EventModel, Id, Model, Name, Note, Time
from .limits import MAX_PAGE_ENTRIES

SAMPLE_IDS: Final = 5


class RecordEvent(EventModel):
    rule: Name


class Change(RecordEvent):
    """A record is live. Gives `created`, `updated` or `restored`, or nothing if it alters no data."""

    type: Literal["change"] = "change"
    id: Id
    version: int | None = None
    """An event older than the highest version seen for its record is ignored."""
    data: Data | None = None
    """Without it, the change says only that the record is live."""
    payload: str | None = None
    """Opaque text, returned on the outcome that reaches the target."""
    table: Name | None = None
    """Which of the source's tables has the record, if the rule has several. A `truncate` can name one."""


class Deletion(RecordEvent):
    """A record is gone from the source. It waits, is counted, and must pass the breaker."""

    type: Literal["deletion"] = "deletion"
    id: Id
    version: int | None = None
    batch: Id | None = None
    """Names the deletions that belong together, for `repair` and `restore`."""
    payload: str | None = None
    trailer: bool = False
    """This repeats the record's last deletion, as a tombstone does: its payload shares that deletion's fate."""
    move: bool = False
    """The record lives on under another id. If the rule has `allow_moves`, it is withdrawn at once, uncounted."""


class Truncate(RecordEvent):
    """Deletes every live record in the ledger, or those of one table."""

    type: Literal["truncate"] = "truncate"
    batch: Id | None = None
    table: Name | None = None
    """Spares other tables' records. If the ledger has any, it also spares the records whose table is not known."""


class ListingStart(RecordEvent):
    """Opens a listing: everything that the source holds under a predicate."""

    type: Literal["listing.start"] = "listing.start"
    listing: Id
    watermark: Id
    """Identifies the export, not the fetch: one file read twice has one watermark."""
    predicate: Name = "all"
    as_of: Time | None = None
    """When the source made the export."""
    adopt: bool = False
    """New entries enter the ledger as delivered, with no outcome."""


class Entry(EventModel):
    id: Id
    version: int | None = None
    data: Data | None = None


def _names_only(tree: dict[str, Any]) -> dict[str, Any]:
    for below in tree.values():
        if isinstance(below, dict):
            _names_only(below)
        elif below is not True:
            raise ValueError("each name must have an object of the names inside it, or true")
    return tree


class ExportFields(Model):
    """The fields that an export's records have. A stored field that is not among them keeps its value."""

    seen: Annotated[dict[str, Any], AfterValidator(_names_only)]
    """Each name with the names inside it, as in `{"id": {}, "name": {"given": {}}}`, or with `true` for any."""
    only: list[str] | None = None
    """If set, the other fields are left out on purpose, and their values go."""


class ListingPage(RecordEvent):
    """Some entries of the open listing."""

    type: Literal["listing.page"] = "listing.page"
    listing: Id
    records: list[Entry] = Field(max_length=MAX_PAGE_ENTRIES)
    fields: ExportFields | None = None
    """Those of this page and the earlier ones. Without it, an entry's data replaces all that was stored."""


class ListingEnd(RecordEvent):
    """Closes a listing. It proves absence only if it is complete and its count is right."""

    type: Literal["listing.end"] = "listing.end"
    listing: Id
    count: Count
    """How many distinct ids the pages held."""
    complete: bool
    fields: ExportFields | None = None
    """Those of all the pages."""


class CheckResult(RecordEvent):
    """The source's answer to `check.requested`."""

    type: Literal["check.result"] = "check.result"
    id: Id
    predicate: Name
    """The listing's predicate, or `exists`."""
    answer: Literal["present", "absent", "error"]
    seq: Count | None = None
    """The `seq` of the request."""


class Receipt(RecordEvent):
    """A target's report on one outcome."""

    type: Literal["receipt"] = "receipt"
    id: Id
    seq: Count
    """The `seq` of the outcome that it answers."""
    ok: bool
    remote_id: Id | None = None
    error: str | None = None


class Adopt(RecordEvent):
    """The target holds these records. Those that the ledger does not know enter it, with no outcome."""

    type: Literal["adopt"] = "adopt"
    records: list[Entry] = Field(max_length=MAX_PAGE_ENTRIES)


Difference = Literal["missing", "differing", "wrongly_live", "wrongly_deleted", "unknown"]


class Comparison(Model):
    """How a target's table differs from the ledger. `unknown` rows are live ones that the ledger does not know."""

    request: Count
    """The number of the `verify` that it answers."""
    started_at: Time
    of_values: bool
    """If false, only which rows exist and are live was compared."""
    finished: bool
    examined: Count
    total: Count
    """About how many rows there are to examine."""
    counts: dict[Difference, Count]
    samples: dict[Difference, Annotated[list[Id], Field(max_length=SAMPLE_IDS)]]

    @property
    def faults(self) -> int:
        return sum(count for difference, count in self.counts.items() if difference != "unknown")


class ConnectorStatus(RecordEvent):
    """A rule's source or target says how it is doing. The built-in ones send this themselves."""

    type: Literal["connector.status"] = "connector.status"
    connector: Literal["source", "target"]
    kind: Name = "custom"
    """Such as `sql` or `webhook`. `none` says that the rule no longer has this connector."""
    seq: Count | None = None
    """A target has applied, or refused by a receipt, every outcome up to this one."""
    error: Note | None = None
    """Why it cannot go on. Send it at each failed attempt, and a status without it once it works."""
    rebuild: Count | None = None
    """The number of the last `rebuild` that a built-in target has acted on."""
    comparison: Comparison | None = None


RECORD_EVENTS = (
    Change,
    Deletion,
    Truncate,
    ListingStart,
    ListingPage,
    ListingEnd,
    CheckResult,
    Receipt,
    Adopt,
    ConnectorStatus,
)
