"""What the targets share: they pause under a stop, pass over what was undone, and report how far they have come."""

import logging
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, TypeVar

from ...agents.records.state import Rule
from ...agents.records.views.delivery import is_deleted, is_paused, stored_rule, superseded
from ...schemas.record_events import Comparison, ConnectorStatus, Receipt
from ...schemas.topics import Topic
from ...tables.store import Store
from ..runtime.context import Context
from ..runtime.errors import LedgerUnavailable
from ..runtime.offsets import group_name
from ..runtime.sink import Batch, Sink
from ..runtime.status import status_error
from ..text import rule_command
from .outcomes import Outcome, read_outcome

logger = logging.getLogger(__name__)

T = TypeVar("T")

_WARNINGS_KEPT = 20
_PAUSED_POLL_S = 0.25
_IDLE_POLL_S = 5
_UNDOABLE = frozenset({"withdrawn", "trailer", "purged"})


def rebuild_command(rule: str, *, adopt: bool = False) -> str:
    return f"`{rule_command('target rebuild', rule, *['--adopt'] * adopt)}`"


@dataclass
class TargetTotals:
    """What a target has done since it was made."""

    applied: Counter[str] = field(default_factory=Counter)
    """By type of outcome."""
    failed: int = 0
    adopted: int | None = None
    warnings: list[str] = field(default_factory=list)


class Target(Sink):
    pool, topic = "targets", Topic.RECORD_OUTCOMES
    rule: str
    kind: ClassVar[str]
    copies_the_source: ClassVar[bool] = False
    """It passes on a deletion that the source itself has undone, and leaves out only what an operator has."""

    def __init__(self, rule: str) -> None:
        self.rule, self.group = rule, group_name("target", rule)
        self.tally = TargetTotals()
        self.reports = True
        self.ready = False
        """It has been opened and checked. No outcome is applied in the call that sets this."""
        self.paused = False
        self.must_adopt = False
        """While this holds the source must not be read, since its listing would abandon or outdate the adoption's."""
        self.seq: int | None = None
        """It has dealt with every outcome up to this one. None while that is not known."""
        self.former_seq = 0
        """The outcomes up to this one are those of a deleted rule of the same name, and are not applied."""
        self.comparison: Comparison | None = None
        """The latest to report. One that nobody asked for is reported only when it ends, so as not to hide the last."""
        self.compared_share: float | None = None
        """How far a comparison that is under way has come."""
        self.wants_comparison = False
        self._rebuilt = self._counted_seq = 0

    def open(self, context: Context) -> int | None:
        self.context, self.ready, self.seq, self.comparison = context, False, None, None
        self._published: tuple[int, int] | None = None
        """A `seq` that the ledger had published, and an offset that lies after it."""
        return None

    def prepare(self, batch: Batch) -> bool:
        """Do what must precede the first outcome and the source's first read. False to be called again."""
        return True

    @abstractmethod
    def deliver(self, batch: Batch) -> None:
        """Apply and acknowledge as much as `drop_undone` allows, and move `seq` on. The batch may be empty."""

    def on_end_reached(self, seq: int) -> None:
        """Nothing is left on the log of the outcomes up to `seq`, which the ledger had published."""
        self.seq = max(seq, self.seq or 0)

    def begin_rebuild(self, *, adopt: bool) -> None:
        """Do whatever a `rebuild` asks beyond applying the outcomes that it publishes."""

    def compare(self, rule: Rule) -> bool:
        """Go on comparing the target with the ledger, if that is due. True to be called again at once."""
        self.wants_comparison = False
        return False

    def apply(self, batch: Batch) -> float | None:
        try:
            return self._apply(batch, self.stored_rule())
        except LedgerUnavailable:
            return _PAUSED_POLL_S

    def on_failure(self, error: Exception) -> None:
        if not isinstance(error, LedgerUnavailable):
            self._report(status_error(str(error) or type(error).__name__))

    def stored_rule(self) -> Rule | None:
        if (rule := self._ask_ledger(stored_rule)) is not None and rule.former is not None:
            self.former_seq = rule.former.record_seq
        return rule

    def is_rebuilding(self) -> bool:
        """A rebuild publishes every record again, so while one is open no lost position is a loss."""
        return (rule := self.stored_rule()) is not None and rule.rebuild is not None

    def outcomes(self, batch: Batch) -> list[Outcome]:
        return list(map(read_outcome, batch.messages))

    def drop_undone(self, outcomes: list[Outcome]) -> bool:
        """Ask the ledger, as the last thing before these are applied. False if a stop has paused the rule."""
        doubtful = [(outcome.id, outcome.seq) for outcome in outcomes if outcome.type in _UNDOABLE]
        view = partial(superseded, outcomes=doubtful, by_operator=self.copies_the_source)
        self.paused, undone = self._ask_ledger(view) or (False, set())
        for outcome in outcomes:
            if outcome.seq in undone or outcome.seq <= self.former_seq:
                outcome.type = "undone"  # It stays in the batch, since a position moves over every `seq`.
        return not self.paused

    def _ask_ledger(self, view: Callable[[Store, str], T]) -> T | None:
        """A deleted rule's target is about to be stopped, and must not apply what a stop of the rule was holding up."""
        found = self.context.ledger(self.rule, view)
        if found is None and self.context.ledger(self.rule, is_deleted):
            raise LedgerUnavailable("the rule was deleted")
        return found

    def _apply(self, batch: Batch, rule: Rule | None) -> float | None:
        self.paused = rule is not None and is_paused(rule)
        if not self.ready:
            self.ready = self.prepare(batch)
            return 0 if self.ready else None
        if rule is not None and rule.rebuild is not None and rule.rebuild.number != self._rebuilt and not self.paused:
            self.begin_rebuild(adopt=rule.rebuild.adopt)
            self._rebuilt = rule.rebuild.number
        if batch.messages and self.seq is None:
            self.seq = max(0, read_outcome(batch.messages[0]).seq - 1)
        elif not batch.messages and rule is not None:
            self._check_end(batch, rule)
        self.deliver(
            replace(batch, messages=[], end=batch.messages[0].offset) if self.paused and batch.messages else batch
        )
        idle = batch.caught_up and not batch.messages
        busy = rule is not None and not self.paused and not self.context.dry_run and self.compare(rule)
        # Having merely opened again, a target that failed may well fail on the same outcome.
        if rule is not None and (idle or batch.messages) and not self._ledger_has_status(rule):
            self._report(None)
        return _PAUSED_POLL_S if self.paused else 0 if busy else _IDLE_POLL_S

    def _check_end(self, batch: Batch, rule: Rule) -> None:
        """With no outcome to go by, only the ledger can say how many the position has passed."""
        if self.seq is None or self.seq < rule.record_seq:
            self._published = self._published or (rule.record_seq, self.context.end_offset(self.topic, self.rule))
            if batch.end >= self._published[1]:
                self.on_end_reached(self._published[0])

    def _ledger_has_status(self, rule: Rule) -> bool:
        known = rule.target
        return (
            known is not None
            and (known.kind, known.failure) == (self.kind, None)
            and (rule.rebuild is None or self.paused)
            and self.seq in (None, known.seq)
            and (self.comparison is None or self.comparison.model_dump() == known.comparison)
        )

    def _report(self, error: str | None) -> None:
        if self.reports and not self.context.dry_run:
            fields: dict[str, Any] = {
                "seq": self.seq,
                "error": error,
                "rebuild": self._rebuilt,
                "comparison": self.comparison,
            }
            self.context.statuses.report(ConnectorStatus(rule=self.rule, connector="target", kind=self.kind, **fields))

    def count(self, outcomes: list[Outcome], receipts: list[Receipt]) -> None:
        """A dry run saves no position, and so meets the same outcomes each time that it opens the target."""
        outcomes = [outcome for outcome in outcomes if outcome.seq > self._counted_seq]
        self._counted_seq = outcomes[-1].seq if outcomes else self._counted_seq
        failed = {receipt.seq: receipt.error for receipt in receipts if not receipt.ok}
        # The ledger has forgotten a purged record, so only an erasure's receipt can fail anything there.
        purges = (each for each in outcomes if each.seq in failed and each.type == "purged" and not each.erased)
        for error in {failed[each.seq] for each in purges}:
            self.warn(f"a purge was refused, and its record stays withdrawn: {error}")
        self.tally.applied.update(outcome.type for outcome in outcomes if outcome.seq not in failed)
        self.tally.failed += len(failed)

    def warn(self, message: str) -> None:
        if message not in self.tally.warnings:
            self.tally.warnings = [*self.tally.warnings, message][-_WARNINGS_KEPT:]
            logger.warning("Target of rule %r: %s", self.rule, message)
