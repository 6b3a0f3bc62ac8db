"""One rule on the real agents, with a manual clock and no operator."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from ....agents.records import views
from ....schemas.jsontext import dumps, loads_outcome
from ....schemas.settings import Settings
from ....schemas.times import format_time, parse_time, to_ms
from ....schemas.topics import Side, Topic
from ....streams.driver import ManualLog
from ...errors import SetupError
from .baselines import SourceState
from .score import Result, Score

_CHECK_EVERY_MS = 3_600_000


class Replay:
    def __init__(self, name: str, rule: str, settings: dict[str, Any], source: SourceState, exports: bool) -> None:
        """`settings` override any `rule.put` in the history. Only with `exports` does `source` answer checks."""
        self.alerts: Counter[str] = Counter()
        self._rule, self._settings, self._source = rule, settings, source
        self._answers_checks = exports and bool(settings.get("checks"))
        self._log, self._score = ManualLog(), Score(name)
        self._started = False

    @property
    def settings(self) -> Settings:
        return self._view().settings

    def feed(self, event: Any, value: bytes, at_ms: int) -> None:
        if not self._started:
            self._started = True
            self._put_settings(at_ms)
        self._apply(value, at_ms)
        if event.type == "rule.put":
            self._put_settings(at_ms)
        # Last, since the timers that fired above were due before this event changed the source.
        self._source.observe(event, at_ms)

    def finish(self) -> Result:
        """Advance the clock past the grace and the deletion delay, so that the last deletions are withdrawn or held."""
        settings = self.settings
        end_ms = self._log.clock_ms + to_ms((settings.grace or 2 * settings.refresh) + settings.deletion_delay)
        end_ms += _CHECK_EVERY_MS
        self._apply(tick(end_ms), end_ms)
        return self._score.result(self._view().counts.held)

    def _view(self) -> views.RuleView:
        return views.rule(self._log.stores[Side.RECORDS], self._rule)

    def _put_settings(self, at_ms: int) -> None:
        command = {"type": "rule.put", "rule": self._rule, "actor": "simulate", "settings": self._settings}
        for outcome in self._outcomes(dumps(command | {"at": format_time(at_ms)})):
            if outcome["type"] == "refused":
                raise SetupError(f"the options do not agree with the history's own settings: {outcome['message']}")

    def _apply(self, value: bytes, at_ms: int) -> None:
        while self._answers_checks and self._log.clock_ms + _CHECK_EVERY_MS < at_ms and self._source.gone:
            self._feed_and_score(tick(self._log.clock_ms + _CHECK_EVERY_MS))
        self._feed_and_score(value)

    def _feed_and_score(self, value: bytes) -> None:
        answers = []
        for outcome in self._outcomes(value):
            match outcome:
                case {"type": "withdrawn", "id": record_id, "cause": "deletion" | "absence"}:
                    at_ms, loss = to_ms(parse_time(outcome["at"])), self._source.gone.get(record_id)
                    self._score.withdraw(record_id, loss.at_ms if loss else at_ms, at_ms)
                case {"type": "restored" | "created", "id": record_id} if record_id in self._source.gone:
                    self._score.restore(record_id, to_ms(parse_time(outcome["at"])))
                case {"type": "stop.opened", "kind": "breaker"}:
                    self._score.holds += 1
                case {"type": "alert", "kind": kind}:
                    self.alerts[kind] += 1
                case {"type": "check.requested", "id": record_id} if self._answers_checks:
                    answer = "present" if record_id in self._source.live else "absent"
                    answers.append(dumps(outcome | {"type": "check.result", "answer": answer}))
        for answer_text in answers:
            self._feed_and_score(answer_text)

    def _outcomes(self, value: bytes) -> Iterator[dict[str, Any]]:
        return (loads_outcome(text) for topic, text in self._log.feed(value) if topic is not Topic.RULE_STATES)


def tick(at_ms: int) -> bytes:
    return dumps({"type": "tick", "at": format_time(at_ms)})
