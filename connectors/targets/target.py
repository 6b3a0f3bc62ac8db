"""What the targets share: they take one rule's record outcomes in order, and count what they did."""

import logging
from collections import Counter
from dataclasses import dataclass, field

from ...schemas.record_events import Receipt
from ...schemas.topics import Topic
from ..runtime.offsets import group_name
from ..runtime.sink import Batch, Sink
from .outcomes import Outcome, read_outcome

logger = logging.getLogger(__name__)

_WARNINGS_KEPT = 20


@dataclass
class Tally:
    """What a target has done since it was made."""

    applied: Counter[str] = field(default_factory=Counter)
    """By type of outcome."""
    failed: int = 0
    adopted: int | None = None
    warnings: list[str] = field(default_factory=list)


class Target(Sink):
    pool, topic = "targets", Topic.RECORD_OUTCOMES
    rule: str

    def __init__(self, rule: str) -> None:
        self.rule, self.group = rule, group_name("target", rule)
        self.tally = Tally()
        self.ready = False
        """It has been opened and checked. No outcome is applied in the call that sets this."""
        self.must_adopt = False
        """While this holds the source must not be read, since its listing would abandon or outdate the adoption's."""
        self.undone: set[int] = set()
        """The `seq` of withdrawals to pass over, because a `restored` of the same record follows on the log."""
        self._counted_seq = 0

    def outcomes(self, batch: Batch) -> list[Outcome]:
        outcomes = list(map(read_outcome, batch.messages))
        for outcome in outcomes:
            if outcome.seq in self.undone:
                outcome.type = "undone"  # It stays in the batch, since a position moves over every `seq`.
        return outcomes

    def count(self, outcomes: list[Outcome], receipts: list[Receipt]) -> None:
        """A dry run saves no position, and so meets the same outcomes each time that it opens the target."""
        outcomes = [outcome for outcome in outcomes if outcome.seq > self._counted_seq]
        self._counted_seq = outcomes[-1].seq if outcomes else self._counted_seq
        failed = {receipt.seq: receipt.error for receipt in receipts if not receipt.ok}
        # The ledger has forgotten a purged record, so its receipt can fail nothing there.
        for error in {failed[each.seq] for each in outcomes if each.type == "purged" and each.seq in failed}:
            self.warn(f"a purge was refused, and its record stays withdrawn: {error}")
        self.tally.applied.update(outcome.type for outcome in outcomes if outcome.seq not in failed)
        self.tally.failed += len(failed)

    def warn(self, message: str) -> None:
        if message not in self.tally.warnings:
            self.tally.warnings = [*self.tally.warnings, message][-_WARNINGS_KEPT:]
            logger.warning("Target of rule %r: %s", self.rule, message)
