"""Which open stops are due a reminder. Nothing is stored: the nth falls n intervals after the stop opened."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from ...schemas.codec import decode_outcome
from ...schemas.rule_outcomes import StopEnded
from ...schemas.rule_states import OpenStop, RuleState
from ...schemas.topics import Topic
from ..runtime.rule_states import Entry


class Reminder(NamedTuple):
    state: RuleState
    stop: OpenStop
    number: int


class Reminders:
    """A fresh one offers each stop's latest reminder again, since it cannot know whether that was sent."""

    def __init__(self, every: timedelta) -> None:
        self._every = every
        self._sent: dict[tuple[str, int], float] = {}
        self._tried_at: dict[str, datetime] = {}

    def note_end(self, ended: StopEnded) -> None:
        """A rule's state can trail its outcomes by a second."""
        self._sent[ended.rule, ended.stop_id] = float("inf")

    def due(self, stopped: Mapping[str, Entry], now: datetime) -> Iterator[Reminder]:
        """Each counts as sent once the next is asked for. Rules take turns, so that one that fails starves no other."""
        stops = {(rule, stop.stop_id): stop for rule, entry in stopped.items() for stop in entry.fields.stops}
        self._sent = {key: number for key, number in self._sent.items() if key in stops}
        self._tried_at = {rule: self._tried_at.get(rule, now - self._every) for rule in stopped}
        for key in sorted(stops, key=lambda key: self._tried_at[key[0]]):
            if (number := (now - stops[key].opened_at) // self._every) > self._sent.get(key, 0):
                rule, stop_id = key
                state = decode_outcome(Topic.RULE_STATES, stopped[rule].value)
                assert isinstance(state, RuleState)
                self._tried_at[rule] = now
                yield Reminder(state, next(stop for stop in state.stops if stop.stop_id == stop_id), number)
                self._sent[key] = number
