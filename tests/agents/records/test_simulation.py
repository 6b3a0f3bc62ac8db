"""A seeded world of a faulty source, a flaky target and an operator, judged from the outcomes alone."""

import random
import re
from functools import partial
from pathlib import Path

import pytest

from holdback.schemas.times import parse_time, to_ms
from tests.support.records import Rig, ids

WINDOW_MS = 3_600_000
LIMIT = 4


class Judge:
    """Knows only what a consumer of the topics knows."""

    def __init__(self):
        self.target, self.stops = {}, {}
        self.in_hold = {}
        self.counted = {}
        self.unreleased = []
        self.latest = {}
        self.still_to_count = 0
        self.discarded = None

    def see(self, outcomes, command=None):
        for outcome in outcomes:
            getattr(self, outcome["type"].replace(".", "_"), lambda *_: None)(outcome, command)

    def created(self, outcome, command):
        assert "manual" not in self.stops
        assert outcome["id"] not in self.target or outcome["type"] == "updated" or "retry_of" in outcome
        self.target[outcome["id"]] = outcome["data"]
        self.latest[outcome["id"]] = outcome

    updated = restored = created

    def withdrawn(self, outcome, command):
        assert "manual" not in self.stops
        self.latest[outcome["id"]] = outcome
        if "retry_of" in outcome:
            return
        self.target.pop(outcome["id"], None)
        deletion = self.in_hold.pop(outcome["id"], None)
        assert (outcome["stop_id"] is None) == (outcome["approved_by"] is None)
        if outcome["stop_id"] not in (None, self.discarded):
            released, deletions = self.counted[outcome["stop_id"]]
            assert released or outcome["id"] in command["ids"]
            assert deletion in deletions or not released
            return
        assert "breaker" not in self.stops
        at_ms = to_ms(parse_time(outcome["at"]))
        self.unreleased = [earlier for earlier in self.unreleased if earlier > at_ms - WINDOW_MS] + [at_ms]
        assert len(self.unreleased) <= LIMIT

    def held(self, outcome, command):
        assert outcome["id"] not in self.in_hold
        self.in_hold[outcome["id"]] = outcome["seq"]
        deletions = self.counted[outcome["stop_id"]][1]
        if self.still_to_count:
            self.still_to_count -= 1
            deletions.add(outcome["seq"])

    def kept(self, outcome, command):
        self.in_hold.pop(outcome["id"], None)

    def stop_opened(self, outcome, command):
        assert outcome["kind"] not in self.stops
        self.stops[outcome["kind"]] = outcome
        if outcome["kind"] == "breaker":
            self.counted[outcome["stop_id"]] = [False, set(self.in_hold.values())]
            self.still_to_count = outcome["finding"]["waiting"] - len(self.in_hold)

    def stop_ended(self, outcome, command):
        assert self.stops.pop(outcome["kind"])["stop_id"] == outcome["stop_id"]
        if outcome["reason"] == "discarded":
            self.discarded = outcome["stop_id"]
        if outcome["reason"] == "released" and "ids" not in command:
            self.counted[outcome["stop_id"]][0] = True
            self.unreleased = []


class World:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.checks = seed % 3 == 0
        self.rig = Rig(
            twin_rows=7,
            window="1h",
            refresh="1h",
            retention="6h",
            max_count=LIMIT,
            max_fraction=0.2,
            checks=self.checks,
            deletion_delay=self.random.choice([0, 60, 600]),
        )
        self.judge = Judge()
        self.source, self.version = {}, 0
        self.delayed = []

    def send(self, event):
        outcomes = self.rig.send(event)
        self.judge.see(outcomes, event)
        return outcomes

    def command(self, kind, **fields):
        """What its result counts must be what its outcomes show."""
        outcomes = self.send({"type": kind, "actor": "support", **fields})
        if outcomes.result is not None:
            for name in ("withdrawn", "kept"):
                shown = [each for each in outcomes.of(name) if "retry_of" not in each]
                assert outcomes.result["effect"].get(name, 0) == len(shown)
        return outcomes

    def some(self, most):
        return self.random.sample(ids(40), self.random.randint(1, most))

    def emit(self, event):
        self.version += 1
        event["version"] = self.version
        if self.random.random() < 0.15:
            self.delayed.append(event)
        if self.random.random() < 0.9:
            self.send(event)
            if event["type"] == "change" and "manual" not in self.judge.stops:
                assert self.judge.target[event["id"]] == event["data"]

    def change(self):
        for record_id in self.some(8):
            self.source[record_id] = {"n": self.random.randrange(3)}
            self.emit({"type": "change", "id": record_id, "data": self.source[record_id]})

    def delete(self):
        for record_id in self.some(3):
            self.source.pop(record_id, None)
            self.emit({"type": "deletion", "id": record_id})

    def deliver_late(self):
        self.random.shuffle(self.delayed)
        while self.delayed:
            self.send(self.delayed.pop())

    def wrong_deletions(self):
        if self.random.random() < 0.3:
            self.send({"type": "truncate", "batch": "bug"})
        for record_id in self.some(12):
            self.send({"type": "deletion", "id": record_id, "batch": "bug"})

    def export(self, keep=1.0, complete=True):
        self.version += 1
        name = f"L{self.version}"
        records = [
            {"id": id, "data": data, "version": self.version}
            for id, data in self.source.items()
            if self.random.random() < keep
        ]
        self.send({"type": "listing.start", "listing": name, "watermark": name})
        self.send({"type": "listing.page", "listing": name, "records": records})
        self.send({"type": "listing.end", "listing": name, "count": len(records), "complete": complete})

    def broken_export(self):
        self.export(self.random.random(), self.random.random() < 0.7)

    def wait(self, duration=None):
        duration = duration or self.random.choice(["1s", "59s", "10m", "1h", "3h"])
        for request in self.send({"type": "tick", "at": self.rig.time(duration)}).of("check.requested"):
            answer = "present" if request["id"] in self.source else "absent"
            self.send({"type": "check.result", "id": request["id"], "predicate": "all", "answer": answer})

    def fail(self):
        for record_id in self.some(3):
            if outcome := self.judge.latest.get(record_id):
                self.send({"type": "receipt", "id": record_id, "seq": outcome["seq"], "ok": False})

    def operate(self):
        hold = self.judge.stops.get("breaker", {"stop_id": 0, "finding": {"waiting": 0}})
        chosen = sorted(self.judge.in_hold)[:2] or ["000"]
        kind, fields = self.random.choice(
            [
                ("release", {"stop_id": hold["stop_id"], "count": hold["finding"]["waiting"]}),
                ("release", {"stop_id": hold["stop_id"], "count": len(chosen), "ids": chosen}),
                ("discard", {"stop_id": hold["stop_id"]}),
                ("keep", {"stop_id": hold["stop_id"]}),
                ("keep", {"ids": self.some(5)}),
                ("restore", {"ids": self.some(5)}),
                ("repair", {"batches": ["bug"], "expected_count": 0}),
                ("retry", {}),
                ("stop", {}),
            ]
        )
        self.command(kind, **fields)

    def resume(self):
        for kind in ("manual", "clear_burst"):
            if stop := self.judge.stops.get(kind):
                self.command("resume", stop_id=stop["stop_id"])

    def misbehave(self, steps):
        moves = {self.change: 5, self.delete: 4, self.deliver_late: 1, self.wrong_deletions: 1, self.export: 2}
        moves |= {self.broken_export: 1, self.wait: 7, self.fail: 1, self.operate: 4, self.resume: 2}
        for move in self.random.choices(list(moves), list(moves.values()), k=steps):
            move()
            self.rig.audit()

    def recover(self):
        self.deliver_late()
        for _ in range(8):
            self.resume()
            self.wait("1h")
            self.export()
            if hold := self.judge.stops.get("breaker"):
                self.command("release", stop_id=hold["stop_id"], count=hold["finding"]["waiting"])


@pytest.mark.parametrize("seed", range(24))
def test_the_breaker_holds_in_any_order_and_the_target_converges(seed):
    world = World(seed)
    world.misbehave(100)
    world.recover()
    assert world.judge.target == world.source
    assert not world.judge.stops
    world.rig.audit()


def test_the_manuals_diagram_has_the_transitions_that_happen():
    manual = (Path(__file__).parents[3] / "docs" / "records.md").read_text()
    drawn = set(re.findall(r"(\S+) --> ([^:\s]+)", manual.split("```mermaid")[1].split("```")[0]))
    seen = set()
    for seed in range(6):
        rnd, rig, before = random.Random(seed), Rig(retention="10m", min_count=1), {}
        rig.twin = None
        for _ in range(400):
            record_id, stop_id = rnd.choice("abcd"), rnd.choice([0, *(s.stop_id for s in rig.rule().stops.values())])
            moves = [
                *[partial(rig.change, record_id, data={"n": rnd.randrange(9)})] * 3,
                *[partial(rig.delete, record_id), partial(rig.wait, "61s")] * 3,
                partial(rig.command, "stop"),
                *[partial(rig.command, "resume", stop_id=stop_id)] * 3,
                partial(rig.command, "release", stop_id=stop_id, count=rig.rule().waiting),
            ]
            rnd.choice(moves)()
            after = {id: rig.status(id) or "[*]" for id in "abcd"}
            seen |= {(before.get(id, "[*]"), status) for id, status in after.items() if before.get(id, "[*]") != status}
            before = after
    assert seen == drawn
