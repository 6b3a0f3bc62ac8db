"""What Holdback is compared with: a mirror of the source, with a simple guard on deletions or with none."""

from collections.abc import Callable

from .score import Result, Score, would_release
from .timeline import DAY_MS, WEEK_MS, Gap, Timeline

# A guard judges one sync run at a time. In a stream of events, each minute counts as a run.
_RUN_MS = 60_000


class Guard:
    """Applies all of a run's deletions, or none if there are too many. Blocked ones carry over to the next run."""

    def __init__(self, name: str, allows: Callable[[int, int], bool], run_ms: int = _RUN_MS) -> None:
        """`allows` is given how many deletions there are, and how many records the target holds."""
        self._score, self._allows, self._run_ms = Score(name), allows, run_ms
        self._pending: dict[str, Gap] = {}
        self._run_ends_ms: int | None = None
        self._looks_ms: int | None = None
        """While deletions are blocked: when a person next looks at them."""

    def run(self, timeline: Timeline) -> Result:
        known = 0
        for turn in timeline.turns:
            self._advance(turn.at_ms, known, turn.at_ms)
            for record_id in turn.regained:
                self._pending.pop(record_id, None)
            self._pending |= {record_id: timeline.absences.latest(record_id, turn.at_ms) for record_id in turn.lost}
            known, self._run_ends_ms = turn.known, self._run_ends_ms or turn.at_ms + self._run_ms
            if turn.ends_listing:
                self._end_run(turn.at_ms, known)
        self._advance(timeline.last_ms + WEEK_MS, known, timeline.last_ms)
        for blank in timeline.blanks:
            self._score.blank(blank, blank.from_ms)
        return self._score.result(len(self._pending))

    def _advance(self, now_ms: int, known: int, looking_until_ms: int) -> None:
        if self._run_ends_ms is not None and self._run_ends_ms <= now_ms:
            self._end_run(self._run_ends_ms, known)
        while self._looks_ms is not None and self._looks_ms < looking_until_ms:
            if would_release(list(self._pending.values()), self._looks_ms):
                self._withdraw(self._looks_ms)
            else:
                self._looks_ms += DAY_MS

    def _end_run(self, at_ms: int, known: int) -> None:
        self._run_ends_ms, count = None, len(self._pending)
        if not count or self._allows(count, known + count):
            self._withdraw(at_ms)
        elif self._looks_ms is None:
            self._score.holds += 1
            self._looks_ms = at_ms + DAY_MS

    def _withdraw(self, at_ms: int) -> None:
        for absence in self._pending.values():
            self._score.withdraw(absence, at_ms)
        self._pending, self._looks_ms = {}, None


def usual_guards(count: int, percent: float, assume_known: int) -> list[Guard]:
    return [
        Guard("Plain mirror", lambda deletions, known: True, run_ms=0),
        Guard(f"Count guard, {count:,}", lambda deletions, known: deletions <= count),
        Guard(
            f"Percent guard, {percent:g}%",
            lambda deletions, known: 100 * deletions <= percent * max(known, assume_known),
        ),
    ]
