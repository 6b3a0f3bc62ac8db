"""A rule's source under `holdback serve`."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

from ...client.client import Client
from ...schemas.jsontext import loads, loads_outcome
from ...schemas.settings import Settings
from ...schemas.times import parse_time
from ...schemas.topics import Topic, partition_for
from ...streams.bus import PositionLost, Reader
from ..runtime.groups import group_name
from .casehint import CaseHint
from .config import SourceOptions
from .errors import SourceError
from .listing import open_source
from .reading import ADOPTION_PREFIX
from .schedule import Schedule

log = logging.getLogger(__name__)

_POLL_S = 0.2
_STOP_S = 2
_COMMIT_S = 5
_WANTED = (b'"check.requested"', b'"marked"', b'"created"', b'"restored"')


class SourceConnector:
    def __init__(self, rule: str, config: SourceOptions, settings: Settings) -> None:
        self._rule = rule
        self._source = open_source(config, rule)
        self._interval_s = (config.every or settings.refresh).total_seconds()
        self._checks = settings.checks
        self._last_read: tuple[float, bool] | None = None

    def run(self, client: Client, stopping: threading.Event) -> None:
        """Reads and checks each have a thread, so that a long read delays no check and a stuck one delays no stop."""
        if self._checks and not self._source.can_check:
            log.warning("rule %s has checks, but its source cannot answer them: no mark will execute", self._rule)
        ending = threading.Event()
        failures: list[Exception] = []

        def guarded(work: Callable[[Client, threading.Event], None]) -> None:
            try:
                work(client, ending)
            except Exception as error:
                failures.append(error)

        threads = [
            threading.Thread(target=guarded, args=[work], name=f"source-{self._rule}", daemon=True)
            for work in (self._keep_reading, self._keep_answering)
        ]
        for thread in threads:
            thread.start()
        while not failures and not stopping.wait(_POLL_S):
            pass
        ending.set()
        deadline = time.monotonic() + _STOP_S
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))
        if failures and not stopping.is_set():
            raise failures[0]

    def _keep_reading(self, client: Client, ending: threading.Event) -> None:
        schedule = self._recall(client, ending)
        while not ending.is_set():
            if not schedule.is_due(began_s := time.time()):
                ending.wait(_POLL_S)
                continue
            # Noted first, so that a read which raises is not repeated as fast as the worker restarts this.
            self._last_read = began_s, False
            succeeded = self._read(client, ending)
            self._last_read = began_s if succeeded else time.time(), succeeded
            schedule.note(self._last_read[0], succeeded=succeeded)

    def _recall(self, client: Client, ending: threading.Event) -> Schedule:
        """The log says when the rule last had a listing, so a restart or a new owner keeps the rhythm."""
        schedule, latest_s = Schedule(self._interval_s), 0.0
        for value in client.values(Topic.RULE_OUTCOMES, key=self._rule, follow=False):
            if ending.is_set():
                break
            outcome = loads(value)
            is_verdict = outcome["type"] in ("listing.accepted", "listing.rejected")
            if is_verdict and not outcome["listing"].startswith(ADOPTION_PREFIX):
                latest_s = parse_time(outcome["at"]).timestamp()
                schedule.note(latest_s, succeeded=outcome["type"] == "listing.accepted")
        if self._last_read and self._last_read[0] > latest_s:
            schedule.note(self._last_read[0], succeeded=self._last_read[1])
        return schedule

    def _read(self, client: Client, ending: threading.Event) -> bool:
        reading = self._source.read(stopping=ending)
        with closing(iter(reading)) as events:
            for event in events:
                # The rule may have a new owner by now, whose listing anything more would abandon.
                if ending.is_set():
                    return False
                client.send(event)
        summary = reading.summary
        try:
            reading.acknowledge()
        except SourceError as error:
            summary.problems.append(str(error))
        for problem in summary.problems:
            log.warning("rule %s: the read is not complete: %s", self._rule, problem)
        if not summary.problems:
            log.info("rule %s: read %d records from %s", self._rule, summary.count, self._source.name)
        return not summary.problems

    def _keep_answering(self, client: Client, ending: threading.Event) -> None:
        partition = partition_for(self._rule, client.bus.partitions)
        start = None
        while not ending.is_set():
            group = group_name("source", self._rule)
            reader = client.bus.read(Topic.RECORD_OUTCOMES, partitions=[partition], start=start, group=group)
            try:
                with closing(reader), closing(_SpikeWatch(client, self._rule, partition)) as watch:
                    self._answer(client, reader, watch, ending)
            except PositionLost:
                # Nothing is lost for good: a request is repeated for as long as its mark stands.
                start = {partition: client.bus.watermark_offsets(Topic.RECORD_OUTCOMES)[partition][0]}

    def _answer(self, client: Client, reader: Reader, watch: "_SpikeWatch", ending: threading.Event) -> None:
        saved_s = time.monotonic()
        for outcomes, caught_up in _batches(reader, self._rule, ending):
            watch.observe(outcomes, caught_up=caught_up)
            requests = [outcome for outcome in outcomes if outcome["type"] == "check.requested"]
            if requests and self._source.can_check:
                results, problems = self._source.check_all(requests, ending)
                if ending.is_set():
                    return
                client.send(*results)
                for problem in problems[:5]:
                    log.warning("rule %s: a check failed: %s", self._rule, problem)
            if requests or time.monotonic() - saved_s > _COMMIT_S:
                reader.commit()
                saved_s = time.monotonic()


class _SpikeWatch:
    """Logs the case hint after a spike."""

    def __init__(self, client: Client, rule: str, partition: int) -> None:
        self._rule = rule
        start = {partition: client.bus.watermark_offsets(Topic.RULE_OUTCOMES)[partition][1]}
        self._reader = client.bus.read(Topic.RULE_OUTCOMES, partitions=[partition], start=start)
        self._hint = CaseHint()
        self._spiked = self._ended = False

    def observe(self, outcomes: list[dict[str, Any]], *, caught_up: bool) -> None:
        for outcome in outcomes:
            self._hint.observe(outcome)
        # A listing's marks are committed no later than its acceptance, so a poll after that has them all.
        if self._ended and caught_up:
            if self._spiked and (message := self._hint.message()):
                log.warning("rule %s: %s", self._rule, message)
            self._hint, self._spiked, self._ended = CaseHint(), False, False
        for outcome in (loads(each.value) for each in self._reader.poll(0) if each.key == self._rule.encode()):
            self._spiked |= outcome.get("kind") == "mark_spike"
            self._ended |= outcome["type"] == "listing.accepted"

    def close(self) -> None:
        self._reader.close()


def _batches(reader: Reader, rule: str, ending: threading.Event) -> Iterator[tuple[list[dict[str, Any]], bool]]:
    """The rule's outcomes that matter here, and whether the poll found nothing new at all."""
    key = rule.encode()
    while not ending.is_set():
        messages = reader.poll(_POLL_S)
        values = (message.value for message in messages if message.key == key)
        yield [loads_outcome(value) for value in values if any(word in value for word in _WANTED)], not messages
