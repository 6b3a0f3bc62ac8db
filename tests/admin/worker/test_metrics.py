from types import SimpleNamespace

from prometheus_client.parser import text_string_to_metric_families

from holdback.admin.worker.metrics import DEFINITIONS, Metrics
from holdback.client.client import Client
from holdback.connectors.runtime.rule_states import RuleStateTable
from holdback.schemas.commands import Stop
from holdback.schemas.jsontext import dumps
from holdback.schemas.topics import Side, Topic
from holdback.streams.embedded.runtime import running
from holdback.streams.messages import Batch, Message
from holdback.streams.runtime import TaskStatus
from holdback.tables.store import MemoryStore
from tests.support.api import comparison, hold_events, served, target_status
from tests.support.events import change, key_on
from tests.support.local import eventually

AWKWARD = 'a "rule"\\\nname'


def scrape(metrics, *statuses, bus=None, failures=None):
    runtime = SimpleNamespace(statuses=lambda: list(statuses), ready=False, bus=bus)
    runtime.query = lambda side, partition, read: read(MemoryStore())
    families = text_string_to_metric_families(metrics.render(runtime, RuleStateTable(bus), failures or {}).decode())
    return {
        (sample.name.removeprefix("holdback_"), *map(sample.labels.get, DEFINITIONS[sample.name].labels)): sample.value
        for family in families
        for sample in family.samples
        if sample.name in DEFINITIONS
    }


def test_outcomes_are_counted_by_their_own_fields_and_not_by_their_data():
    outputs = [
        (Topic.RECORD_OUTCOMES, {"type": "created", "rule": "r", "data": {"type": "withdrawn", "reason": "x"}}),
        (Topic.RECORD_OUTCOMES, {"type": "withdrawn", "rule": AWKWARD, "cause": "absence"}),
        (Topic.RECORD_OUTCOMES, {"type": "marked", "rule": "r"}),
        (Topic.RECORD_OUTCOMES, {"type": "cleared", "rule": "r", "reason": "listed"}),
        (Topic.RULE_OUTCOMES, {"type": "alert", "rule": "r", "kind": "mark_spike"}),
        (Topic.RULE_STATES, {"type": "rule.state", "rule": "r"}),
        (Topic.REJECTED, {"type": "rejected", "reason": "too_large"}),
    ]
    forward = 1, Message(Topic.NOTICES, 0, 0, 0, b"t", b"{}")
    metrics, batch = Metrics(), Batch([(topic, b"", dumps(value)) for topic, value in outputs], [forward], [], {})
    metrics.count(Side.RECORDS, batch)
    metrics.count(Side.RECORDS, batch)
    assert {series: value for series, value in scrape(metrics).items() if value} == dict.fromkeys(
        [
            ("outcomes_total", "record-outcomes", "created", ""),
            ("outcomes_total", "record-outcomes", "withdrawn", "absence"),
            ("outcomes_total", "record-outcomes", "marked", ""),
            ("outcomes_total", "record-outcomes", "cleared", "listed"),
            ("outcomes_total", "rule-outcomes", "alert", "mark_spike"),
            ("withdrawn_total", AWKWARD),
            ("marks_total", "r"),
            ("clears_total", "r"),
            ("rejected_total", "too_large"),
            ("forwarded_total", "notices"),
        ],
        2,
    )


def test_tasks_report_lag_or_restore_progress():
    statuses = TaskStatus(Side.NOTICES, 0, "running", 7, True), TaskStatus(Side.RECORDS, 1, "restoring", 900, False)
    assert {
        series: value for series, value in scrape(Metrics(), *statuses, failures={"outbox": 3}).items() if value
    } == {
        ("lag", "notices", "0"): 7,
        ("task_stalled", "notices", "0"): 1,
        ("restore_remaining", "records", "1", "restoring"): 900,
        ("connector_failures_total", "outbox"): 3,
    }


def test_a_worker_reports_the_stops_of_its_own_rules_only(tmp_path):
    mine, theirs, metrics = key_on(0), key_on(1), Metrics()
    with running(tmp_path, partitions=2) as runtime:
        client = Client(runtime.bus)
        for rule in (theirs, mine):
            client.send(change(rule, 1))
            runtime.drain()
            client.command(Stop(rule=rule, actor="test"))

        def values():
            return scrape(metrics, TaskStatus(Side.RECORDS, 0, "running", 0, False), bus=runtime.bus)

        eventually(lambda: values().get(("open_stops", mine, "manual")))
        assert 0 < values()["stop_age_seconds", mine, "manual"] < 300
        assert (values()["open_stops", mine, "breaker"], values()["records", mine, "known"]) == (0, 1)
        assert [series for series in values() if theirs in series] == []


def test_delivery_and_headroom_are_reported(tmp_path):
    with served(tmp_path, partitions=1) as api:

        def shows(**expected):
            def found():
                values = scrape(Metrics(), TaskStatus(Side.RECORDS, 0, "running", 0, False), bus=api.runtime.bus)
                return {"_".join([name, *labels[1:]]): value for (name, *labels), value in values.items()}

            eventually(lambda: expected.items() <= found().items(), what=[expected])
            return found()

        api.command("r", "rule.put", settings={"deletion_delay": 3600, "withdraw_rate": 0.01})
        api.send(*hold_events("r", deleted=2))
        assert "target_behind" not in shows(headroom=3, allowance=0, records_waiting=2, source_failing_seconds=0)
        api.command("r", "keep", ids=[0, 1])
        hold = api.hold("r")
        shows(headroom=0, open_stops_breaker=1)
        api.command("r", "release", stop_id=hold, count=12)
        shows(headroom=5, allowance=11, release_remaining_seconds=1100)

        api.send(target_status("r", seq=10**9, error="down", comparison=comparison(missing=["1", "2"])))
        api.send(change("r", "new"), {"type": "connector.status", "connector": "source", "rule": "r", "error": "404"})
        values = shows(target_behind=1, target_differences_missing=2, target_differences_unknown=0)
        for name in ("target_failing", "target_behind", "source_failing", "target_comparison_age"):
            assert 0 < values[f"{name}_seconds"] < 300
        api.send(target_status("r", seq=10**9))
        shows(target_behind=0, target_behind_seconds=0, target_failing_seconds=0)
