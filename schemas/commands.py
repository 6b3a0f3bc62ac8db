"""What operators publish on the `commands` topic. Each is answered by `applied` or `refused`."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from .fields import ClosedModel, Count, Id, Name, Note, Time
from .jsontext import dumps
from .limits import MAX_VARIABLES
from .record_outcomes import Cause
from .settings import SettingsPatch

Ids = Annotated[list[Id], Field(min_length=1)]


class AtMost(ClosedModel):
    """The most that a command may destroy. A figure that is left out is not checked."""

    withdrawn: Count | None = None
    blanked: Count | None = None
    purged: Count | None = None


class Where(ClosedModel):
    """Some of a hold's records: those that match all that is given."""

    cause: Cause | None = None
    batch: Id | Literal[""] | None = None
    """Empty for the deletions that name no batch."""
    listing: Id | Literal[""] | None = None
    """The listing that first lacked the record, or that blanked its field. Empty for none."""
    field: Name | None = None
    """A top-level field of the record's data, which must equal `value`."""
    value: Any = None
    """Null also matches a record without the field."""

    @model_validator(mode="after")
    def _selects(self) -> Self:
        if self.field is None and self.value is not None:
            raise ValueError("value needs field")
        if not self.as_stored():
            raise ValueError("needs cause, batch, listing or field")
        return self

    def as_stored(self) -> dict[str, Any]:
        given = self.model_dump(exclude_none=True, exclude={"value"})
        return given if self.field is None else given | {"value": dumps(self.value).decode()}


class Command(ClosedModel):
    type: str
    rule: Name
    actor: Name
    note: Note | None = None
    command_id: Id | None = None
    """Repeated in the answer. The same id acts once."""
    at_most: AtMost | None = None
    """The figures that the sender saw. The command is refused if it would now destroy more."""


class RulePut(Command):
    """Changes the settings that it names."""

    type: Literal["rule.put"] = "rule.put"
    settings: SettingsPatch


class RuleAdd(Command):
    """Makes a rule from a template of the configuration file, and starts its connectors."""

    type: Literal["rule.add"] = "rule.add"
    template: Name
    variables: dict[Name, Name] = Field(default={}, max_length=MAX_VARIABLES)
    """A value for each variable that the template declares. They are published, so none may be a secret."""
    existing: bool = False
    """The rule exists, with no template, and keeps its ledger. For one that was taken out of the file."""


class RuleDelete(Command):
    """Stops a rule's connectors and drops its state. It withdraws nothing."""

    type: Literal["rule.delete"] = "rule.delete"


class Release(Command):
    """Confirms the deletions that a hold's finding counted, or just the held ones that `ids` or `where` chooses."""

    type: Literal["release"] = "release"
    stop_id: Count
    count: Count
    """The finding's `waiting`, or the number of records chosen."""
    ids: Ids | None = None
    where: Where | None = None

    @model_validator(mode="after")
    def _selects(self) -> Self:
        if self.ids is not None and self.where is not None:
            raise ValueError("takes ids or where, not both")
        return self


class Discard(Command):
    """Closes a hold unapproved, and evaluates the breaker afresh."""

    type: Literal["discard"] = "discard"
    stop_id: Count


class Keep(Command):
    """Calls off the deletions that a hold's finding counted, those of `ids`, or the held ones that match `where`."""

    type: Literal["keep"] = "keep"
    stop_id: Count | None = None
    ids: Ids | None = None
    where: Where | None = None
    count: Count | None = None
    """If given, it must be the number of records that would be kept."""

    @model_validator(mode="after")
    def _selects(self) -> Self:
        if self.stop_id is None and self.ids is None:
            raise ValueError("needs stop_id or ids")
        if self.ids is not None and self.where is not None:
            raise ValueError("takes ids or where, not both")
        return self


class Stop(Command):
    """Pauses everything that the rule sends to its target."""

    type: Literal["stop"] = "stop"


class Resume(Command):
    """Ends a stop of kind `manual` or `clear_burst`."""

    type: Literal["resume"] = "resume"
    stop_id: Count


class Retry(Command):
    """Publishes failed rows again: all of them, or those in `ids`."""

    type: Literal["retry"] = "retry"
    ids: Ids | None = None


class Repair(Command):
    """Re-examines what was withdrawn on the evidence of suspect listings or batches."""

    type: Literal["repair"] = "repair"
    listings: list[Id] = Field(default=[], max_length=1000)
    batches: list[Id] = Field(default=[], max_length=1000)
    expected_count: Count | None = None
    """The fewest records in a listing that counts as healthy."""

    @model_validator(mode="after")
    def _selects(self) -> Self:
        if not self.listings and not self.batches:
            raise ValueError("needs listings or batches")
        return self


class Restore(Command):
    """Restores withdrawn records without asking the source. For a hold, it also calls off those still to go.

    By `ids`, it also lifts their blocks.
    """

    type: Literal["restore"] = "restore"
    ids: Ids | None = None
    batches: Ids | None = None
    stop_id: Count | None = None

    @model_validator(mode="after")
    def _selects(self) -> Self:
        if [self.ids, self.batches, self.stop_id].count(None) != 2:
            raise ValueError("needs exactly one of ids, batches and stop_id")
        return self


class Expect(Command):
    """Announces a clear-out: up to `count` deletions pass before `until`, on top of the limit."""

    type: Literal["expect"] = "expect"
    count: Count
    """It replaces what was announced before, so 0 calls that off."""
    until: Time | None = None

    @model_validator(mode="after")
    def _ends(self) -> Self:
        if self.count and self.until is None:
            raise ValueError("until: is required")
        return self


class Withdraw(Command):
    """Withdraws records now, with no delay, whether or not they wait or a hold is open."""

    type: Literal["withdraw"] = "withdraw"
    ids: list[Id] = Field(min_length=1, max_length=100)
    block: bool = False
    """No change or listing brings them back, until a `restore` names them."""
    erase: bool = False
    """They are also purged at once, and cannot be restored."""


class Merge(Command):
    """Folds a duplicate into the record that survives it."""

    type: Literal["merge"] = "merge"
    survivor: Id
    duplicate: Id

    @model_validator(mode="after")
    def _differ(self) -> Self:
        if self.survivor == self.duplicate:
            raise ValueError("survivor and duplicate must differ")
        return self


class Verify(Command):
    """Has an SQL target compare its table with the ledger. The result appears in the rule's state."""

    type: Literal["verify"] = "verify"


class Rebuild(Command):
    """Publishes every record's present state again, and has the target go on from there whatever its position."""

    type: Literal["rebuild"] = "rebuild"
    adopt: bool = False
    """An SQL table's live rows that the ledger does not know enter it, so that they can leave through the breaker."""


class ResetVersions(Command):
    """The next listing's entries are applied whatever their versions, which then count as the highest seen."""

    type: Literal["reset_versions"] = "reset_versions"


class ResetClock(Command):
    """Sets a clock that has jumped ahead back to the present, for every rule of this rule's partition."""

    type: Literal["reset_clock"] = "reset_clock"


COMMANDS = (
    RulePut,
    RuleAdd,
    RuleDelete,
    Release,
    Discard,
    Keep,
    Stop,
    Resume,
    Retry,
    Repair,
    Restore,
    Merge,
    Verify,
    Rebuild,
    ResetVersions,
    ResetClock,
    Expect,
    Withdraw,
)
