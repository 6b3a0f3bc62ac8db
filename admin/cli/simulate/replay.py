"""A script on the real agent under one set of settings, with a person who settles each hold after a day."""

from collections import Counter
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

import msgspec
from msgspec import Raw

from ....agents.records import views
from ....agents.records.views.delivery import stored_rule
from ....agents.records.views.snapshot import RuleSnapshot
from ....schemas.jsontext import NULL, dumps, is_blank, loads_outcome
from ....schemas.settings import Settings
from ....schemas.times import parse_time, to_ms
from ...errors import SetupError
from ..progress import Progress
from .log import TICK, ReplayLog
from .score import Result, Score, would_release
from .script import Script, ShortEnd, ShortPage, Step, WholeEvent
from .short_listings import ShortListings
from .timeline import DAY_MS

_ACTOR = "holdback simulate"


class _Outcome(msgspec.Struct):
    type: str
    at: str
    id: str = ""
    kind: str = ""
    cause: str = ""
    actor: str | None = None
    message: str = ""
    data: Raw = NULL

    @property
    def at_ms(self) -> int:
        return to_ms(parse_time(self.at))


_read_outcome = msgspec.json.Decoder(_Outcome).decode


class Replay:
    def __init__(self, script: Script, settings: dict[str, Any]) -> None:
        """`settings` override any `rule.put` in the history. Only exports can answer checks."""
        self.alerts: Counter[str] = Counter()
        self._script, self._settings, self._timeline = script, settings, script.source.timeline
        self._answers_checks = script.exports and bool(settings.get("checks"))
        self._log, self._score = ReplayLog(), Score("Holdback")
        self._looks_ms: int | None = None
        """While a hold is open: when the person looks at it."""
        self._pause_ms = 0
        """Nobody has to act before this time, so events up to it can be applied together."""
        self._put_settings(script.first_ms)
        self._short = ShortListings(script, self._log, stored_rule(self._log.store, script.rule).policy)

    @property
    def settings(self) -> Settings:
        return self._view().settings

    def run(self, show: Progress, doing: str) -> Result:
        for steps, done in self._script.play():
            for step in steps:
                self._take(step)
            self._score_all(self._log.outcomes())
            show(doing, done)
        # The clock runs on, so that the last deletions are withdrawn or held. After a clear burst a grace is doubled.
        settings = self.settings
        grace = max(2 * (settings.grace or 2 * settings.refresh), settings.flap_grace or timedelta())
        end_ms = self._timeline.last_ms + to_ms(grace + settings.deletion_delay) + 1
        self._wait_until(end_ms)
        self._log.append(TICK, end_ms)
        self._score_all(self._log.outcomes())
        return self._score.result(self._view().counts.held)

    def _take(self, step: Step) -> None:
        if isinstance(step, WholeEvent) and not self._matters(step):
            return
        self._wait_until(step.at_ms)
        if isinstance(step, ShortPage):
            self._short.page(step)
        elif isinstance(step, ShortEnd):
            self._score_all(self._short.end(step))
            self._pause_ms = 0
        elif step.command is None:
            self._log.append(step.value, step.at_ms)
        else:
            self._score_all(self._log.command(step.value, step.at_ms))
            if step.command == "rule.put":
                self._put_settings(step.at_ms)

    def _matters(self, event: WholeEvent) -> bool:
        """An idle event matters only beside a listing, which it may be newer than, or to a record's blankings."""
        return event.idle_id is None or self._script.has_listings or event.idle_id in self._timeline.blanked_fields

    def _wait_until(self, at_ms: int) -> None:
        """Settle the holds and answer the checks that come before this time."""
        while self._pause_ms < at_ms:
            self._score_all(self._log.outcomes())
            task = self._log.task
            # No hold can open, and no check be asked for, before the next timer or event.
            next_ms = min(at_ms, task.next_due_ms or at_ms)
            self._pause_ms = min(next_ms + (0 if self._answers_checks else DAY_MS), self._looks_ms or next_ms + DAY_MS)
            if self._pause_ms < at_ms:
                self._log.append(TICK, self._pause_ms)
                self._score_all(self._log.outcomes())
                if self._looks_ms == self._pause_ms:
                    self._settle(self._pause_ms)

    def _settle(self, at_ms: int) -> None:
        """A hold that is less than a day old when the history ends stays open, since what follows is not known."""
        self._looks_ms = None
        if at_ms >= self._timeline.last_ms:
            return
        snapshot = RuleSnapshot(self._log.store, self._script.rule)
        hold, timeline = snapshot.rule.stops["breaker"], self._timeline
        assert hold.finding is not None and hold.counted is not None
        held = [
            timeline.blanks.latest((each.id, each.fields[0]), each.at_ms)
            if each.fields
            else timeline.absences.latest(each.id, each.at_ms)
            for (_, number), each in snapshot.tables.waiting.scan(self._script.rule)
            if number <= hold.counted.through
        ]
        if would_release(held, at_ms):
            self._command(at_ms, type="release", stop_id=hold.stop_id, count=hold.finding["waiting"])
            return
        self._short.has_kept_values |= "blanking" in hold.finding["causes"]
        self._command(at_ms, type="keep", stop_id=hold.stop_id)
        if any(stop.stop_id == hold.stop_id for stop in self._view().stops):
            self._command(at_ms, type="discard", stop_id=hold.stop_id)

    def _view(self) -> views.RuleView:
        return views.rule(self._log.store, self._script.rule)

    def _put_settings(self, at_ms: int) -> None:
        self._command(at_ms, type="rule.put", settings=self._settings)

    def _command(self, at_ms: int, **fields: Any) -> None:
        self._score_all(self._log.command(dumps({"rule": self._script.rule, "actor": _ACTOR, **fields}), at_ms))

    def _score_all(self, outcomes: Iterable[bytes]) -> None:
        timeline = self._timeline
        for text in outcomes:
            match outcome := _read_outcome(text):
                case _Outcome(type="created" | "marked"):
                    pass
                case _Outcome(type="updated" | "restored") if outcome.id in timeline.blanked_fields:
                    self._score_blanks(outcome)
                case _Outcome(type="withdrawn", cause="deletion" | "absence"):
                    self._score.withdraw(timeline.absences.latest(outcome.id, outcome.at_ms), outcome.at_ms)
                    self._short.missing.discard(outcome.id)
                case _Outcome(type="stop.opened", kind="breaker"):
                    self._score.holds += 1
                    self._looks_ms = outcome.at_ms + DAY_MS
                case _Outcome(type="stop.ended", kind="breaker"):
                    self._looks_ms = None
                case _Outcome(type="alert"):
                    self.alerts[outcome.kind] += 1
                case _Outcome(type="check.requested") if self._answers_checks:
                    # A record that the latest export has is not marked, so the answer is always the same.
                    answer = {"type": "check.result", "answer": "absent"}
                    self._log.append(dumps(loads_outcome(text) | answer), outcome.at_ms)
                case _Outcome(type="refused") if outcome.actor == _ACTOR:
                    raise SetupError(f"the options do not agree with the history's own settings: {outcome.message}")

    def _score_blanks(self, outcome: _Outcome) -> None:
        at_ms, data = outcome.at_ms, loads_outcome(bytes(outcome.data))
        for name in self._timeline.blanked_fields[outcome.id] if data is not None else ():
            blank = self._timeline.blanks.begun((outcome.id, name), at_ms)
            if blank is not None and is_blank(data.get(name)):
                self._score.blank(blank, at_ms)
