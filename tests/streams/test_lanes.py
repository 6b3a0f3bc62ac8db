"""One owner's long job lets the others go ahead, and changes nobody's outcomes."""

import random
from collections import defaultdict

import pytest

from holdback.agents.context import IN_ORDER, Budget
from holdback.schemas.jsontext import dumps, loads
from holdback.schemas.limits import MAX_EVENT_BYTES, MAX_MESSAGE_BYTES
from holdback.schemas.settings import SettingsPatch
from holdback.schemas.times import format_time
from holdback.schemas.topics import Side, Topic
from holdback.streams import lanes
from holdback.streams.driver import START_MS
from holdback.streams.messages import Message
from holdback.streams.task import Task
from holdback.tables.store import MemoryStore
from tests.agents.notices.test_properties import play
from tests.agents.records.test_simulation import World
from tests.support.events import notification
from tests.support.notices import Desk
from tests.support.records import Outcomes, ids

SMALL = Budget(turn_steps=20)


class Partition:
    """A log that a task reads from its stored positions."""

    def __init__(self, budget=SMALL, side=Side.RECORDS):
        self.side, self.budget, self.store = side, budget, MemoryStore()
        self.log, self.published = defaultdict(list), defaultdict(list)
        self.now_ms, self.most_lanes = START_MS, 0
        self.restart()

    def restart(self, **options):
        self.task = Task(self.side, self.store, budget=self.budget, **options)
        for topic, messages in self.log.items():
            self._queue(topic).extend(messages[self.task.positions.get(topic, 0) :])

    def append(self, event):
        value = event if isinstance(event, bytes) else dumps(event)
        is_command = isinstance(event, dict) and "actor" in event
        topic = Topic.COMMANDS if is_command else self.side.inputs[0]
        self.log[topic].append(message := Message(topic, 0, len(self.log[topic]), self.now_ms, None, value))
        self._queue(topic).append(message)

    def send(self, rule, kind, record_ids=(None,), **fields):
        for record_id in record_ids:
            self.append({"type": kind, "rule": rule, "id": record_id, **fields})

    def command(self, rule, kind, **fields):
        self.append({"type": kind, "rule": rule, "actor": "support", **fields})
        self.append({"type": "tick", "commands": len(self.log[Topic.COMMANDS])})

    def commit(self):
        self.task.decide()
        if (batch := self.task.take_batch()) is None:
            return Outcomes()
        self.store.write(batch.writes)
        self.most_lanes = max(self.most_lanes, len(self.store.scan(b"%", b"&", 100)))
        for topic, key, value in batch.outputs:
            self.published[key].append((topic, value))
        return Outcomes(loads(value) for topic, _, value in batch.outputs if topic is not Topic.RULE_STATES)

    def run(self):
        outcomes = Outcomes()
        while self.task.busy:
            outcomes += self.commit()
        assert self.store.scan(b"%", b"'", 1) == [], "a lane was left behind"
        return outcomes

    def _queue(self, topic):
        return self.task.commands if topic is Topic.COMMANDS else self.task.events


@pytest.fixture
def truncating():
    """The rule "big" is in the middle of truncating its 300 records, which it will then hold at once."""
    partition = Partition()
    partition.command("big", "rule.put", settings={"deletion_delay": 0})
    partition.send("big", "change", ids(300), data={})
    partition.run()
    partition.send("big", "truncate")
    partition.commit()
    return partition


def test_another_rule_goes_ahead_and_the_jobs_own_events_wait(truncating):
    truncating.send("big", "change", ["new"], data={})
    truncating.send("small", "change", ["1"], data={})
    assert [(o["rule"], o["id"]) for o in truncating.commit().of("created")] == [("small", "1")]
    assert truncating.task.postponed == 1
    truncating.restart()
    rest = truncating.run()
    assert (len(rest.of("held")), rest[-1]["type"], rest[-1]["id"]) == (300, "created", "new")


def test_another_rules_timers_and_commands_go_ahead(truncating):
    truncating.send("small", "change", ["1"], data={})
    truncating.send("small", "deletion", ["1"])
    truncating.now_ms += 60_000
    truncating.command("small", "restore", ids=["1"])
    first = truncating.commit() + truncating.commit()
    assert first.of("withdrawn", "restored").types == ["withdrawn", "restored"]
    assert truncating.task.busy
    assert not truncating.task.has_backlog


def test_the_pages_of_a_listing_do_not_hold_up_what_is_behind_them():
    partition = Partition(Budget(turn_steps=200))
    partition.send("big", "listing.start", listing="L", watermark="W")
    for page in range(40):
        partition.send(
            "big", "listing.page", listing="L", records=[{"id": f"{page}-{id}", "data": {}} for id in ids(99)]
        )
    partition.send("small", "change", ["1"], data={})
    first = partition.commit()
    assert first[-1]["rule"] == "small"
    assert len(first) < 400
    assert len(first + partition.run()) == 40 * 99 + 1


def test_a_large_event_waits_compressed_and_comes_back_whole(truncating):
    data = {"text": "é\n" * 10_000}
    truncating.send("big", "change", ["large"], data=data)
    truncating.commit()
    assert [len(row) < 1000 for _, row in truncating.store.scan(b"&", b"'", 9)] == [True]
    truncating.restart()
    assert truncating.run().one("created")["data"] == data


def test_a_stop_reaches_a_rule_in_its_lane_and_voids_a_postponed_resume(truncating):
    truncating.command("big", "stop")
    assert truncating.commit().one("stop.opened")["stop_id"] == 1
    truncating.command("big", "resume", stop_id=1)
    assert truncating.commit().of("applied", "refused") == []
    assert truncating.task.postponed == 1
    truncating.command("big", "stop")
    truncating.commit()
    truncating.restart()
    assert truncating.run().one("refused")["reason"] == "stopped"


def test_new_settings_come_before_what_was_postponed(truncating):
    truncating.send("big", "change", ["new"], data={})
    truncating.commit()
    truncating.restart(configured={"big": SettingsPatch(deletion_delay=600)})
    outcomes = truncating.run()
    assert outcomes.of("held", "applied", "created").types == ["held"] * 300 + ["applied", "created"]


def test_resetting_the_clock_waits_for_every_lane(truncating):
    truncating.send("small", "change", ["1"], data={})
    truncating.commit()
    truncating.now_ms -= 3 * 86_400_000
    truncating.command("small", "reset_clock")
    outcomes = truncating.run()
    assert outcomes.of("held", "applied").types == ["held"] * 300 + ["applied"]


def test_a_postponed_event_that_is_invalid_is_rejected_whole(truncating):
    truncating.append(value := b'{"type":"change","rule":"big",\n"data":7}')
    offset = len(truncating.log[Topic.RECORDS]) - 1
    truncating.commit()
    assert truncating.task.postponed == 1
    truncating.run()
    ((topic, rejected),) = truncating.published[None]
    assert (topic, loads(rejected)["offset"]) == (Topic.REJECTED, offset)
    assert value.decode() in loads(rejected).values()


def test_no_message_is_postponed_in_a_row_that_kafka_would_refuse(truncating):
    truncating.send("big", "change", ["huge"], data={"text": "x" * MAX_MESSAGE_BYTES})
    truncating.send("big", "change", ["long-key"], data={})
    truncating.task.events[-1] = truncating.task.events[-1]._replace(key=b"k" * MAX_MESSAGE_BYTES)
    truncating.commit()
    assert [len(row) < MAX_EVENT_BYTES for _, row in truncating.store.scan(b"&", b"'", 9)] == [True]
    assert [loads(value)["reason"] for _, value in truncating.published[None]] == ["too_large"]
    assert truncating.run().ids("created") == ["long-key"]


def test_a_full_lane_makes_the_others_wait(truncating, monkeypatch):
    monkeypatch.setattr(lanes, "MAX_POSTPONED", 3)
    truncating.send("big", "change", ["a", "b", "c", "d"], data={})
    truncating.send("small", "change", ["1"], data={})
    assert truncating.commit().of("created") == []
    assert truncating.task.postponed == 3
    assert sorted(truncating.run().ids("created")) == ["1", "a", "b", "c", "d"]


def test_with_no_lane_left_a_job_is_done_in_line(monkeypatch):
    monkeypatch.setattr(lanes, "MAX_LANES", 2)
    partition = Partition()
    for rule in "abcd":
        partition.send(rule, "change", ids(100), data={})
    partition.run()
    for rule in "abcd":
        partition.send(rule, "truncate")
    partition.now_ms += 60_000
    partition.append({"type": "tick"})
    assert (len(partition.run().of("held")), partition.most_lanes) == (400, 2)


@pytest.mark.parametrize("relay_answers", ["during the long work", "after it"])
def test_a_cancellation_in_the_outbox_wins_for_a_tenant_that_is_in_a_lane(relay_answers):
    partition = Partition(side=Side.NOTICES)
    partition.restart(outbox_wait_ms=600_000)
    partition.append(notification("big", "set-before", delay="1s"))
    partition.append(notification("big", "crowd", recipients=ids(300)))
    partition.append(notification("big", "set-in-the-lane", delay="1s"))
    partition.append(notification("big", "stands", delay="1s"))
    partition.now_ms += 5000
    partition.append({"type": "tick", "waiting": True})
    outcomes = partition.commit() if relay_answers == "during the long work" else partition.run()
    assert bool(partition.task.postponed) == (relay_answers == "during the long work")
    assert partition.task.wanted_tick(partition.now_ms) == b'{"type":"tick","waiting":true}'
    for request_id in ("set-before", "set-in-the-lane"):
        partition.append({"type": "cancellation", "tenant": "big", "request_id": request_id})
    partition.append({"type": "tick", "max_wait": 600, "relayed": format_time(partition.now_ms)})
    outcomes += partition.run()
    assert {outcome["owner"] for outcome in outcomes.of("notice.shown")} == {"crowd", "stands"}


def records_script(seed):
    """What a random world sent to its rule, with the times. A `stop` is left out, since it takes effect on arrival."""
    world, script = World(seed), []
    rig, send = world.rig, world.send
    rig.twin, chance = None, random.Random(seed)
    settings = {"window": "1h", "refresh": "1h", "retention": "6h", "max_count": 4, "max_fraction": 0.2}
    settings |= {"checks": world.checks, "deletion_delay": rig.rule().policy.deletion_delay_ms // 1000}
    settings |= chance.choice([{}, {"withdraw_rate": 0.1}, {"max_age": "2h"}])
    script.append((rig.log.clock_ms, {"type": "rule.put", "actor": "support", "settings": settings}))

    def record(event):
        if event["type"] == "stop":
            return Outcomes()
        if event["type"] != "tick":
            script.append((rig.log.clock_ms, event))
        return send(event)

    world.send = record
    world.misbehave(40)
    return [*script, *chance.choice([[], [(rig.log.clock_ms, {"type": "rule.delete", "actor": "support"})]])]


def notices_script(seed):
    """The ids of notices and deliveries depend on the tenant, so this one's are made as its events are recorded."""
    desk, script = Desk(), []
    send = desk.send

    def record(kind, **fields):
        if kind != "tick":
            script.append((desk.now_ms, {"type": kind, **fields}))
        return send(kind, **fields | {"tenant": f"owner-{seed}"})

    desk.send = record
    for _ in play(desk, seed, 80):
        pass
    return script


def random_tick(chance, side, now_ms):
    if side is Side.RECORDS:
        return chance.choice([{}, {"late": True}])
    relayed = format_time(now_ms - chance.choice([0, 5000, 50_000]))
    return chance.choice([{"waiting": True}, {"max_wait": 8, "relayed": relayed}, {"max_wait": 8}, {"max_wait": 0}])


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("side", Side)
def test_each_owners_outcomes_are_as_if_all_had_waited_whatever_the_slicing_and_crashes(side, seed):
    chance = random.Random(seed)
    field, script_of = ("rule", records_script) if side is Side.RECORDS else ("tenant", notices_script)
    events = [(at, {field: f"owner-{n}", **event}) for n in range(3 * seed, 3 * seed + 3) for at, event in script_of(n)]
    events.sort(key=lambda pair: pair[0])
    in_order = Partition(IN_ORDER, side)
    shaken = Partition(Budget(rows=chance.choice([2, 7, 40]), turn_steps=chance.choice([1, 3, 12])), side)
    end_ms = events[-1][0] + 86_400_000 * (1 if side is Side.RECORDS else 400)
    for now_ms, event in [*events, (end_ms, {"type": "tick", "max_wait": 0})]:
        tick = {"type": "tick", **random_tick(chance, side, now_ms)} if chance.random() < 0.1 else None
        for partition in (in_order, shaken):
            partition.now_ms = now_ms
            for each in filter(None, (tick, event)):
                partition.append(each)
    in_order.run()
    while shaken.task.busy:
        shaken.commit()
        if chance.random() < 0.1:
            shaken.restart()
    assert (in_order.most_lanes, shaken.most_lanes > 0) == (0, True)
    assert shaken.published == in_order.published
    assert len(shaken.store.scan(b"@", b"A", 10_000)) == len(in_order.store.scan(b"@", b"A", 10_000))
