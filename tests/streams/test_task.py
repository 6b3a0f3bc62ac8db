"""How a task orders events, commands, timers and jobs."""

import pytest

from holdback.agents.context import Budget
from holdback.schemas.jsontext import dumps, loads
from holdback.schemas.settings import SettingsPatch
from holdback.schemas.topics import Side, Topic, partition_for
from holdback.streams.messages import Message
from holdback.streams.task import Task
from holdback.tables.store import MemoryStore
from tests.support.records import Outcomes, ids


class Partition:
    """Times are in seconds."""

    def __init__(self, **options):
        self.store, self.offsets, self.forwards = MemoryStore(), {}, []
        self.restart(**options)

    def restart(self, **options):
        self.task = Task(Side.RECORDS, self.store, budget=Budget(rows=30), **options)

    def append(self, topic, time_s, value):
        offset = self.offsets[topic] = self.offsets.get(topic, -1) + 1
        value = value if isinstance(value, bytes) else dumps({"rule": "r", **value})
        queue = self.task.commands if topic is Topic.COMMANDS else self.task.events
        queue.append(Message(topic, 0, offset, time_s * 1000, b"key", value))

    def events(self, time_s, kind, record_ids=(None,)):
        for record_id in record_ids:
            self.append(Topic.RECORDS, time_s, {"type": kind, "id": record_id, "data": {"at": time_s}})

    def command(self, time_s, kind, **fields):
        self.append(Topic.COMMANDS, time_s, {"type": kind, "actor": "support", **fields})

    def tick(self, time_s):
        outcomes = self.run()
        self.append(Topic.RECORDS, time_s, self.task.wanted_tick(time_s * 1000))
        return outcomes

    def commit(self):
        self.task.decide()
        if (batch := self.task.take_batch()) is None:
            return Outcomes()
        self.store.write(batch.writes)
        self.forwards += batch.forwards
        return Outcomes(loads(value) for topic, _, value in batch.outputs if topic is not Topic.RULE_STATES)

    def run(self):
        outcomes = Outcomes()
        while self.task.busy:
            outcomes += self.commit()
        return outcomes


@pytest.fixture
def held():
    """Hold 1 is open over 150 of 200 records, and the clock is at 100."""
    partition = Partition()
    partition.events(1, "change", ids(200))
    partition.events(2, "deletion", ids(150))
    partition.events(100, "tick")
    assert len(partition.run().of("held")) == 150
    return partition


def test_a_command_waits_for_the_records_before_it(held):
    held.command(110, "release", stop_id=1, count=150)
    assert held.run() == []
    held.events(105, "change", ["000"])
    held.events(110, "change", ["001"])
    assert held.run().ids("kept", "withdrawn") == ["000", "001"]
    held.restart()
    held.events(111, "change", ["002"])
    outcomes = held.run()
    assert outcomes.ids("withdrawn") == ids(2, 150)
    assert (outcomes[0]["at"], outcomes[-1]["type"]) == ("1970-01-01T00:01:50Z", "restored")


def test_only_the_tick_made_for_a_command_brings_it_on_within_its_millisecond(held):
    held.command(110, "keep", stop_id=1)
    held.events(110, "tick")
    assert held.tick(110) == []
    assert len(held.run().of("kept")) == 150
    assert held.task.wanted_tick(0) is None


def test_a_commands_own_time_never_moves_the_clock(held):
    held.command(9000, "discard", stop_id=1)
    held.tick(101)
    assert held.run().types[0] == "applied"
    assert held.task.clock_ms == 101_000


def test_a_command_comes_before_a_timer_that_was_due_after_it():
    partition = Partition()
    partition.events(1, "deletion", ["a"])
    partition.command(50, "keep", ids=["a"])
    partition.tick(70)
    assert partition.run().types == ["applied", "kept", "result"]


def test_time_never_runs_backwards(held):
    held.events(50, "change", ["new"])
    assert held.run()[0]["at"] == "1970-01-01T00:01:40Z"


def test_a_stop_goes_ahead_of_a_backlog_without_moving_the_clock(held):
    held.events(101, "change", ["new"])
    held.command(500, "stop")
    outcomes = held.run()
    assert outcomes.types == ["applied", "stop.opened"]
    assert (outcomes[0]["at"], outcomes[0]["issued_at"]) == ("1970-01-01T00:08:20Z",) * 2
    assert held.task.clock_ms == 101_000


def test_a_resume_that_a_stop_overtakes_is_refused(held):
    held.command(101, "stop")
    held.command(102, "resume", stop_id=2)
    held.command(102, "resume", stop_id=1, rule="other")
    held.command(103, "stop")
    held.tick(104)
    assert [(o["rule"], o["reason"]) for o in held.run()] == [("r", "stopped"), ("other", "stale_stop")]


def test_a_stop_overtakes_a_resume_whose_figures_are_being_checked(held):
    held.command(101, "stop")
    held.events(102, "change", ids(300, 400))
    held.command(102, "release", stop_id=1, count=150)
    held.tick(103)
    held.run()
    held.command(104, "resume", stop_id=2, at_most={"withdrawn": 150})
    held.tick(104)
    assert not held.commit()
    held.command(105, "stop")
    assert held.run().one("refused")["reason"] == "stopped"


@pytest.mark.parametrize("chosen", [None, ids(150)])
def test_a_stop_ends_a_withdrawing_job_between_slices(held, chosen):
    held.command(101, "release", stop_id=1, count=150, ids=chosen)
    held.tick(101)
    gone = held.commit().ids("withdrawn")
    assert 0 < len(gone) < 150
    held.restart()
    held.command(102, "stop")
    stopped = held.run()
    assert stopped.types == ["applied", "stop.opened", "result"]
    assert stopped[-1]["effect"]["withdrawn"] == len(gone)
    held.command(103, "resume", stop_id=2)
    held.tick(103)
    assert gone + held.run().ids("withdrawn") == (gone if chosen else ids(150))


def test_any_other_job_goes_on_with_its_sends_put_off():
    partition = Partition()
    partition.append(Topic.RECORDS, 1, {"type": "listing.start", "listing": "L", "watermark": "W"})
    partition.append(
        Topic.RECORDS, 1, {"type": "listing.page", "listing": "L", "records": [{"id": i} for i in ids(99)]}
    )
    partition.append(Topic.RECORDS, 1, {"type": "listing.end", "listing": "L", "count": 99, "complete": True})
    sent = partition.commit().ids("created")
    assert 0 < len(sent) < 99
    partition.command(2, "stop")
    assert partition.run().types == ["applied", "stop.opened", "listing.accepted"]
    partition.command(3, "resume", stop_id=1)
    partition.tick(3)
    sent += partition.commit().ids("created")
    partition.command(4, "stop")
    assert partition.run().types == ["applied", "stop.opened", "result"]
    partition.command(5, "resume", stop_id=2)
    partition.tick(5)
    assert sent + partition.run().ids("created") == ids(99)


def test_every_commit_of_a_large_job_is_bounded(held):
    held.command(101, "release", stop_id=1, count=150)
    held.tick(101)
    sizes = []
    while held.task.busy:
        sizes.append(len(held.commit()))
    assert sum(sizes) == 153
    assert max(sizes) <= 30


def test_bad_input_is_rejected_with_its_origin_and_changes_nothing(held):
    before = held.store.scan(b"$", b"\xff", 10_000)
    held.append(Topic.RECORDS, 9000, b"nonsense")
    held.append(Topic.RECORDS, 9000, {"type": "stop", "actor": "intruder"})
    held.append(Topic.COMMANDS, 9000, b"{}")
    assert [(o["reason"], o["topic"], o["offset"]) for o in held.run()] == [
        ("invalid", "commands", 0),
        ("invalid", "records", 351),
        ("forbidden", "records", 352),
    ]
    assert held.store.scan(b"$", b"\xff", 10_000) == before
    assert (held.task.clock_ms, held.task.positions) == (100_000, {Topic.RECORDS: 353, Topic.COMMANDS: 1})


def test_input_on_the_wrong_partition_is_forwarded_under_its_rule():
    home = partition_for("r", 4)
    partition = Partition(partition=(home + 1) % 4, partitions=4)
    partition.events(1, "change", ["a"])
    partition.events(1, "tick")
    partition.command(1, "stop")
    assert partition.run() == []
    assert [(to, message.topic, message.key) for to, message in partition.forwards] == [
        (home, Topic.COMMANDS, b"r"),
        (home, Topic.RECORDS, b"r"),
    ]


def test_a_position_skips_markers_only_once_all_before_them_is_done(held):
    held.events(101, "change", ["new"])
    held.task.skip_to(Topic.RECORDS, 400)
    assert held.task.positions[Topic.RECORDS] == 351
    held.run()
    held.task.skip_to(Topic.RECORDS, 400)
    assert held.task.take_batch().positions[Topic.RECORDS] == 400
    assert held.task.take_batch() is None


def test_settings_from_the_file_come_before_a_backlog_and_only_when_they_change():
    partition = Partition(configured={"r": SettingsPatch(deletion_delay=0, min_count=1)})
    partition.events(1, "deletion", ["a"])
    outcomes = partition.run()
    assert (outcomes.types, outcomes[0]["actor"]) == (["applied", "withdrawn"], "config")
    partition.restart(configured={"r": SettingsPatch(deletion_delay="0s", min_count=1)})
    assert partition.task.wanted_tick(0) is None
    partition.restart(configured={"r": SettingsPatch(max_fraction=1)})
    partition.events(2, "change", ids(9))
    partition.events(2, "deletion", ["000"])
    assert partition.run().ids("withdrawn") == []
    partition.tick(62)
    assert partition.run().ids("withdrawn") == ["000"]
