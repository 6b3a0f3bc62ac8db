"""Reports one partition's stops, alerts and rejected listings to one destination, at least once."""

import logging
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property, partial

from ...agents.records.views.explanation import explain
from ...schemas.codec import decode_outcome
from ...schemas.rule_outcomes import StopEnded
from ...schemas.times import from_ms
from ...schemas.topics import Topic
from ...streams.clock import wall_ms
from ..runtime.connector import Quota
from ..runtime.context import Context
from ..runtime.errors import LedgerUnavailable, Outage
from ..runtime.offsets import group_name
from ..runtime.sink import Batch, Sink
from ..transport.deadline import Deadline
from ..transport.failures import SendError
from .config import AlertConfig
from .destinations import Destination, PartlySent, open_destination
from .explanation import in_brief
from .reminders import Reminders
from .reports import Report, report_outcome, report_reminder
from .wording import Reportable, Wording

log = logging.getLogger(__name__)

REPORT_FOR = timedelta(days=1)
"""An older outcome is passed over. This bounds its retries, and spares a new destination the topic's history."""

_Unsent = dict[int, tuple[Reportable, datetime]]
"""By offset, each with the time from which its age counts."""

_FAILURES_BEFORE_OVERTAKING = 3
_REQUESTS_AT_ONCE = 4
_REMINDER_POLL_S = 30
_LONGEST_WAIT_S = 3600


class RecipientsDeferred(Outage):
    """The destination works, and only some of an alert's recipients must wait. So other alerts need not."""


class Alerter(Sink):
    """Alerts go in order, except that one which keeps failing lets the others, and the reminders, go ahead."""

    pool, topic, batch_size = "alerts", Topic.RULE_OUTCOMES, 1000

    def __init__(self, name: str, config: AlertConfig, partition: int, panel_url: str, *, once: bool = False) -> None:
        """`once` is for a run from cron. It sends no reminders, and its timers may fire days after they were due."""
        self._reminds, self._once = bool(config.remind_every) and not once, once
        self.partition, self.group, self.quota = partition, group_name("alerts", name), Quota(name, _REQUESTS_AT_ONCE)
        self._name, self._config, self._panel_url = name, config, panel_url
        self._reminders = Reminders(config.remind_every)
        self._failures: Counter[int] = Counter()
        self._sent: set[int] = set()
        """The offsets of alerts that were sent and may come again, behind one which is still failing."""

    @cached_property
    def _destination(self) -> Destination:
        """It outlives a failure, since it knows which recipients already have an alert."""
        return open_destination(self._config)

    def open(self, context: Context) -> None:
        self._context = context

    def apply(self, batch: Batch) -> float | None:
        unsent, deferred = self._unsent(batch), None
        try:
            for offset in list(unsent):
                try:
                    self._report(offset, unsent)
                except RecipientsDeferred as outage:
                    deferred = outage
                    continue
                self._sent.add(offset)
                if deferred is None:
                    batch.acknowledge(offset + 1)
        except Outage as outage:
            if self._failures[offset] >= _FAILURES_BEFORE_OVERTAKING and outage.retry_after_s is None:
                for other in sorted((at for at in unsent if at > offset), key=self._failures.__getitem__):
                    self._report(other, unsent)
                    self._sent.add(other)
                self._remind(batch)
            raise
        if deferred is not None:
            self._remind(batch)
            raise deferred
        batch.acknowledge(batch.end)
        self._sent = {offset for offset in self._sent if offset >= batch.end}
        self._remind(batch)
        return min(_REMINDER_POLL_S, self._config.remind_every.total_seconds() / 4) if self._reminds else None

    def _unsent(self, batch: Batch) -> _Unsent:
        unsent = {}
        for message in batch.messages:
            outcome = decode_outcome(message.topic, message.value)
            if isinstance(outcome, Reportable) and self._wants(outcome.rule) and message.offset not in self._sent:
                unsent[message.offset] = outcome, from_ms(message.time_ms) if self._once else outcome.at
                if isinstance(outcome, StopEnded):
                    self._reminders.note_end(outcome)
        return unsent

    def _wants(self, rule: str) -> bool:
        return self._config.rules is None or rule in self._config.rules

    def _report(self, offset: int, unsent: _Unsent) -> None:
        outcome, at = unsent[offset]
        report = report_outcome(self._name, self._panel_url, outcome)
        self._failures[offset] += 1
        if from_ms(wall_ms()) - at > REPORT_FOR:
            log.warning("alerts %s: %r is more than a day old, and is passed over", self._name, report.wording.headline)
        else:
            self._send(self._explained(report))
        del unsent[offset], self._failures[offset]

    def _remind(self, batch: Batch) -> None:
        if not (batch.caught_up and self._reminds):
            return
        context, now = self._context, from_ms(wall_ms())
        stopped = {
            rule: entry
            for rule, entry in context.states.current().items()
            if entry.fields.stops and self._wants(rule) and context.partition_of(rule) == self.partition
        }
        for reminder in self._reminders.due(stopped, now):
            self._send(self._explained(report_reminder(self._name, self._panel_url, reminder, now)))

    def _explained(self, report: Report) -> Report:
        """With what a hold's records have in common, if it is still open. An alert never waits for that."""
        fields = report.fields
        if fields["type"] in ("stop.opened", "stop.reminder") and fields["kind"] == "breaker":
            with suppress(LedgerUnavailable):
                found = self._context.ledger(fields["rule"], partial(explain, stop_id=fields["stop_id"]))
                if found is not None and found.traits:
                    headline, text = report.wording
                    return replace(report, wording=Wording(headline, f"{text}\n{in_brief(found)}"))
        return report

    def _send(self, report: Report) -> None:
        send_report(self._name, self._destination, report, Deadline(self._config.timeout_s, self._context.stopping))


def send_report(name: str, destination: Destination, report: Report, deadline: Deadline) -> None:
    """Returns if the report was taken, or refused for good."""
    try:
        destination.send(report, deadline)
    except SendError as error:
        what = f"{report.wording.headline!r} was not sent"
        if not error.permanent:
            asked_s = error.retry_after_s and min(error.retry_after_s, _LONGEST_WAIT_S)
            raise (RecipientsDeferred if isinstance(error, PartlySent) else Outage)(
                f"{what}: {error}", asked_s
            ) from None
        log.error("alerts %s: %s, and will not be tried again: %s", name, what, error)
