"""A seeded world with junk, blankings and every command, in which no preview, result or tally may be untrue."""

import random
from collections import Counter

import pytest

from holdback.agents.records.refusals import Refusal
from holdback.agents.records.views.preview import preview
from holdback.schemas.codec import decode
from holdback.schemas.jsontext import dumps
from holdback.schemas.topics import Side, Topic
from holdback.streams.messages import Message
from tests.agents.records.test_urgent import stored
from tests.support.records import CrashingLog, Rig

PEOPLE = [f"<{number}>" for number in range(40)]
JUNK = [f"junk{number}" for number in range(60)]
DESTROYING = ("withdrawn", "blanked", "purged")
FIRST_SETTINGS = {"window": "3h", "refresh": "1h", "min_count": 3, "guard_fields": ["*"], "natural_key": ["key"]}
SETTINGS = {
    "mode": ["enforce", "enforce", "observe"],
    "retention": ["10m", "6h", "30d"],
    "withdraw_rate": [None, None, 0.1],
    "deletion_delay": [0, 60, 600],
    "max_fraction": [0.1, 0.5],
    "guard_fields": [["*"], ["mail"], []],
    "grace": ["2h", "5h"],
    "delete_policy": ["propagate", "propagate", "ignore"],
}


class InterruptedLog(CrashingLog):
    """Once `stop_in` more outcomes have been published, a `stop` arrives, whatever job is under way."""

    stop_in = None

    def _commit(self, side):
        for output in super()._commit(side):
            yield output
            if self.stop_in is not None:
                self.stop_in = self.stop_in - 1 or None
                if self.stop_in is None:
                    task, stop = self._tasks[side], dumps({"type": "stop", "rule": "r", "actor": "a"})
                    offset = task.positions.get(Topic.COMMANDS, 0)
                    task.commands.append(Message(Topic.COMMANDS, 0, offset, self.clock_ms, None, stop))


class World:
    def __init__(self, seed):
        self.random, self.rig = random.Random(seed), Rig()
        self.rig.log, self.rig.twin = InterruptedLog(rows=self.random.choice([3, 50])), None
        self.source, self.target, self.blocked, self.is_stopped = {}, {}, set(), False
        self.rig.put(**FIRST_SETTINGS)
        self.change(PEOPLE[:30])
        self.wait("1h")

    def see(self, outcomes):
        for outcome in outcomes:
            kind = outcome["type"]
            if kind in ("stop.opened", "stop.ended"):
                self.is_stopped = outcome["state"] == "stopped"
            elif kind in ("created", "updated", "restored"):
                assert not self.is_stopped
                assert outcome["id"] not in self.blocked
                self.target[outcome["id"]] = outcome["data"]
            elif kind in ("withdrawn", "merged", "purged"):
                assert not self.is_stopped
                assert kind != "purged" or outcome["id"] not in self.target
                self.target.pop(outcome["id"], None)
        return outcomes

    def command(self, kind, **fields):
        """Send it as the panel does: with the figures of its preview."""
        rig = self.rig
        command = decode(dumps({"type": kind, "rule": "r", "actor": "a", **fields}))
        try:
            seen = preview(rig.log.stores[Side.RECORDS], command, 0)
        except Refusal:
            assert rig.command(kind, **fields).types == ["refused"]
            return None
        foreseen = seen.effect.model_dump()
        if "where" in fields:
            fields["count"] = sum(foreseen[name] for name in ("withdrawn", "blanked", "kept"))
        is_interrupted = self.random.random() < 0.1
        rig.log.stop_in = self.random.randint(1, 5) if is_interrupted else None
        purges_wait = bool(rig.rule().stops or rig.rule().repair)
        outcomes = self.see(rig.command(kind, at_most={name: foreseen[name] for name in DESTROYING}, **fields))
        rig.log.stop_in = None
        if outcomes.result is None:
            assert is_interrupted or not outcomes.of("refused", "withdrawn", "purged")
            return None
        done = Counter(outcomes.result["effect"])
        for name in DESTROYING:
            assert done[name] <= foreseen[name] or (name == "purged" and purges_wait and kind != "withdraw")
        assert done["withdrawn"] >= len(outcomes.of("withdrawn")) or kind == "resume"
        if not is_interrupted and kind != "rule.put":
            going = sum(done[name] for name in ("withdrawn", "blanked", "still_to_go"))
            # Under a stop, a result cannot yet know that the breaker will trip.
            assert going == foreseen["withdrawn"] + foreseen["blanked"] or (self.is_stopped and seen.trips)
            assert all(done[name] == foreseen[name] for name in ("kept", "restored", "blocked", "unblocked", "unknown"))
        return outcomes

    def put(self):
        name = self.random.choice(list(SETTINGS))
        self.command("rule.put", settings={name: self.random.choice(SETTINGS[name])})

    def some(self, most, among=PEOPLE):
        return self.random.sample(among, self.random.randint(1, most))

    def change(self, record_ids=None, **values):
        for id in record_ids or self.some(6):
            key = PEOPLE.index(id) // 2 if id in PEOPLE else None
            self.source[id] = {"mail": f"{id}@", "group": self.random.randrange(2), "key": key, **values}
            payload = {"payload": str(self.source[id])} if self.random.random() < 0.1 else {}
            self.see(self.rig.change(id, data=self.source[id], **payload))

    def blank(self):
        self.change(self.some(10), **{self.random.choice(["mail", "group"]): None})

    def add_junk(self):
        self.change(self.some(60, JUNK))

    def delete(self):
        for id in self.some(12, self.random.choice([PEOPLE, PEOPLE, JUNK])):
            self.source.pop(id, None)
            self.see(self.rig.delete(id, batch=self.random.choice("ab")))

    def export(self, share=None):
        share = share or self.random.choice([1, 1, 0.9, 0.5])
        shown = [id for id in self.source if self.random.random() < share]
        self.see(self.rig.listing([{"id": id, "data": self.source[id]} for id in shown]))

    def wait(self, duration=None):
        self.see(self.rig.wait(duration or self.random.choice(["1s", "61s", "10m", "1h", "3h"])))

    def settle(self):
        rule = self.rig.rule()
        hold = rule.stops.get("breaker")
        stop_id = hold.stop_id if hold else rule.last_hold
        where = self.random.choice([{"batch": "a"}, {"cause": "blanking"}, {"field": "group", "value": 1}])
        chosen = [each.id for _, each in self.rig.tables().waiting.scan("r")][:2] or PEOPLE[:1]
        kind, fields = self.random.choice(
            [
                ("release", {"stop_id": stop_id, "count": hold.finding["waiting"] if hold else 0}),
                ("release", {"stop_id": stop_id, "count": len(chosen), "ids": chosen}),
                ("release", {"stop_id": stop_id, "count": 0, "where": where}),
                ("keep", {"stop_id": stop_id, "count": 0, "where": where}),
                ("keep", {"stop_id": stop_id}),
                ("keep", {"ids": self.some(5)}),
                ("discard", {"stop_id": stop_id}),
                ("restore", {"stop_id": stop_id}),
                ("restore", {"batches": ["a"]}),
                ("repair", {"batches": ["b"], "expected_count": 0}),
            ]
        )
        self.command(kind, **fields)

    def expect(self):
        self.command("expect", count=self.random.choice([0, 5, 20]), until=self.rig.time("1h"))

    def merge(self):
        first = 2 * self.random.randrange(20)
        self.command("merge", survivor=PEOPLE[first], duplicate=PEOPLE[first + 1])

    def withdraw(self):
        chosen, block, erase = self.some(3), self.random.random() < 0.5, self.random.random() < 0.5
        outcomes = self.command("withdraw", ids=chosen, block=block, erase=erase, command_id=str(self.random.random()))
        if outcomes and outcomes.result["effect"]:
            erased = [each["id"] for each in outcomes.of("purged") if each.get("erased")]
            assert set(chosen if erase else ()) <= set(erased)
            assert not set(chosen) & set(self.target)
            self.blocked |= {*chosen, *erased} if block else set()
            assert not [id for id in erased if id.encode() in stored(self.rig)]

    def unblock(self):
        chosen = self.some(8)
        self.blocked -= set(chosen)
        self.command("restore", ids=chosen)

    def stop(self):
        self.command("stop")

    def resume(self):
        for kind, stop in self.rig.rule().stops.items():
            if kind != "breaker":
                self.command("resume", stop_id=stop.stop_id)

    def start_again(self):
        self.rig.command("rule.delete")
        self.target, self.blocked, self.is_stopped = {}, set(), False
        self.rig.change("late")
        self.rig.command("rule.put", settings=FIRST_SETTINGS, at_most={"withdrawn": 0})

    def audit(self):
        self.rig.audit()
        rule, tables = self.rig.rule(), self.rig.tables()
        for _, hold in tables.holds.scan("r"):
            decided = sum((Counter(each.counts) for _, each in tables.decisions.scan("r", hold.stop_id)), Counter())
            counts = Counter(hold.counts)
            assert counts["withdrawn"] + counts["blanked"] == (
                decided["withdrawn"] + decided["blanked"] + hold.unapproved
            )
            left = rule.held if hold.stop_id == rule.last_hold else hold.carried_over
            assert counts.total() + hold.untold + left >= hold.finding["waiting"]
        if not rule.stops.get("manual"):
            rows = {key[1]: row for key, row in tables.rows.scan("r")}
            assert set(self.target) == {id for id, row in rows.items() if row.in_target and row.sent}

    def misbehave(self, steps):
        moves = {self.change: 3, self.blank: 2, self.add_junk: 0.5, self.delete: 3, self.export: 3, self.wait: 7}
        moves |= {self.settle: 6, self.put: 3, self.expect: 1, self.merge: 1, self.withdraw: 2, self.unblock: 1}
        moves |= {self.stop: 0.5, self.resume: 4, self.start_again: 0.2}
        for move in self.random.choices(list(moves), list(moves.values()), k=steps):
            move()
            self.audit()


@pytest.mark.parametrize("seed", range(4))
def test_commands_do_what_their_previews_said_and_blocked_or_erased_records_stay_out(seed):
    World(seed).misbehave(100)


@pytest.mark.parametrize("stop_in", range(1, 5))
def test_a_stop_never_comes_between_an_erased_record_and_its_duplicate(stop_in):
    world = World(1)
    world.rig.command("merge", survivor="<8>", duplicate="<9>")
    world.rig.log.stop_in = stop_in
    outcomes = world.rig.command("withdraw", ids=["<8>"], erase=True).of("purged", "stop.opened")
    assert outcomes.types in (["stop.opened"], ["purged", "purged", "stop.opened"])
