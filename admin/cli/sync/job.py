"""The steps of one run. Each starts from what is stored, so a run that dies anywhere is finished by the next."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from datetime import timedelta
from itertools import islice
from typing import TypeVar

from ....agents.records import views
from ....agents.records.counts import lets_spike_pass
from ....agents.records.rule_context import DELAY_TIMER
from ....agents.records.state import Rule
from ....agents.records.views.delivery import stored_rule
from ....agents.records.views.records import failures
from ....agents.records.views.snapshot import RuleSnapshot
from ....connectors.alerts.listing_wording import unmatched_guard_sentence
from ....connectors.alerts.wording import clock_sentences
from ....connectors.runtime.context import open_context
from ....connectors.runtime.errors import ConnectorError
from ....connectors.runtime.foreground import run_sink, unread
from ....connectors.runtime.offsets import group_name
from ....connectors.runtime.sink import Sink
from ....connectors.sources.errors import SourceError
from ....connectors.sources.listing import Source
from ....connectors.sources.tasks import report_read
from ....connectors.targets.outcomes import read_outcome
from ....connectors.targets.target import Target, rebuild_command
from ....connectors.text import counted
from ....schemas.commands import Retry, RulePut
from ....schemas.jsontext import loads
from ....schemas.limits import MAX_AHEAD_MS
from ....schemas.settings import SettingsPatch
from ....schemas.times import to_ms
from ....schemas.topics import Side, Topic, partition_for
from ....streams.clock import wall_ms
from ....streams.embedded.runtime import EmbeddedRuntime
from ....streams.messages import Message
from ....tables.store import Store
from ..progress import Progress
from .reader import Part
from .report import Read, Report

T = TypeVar("T")

_FIRST_CONTACT_S = 3
_ALERTING_S = 20
_REDRAW_S = 0.2
_LONGEST_DECIDING_S = 6 * 3600
_CHECKS_AT_ONCE = 50_000
_COMPARE_TRIES = 5
_FAILURES_SHOWN = 5
_REPORTED = ("alert", "stop.ended", "repair.waiting", "repair.finished")


class Sync:
    def __init__(
        self,
        runtime: EmbeddedRuntime,
        source: Source,
        parts: Iterable[Part],
        target: Target,
        report: Report,
        alerters: Callable[[int], Mapping[str, Sink]],
        show: Progress,
        wait_s: float,
    ) -> None:
        self._runtime, self._source, self._target = runtime, source, target
        self._report, self._show, self._wait_s = report, show, wait_s
        self._rule, self._parts, self._alerters = source.rule, parts, alerters

    @contextmanager
    def run(self) -> Iterator[None]:
        """Fill in the report. Print it inside the block: only then do its alerts count as having been seen."""
        with open_context(self._runtime.bus, query=self._runtime.query, dry_run=self._report.dry_run) as self._context:
            self._client = self._context.client
            self._work()
            if not self._report.dry_run:
                self._send_alerts()
            with unread(self._context, Topic.RULE_OUTCOMES, self._rule, group_name("sync", self._rule)) as messages:
                self._note_rule_outcomes(messages)
                yield

    def _work(self) -> None:
        report, target = self._report, self._target
        try:
            self._decide("Catching up")
            self._show("Opening the target")
            self._prepare_target()
            # The source goes first, so that it can undo what timers have withdrawn since the last run.
            # In a first load there is nothing to undo, so the target need not wait for the ledger to finish.
            is_first_load = not (self._context.ledger(self._rule, stored_rule) or Rule(self._rule)).rows
            self._read_source()
            self._decide(meanwhile=self._apply_published if is_first_load else None)
            self._answer_checks()
            self._apply()
            self._wait_out_delay()
            self._apply()
            if not report.dry_run:
                self._retry_refused()
                self._compare()
        except ConnectorError as error:
            report.problems.append(f"target: {error}")
            self._decide()
        report.applied, report.adopted = target.tally.applied, target.tally.adopted
        report.warnings += target.tally.warnings
        self._query(self._take_stock)

    def _prepare_target(self) -> None:
        """Check the target and apply nothing, so that a mistake shows before the source is read."""
        with closing(run_sink(self._context, self._target, min(self._wait_s, _FIRST_CONTACT_S))) as batches:
            for _ in batches:
                if self._target.ready:
                    return

    def _read_source(self) -> None:
        report, key = self._report, self._rule.encode()
        self._show("Reading the source")
        try:
            for values, summary in self._parts:
                self._client.bus.append(Topic.RECORDS, [(key, value) for value in values])
                self._show(f"Reading the source: {summary.count:,} records", summary.fraction)
                listing = summary.listing if summary.is_listing else None
                report.read = Read(self._source.name, listing, summary.count, summary.complete)
            problems = summary.problems
        except SourceError as error:
            problems = [str(error)]
        report.problems += problems
        report_read(self._context, self._rule, problems)

    def _answer_checks(self) -> None:
        """The group is the one that a worker's source uses, so either goes on where the other stopped."""
        if self._stored().policy.checks and not self._source.can_check:
            self._report.problems.append("the rule has checks, but its source cannot answer them: no mark can execute")
        with unread(self._context, Topic.RECORD_OUTCOMES, self._rule, group_name("source", self._rule)) as messages:
            outcomes = map(read_outcome, messages if self._source.can_check else ())
            requests = (each for each in outcomes if each.type == "check.requested")
            # A request is repeated for as long as it is open, and the latest answers for all.
            while latest := {request.id: loads(request.value) for request in islice(requests, _CHECKS_AT_ONCE)}:
                self._show(f"Checking {len(latest):,} records")
                results, problems = self._source.check_all(list(latest.values()))
                self._client.send_all(results)
                self._report.checks.update(result.answer for result in results)
                self._report.problems += [f"a check failed: {problem}" for problem in problems[:_FAILURES_SHOWN]]
        self._decide()

    def _apply(self) -> None:
        self._apply_published()
        self._decide()

    def _apply_published(self) -> None:
        target, total = self._target, 0
        with closing(run_sink(self._context, target, self._wait_s)) as batches:
            for left in batches:
                if target.paused and target.ready:
                    break
                if target.compared_share is not None:
                    self._show("Comparing the target with the ledger", target.compared_share)
                else:
                    total = max(total, left + 1)
                    self._show(f"Applying to the target: {target.tally.applied.total():,} changes", 1 - left / total)

    def _retry_refused(self) -> None:
        """Offer them again while that helps, as when rows refer to others that came in a later batch."""
        before = None
        while (failed := self._stored().failed) and (before is None or failed < before) and not self._target.paused:
            before = failed
            self._client.command(Retry(rule=self._rule, actor="sync"))
            self._decide()
            self._apply()

    def _compare(self) -> None:
        """A comparison begins only once the ledger has heard that the target has applied everything."""
        self._target.wants_comparison = True
        for _ in range(_COMPARE_TRIES):
            self._apply()
            if self._target.paused or not self._target.wants_comparison:
                return
        raise ConnectorError("it did not catch up with the ledger, so it could not be compared")

    def _wait_out_delay(self) -> None:
        """Deletions that would take too long, for their delay or at `withdraw_rate`, are left to the next run."""
        began_ms = wall_ms()
        while (due_ms := _next_withdrawal_ms(self._stored())) and due_ms <= began_ms + 1000 * self._wait_s:
            if self._report.dry_run:
                # This is a copy of the ledger, so the wait can be skipped.
                no_delay = SettingsPatch(deletion_delay=timedelta(), withdraw_rate=None)
                self._client.command(RulePut(rule=self._rule, actor="sync", settings=no_delay))
            while not self._report.dry_run and (left_ms := due_ms - wall_ms()) > 0:
                self._show(f"Waiting out the deletion delay: {left_ms / 1000:.0f} s", 1 - left_ms / (due_ms - began_ms))
                time.sleep(min(_REDRAW_S, left_ms / 1000))
            self._decide()
            if self._stored().policy.withdraw_rate is not None:
                self._apply()

    def _send_alerts(self) -> None:
        for name, alerter in self._alerters(self._context.partition_of(self._rule)).items():
            self._show(f"Sending alerts to {name}")
            try:
                for _ in run_sink(self._context, alerter, min(self._wait_s, _ALERTING_S)):
                    pass
            except ConnectorError as error:
                self._report.warnings.append(f"[alerts.{name}]: {error}. The next run tries again")

    def _stored(self) -> Rule:
        return self._query(lambda store: stored_rule(store, self._rule))

    def _decide(self, doing: str = "Deciding", meanwhile: Callable[[], None] | None = None) -> None:
        self._context.statuses.flush()
        deadline, most = time.monotonic() + _LONGEST_DECIDING_S, 1
        while time.monotonic() < deadline:
            with suppress(TimeoutError):
                return self._runtime.drain(_REDRAW_S)
            if meanwhile is not None:
                meanwhile()
            lag = sum(status.lag for status in self._runtime.statuses())
            most = max(most, lag)
            self._show(doing, 1 - lag / most if most > 1 else None)
        raise TimeoutError(f"the log's input was still being processed after {_LONGEST_DECIDING_S} s")

    def _take_stock(self, store: Store) -> None:
        report, view, snapshot = self._report, views.rule(store, self._rule, wall_ms()), RuleSnapshot(store, self._rule)
        report.counts, report.stops = view.counts, view.stops
        report.target, report.release = view.target, view.release
        if (ahead_ms := to_ms(view.at) - wall_ms()) > MAX_AHEAD_MS:
            report.clock_is_ahead = True
            report.problems.append(clock_sentences(self._rule, timedelta(milliseconds=ahead_ms)))
        # Every export looks old by such a clock.
        report.note([each for each in view.warnings if not (report.clock_is_ahead and each.kind.startswith("export_"))])
        report.warnings += map(unmatched_guard_sentence, view.unmatched_guard_fields)
        if report.comparison and (unknown := report.comparison.counts.get("unknown")):
            ids = ", ".join(report.comparison.samples.get("unknown", ()))
            report.warnings.append(
                f"the table has {counted(unknown, 'live row')} that the ledger does not know, such as {ids}. To let "
                f"those that the source lacks leave through the breaker, run {rebuild_command(self._rule, adopt=True)}"
            )
        spiked = sum(mark.spike for _, mark in snapshot.tables.marks.scan(self._rule))
        report.spike_stands = spiked > 0
        report.spike_passes = lets_spike_pass(snapshot.rule, wall_ms(), spiked)
        report.failures = dict(islice(failures(snapshot), _FAILURES_SHOWN))

    def _note_rule_outcomes(self, messages: Iterable[Message]) -> None:
        report, read, is_answered = self._report, self._report.read, False
        for outcome in (loads(message.value) for message in messages):
            if outcome["type"] in _REPORTED:
                report.rule_outcomes.append(outcome)
            elif read and outcome["type"].startswith("listing.") and outcome["listing"] == read.listing:
                read.rejected, is_answered = outcome.get("reason"), True
                read.marked, read.confirmed, read.cleared = (
                    outcome.get(name, 0) for name in ("marked", "confirmed", "cleared")
                )
        if read and read.listing and not (is_answered or report.problems):
            report.problems.append(
                "the ledger took none of the export, since its listing was refused as invalid. "
                "The topic `rejected` has the reason. Check this machine's clock"
            )

    def _query(self, read: Callable[[Store], T]) -> T:
        return self._runtime.query(Side.RECORDS, partition_for(self._rule, self._client.bus.partitions), read)


def _next_withdrawal_ms(rule: Rule) -> int | None:
    timer = rule.timers.get("pace") or rule.timers.get(DELAY_TIMER)
    return timer[0] if timer and rule.waiting and rule.state == "active" else None
