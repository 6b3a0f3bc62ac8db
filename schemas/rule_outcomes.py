"""What happens to a rule as a whole: the `rule-outcomes` topic."""

from typing import Any, Literal

from .fields import Model, Outcome, Time

State = Literal["active", "withdrawals_held", "stopped"]
StopKind = Literal["breaker", "manual", "clear_burst"]
StopReason = Literal["released", "discarded", "kept", "self_healed", "resumed"]
DeliveryAlertKind = Literal["target_down", "target_differs", "records_refused", "source_failing"]
ListingAlertKind = Literal["export_stale", "ids_respelled", "fields_missing", "listed_but_withdrawn"]
AlertKind = Literal[
    "mark_spike",
    "mark_stale",
    "clear_burst",
    "not_converging",
    "truncate_partial",
    "target_shrunk",
    "clock_ahead",
    "would_hold",
    "erase_refused",
    ListingAlertKind,
    DeliveryAlertKind,
]
ListingFault = Literal["incomplete", "count_mismatch", "abandoned", "outdated"]
RefusalReason = Literal[
    "invalid",
    "stale_stop",
    "count_mismatch",
    "stopped",
    "no_listings",
    "no_natural_key",
    "survivor_leaving",
    "no_table",
    "no_rule",
    "clock_is_right",
    "exceeds_at_most",
    "release_under_way",
    "rule_exists",
    "declared",
    "just_deleted",
]


class Part(Model):
    """Some of what waits, which has a limit of its own."""

    field: str | None
    """The guarded field that they blank. Null for deletions of whole records."""
    burst_at: Time | None
    """When the rule doubled, if only the records that it had before then are counted."""
    waiting: int
    known: int


class Finding(Model):
    """Why the breaker tripped, frozen at the trip."""

    waiting: int
    known: int
    threshold: int
    limit: int
    recent: int
    allowance: int
    causes: dict[str, int]
    sample: list[str]
    spiked: int = 0
    """How many were marked in a spike. One is enough to trip."""
    respelled: int = 0
    """How many are still listed, under an id that is the same but for its spelling."""
    respelled_sample: list[str] = []
    """One such id, and the one that is listed in its place."""
    expected: int = 0
    """What was left of an announced clear-out. It is part of `threshold`."""
    part: Part | None = None
    """Set if it is a part that went over its limit. `threshold`, `limit`, `recent` and `allowance` are then its own."""


class RuleOutcome(Outcome):
    rule: str


class StopOpened(RuleOutcome):
    """The breaker tripped, an operator stopped the rule, or a burst of clears showed that the source was wrong."""

    type: Literal["stop.opened"]
    stop_id: int
    kind: StopKind
    state: State
    actor: str | None
    finding: Finding | None = None


class StopEnded(RuleOutcome):
    """A stop was settled, or healed by itself."""

    type: Literal["stop.ended"]
    stop_id: int
    kind: StopKind
    state: State
    actor: str | None
    reason: StopReason


class Alert(RuleOutcome):
    """Something that a person should look at."""

    type: Literal["alert"]
    kind: AlertKind
    count: int
    limit: int | None = None
    listing: str | None = None
    id: str | None = None
    error: str | None = None
    sample: list[str] = []
    """As in the warning of the same kind."""
    finding: Finding | None = None
    """For `would_hold`."""
    passes: bool = False
    """For `mark_spike`: no hold will open for it, since the rule only observes or a clear-out was announced."""


class ListingAccepted(RuleOutcome):
    """A listing was complete, and its absences were weighed."""

    type: Literal["listing.accepted"]
    listing: str
    count: int
    marked: int
    confirmed: int
    cleared: int


class ListingRejected(RuleOutcome):
    """A listing proves no absence."""

    type: Literal["listing.rejected"]
    listing: str
    reason: ListingFault


class RepairWaiting(RuleOutcome):
    """A listing was not healthy enough to settle the open repair."""

    type: Literal["repair.waiting"]
    listing: str
    count: int
    expected_count: int


class RepairFinished(RuleOutcome):
    """No candidate of the repair is left."""

    type: Literal["repair.finished"]
    restored: int
    absent: int


class Effect(Model):
    """How many records a command affected, or would affect, in each way."""

    withdrawn: int = 0
    blanked: int = 0
    """Changes that blank a guarded field, and were sent to the target."""
    unapproved: int = 0
    """Of `withdrawn` and `blanked`: those that no approval covered, and that passed within the limit."""
    still_to_go: int = 0
    """Deletions that go once their delay, `withdraw_rate` or a manual stop lets them, unless the breaker trips."""
    kept: int = 0
    restored: int = 0
    purged: int = 0
    voided: int = 0
    """Marks."""
    candidates: int = 0
    """Withdrawn records that a repair will examine."""
    published: int = 0
    """Records that were sent to the target again, or that a manual stop had deferred."""
    already_withdrawn: int = 0
    """Of the `ids` of a `keep` or a `withdraw`. Only `restore` brings these back."""
    unknown: int = 0
    """Of those withdrawn by id: the ledger had never seen them, so the id may be mistyped."""
    blocked: int = 0
    unblocked: int = 0
    unaffected: int = 0
    """The other `ids` to which the command did not apply."""


class Consequence(Model):
    effect: Effect
    state: State
    new_hold: int | None = None
    """The breaker tripped again, and this hold has all that waits."""


class Result(RuleOutcome, Consequence):
    """What a command did, once its work is done."""

    type: Literal["result"]
    answer_seq: int
    """The `seq` of its `applied`."""
    of_command: str | None
    """Its `command_id`."""
    action: str


class Answer(RuleOutcome):
    command_id: str | None
    action: str | None
    actor: str | None
    note: str | None
    issued_at: Time
    """When the command was appended."""
    details: dict[str, Any] = {}
    """The command's own fields, with each list cut to its first 20 items."""
    repeated: bool = False
    """This command id was answered before. The answer is the first one's, and nothing was done again."""


class Applied(Answer):
    """A command was accepted. Its effects follow."""

    type: Literal["applied"]
    result_follows: bool = False
    """It may affect any number of records, so a `result` will say how many."""
    result: Consequence | None = None
    """On the topic, only a repeated answer has it."""


class Refused(Answer):
    """A command changed nothing."""

    type: Literal["refused"]
    reason: RefusalReason
    message: str


RULE_OUTCOMES = (
    StopOpened,
    StopEnded,
    Alert,
    ListingAccepted,
    ListingRejected,
    RepairWaiting,
    RepairFinished,
    Applied,
    Refused,
    Result,
)
