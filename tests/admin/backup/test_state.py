"""What the twin's random runs do not reach: clocks, the outbox, added partitions, and tables yet to be written."""

import inspect
import re

import pytest

from holdback.admin.backup import rows
from holdback.admin.config import load_config
from holdback.admin.errors import SetupError
from holdback.agents.notices import state as notice_state
from holdback.agents.records import state as record_state
from holdback.agents.records.agent import RecordsAgent
from holdback.client.client import Client
from holdback.schemas.jsontext import dumps
from holdback.schemas.times import format_time, parse_time, to_ms
from holdback.schemas.topics import Side, Topic, partition_for
from holdback.streams.embedded import layout
from holdback.streams.embedded.log import Log
from holdback.streams.embedded.runtime import running
from holdback.streams.task import Task
from holdback.streams.unknown_fields import MAX_PER_TASK, recently_seen
from holdback.tables.errors import StateError
from holdback.tables.header import Header, read_header, write_header
from holdback.tables.store import MemoryStore
from holdback.tables.table import Transaction
from tests.fixtures.test_format_1 import carries_on, unpack
from tests.support.backups import load_into, save
from tests.support.events import change, deletion, key_on, notification

YEAR_MS = 365 * 86_400_000
EMPTY_AT_REST = b"!%&"
"""Queued commands, and lanes with what waits in them."""


def command(kind, rule, **fields):
    return {"type": kind, "rule": rule, "actor": "test", **fields}


def types(deployment, topic, key):
    return [outcome["type"] for outcome in deployment.outcomes(topic, key)]


@pytest.mark.parametrize("side", Side)
def test_a_backup_knows_how_to_place_every_table(side):
    tables = Task(side, MemoryStore())._context.txn._tables
    by_owner = {bytes([prefix]) for prefix in rows.BY_OWNER[side] + rows.UNKNOWN_FIELDS}
    assert {prefix for prefix in tables if prefix not in EMPTY_AT_REST} == by_owner | {rows.TIMERS}
    assert all(tables[prefix]._key_types[0] is str for prefix in by_owner)


def test_a_backup_knows_every_field_that_holds_a_timer_and_every_field_of_the_header():
    holders = {"rules": "Rule", "marks": "Mark", "requests": "Request"}
    holders |= {"deliveries": "Delivery", "tombstones": "Tombstone"}
    known = {
        (holders[name], field) for side in Side for name, fields in rows.TIMER_FIELDS[side].items() for field in fields
    }
    classes = [
        kind for module in (record_state, notice_state) for _, kind in inspect.getmembers(module, inspect.isclass)
    ]
    stored = [kind for kind in classes if hasattr(kind, "__struct_fields__")]
    holds_timer = re.compile(r"^    (\w+): .*TimerKey", re.MULTILINE)
    assert {
        (kind.__name__, field) for kind in stored for field in holds_timer.findall(inspect.getsource(kind))
    } == known
    merged = {"clock_ms", "timer_count", "resumed_ms", "outbox", "mentions_since_ms"}
    begun_afresh = {"format", "positions", "timer_cursor", "command_cursor", "jobs", "partitions"}
    assert set(Header.__struct_fields__) == merged | begun_afresh


def test_a_row_of_an_unknown_table_is_refused_and_not_dropped(deployment):
    deployment.stores[Side.RECORDS, 0].write([(b"Za\xffid", b"1")])
    with pytest.raises(StateError, match="cannot place"):
        deployment.move(1)


def test_timers_with_the_same_key_on_two_partitions_both_survive_and_can_be_called_off(deployment):
    deployment.send(*(notification(tenant, name, delay=60) for tenant in "ad" for name in ("sent", "cancelled")))
    keys = [{key for key, _ in deployment.stores[Side.NOTICES, at].scan(b"@", b"A", 9)} for at in (0, 1)]
    assert keys[0] == keys[1] != set()
    deployment.move(1)
    deployment.send({"type": "cancellation", "tenant": "d", "request_id": "cancelled"})
    deployment.tick(60_000)
    shown = {
        tenant: [one["owner"] for one in deployment.outcomes(Topic.NOTICE_OUTCOMES, tenant) if "owner" in one]
        for tenant in "ad"
    }
    assert shown == {"a": ["sent", "cancelled"], "d": ["sent"]}


def test_a_cancellation_that_came_in_time_counts_though_it_was_not_processed(deployment):
    deployment.send(notification("a", "one", delay=60))
    deployment.now_ms += 59_000
    deployment.append({"type": "cancellation", "tenant": "a", "request_id": "one"})
    deployment.now_ms += 3_600_000
    assert deployment.move(3).backlog == 1
    deployment.tick()
    assert types(deployment, Topic.NOTICE_OUTCOMES, "a") == ["accepted", "cancelled"]


def test_a_rate_does_not_make_up_for_the_time_by_which_another_partitions_clock_is_later(deployment):
    settings = {"withdraw_rate": 1, "deletion_delay": 0, "min_count": 100, "assume_known": 1000}
    deployment.send(command("rule.put", "a", settings=settings))
    deployment.send(*(event("a", n) for event in (change, deletion) for n in range(20)))
    before = types(deployment, Topic.RECORD_OUTCOMES, "a").count("withdrawn")
    deployment.now_ms += 600_000
    deployment.append(change("d", 1))
    deployment.move(1)
    assert types(deployment, Topic.RECORD_OUTCOMES, "a").count("withdrawn") <= before + 2 < 20
    deployment.tick(30_000)
    assert types(deployment, Topic.RECORD_OUTCOMES, "a").count("withdrawn") == 20


def jump_a_year(deployment, event):
    deployment.now_ms += YEAR_MS
    deployment.append(event)
    deployment.work()
    deployment.now_ms -= YEAR_MS


def test_a_clock_that_is_ahead_ends_no_other_tenants_wait(deployment):
    deployment.send(notification("a", "one", delay=60))
    jump_a_year(deployment, notification("d", "one"))
    deployment.move(1)
    deployment.tick(59_000)
    assert types(deployment, Topic.NOTICE_OUTCOMES, "a") == ["accepted"]
    deployment.tick(1000)
    assert "notice.shown" in types(deployment, Topic.NOTICE_OUTCOMES, "a")


def test_rules_with_a_clock_that_is_ahead_are_refused_until_it_is_reset(deployment):
    deployment.send(change("a", 1), deletion("a", 1))
    jump_a_year(deployment, change("d", 1))
    with pytest.raises(SetupError, match="reset-clock"):
        deployment.move(1)
    deployment.open(deployment.data)
    deployment.append(command("reset_clock", "d"))
    deployment.move(1)
    assert types(deployment, Topic.RECORD_OUTCOMES, "a") == ["created"]


def test_what_waits_for_the_outbox_goes_on_waiting(deployment):
    def relay(partition, relayed_ms):
        tick = dumps({"type": "tick", "max_wait": 900, "relayed": format_time(relayed_ms)})
        deployment.log.commit({(Topic.NOTICES, partition): [(None, tick)]})
        deployment.tick()

    relay(0, deployment.now_ms)
    deployment.send(notification("a", "one", delay=60))
    deployment.tick(120_000)
    relay(1, deployment.now_ms)
    deployment.move(1)
    deployment.tick(1000)
    assert types(deployment, Topic.NOTICE_OUTCOMES, "a") == ["accepted"]
    relay(0, deployment.now_ms)
    assert "notice.shown" in types(deployment, Topic.NOTICE_OUTCOMES, "a")


@pytest.mark.parametrize("waits_in", ["topic", "queue", "lane"])
def test_a_rule_that_has_yet_to_be_added_needs_its_template(deployment, tmp_path, waits_in):
    if waits_in == "lane":
        deployment.send(*(change("a", number) for number in range(2000)))
        deployment.append(command("rule.delete", "a"))
    deployment.append(command("rule.add", "a", template="shop"))
    if waits_in == "lane":
        deployment.now_ms += 1
        deployment.bus.append(Topic.RECORDS, [(b"a", b'{"type":"tick"}')])
    deployment.work(commits=0 if waits_in == "topic" else 1)
    assert sum(task.postponed for task in deployment.tasks.values()) == (waits_in == "lane")
    with pytest.raises(SetupError, match="needs its template"):
        deployment.move(1)
    (file := tmp_path / "holdback.toml").write_text("[templates.shop]\nmax_count = 7")
    deployment.move(1, config=load_config(file))
    state = deployment.outcomes(Topic.RULE_STATES, "a")[-1]
    assert (state["template"]["name"], state["settings"]["max_count"]) == ("shop", 7)


def test_input_that_makes_its_task_fail_is_not_passed_over(deployment, monkeypatch):
    deployment.append(change("d", 1))
    monkeypatch.setattr(RecordsAgent, "handle", lambda *_: 1 / 0)
    with pytest.raises(SetupError, match=r"task records-1 fails .*ZeroDivisionError"):
        deployment.move(1)


def test_unknown_fields_are_counted_on(deployment):
    rules = [key_on(at, stem=f"r{n}") for at in (0, 1) for n in range(MAX_PER_TASK + 2)]
    deployment.send(*(change(rule, 1, colour="red") for rule in rules))
    deployment.move(1)
    counts = {series[0]: seen.events for series, seen in recently_seen(deployment.stores[Side.RECORDS, 0], 0)}
    assert (counts[rules[0]], counts[""], sum(counts.values())) == (1, 4, len(rules))


def test_rejections_and_the_audit_trail_keep_their_times_and_their_order(deployment):
    for rule in "adad":
        deployment.now_ms += 1000
        deployment.bus.append(Topic.RECORDS, [(rule.encode(), b"not json")])
        deployment.send(command("rule.put", rule, settings={}))
    before = sorted((message.time_ms, message.value) for message in deployment.messages(Topic.RULE_OUTCOMES))
    deployment.now_ms += 60_000
    deployment.move(1)
    assert [(message.time_ms, message.value) for message in deployment.messages(Topic.RULE_OUTCOMES)] == before
    rejected = deployment.outcomes(Topic.REJECTED, "d")
    assert [(one["input"], one["offset"]) for one in rejected] == [("not json", None)] * 2


def add_partitions(deployment, count, *, guarded):
    """Without the guard, the state forgets its number, as format 1 did."""
    for store in () if guarded else deployment.stores.values():
        (header := read_header(store)).partitions = 0
        store.write([write_header(header)])
    deployment.log.store.write([(layout.META_KEY, dumps(layout.Meta(layout.FORMAT, count)))])
    if guarded:
        deployment.log.close()
        deployment.log = Log(deployment.data)
        deployment.log._next_time_ms = lambda: deployment.now_ms
        deployment.bus._log = deployment.log
    else:
        deployment.close()
        deployment.open(deployment.data)


def test_input_from_after_partitions_were_added_finds_its_state_in_time(deployment):
    assert (partition_for("f", 2), partition_for("f", 4), partition_for("d", 4)) == (1, 3, 1)
    deployment.send(change("f", 1), deletion("f", 1))
    add_partitions(deployment, 4, guarded=True)
    deployment.now_ms += 30_000
    deployment.append(change("f", 1), command("rule.put", "f", settings={}))
    deployment.now_ms += 600_000
    deployment.append(change("d", 1), change("f", 2))
    deployment.move(4)
    outcomes = deployment.outcomes(Topic.RECORD_OUTCOMES, "f")
    assert [(one["type"], one["id"]) for one in outcomes if one["type"] != "kept"] == [
        ("created", "1"),
        ("created", "2"),
    ]
    assert [one["seq"] for one in outcomes] == list(range(1, len(outcomes) + 1))
    assert "applied" in types(deployment, Topic.RULE_OUTCOMES, "f")


@pytest.mark.parametrize(("keep", "known"), [("older", ["old-1", "old-2"]), ("newer", ["new"])])
def test_a_rule_that_began_again_needs_a_choice_and_one_that_was_only_stranded_is_found(deployment, keep, known):
    deployment.send(change("f", "old-1"), change("f", "old-2"), change("g", "old"))
    add_partitions(deployment, 4, guarded=False)
    deployment.send(change("f", "new"))
    with pytest.raises(SetupError, match=r"1 of the rules: f\. .*--keep older"):
        deployment.move(3)
    assert deployment.move(3, keep=keep).owners[Side.RECORDS] == 2
    deployment.send(change("f", "next"), change("g", "next"))
    for rule, ids in (("f", known), ("g", ["old"])):
        outcomes = deployment.outcomes(Topic.RECORD_OUTCOMES, rule)
        assert [(one["seq"], one["id"]) for one in outcomes] == list(enumerate([*ids, "next"], 1))
        tables = record_state.RecordTables(Transaction(deployment.stores[Side.RECORDS, partition_for(rule, 3)]))
        assert [key[1] for key, _ in tables.rows.scan(rule)] == sorted([*ids, "next"])


def test_a_folder_of_format_1_moves_with_its_half_done_jobs_and_its_queued_command(tmp_path):
    now_ms = to_ms(parse_time("2100-01-01T05:00:00Z"))
    save(unpack("embedded", tmp_path / "old"), tmp_path / "backup", now_ms)
    load_into(tmp_path / "new", tmp_path / "backup", 3, now_ms)
    with running(tmp_path / "new") as runtime:
        carries_on(Client(runtime.bus))
