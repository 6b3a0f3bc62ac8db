"""A deployment that is moved again and again publishes what a twin does that never moved."""

import os
import random
from collections import Counter
from contextlib import closing

from holdback.admin.backup import backlog, rows
from holdback.agents.context import Budget
from holdback.schemas.jsontext import loads
from holdback.schemas.times import parse_time, to_ms
from holdback.schemas.topics import Topic
from holdback.streams.driver import START_MS
from holdback.tables.header import read_header
from tests.agents.notices.test_properties import play
from tests.agents.records.test_simulation import World
from tests.support.backups import Stepped
from tests.support.notices import Desk

DAY_MS = 86_400_000


def story_of_rule(name, seed):
    """What a faulty source, a target and an operator send, each with its time."""
    world, story = World(seed), []
    rig, send = world.rig, world.rig.send
    rig.twin = None

    def record(event):
        at_ms = to_ms(parse_time(event["at"])) if "at" in event else rig.log.clock_ms
        if event["type"] != "tick":
            story.append((at_ms, {"rule": name, **event}))
        return send(event)

    rig.send = record
    rig.put(**rig.rule().policy.as_settings())
    world.misbehave(30)
    return story


def story_of_tenant(name, seed):
    desk, story = Desk(), []
    send = desk.send

    def record(kind, **fields):
        if kind != "tick":
            # Its waits of weeks would be filled with the rules' hourly checks.
            story.append(
                (
                    START_MS + (desk.now_ms - START_MS) % (20 * DAY_MS - 7_200_000),
                    {"type": kind, "tenant": name, **fields},
                )
            )
        return send(kind, **fields)

    desk.send = record
    for _ in play(desk, seed, 50):
        pass
    return story


def run(seed, folder, seen):
    chance = random.Random(seed)
    story = [step for n in range(3) for step in story_of_rule(f"rule-{seed}-{n}", 10 * seed + n)]
    story += [step for n in range(3) for step in story_of_tenant(f"tenant-{seed}-{n}", 10 * seed + n)]
    story.sort(key=lambda step: step[0])
    bulky = [index for index, (_, event) in enumerate(story) if event["type"] in ("truncate", "listing.page")]
    notices = [index for index, (_, event) in enumerate(story) if event["type"] == "notification"]
    stops_at = {*chance.sample(bulky, 2), chance.choice(notices), chance.randrange(len(story))}
    with (
        closing(Stepped(folder / "twin", 2)) as twin,
        closing(Stepped(folder / "moved", chance.randint(1, 4), Budget(rows=5))) as moved,
    ):
        down_for = None
        for index, (at_ms, event) in enumerate(story):
            # A `stop` overtakes whatever waits, so both must have caught up first.
            if down_for is not None and (down_for <= 0 or event["type"] == "stop"):
                down_for = None
                seen["backlog"] += moved.move(chance.randint(1, 4)).backlog
            twin.now_ms = moved.now_ms = at_ms + 2 * index
            if event["type"] == "stop":
                twin.tick()
                moved.tick()
            twin.now_ms = moved.now_ms = twin.now_ms + 1
            twin.send(event)
            moved.append(event)
            if down_for is not None:
                down_for -= 1
            elif index in stops_at and event["type"] != "stop":
                moved.work(commits=chance.randint(1, 2))
                down_for = chance.choice([0, 0, 5, 30])
                for (side, _), store in moved.stores.items():
                    seen[f"mid-job on {side}"] += any(b'"job"' in row for _, row in store.scan(b"#", b"&", 99))
                seen["clocks differ"] += len({read_header(store).clock_ms for store in moved.stores.values()}) > 1
            else:
                moved.tick()
        for deployment in (twin, moved):
            deployment.tick(DAY_MS)
        expected, found = twin.published(), moved.published()
        assert found.keys() == expected.keys()
        for key in expected:
            assert list(map(loads, found[key])) == list(map(loads, expected[key])), (seed, key)
            seen[key[0]] += len(expected[key])
        assert held_by(moved) == held_by(twin)


def held_by(deployment):
    """The key of every row, and every timer without its number."""
    held = [(side, *row) for (side, _), store in deployment.stores.items() for row in store.scan(b"@", b"\xff", 10**6)]
    return sorted((side, key[:9] + value if key[:1] == b"@" else key) for side, key, value in held)


def test_every_outcome_is_the_twins(tmp_path, monkeypatch):
    # The twin is never down, so it has no time to leave out of a rate or an age.
    monkeypatch.setattr(backlog, "_LATE_MS", 10**15)
    monkeypatch.setattr(rows, "_ROWS_PER_WRITE", 3)
    seen = Counter()
    for seed in range(int(os.environ.get("SEEDS", 3))):
        run(seed, tmp_path / str(seed), seen)
    wanted = ["backlog", "mid-job on records", "mid-job on notices", "clocks differ"]
    assert all(seen[case] for case in [*wanted, Topic.RECORD_OUTCOMES, Topic.NOTICE_OUTCOMES]), seen
