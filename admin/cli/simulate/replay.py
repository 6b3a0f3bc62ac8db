"""One rule on the real agents, with a manual clock and no operator."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from ....agents.records import views
from ....schemas.jsontext import dumps, loads_outcome
from ....schemas.settings import Settings
from ....schemas.times import format_time, parse_time, to_ms
from ....schemas.topics import Side, Topic
from ....streams.driver import ManualLog
from ...errors import SetupError
from .baselines import Truth
from .score import Result, Score

_CHECK_EVERY_MS = 3_600_000


class Replay:
    def __init__(self, name: str, rule: str, settings: dict[str, Any], truth: Truth, *, answers_checks: bool) -> None:
        """`settings` hold against any `rule.put` in the history. Checks are answered from the latest export."""
        self.alerts: Counter[str] = Counter()
        self._rule, self._settings, self._truth = rule, settings, truth
        self._answers_checks = answers_checks and bool(settings.get("checks"))
        self._log, self._score = ManualLog(), Score(name)
        self._started = False

    @property
    def settings(self) -> Settings:
        return self._view().settings

    def feed(self, kind: str, value: bytes, at_ms: int) -> None:
        """Call it before the truth observes the event, since timers that are due act on what was true until then."""
        if not self._started:
            self._started = True
            self._put_settings(at_ms)
        while self._answers_checks and self._log.clock_ms + _CHECK_EVERY_MS < at_ms and self._truth.gone:
            self._tick(self._log.clock_ms + _CHECK_EVERY_MS)
        self._note(self._log.feed(value))
        if kind == "rule.put":
            self._put_settings(at_ms)

    def finish(self) -> Result:
        """Let time run on until what the last event set going has been withdrawn or held."""
        settings = self.settings
        end_ms = self._log.clock_ms + to_ms((settings.grace or 2 * settings.refresh) + settings.deletion_delay)
        end_ms += _CHECK_EVERY_MS
        self.feed("tick", _tick(end_ms), end_ms)
        return self._score.result(self._view().counts.held)

    def _view(self) -> views.RuleView:
        return views.rule(self._log.stores[Side.RECORDS], self._rule)

    def _put_settings(self, at_ms: int) -> None:
        command = {"type": "rule.put", "rule": self._rule, "actor": "simulate", "settings": self._settings}
        for outcome in _outcomes(self._log.feed(dumps(command | {"at": format_time(at_ms)}))):
            if outcome["type"] == "refused":
                raise SetupError(f"the options do not agree with the history's own settings: {outcome['message']}")

    def _tick(self, at_ms: int) -> None:
        self._note(self._log.feed(_tick(at_ms)))

    def _note(self, outputs: Iterable[tuple[Topic, bytes]]) -> None:
        answers = []
        for outcome in _outcomes(outputs):
            match outcome:
                case {"type": "withdrawn", "id": record_id, "cause": "deletion" | "absence"}:
                    at_ms, loss = to_ms(parse_time(outcome["at"])), self._truth.gone.get(record_id)
                    self._score.withdraw(record_id, loss.at_ms if loss else at_ms, at_ms)
                case {"type": "restored" | "created", "id": record_id} if record_id in self._truth.gone:
                    self._score.restore(record_id, to_ms(parse_time(outcome["at"])))
                case {"type": "stop.opened", "kind": "breaker"}:
                    self._score.holds += 1
                case {"type": "alert", "kind": kind}:
                    self.alerts[kind] += 1
                case {"type": "check.requested", "id": record_id} if self._answers_checks:
                    answer = "present" if record_id in self._truth.live else "absent"
                    answers.append(dumps(outcome | {"type": "check.result", "answer": answer}))
        for answer_text in answers:
            self._note(self._log.feed(answer_text))


def _tick(at_ms: int) -> bytes:
    return dumps({"type": "tick", "at": format_time(at_ms)})


def _outcomes(outputs: Iterable[tuple[Topic, bytes]]) -> Iterator[dict[str, Any]]:
    return (loads_outcome(value) for topic, value in outputs if topic is not Topic.RULE_STATES)
