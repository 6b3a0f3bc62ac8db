"""What Holdback is compared with: a mirror of the source, with a simple guard on deletions or with none."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ....schemas import record_events as events
from .score import WEEK_MS, Result, Score

# A guard judges one sync run at a time. In a stream of events, each minute counts as a run.
_RUN_MS = 60_000


class Loss(NamedTuple):
    at_ms: int
    known: int
    """How many records the source had just before."""


class Guard:
    """Applies all of a run's deletions, or none if there are too many. Blocked ones carry over to the next run."""

    def __init__(self, name: str, allows: Callable[[int, int], bool], run_ms: int = _RUN_MS) -> None:
        """`allows` is given how many deletions there are, and how many records the target holds."""
        self._score, self._allows, self._run_ms = Score(name), allows, run_ms
        self._pending: dict[str, int] = {}
        self._run_ends_ms: int | None = None
        self._blocked = False

    def lose(self, record_id: str, at_ms: int) -> None:
        self._pending[record_id] = at_ms
        self._run_ends_ms = self._run_ends_ms or at_ms + self._run_ms

    def regain(self, record_id: str, at_ms: int) -> None:
        if self._pending.pop(record_id, None) is None:
            self._score.restore(record_id, at_ms)
        self._run_ends_ms = self._run_ends_ms or at_ms + self._run_ms

    def advance(self, now_ms: int, known: int) -> None:
        if self._run_ends_ms is not None and self._run_ends_ms <= now_ms:
            self.end_run(self._run_ends_ms, known)

    def end_run(self, at_ms: int, known: int) -> None:
        was_blocked, count = self._blocked, len(self._pending)
        self._blocked, self._run_ends_ms = count > 0 and not self._allows(count, known + count), None
        self._score.holds += self._blocked and not was_blocked
        if not self._blocked:
            for record_id, gone_ms in self._pending.items():
                self._score.withdraw(record_id, gone_ms, at_ms)
            self._pending = {}

    def result(self) -> Result:
        return self._score.result(len(self._pending))


def usual_guards(count: int, percent: float, assume_known: int) -> list[Guard]:
    return [
        Guard("Plain mirror", lambda deletions, known: True, run_ms=0),
        Guard(f"Count guard, {count:,}", lambda deletions, known: deletions <= count),
        Guard(
            f"Percent guard, {percent:g}%",
            lambda deletions, known: 100 * deletions <= percent * max(known, assume_known),
        ),
    ]


class SourceState:
    """The records that the source has if every event is believed. It passes each loss and return to the guards."""

    def __init__(self, guards: Iterable[Guard] = ()) -> None:
        self.live: set[str] = set()
        self.gone: dict[str, Loss] = {}
        self.listings = 0
        self.strangers = 0
        """Deletions of records that the history had never shown."""
        self._guards = list(guards)
        self._returned_late: list[Loss] = []
        self._listed: set[str] = set()
        self._versions: dict[str, int] = {}

    def advance(self, now_ms: int) -> None:
        for guard in self._guards:
            guard.advance(now_ms, len(self.live))

    def observe(self, event: object, at_ms: int) -> None:
        self.advance(at_ms)
        match event:
            case events.Change() if self._is_latest(event.id, event.version):
                self._add(event.id, at_ms)
            case events.Deletion() if self._is_latest(event.id, event.version):
                if event.move:
                    self.live.discard(event.id)
                elif event.id not in self.gone and not event.trailer:
                    self.strangers += event.id not in self.live
                    self._lose([event.id], at_ms)
            case events.Truncate():
                self._lose(list(self.live), at_ms)
            case events.ListingStart():
                self._listed = set()
            case events.ListingPage():
                for entry in event.records:
                    self._add(entry.id, at_ms)
            case events.ListingEnd() if event.complete:
                self.listings += 1
                self._lose(list(self.live - self._listed), at_ms)
                for guard in self._guards:
                    guard.end_run(at_ms, len(self.live))

    def lasting_losses(self) -> Iterator[Loss]:
        """The losses of records that were not back within a week."""
        yield from self._returned_late
        yield from self.gone.values()

    def _is_latest(self, record_id: str, version: int | None) -> bool:
        if version is None:
            return True
        self._versions[record_id] = max(version, self._versions.get(record_id, version))
        return self._versions[record_id] == version

    def _add(self, record_id: str, at_ms: int) -> None:
        self.live.add(record_id)
        self._listed.add(record_id)
        if (loss := self.gone.pop(record_id, None)) is not None:
            if at_ms - loss.at_ms > WEEK_MS:
                self._returned_late.append(loss)
            for guard in self._guards:
                guard.regain(record_id, at_ms)

    def _lose(self, record_ids: list[str], at_ms: int) -> None:
        loss = Loss(at_ms, len(self.live))
        for record_id in record_ids:
            self.live.discard(record_id)
            self.gone[record_id] = loss
            for guard in self._guards:
                guard.lose(record_id, at_ms)
