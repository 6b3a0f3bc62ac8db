"""What a worker reports to Prometheus. Counters start at zero with the process, and cover its own partitions."""

import logging
import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from typing import Final, Literal, NamedTuple, get_args

import msgspec
import prometheus_client
from prometheus_client import CollectorRegistry, Metric, ProcessCollector, generate_latest

from ...agents.context import Published
from ...connectors.runtime.rule_states import RuleFields, RuleStateTable
from ...schemas.record_events import Difference
from ...schemas.topics import Side, Topic, partition_for
from ...streams.bus import Bus, DeliveryError
from ...streams.messages import Batch
from ...streams.outbox_wait import outbox_waits
from ...streams.runtime import Runtime, TaskStatus

logger = logging.getLogger(__name__)

prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]


class Definition(NamedTuple):
    kind: Literal["counter", "gauge"]
    labels: tuple[str, ...]
    meaning: str


_TASK = ("side", "partition")

DEFINITIONS: Final = {
    "holdback_outcomes_total": Definition(
        "counter", ("topic", "type", "reason"), "Outcomes committed. The reason is their reason, cause or kind, if any."
    ),
    "holdback_withdrawn_total": Definition("counter", ("rule",), "Records withdrawn."),
    "holdback_marks_total": Definition("counter", ("rule",), "Records marked as absent."),
    "holdback_clears_total": Definition("counter", ("rule",), "Marks cleared."),
    "holdback_rejected_total": Definition("counter", ("reason",), "Input that could not be used."),
    "holdback_forwarded_total": Definition("counter", ("topic",), "Events that landed on the wrong partition."),
    "holdback_unknown_fields_total": Definition(
        "counter",
        ("side", "producer", "type", "field"),
        "Accepted events with a field that was ignored. The producer is the rule or tenant. "
        "Empty labels stand for those past the limit.",
    ),
    "holdback_open_stops": Definition("gauge", ("rule", "kind"), "Open stops. A hold is of kind breaker."),
    "holdback_stop_age_seconds": Definition("gauge", ("rule", "kind"), "How long the oldest such stop has been open."),
    "holdback_records": Definition(
        "gauge", ("rule", "status"), "Records that are known, waiting, held, marked, failed or withdrawn."
    ),
    "holdback_headroom": Definition("gauge", ("rule",), "How many more deletions may arrive without a hold."),
    "holdback_allowance": Definition("gauge", ("rule",), "Deletions that a release approved and has yet to withdraw."),
    "holdback_release_remaining_seconds": Definition(
        "gauge", ("rule",), "How long those will take at the rule's withdraw_rate. 0 if it has none."
    ),
    "holdback_source_failing_seconds": Definition("gauge", ("rule",), "How long the source has been failing, or 0."),
    "holdback_target_failing_seconds": Definition("gauge", ("rule",), "How long the target has been failing, or 0."),
    "holdback_target_behind": Definition("gauge", ("rule",), "Record outcomes that the target has yet to apply."),
    "holdback_target_behind_seconds": Definition(
        "gauge", ("rule",), "How long the target has been behind without reporting progress, or 0."
    ),
    "holdback_target_rebuild_remaining": Definition(
        "gauge", ("rule",), "Outcomes of a rebuild that the target has yet to apply."
    ),
    "holdback_target_differences": Definition(
        "gauge",
        ("rule", "difference"),
        "Rows that the latest comparison found missing, differing, wrongly_live, wrongly_deleted or unknown.",
    ),
    "holdback_target_comparison_age_seconds": Definition(
        "gauge", ("rule",), "How long ago the table was last compared with the ledger."
    ),
    "holdback_lag": Definition("gauge", _TASK, "Input offsets that a running task has not committed."),
    "holdback_restore_remaining": Definition(
        "gauge", (*_TASK, "phase"), "Changelog offsets that a restoring or standby task has not applied."
    ),
    "holdback_task_stalled": Definition("gauge", _TASK, "1 if the task has work and makes no progress."),
    "holdback_task_failures": Definition(
        "gauge", (*_TASK, "error"), "How many times in a row the task has failed. Absent once it is processing again."
    ),
    "holdback_outbox_wait_seconds": Definition(
        "gauge", ("partition",), "How long notifications that are due have waited with no word from an outbox relay."
    ),
    "holdback_ready": Definition("gauge", (), "1 if every task of this worker is processing."),
    "holdback_connector_failures_total": Definition("counter", ("connector",), "Times that a connector was restarted."),
}

_BY_RULE = {
    "withdrawn": "holdback_withdrawn_total",
    "marked": "holdback_marks_total",
    "cleared": "holdback_clears_total",
}
_STATUSES = ("known", "waiting", "held", "marked", "failed", "withdrawn")
_CATCH_UP_S = 3

_Series = tuple[str, ...]
"""A metric's name, and then its labels' values."""


class _Kind(msgspec.Struct, frozen=True, gc=False):
    """All that is read of an outcome: the decoder skips the rest without building it."""

    type: str
    rule: str | None = None
    reason: str | None = None
    cause: str | None = None
    kind: str | None = None


_read_kind = msgspec.json.Decoder(_Kind).decode


def _count_kinds(outputs: list[Published]) -> Counter[tuple[Topic, _Kind]]:
    """Most outcomes are upserts, which have no reason. They are told by how they begin, and not decoded."""
    records, states = Topic.RECORD_OUTCOMES, Topic.RULE_STATES
    created, updated, others = 0, 0, []
    for topic, _, value in outputs:
        start = value[:17]
        if start == b'{"type":"updated"' and topic is records:
            updated += 1
        elif start == b'{"type":"created"' and topic is records:
            created += 1
        elif topic is not states:
            others.append((topic, _read_kind(value)))
    return Counter(others) + Counter({(records, _Kind("created")): created, (records, _Kind("updated")): updated})


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self._outcomes = self._counter("holdback_outcomes_total")
        self._rejected = self._counter("holdback_rejected_total")
        self._forwarded = self._counter("holdback_forwarded_total")
        self._unknown_fields = self._counter("holdback_unknown_fields_total")
        self._by_rule = {outcome: self._counter(name) for outcome, name in _BY_RULE.items()}
        # A series that first appears at 1 shows Prometheus no increase, so those that are known begin at 0.
        for reason in ("invalid", "too_large", "forbidden"):
            self._rejected.labels(reason)

    def count(self, side: Side, batch: Batch) -> None:
        of_all_rules: Counter[tuple[Topic, str, str]] = Counter()
        for (topic, outcome), times in _count_kinds(batch.outputs).items():
            of_all_rules[topic, outcome.type, outcome.reason or outcome.cause or outcome.kind or ""] += times
            if outcome.type in _BY_RULE and topic is Topic.RECORD_OUTCOMES:
                self._by_rule[outcome.type].labels(outcome.rule).inc(times)
        for (topic, kind, reason), times in of_all_rules.items():
            series = (
                self._rejected.labels(reason) if topic is Topic.REJECTED else self._outcomes.labels(topic, kind, reason)
            )
            series.inc(times)
        for _, message in batch.forwards:
            self._forwarded.labels(message.topic).inc()
        for (producer, kind, name), events in batch.unknown_fields.items():
            self._unknown_fields.labels(side, producer, kind, name).inc(events)

    def render(self, runtime: Runtime, states: RuleStateTable, connector_failures: Mapping[str, int]) -> bytes:
        statuses = runtime.statuses()
        values = dict([*self._rule_values(runtime.bus, states, statuses), *_task_values(statuses)])
        running = [task.partition for task in statuses if task.side is Side.NOTICES and task.phase == "running"]
        for partition, wait in outbox_waits(runtime.query, running).items():
            values["holdback_outbox_wait_seconds", str(partition)] = wait.waited_ms / 1000
        values[("holdback_ready",)] = runtime.ready
        values.update({("holdback_connector_failures_total", name): n for name, n in connector_failures.items()})
        self._forget(states.deleted.copy())
        return generate_latest(self._registry) + generate_latest(_Snapshot(values))

    def _forget(self, deleted: Collection[str]) -> None:
        """At each scrape, since a worker also has the counters of rules that it once owned."""
        for rule in deleted:
            for counter in self._by_rule.values():
                counter.remove(rule)
        for family in self._unknown_fields.collect():
            for labels in (sample.labels for sample in family.samples):
                if labels["side"] == Side.RECORDS and labels["producer"] in deleted:
                    self._unknown_fields.remove(*labels.values())

    def _counter(self, name: str) -> prometheus_client.Counter:
        _, labels, meaning = DEFINITIONS[name]
        return prometheus_client.Counter(name, meaning, labels, registry=self._registry)

    def _rule_values(
        self, bus: Bus, states: RuleStateTable, statuses: list[TaskStatus]
    ) -> Iterator[tuple[_Series, float]]:
        """From the rule-states topic, so that a hold which opened before this process started is reported too."""
        owned = {task.partition for task in statuses if task.side is Side.RECORDS and task.phase == "running"}
        try:
            entries = states.current(_CATCH_UP_S) if owned else {}
        except DeliveryError as error:
            logger.warning("The rules' metrics may be out of date: %s", error)
            entries = states.last_read()
        for rule, (state, _) in entries.items():
            if partition_for(rule, bus.partitions) not in owned:
                continue
            for counter in self._by_rule.values():
                counter.labels(rule)
            yield from ((("holdback_records", rule, status), state.counts[status]) for status in _STATUSES)
            yield ("holdback_allowance", rule), state.counts["allowance"]
            # While a hold is open, it takes every deletion that arrives.
            is_held = any(stop.kind == "breaker" for stop in state.stops)
            room = 0 if is_held else max(0, state.counts["threshold"] - state.counts["waiting"])
            yield ("holdback_headroom", rule), room
            yield from _delivery_values(rule, state)
            for kind in ("breaker", "manual", "clear_burst"):
                ages_s = [_age_s(stop.opened_at) for stop in state.stops if stop.kind == kind]
                yield ("holdback_open_stops", rule, kind), len(ages_s)
                yield ("holdback_stop_age_seconds", rule, kind), max([0, *ages_s])


def _delivery_values(rule: str, state: RuleFields) -> Iterator[tuple[_Series, float]]:
    """A target that does not report has no series, since 0 would say that it is up to date."""
    release, source, target = state.release, state.source, state.target
    yield ("holdback_release_remaining_seconds", rule), (release.seconds_left or 0) if release else 0
    yield ("holdback_source_failing_seconds", rule), _age_s(source.failing_since if source else None)
    if target is None:
        return
    yield ("holdback_target_failing_seconds", rule), _age_s(target.failing_since)
    yield ("holdback_target_behind", rule), target.behind
    yield ("holdback_target_behind_seconds", rule), _age_s(target.behind_since)
    rebuild = target.rebuild
    yield ("holdback_target_rebuild_remaining", rule), rebuild.total - rebuild.done if rebuild else 0
    if target.comparison is not None:
        yield ("holdback_target_comparison_age_seconds", rule), _age_s(target.compared_at)
        for difference in get_args(Difference):
            yield ("holdback_target_differences", rule, difference), target.comparison.counts.get(difference, 0)


def _age_s(since: datetime | None) -> float:
    return 0 if since is None else max(0, time.time() - since.timestamp())


def _task_values(statuses: list[TaskStatus]) -> Iterator[tuple[_Series, float]]:
    for task in statuses:
        labels = task.side, str(task.partition)
        yield ("holdback_task_stalled", *labels), task.stalled
        if task.failure:
            yield ("holdback_task_failures", *labels, task.failure.error), task.failure.count
        if task.phase == "running":
            yield ("holdback_lag", *labels), task.lag
        else:
            yield ("holdback_restore_remaining", *labels, task.phase), task.lag


class _Snapshot:
    """The values that are read at each scrape, not counted."""

    def __init__(self, values: Mapping[_Series, float]) -> None:
        self._values = values

    def collect(self) -> list[Metric]:
        families = {
            name: Metric(name.removesuffix("_total"), definition.meaning, definition.kind)
            for name, definition in DEFINITIONS.items()
        }
        for (name, *labels), value in sorted(self._values.items()):
            families[name].add_sample(name, dict(zip(DEFINITIONS[name].labels, labels, strict=True)), value)
        return [family for family in families.values() if family.samples]
