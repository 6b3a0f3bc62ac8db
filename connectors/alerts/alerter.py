"""Reports one partition's stops, alerts and rejected listings to one destination, at least once."""

import logging
import threading
import time
from collections.abc import Callable, Collection
from concurrent import futures
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from ...client.client import Client
from ...schemas.codec import decode_outcome
from ...schemas.rule_outcomes import StopEnded
from ...schemas.topics import Topic
from ...streams.bus import Bus
from ..catching_up import drain, poll_group
from ..runtime.groups import group_name
from ..transport.deadline import Deadline
from ..transport.failures import SendError
from .destinations import Destination
from .reminders import Reminders
from .reports import Report, report_outcome, report_reminder
from .wording import Reportable

log = logging.getLogger(__name__)

REPORT_FOR = timedelta(days=1)
"""An older outcome is passed over. This bounds its retries, and spares a new destination the topic's history."""

_MAX_UNSENT = 1000
_FAILURES_BEFORE_OVERTAKING = 3
_POLL_S = 0.25
_FINISH_WITHIN_S = 2
_LONGEST_WAIT_S = 3600


@dataclass(frozen=True)
class Alerter:
    name: str
    partition: int
    panel_url: str
    destination: Callable[[], Destination]
    rules: Collection[str] | None
    remind_every: timedelta
    timeout_s: float

    def run(self, client: Client, stopping: threading.Event) -> None:
        with ExitStack() as held:
            run = _Run(self, client.bus, stopping, held)
            while not stopping.is_set():
                run.step()

    def wants(self, rule: str) -> bool:
        return self.rules is None or rule in self.rules


@dataclass
class _Unsent:
    offset: int
    at: datetime
    report: Report
    failures: int = 0


class _Run:
    def __init__(self, alerter: Alerter, bus: Bus, stopping: threading.Event, held: ExitStack) -> None:
        self._alerter, self._bus, self._stopping = alerter, bus, stopping
        self._partition = at = alerter.partition
        self._destination = held.enter_context(closing(alerter.destination()))
        outcomes = bus.read(Topic.RULE_OUTCOMES, partitions=[at], group=group_name("alerts", alerter.name))
        self._outcomes = held.enter_context(closing(outcomes))
        self._states = held.enter_context(closing(bus.read(Topic.RULE_STATES, partitions=[at])))
        self._states_end = bus.watermark_offsets(Topic.RULE_STATES)[at][1]
        self._reminders = Reminders(alerter.remind_every, alerter.wants)
        self._unsent: list[_Unsent] = []
        self._committed = outcomes.positions()[at]
        self._failures = 0
        self._resume_s = self._paused_until_s = 0.0

    def step(self) -> None:
        """Alerts go in order, except that one which keeps failing lets the others, and the reminders, try too."""
        caught_up = self._read(0 if self._unsent and time.monotonic() >= self._resume_s else _POLL_S)
        if time.monotonic() >= self._resume_s:
            oldest = self._unsent[0] if self._unsent else None
            if oldest is None or (not self._report(oldest) and self._may_overtake(oldest)):
                if others := self._unsent[1:]:
                    self._report(min(others, key=lambda unsent: unsent.failures))
                elif caught_up:
                    self._remind()
        position = self._unsent[0].offset if self._unsent else self._outcomes.positions()[self._partition]
        if position != self._committed:
            self._outcomes.commit({self._partition: position})
            self._committed = position

    def _read(self, timeout_s: float) -> bool:
        """True at the end of both topics. Short of it, a state may show a stop that has since ended."""
        alerter = self._alerter
        self._reminders.take_states(drain(self._states))
        if (room := _MAX_UNSENT - len(self._unsent)) <= 0:
            self._stopping.wait(timeout_s)
            return False
        messages = poll_group(self._bus, Topic.RULE_OUTCOMES, self._outcomes, timeout_s, room)
        for message in messages:
            outcome = decode_outcome(message.topic, message.value)
            if isinstance(outcome, Reportable) and alerter.wants(outcome.rule):
                report = report_outcome(alerter.name, alerter.panel_url, outcome)
                self._unsent.append(_Unsent(message.offset, outcome.at, report))
                if isinstance(outcome, StopEnded):
                    self._reminders.take_end(outcome)
        return len(messages) < room and self._states.positions()[self._partition] >= self._states_end

    def _may_overtake(self, oldest: _Unsent) -> bool:
        return oldest.failures >= _FAILURES_BEFORE_OVERTAKING and time.monotonic() >= self._paused_until_s

    def _report(self, unsent: _Unsent) -> bool:
        if datetime.now(UTC) - unsent.at > REPORT_FOR:
            headline = unsent.report.wording.headline
            log.warning("alerts %s: %r is more than a day old, and is passed over", self._alerter.name, headline)
        elif not self._attempt(unsent.report):
            unsent.failures += 1
            return False
        self._unsent.remove(unsent)
        return True

    def _remind(self) -> None:
        now = datetime.now(UTC)
        due = self._reminders.next_due(now)
        if due and self._attempt(report_reminder(self._alerter.name, self._alerter.panel_url, due, now)):
            self._reminders.sent(due)

    def _attempt(self, report: Report) -> bool:
        """True if the report was taken, or refused for good."""
        if self._stopping.is_set():
            return False
        try:
            self._send(report)
        except SendError as error:
            what = f"alerts {self._alerter.name}: {report.wording.headline!r} was not sent"
            if not error.permanent:
                self._failures += 1
                wait_s = min(error.wait_s(self._failures), _LONGEST_WAIT_S)
                self._resume_s = time.monotonic() + wait_s
                if error.retry_after_s is not None:
                    self._paused_until_s = self._resume_s
                log.warning("%s, and will be tried again in %.0f s: %s", what, wait_s, error)
                return False
            log.error("%s, and will not be tried again: %s", what, error)
        self._failures, self._resume_s = 0, 0
        return True

    def _send(self, report: Report) -> None:
        """In another thread, so that a slow destination cannot hold up a stop or a takeover."""
        deadline, pool = Deadline(self._alerter.timeout_s), futures.ThreadPoolExecutor(1, "alert")
        attempt = pool.submit(self._destination.send, report, deadline)
        pool.shutdown(wait=False)
        while not futures.wait([attempt], _POLL_S).done:
            if self._stopping.is_set() and not futures.wait([attempt], _FINISH_WITHIN_S).done:
                deadline.cut()
                raise SendError("the worker is stopping, or the partition is moving")
        attempt.result()
