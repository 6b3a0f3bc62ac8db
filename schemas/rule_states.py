"""How a rule stands now: the `rule-states` topic."""

from typing import Literal

from .fields import Model, Time
from .record_events import Comparison
from .rule_outcomes import Finding, ListingAlertKind, State, StopKind
from .settings import Settings

ListingWarningKind = Literal[ListingAlertKind, "export_old", "versions_lower"]


class OpenStop(Model):
    stop_id: int
    kind: StopKind
    actor: str | None
    note: str | None
    opened_at: Time
    finding: Finding | None = None


class Counts(Model):
    known: int
    """Records that the target holds, waiting ones included."""
    waiting: int
    held: int
    marked: int
    failed: int
    deferred: int
    """Outcomes that a manual stop has put off."""
    withdrawn: int
    """Withdrawn records that are still restorable."""
    recent: int
    limit: int
    allowance: int
    threshold: int
    blankings: int = 0
    """How many of `waiting` are changes that blank a guarded field. They do not count against `threshold`."""
    expected: int = 0
    """What is left of an announced clear-out. It is part of `threshold`."""
    blocked: int = 0


class Progress(Model):
    done: int
    total: int


class TargetStatus(Model):
    """What the rule's target last reported."""

    kind: str
    behind: int
    """How many of the rule's record outcomes it has yet to deal with."""
    behind_since: Time | None
    error: str | None
    """Why it cannot go on. Null while it works."""
    failing_since: Time | None
    rebuild: Progress | None
    """In outcomes. Null unless one is under way."""
    verifying: bool
    """A `verify` has been asked for, or follows a rebuild, and has not finished."""
    comparison: Comparison | None
    """The latest, or the one under way."""
    compared_at: Time | None


class SourceStatus(Model):
    """Only a source that is failing has one."""

    error: str
    failing_since: Time


class ReleaseProgress(Progress):
    """In records. Those that are done have been published as `withdrawn`, or called off."""

    stop_id: int
    seconds_left: float | None
    """At the rule's `withdraw_rate`."""


class Burst(Model):
    """The rule doubled within a window, so the records that it had before have a limit of their own."""

    at: Time
    known: int
    limit: int
    threshold: int


class ListingWarning(Model):
    """Something is amiss with the rule's listings. It stands until a listing is without its cause."""

    kind: ListingWarningKind
    count: int
    """Of records or fields, or the export's age in seconds."""
    limit: int | None = None
    """The age that has been passed, or for `ids_respelled` how many ids are missing in all."""
    sample: list[str]
    """Some ids or fields; a missing id and its new spelling; or the export's time, if there has been one."""


class Expectation(Model):
    """A clear-out that support has announced."""

    count: int
    left: int
    until: Time
    actor: str
    note: str | None


class TemplateUse(Model):
    """The template from which a rule was made."""

    name: str
    variables: dict[str, str]


class RuleDeleted(Model):
    """How the client shows a tombstone on `rule-states`: the rule's key with no value."""

    type: Literal["rule.deleted"]
    rule: str


class RuleState(Model):
    """A rule's latest state, published at most once a second."""

    type: Literal["rule.state"]
    rule: str
    at: Time
    seq: int
    state: State
    settings: Settings
    counts: Counts
    stops: list[OpenStop]
    target: TargetStatus | None = None
    """Null unless the rule has a built-in target, or one that sends `connector.status`."""
    source: SourceStatus | None = None
    release: ReleaseProgress | None = None
    """Null unless what a release approved is still being withdrawn."""
    bursts: list[Burst] = []
    expectation: Expectation | None = None
    warnings: list[ListingWarning] = []
    template: TemplateUse | None = None
