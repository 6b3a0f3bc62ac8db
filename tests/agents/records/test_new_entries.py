"""A page's new ids are created in one go. The rig's twin commits after each row, and so takes them one by one."""

import random
from functools import partial

import pytest

from holdback.agents.records import listings
from holdback.schemas.topics import Side
from holdback.tables import bitmaps
from tests.support.records import Rig


@pytest.mark.parametrize("seed", range(8))
def test_the_shortcut_changes_no_outcome_and_no_row(seed, monkeypatch):
    chance, rig, create_all, taken = random.Random(seed), Rig(), listings._create_all, []
    monkeypatch.setattr(listings, "_create_all", lambda *given: taken.append(create_all(*given)))
    monkeypatch.setattr(listings, "_READ_AHEAD_ENTRIES", 7)
    monkeypatch.setattr(bitmaps, "_CHUNK_BITS", 24)
    listed = []
    for day in range(4):
        listed = [each for each in listed if chance.random() < 0.95] + [f"{day}-{n}" for n in range(8 + 4 * day)]
        entries = [
            {"id": id, "version": chance.choice([None, day]), "data": chance.choice([None, {"name": id[-1]}, {}])}
            for id in (*listed, listed[-1])
        ]
        rig.start(adopt=day > 0 and chance.random() < 0.2)
        rig.page(entries)
        rig.end(len(listed))
        rig.wait("25h")
        steps = [
            partial(rig.command, "stop"),
            partial(rig.command, "resume"),
            partial(rig.command, "withdraw", ids=[f"{day + 1}-3"], block=True),
            partial(rig.put, natural_key=["name"]),
            partial(rig.put, guard_fields=["name"]),
            partial(rig.change, f"{day + 1}-2"),
        ]
        chance.choice(steps)()
    assert taken
    rows, twin_rows = (log.stores[Side.RECORDS].scan(b"", b"\xff", 10**6) for log in (rig.log, rig.twin))
    assert rows == twin_rows
    rig.audit()
