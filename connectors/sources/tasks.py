"""A rule's source under `holdback serve`: one sink that reads it when a read is due, and one that answers checks."""

import logging
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any, Literal, get_args

from ...agents.records import views
from ...agents.records.views.delivery import former_rule_seq, stored_rule
from ...schemas.jsontext import loads, loads_outcome
from ...schemas.record_events import ConnectorStatus
from ...schemas.rule_outcomes import ListingAlertKind
from ...schemas.rule_states import ListingWarning
from ...schemas.settings import Settings
from ...schemas.times import parse_time
from ...schemas.topics import Topic
from ...streams.clock import wall_ms
from ..alerts.listing_wording import unmatched_guard_sentence, word_warning
from ..runtime.connector import Quota
from ..runtime.context import Context
from ..runtime.offsets import group_name
from ..runtime.sink import Batch, Sink
from ..runtime.status import status_error
from .config import SqlConfig
from .errors import SourceError
from .listing import Source
from .reading import ADOPTION_PREFIX
from .schedule import Schedule

log = logging.getLogger(__name__)

_ADOPTION_POLL_S = 0.5
_PROBLEMS_LOGGED = 5


class SourceReader(Sink):
    """The rule's outcomes say when it last had a listing, so a restart or a new owner keeps to the schedule."""

    pool, topic = "sources", Topic.RULE_OUTCOMES
    rule: str

    def __init__(self, source: Source, settings: Settings, may_read: Callable[[], bool]) -> None:
        self.rule, self.quota = source.rule, _quota(source, "sources")
        self._source, self._settings, self._may_read = source, settings, may_read
        self._schedule = Schedule((source.config.every or settings.refresh).total_seconds())

    def open(self, context: Context) -> None:
        self._context, self._following = context, False
        self._former_seq = context.ledger(self.rule, former_rule_seq) or 0
        if self._settings.checks and not self._source.can_check:
            log.warning("rule %s has checks, but its source cannot answer them: no mark will execute", self.rule)

    def apply(self, batch: Batch) -> float | None:
        outcomes = [loads(message.value) for message in batch.messages]
        if self._following:
            self._log_warnings(outcomes)
        else:
            self._recall(outcomes)
        batch.acknowledge(batch.end)
        if not batch.caught_up:
            return None
        self._following = True
        if not self._may_read():
            return _ADOPTION_POLL_S
        if not self._schedule.wait_s(began_s := time.time()):
            succeeded = False
            try:
                succeeded = self._read()
            finally:
                # A read that a stop cut short is due again at once, whoever owns the rule next.
                if not self._context.stopping.is_set():
                    self._schedule.note(began_s if succeeded else time.time(), succeeded=succeeded)
        return self._schedule.wait_s(time.time())

    def _recall(self, outcomes: list[dict[str, Any]]) -> None:
        for outcome in (each for each in outcomes if _is_verdict(each) and each["seq"] > self._former_seq):
            accepted = outcome["type"] == "listing.accepted"
            self._schedule.recall(parse_time(outcome["at"]).timestamp(), succeeded=accepted)

    def _read(self) -> bool:
        context = self._context
        reading = self._source.read(stopping=context.stopping)
        summary = reading.summary
        with closing(iter(reading)) as events:
            for event in events:
                # The rule may have a new owner by now, and sending more would abandon that owner's listing.
                if context.stopping.is_set():
                    return False
                context.client.send(event)
        try:
            reading.acknowledge()
        except SourceError as error:
            summary.problems.append(str(error))
        report_read(context, self.rule, summary.problems)
        for problem in summary.problems:
            log.warning("rule %s: the read is not complete: %s", self.rule, problem)
        if not summary.problems:
            log.info("rule %s: read %d records from %s", self.rule, summary.count, self._source.name)
        return not summary.problems

    def _log_warnings(self, outcomes: list[dict[str, Any]]) -> None:
        """Each as it is raised, and again after every listing for as long as it stands."""
        warnings = [ListingWarning(**each) for each in outcomes if each.get("kind") in get_args(ListingAlertKind)]
        if any(map(_is_verdict, outcomes)):
            view = self._context.ledger(self.rule, lambda store, rule: views.rule(store, rule, wall_ms()))
            warnings += view.warnings if view else ()
            for name in view.unmatched_guard_fields if view else ():
                log.warning("rule %s: %s", self.rule, unmatched_guard_sentence(name))
        for warning in {each.kind: each for each in warnings}.values():
            log.warning("rule %s: %s", self.rule, word_warning(self.rule, warning)[1])


class CheckAnswerer(Sink):
    pool, topic, commits_at_once = "checks", Topic.RECORD_OUTCOMES, False
    rule: str

    def __init__(self, source: Source) -> None:
        self.rule, self.group, self.quota = source.rule, group_name("source", source.rule), _quota(source, "checks")
        self._source = source

    def open(self, context: Context) -> None:
        self._context = context

    def on_position_lost(self, offset: int, first: int) -> None:
        """Nothing is lost for good: a request is repeated for as long as its mark stands."""

    def apply(self, batch: Batch) -> None:
        values = (message.value for message in batch.messages if b'"check.requested"' in message.value)
        requests = [outcome for outcome in map(loads_outcome, values) if outcome["type"] == "check.requested"]
        if requests and self._source.can_check:
            results, problems = self._source.check_all(requests, self._context.stopping)
            if self._context.stopping.is_set():
                return
            self._context.client.send(*results)
            for problem in problems[:_PROBLEMS_LOGGED]:
                log.warning("rule %s: a check failed: %s", self.rule, problem)
        batch.acknowledge(batch.end)


def report_read(context: Context, rule: str, problems: list[str]) -> None:
    """A success is reported only if it ends a run of failures."""
    if not problems and ((stored := context.ledger(rule, stored_rule)) is None or stored.source_failure is None):
        return
    error = status_error(problems[0]) if problems else None
    context.statuses.report(ConnectorStatus(rule=rule, connector="source", error=error))


def _is_verdict(outcome: dict[str, Any]) -> bool:
    """Whether it accepts or rejects a listing of the source."""
    return outcome["type"].startswith("listing.") and not outcome["listing"].startswith(ADOPTION_PREFIX)


def _quota(source: Source, use: Literal["sources", "checks"]) -> Quota | None:
    if not isinstance(config := source.config, SqlConfig):
        return None
    from ..transport.database import database_quota

    return database_quota(config.url.get_secret_value(), config.folder, use)
