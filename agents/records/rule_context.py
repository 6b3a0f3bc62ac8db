"""The rule that is being changed, with access to its rows, timers and outcomes."""

from typing import Any, Final, Literal

from ...schemas.rule_outcomes import AlertKind
from ...schemas.topics import Topic
from ..context import Context
from . import growth
from .jobs import Hold, RuleJob
from .state import Day, RecordTables, Row, Rule

RuleTimer = Literal[
    "state", "decay", "step", "heal", "purge", "abandon", "recheck", "pace", "retry", "result", "expect", "age"
]
DELAY_TIMER: Final = "step"
"""Fires when the next deletion's delay ends. The value is part of the state format."""

_STATE_INTERVAL_MS = 1000
RECORD_OUTCOMES = Topic.RECORD_OUTCOMES


class RuleIsDeleted(Exception):
    """Only a command brings a deleted rule back, since events may have been on their way when it was deleted."""


class RuleContext(RecordTables):
    rule: Rule
    name: str

    def __init__(self, context: Context) -> None:
        super().__init__(context.txn)
        self.task = context

    @property
    def now(self) -> int:
        return self.task.now

    def open(self, name: str) -> None:
        """Make this the current rule, creating it if it is new, and schedule the publication of its state."""
        self.name = name
        self.rule = rule = self.rules.edit((name,), Rule)
        if "state" not in rule.timers:
            if rule.is_deleted:
                raise RuleIsDeleted
            self.schedule("state", rule.state_ms + _STATE_INTERVAL_MS)
            # Every change is followed by a state, so nothing has changed since the last one fell due.
            growth.note_size(rule, self.now, rule.state_ms - _STATE_INTERVAL_MS)
            if (today := self.now // growth.DAY_MS) != rule.today.number:
                self._begin_day(today)
            rule.refused_only = False
            if rule.grouped_through < rule.held_through and "breaker" in rule.stops:
                self.start(Hold(name))  # An older release opened it, and kept no groups.

    def open_if_known(self, name: str) -> None:
        """`open` for a command, which must not create its rule unless it is applied."""
        self.name = name
        self.rule = self.rules.edit((name,), lambda name: Rule(name, refused_only=True))
        if not self.rule.refused_only:
            self.open(name)

    def count_effect(self, name: str) -> None:
        """Add one to the `Effect` of the command that is being carried out, if any is."""
        if (running := self.rule.running) is not None:
            running.counts[name] = running.counts.get(name, 0) + 1

    def _begin_day(self, today: int) -> None:
        ended, self.rule.today = self.rule.today, Day(today)
        if ended.number:
            ended.size = self.rule.known
            self.days.put((self.name, ended.number), ended)
            # The newest of the old days stays: it gives the size on the quiet days after it.
            for key in [key for key, _ in self.days.scan(self.name) if key[1] < today - growth.DAYS_KEPT][:-1]:
                self.days.delete(key)

    def find(self, record_id: str) -> Row | None:
        return self.rows.get((self.name, record_id))

    def row(self, record_id: str) -> Row:
        return self.rows[self.name, record_id]

    def new_row(self) -> Row:
        self.rule.rows += 1
        return Row(self.rule.rows - 1)

    def save(self, record_id: str, row: Row) -> None:
        self.rows.put((self.name, record_id), row)

    def start(self, *jobs: RuleJob) -> None:
        self.task.jobs.extend(jobs)

    def schedule(self, kind: RuleTimer, due_ms: int) -> None:
        """Set the rule's timer of this kind, replacing any earlier one."""
        self.cancel(kind)
        self.rule.timers[kind] = self.task.timers.set(due_ms, kind, self.name)

    def cancel(self, kind: RuleTimer) -> None:
        self.task.timers.cancel(self.rule.timers.pop(kind, None))

    def emit_record_outcome(self, kind: str, record_id: str | None, **fields: Any) -> int:
        """Returns the outcome's `seq`."""
        rule, context = self.rule, self.task
        rule.record_seq = seq = rule.record_seq + 1
        outcome = {"type": kind, "at": context.at, "rule": self.name, "seq": seq, "id": record_id, **fields}
        if record_id is None:
            del outcome["id"]
        context.publish(RECORD_OUTCOMES, self.name, outcome)
        return seq

    def emit_rule_outcome(self, outcome_type: str, **fields: Any) -> None:
        self.rule.rule_seq += 1
        outcome = {"type": outcome_type, "at": self.task.at, "rule": self.name, "seq": self.rule.rule_seq, **fields}
        self.task.publish(Topic.RULE_OUTCOMES, self.name, outcome)

    def alert(self, kind: AlertKind, count: int, **fields: str | int | list[str] | None) -> None:
        given = {name: value for name, value in fields.items() if value is not None}
        self.emit_rule_outcome("alert", kind=kind, count=count, **given)
