"""What the targets share: taking outcomes in order, and telling an outage from a mistake."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from ...client.client import Client
from ...schemas.record_events import Receipt
from ...streams.backoff import backoff_s
from ..runtime.connector import Connector
from ..runtime.groups import group_name
from .feed import Feed, Outcome, TargetError

logger = logging.getLogger(__name__)

_POLL_S = 0.2
_FIRST_PAUSE_S = 0.5
_LONGEST_PAUSE_S = 60
_WARNINGS_KEPT = 20


class Outage(TargetError):
    """The target cannot take anything just now. No record has failed, and the same outcomes are offered again."""

    def __init__(self, message: str, retry_after_s: float | None = None) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


@dataclass
class Tally:
    """What a target has done since it was made."""

    applied: Counter[str] = field(default_factory=Counter)
    """By type of outcome."""
    failed: int = 0
    adopted: int | None = None
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Session:
    """An open target, with a feed that starts where it last stopped."""

    feed: Feed
    apply: Callable[[list[Outcome]], None]
    dry_run: bool


class Target(ABC):
    def __init__(self, rule: str) -> None:
        self.rule = rule
        self.group = group_name("target", rule)
        self.tally = Tally()
        self.undone: set[int] = set()
        """The `seq` of withdrawals to pass over, because a `restored` of the same record follows on the log."""
        self._counted_seq = 0
        self._outages = 0

    @abstractmethod
    def open(self, client: Client, stopping: threading.Event, *, dry_run: bool) -> AbstractContextManager[Session]:
        """Check the target, and do what must precede the source's first read. A dry run only reads the target."""

    def ahead_of(self, source: Connector) -> Connector:
        """The rule's source, made to wait for whatever this target must do first."""
        return source

    def run(self, client: Client, stopping: threading.Event) -> None:
        while not stopping.is_set():
            try:
                with self.open(client, stopping, dry_run=False) as session:
                    while not stopping.is_set():
                        self._step(session)
            except Outage as outage:
                stopping.wait(self._pause_after(outage))

    def prepare(self, client: Client, *, patience_s: float, dry_run: bool = False) -> None:
        """Open the target and apply nothing, so that a mistake shows before the source is read."""
        for _ in self._attempts(client, patience_s, dry_run, until=lambda feed: True):
            pass

    def catch_up(self, client: Client, *, patience_s: float, dry_run: bool = False) -> Iterator[Feed]:
        """Apply all that has been published, yielding after each batch. An outage is retried for `patience_s`."""
        return self._attempts(client, patience_s, dry_run, until=lambda feed: not feed.left)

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

    def _attempts(
        self, client: Client, patience_s: float, dry_run: bool, until: Callable[[Feed], bool]
    ) -> Iterator[Feed]:
        progressed_at = time.monotonic()
        while True:
            try:
                with self.open(client, threading.Event(), dry_run=dry_run) as session:
                    while not until(session.feed):
                        self._step(session)
                        progressed_at = time.monotonic()
                        yield session.feed
                return
            except Outage as outage:
                pause_s = self._pause_after(outage)
                if time.monotonic() + pause_s > progressed_at + patience_s:
                    raise
                time.sleep(pause_s)

    def _step(self, session: Session) -> None:
        if outcomes := session.feed.poll(_POLL_S):
            for outcome in outcomes:
                if outcome.seq in self.undone:
                    outcome.type = "undone"  # It stays in the batch, since a position moves over every `seq`.
            session.apply(outcomes)
        elif not session.dry_run:
            # Or a quiet rule would be left behind by retention while its neighbours on the partition are busy.
            session.feed.save()
        self._outages = 0

    def _pause_after(self, outage: Outage) -> float:
        logger.warning("Target of rule %r is unavailable, and nothing is lost: %s", self.rule, outage)
        self._outages += 1
        return max(backoff_s(self._outages, _FIRST_PAUSE_S, _LONGEST_PAUSE_S), outage.retry_after_s or 0)
