"""What the records side stores. The order of each class's fields is part of the state format."""

from typing import Any, Literal

import msgspec
from msgspec import Raw

from ...schemas.jsontext import NULL
from ...schemas.record_outcomes import Cause
from ...schemas.rule_outcomes import ListingWarningKind, State, StopKind, StopReason
from ...tables.bitmaps import Bitmaps
from ...tables.table import Stored, Table, Transaction
from ...tables.timers import TimerKey
from .policy import Policy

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


class DeletionRange(Stored):
    """The deletions numbered up to `through`, and how many of them are still waiting."""

    stop_id: int
    """0 for those that `observe` lets through in place of a hold."""
    through: int
    waiting: int
    spiked: int
    total: int = 0
    """How many were waiting at the release."""
    blankings: int = 0
    fields: dict[str, int] = {}


Buckets = list[tuple[int, int, int]]
"""Counted withdrawals in buckets: the first one's time, the last one's, and how many."""


class Tally(Stored):
    """What counts against one limit."""

    waiting: int = 0
    recent: Buckets = []


class Size(Stored):
    at_ms: int
    known: int
    rows: int


class Burst(Stored):
    """The rule doubled. This counts the records that it had before, which have a `seniority` below `rows`."""

    at_ms: int
    rows: int
    through: int
    """The deletions up to this number are taken to be of those records."""
    known: int
    deletions: Tally
    fields: dict[str, Tally]


class Day(Stored):
    number: int
    """Days since 1970, in UTC."""
    deletions: int = 0
    withdrawn: int = 0
    size: int = 0
    """At its end."""


class Approval(Stored):
    """A person's word for a hold's deletions up to the number `through`, or with a `stop_id` of 0 for others."""

    stop_id: int
    decision: int = 0
    actor: str | None = None
    through: int = 0
    via: Via = "hold"
    note: str | None = None


class Expectation(Stored):
    count: int
    left: int
    until: int
    """In milliseconds. It is a date that a person chose, so a reset of the clock leaves it alone."""
    approval: Approval


class Releasing(Stored):
    """A release by `where`, which `withdraw_rate` or a manual stop can draw out."""

    where: dict[str, Any]
    approval: Approval
    left: int = 0
    after: int = 0


class HoldRecord(Stored):
    stop_id: int
    opened_ms: int
    finding: dict[str, Any]
    untold: int = 0
    """Deletions that had left a hold before it had this record. Only a hold opened by an older release has any."""
    counts: dict[str, int] = {}
    """The deletions that have left it, by `holds.Fate`. A blanking that went counts as `blanked`."""
    unapproved: int = 0
    """Of those withdrawn or blanked: they came after the finding, and passed within the fresh limit."""
    carried_over: int = 0
    """Into the next hold."""
    restorable: int = 0
    restored: int = 0
    ended_ms: int = 0
    reason: StopReason | None = None
    actor: str | None = None
    note: str | None = None


class Decision(Stored):
    """A command that settled some or all of a hold."""

    action: str
    actor: str
    note: str | None
    at_ms: int
    counts: dict[str, int] = {}


class Running(Stored):
    """The command whose jobs are being done, and the counts of its `Effect` so far."""

    answer_seq: int
    command_id: str | None
    action: str
    actor: str
    note: str | None
    stop_count: int
    counts: dict[str, int] = {}


class Forecast(Stored):
    """The counts of a command's `Effect`, were it applied now, and how far the counting has got."""

    counts: dict[str, int] = {}
    trips: bool = False
    """A new hold would open, so nothing would go."""
    step: int = 0
    after: int = 0
    after_id: str = ""
    creates: int = 0
    due_marks: int = 0
    due_spiked: int = 0


class OpenStop(Stored):
    stop_id: int
    opened_ms: int
    actor: str | None = None
    note: str | None = None
    finding: dict[str, Any] | None = None
    counted: DeletionRange | None = None
    """The deletions that the finding counted."""
    releasing: Releasing | None = None


class Listing(Stored):
    number: int
    name: str
    watermark: str
    predicate: str
    as_of_ms: int
    as_of_listing: int
    """The number of the listing whose start `as_of_ms` refers to."""
    started_ms: int
    known: int
    adopt: bool = False
    received: int = 0
    cleared: int = 0
    ended_ms: int = 0
    rows_before: int = 0
    """Rows from this number on are new since the last accepted listing."""
    first_seen_ms: int = 0
    """The earliest time that is known of this watermark."""


class Sampled(Stored):
    """A count, with a few of the things counted."""

    count: int
    sample: list[str]
    among: int | None = None


class MissingField(Stored):
    path: tuple[str, ...]
    records: int = 0
    """How many entries lacked it, though their records had it."""


class OpenRepair(Stored):
    number: int
    opened_ms: int
    after_listing: int
    expected_count: int | None = None
    left: int = 0
    restored: int = 0
    absent: int = 0
    first_evidence_ms: int = 0
    last_evidence_ms: int = 0
    known_before: int = 0
    predicate: str | None = None
    """Set once a healthy listing has come, and the source is being asked."""


class Failure(Stored):
    """A connector's run of failures."""

    error: str
    since_ms: int
    alerted: bool = False


class TargetReport(Stored):
    """What the rule's target has reported."""

    kind: str
    compared_ms: int
    """When the last comparison ended, or else when the target first reported."""
    seq: int = 0
    behind_since_ms: int | None = None
    failure: Failure | None = None
    comparison: dict[str, Any] | None = None
    verified: int = 0
    """The number of the last `verify` that it has finished."""
    faults: int = 0
    """Of the last comparison that finished."""


class OpenRebuild(Stored):
    number: int
    first_seq: int
    adopt: bool
    last_seq: int = 0


class Retries(Stored):
    """From a refusal until the target has everything."""

    rounds: int = 0
    after_seq: int | None = None
    """The rule's `record_seq` when refused records were first offered again."""
    offered: int = 0
    alerted: bool = False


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


class Deferred(Stored):
    """What a manual stop deferred: `outcome` if it is set, and otherwise the record's net change."""

    id: str
    outcome: dict[str, Any] | None = None


class RecordTables:
    """Every key begins with the rule."""

    def __init__(self, txn: Transaction) -> None:
        self.txn = txn
        by_id, by_number = (str, str), (str, int)
        self.rules: Table[tuple[str], Rule] = Table(txn, b"R", (str,), Rule, resident=10_000)
        self.rows: Table[tuple[str, str], Row] = Table(txn, b"r", by_id, Row)
        self.waiting: Table[tuple[str, int], Deletion] = Table(txn, b"d", by_number, Deletion)
        self.withdrawals: Table[tuple[str, int], Withdrawal] = Table(txn, b"w", by_number, Withdrawal)
        self.deferred: Table[tuple[str, int], Deferred] = Table(txn, b"p", by_number, Deferred)
        self.failures: Table[tuple[str, str], str] = Table(txn, b"f", by_id, str)
        """The error that the target reported for each failed record."""
        self.marks: Table[tuple[str, str], Mark] = Table(txn, b"m", by_id, Mark)
        self.presence = Bitmaps(txn, b"b")
        """For each listing, two bits per row number: its id was received, and it was shown to be live."""
        self.arrivals: Table[tuple[str, str], str] = Table(txn, b"x", by_id, str)
        """The ids that are new or back since the last accepted listing, by the keys of their spelling."""
        self.put_aside: Table[tuple[str, str], Raw] = Table(txn, b"z", by_id, Raw)
        """The data of the open listing's entries, as it came, where a stored value was kept."""
        self.suspect_watermarks: Table[tuple[str, str], bool] = Table(txn, b"s", by_id, bool)
        self.natural_keys: Table[tuple[str, str, str], bool] = Table(txn, b"k", (str, str, str), bool)
        """By digest and then id, for the records in the target."""
        self.sample: Table[tuple[str, int, str], bool] = Table(txn, b"n", (str, int, str), bool)
        """By hash and then id, for some of the records in the target."""
        self.duplicates: Table[tuple[str, str], str] = Table(txn, b"u", by_id, str)
        """For each record reported as a duplicate, the record that it matched."""
        self.days: Table[tuple[str, int], Day] = Table(txn, b"y", by_number, Day)
        """The last 30 before `Rule.today`, except those on which nothing happened."""
        self.holds: Table[tuple[str, int], HoldRecord] = Table(txn, b"h", by_number, HoldRecord)
        self.decisions: Table[tuple[str, int, int], Decision] = Table(txn, b"e", (str, int, int), Decision)
        """By hold, and then by the `seq` of the command's answer."""
        self.held_groups: Table[tuple[str, str, str, str], int] = Table(txn, b"g", (str, str, str, str), int)
        """How many deletions are held, by cause, batch and listing."""
        self.largest_groups: Table[tuple[str, int, str, str, str], bool]
        self.largest_groups = Table(txn, b"G", (str, int, str, str, str), bool)
        """The same keys, the largest groups first, to within a factor of two."""
        self.blocks: Table[tuple[str, str], int] = Table(txn, b"B", by_id, int)
        """By the id's digest, the number of its row."""
        self.erasures: Table[tuple[str, int], bool] = Table(txn, b"E", by_number, bool)
        """The `seq` of each erased record's last two outcomes, which a target must neither skip nor refuse unheard."""
        self.answers: Table[tuple[str, str], dict[str, Any]] = Table(txn, b"c", by_id, dict[str, Any])
        """By command id."""
