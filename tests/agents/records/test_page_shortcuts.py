"""A page's new and unchanged entries go many at a time. The rig's twin commits after each row, so takes each alone."""

import random
from functools import partial

import pytest

from holdback.agents.records import listings
from holdback.schemas.topics import Side
from holdback.tables import bitmaps
from tests.support.records import Rig


@pytest.mark.parametrize("seed", range(12))
def test_the_shortcuts_change_no_outcome_and_no_row(seed, monkeypatch):
    chance, rig, receive_all, taken = random.Random(seed), Rig(), listings._receive_all, set()
    monkeypatch.setattr(listings, "_receive_all", lambda *given: taken.add(type(given[-1])) or receive_all(*given))
    monkeypatch.setattr(listings, "_READ_AHEAD_ENTRIES", 7)
    monkeypatch.setattr(bitmaps, "_CHUNK_BITS", 24)
    source = {}
    for day in range(5):
        for id in [each for each in source if chance.random() < 0.3] + [f"{day}-{n}" for n in range(12 + 3 * day)]:
            data = chance.choice([None, {"name": id[-1]}, {}])
            source[id] = {"id": id, "version": chance.choice([None, day]), "data": data}
        listed = [each for each in source if chance.random() < 0.93]
        entries = [source[id] for id in (*listed, listed[-1])]
        rig.start(adopt=day > 0 and chance.random() < 0.2)
        rig.page(entries)
        rig.end(len(listed))
        rig.wait(chance.choice(["1s", "25h"]))
        steps = [
            partial(rig.command, "stop"),
            partial(rig.command, "resume"),
            partial(rig.command, "withdraw", ids=[f"{day + 1}-3"], block=True),
            partial(rig.put, natural_key=["name"]),
            partial(rig.put, guard_fields=["name"]),
            partial(rig.change, f"{day + 1}-2"),
            partial(rig.delete, f"{day}-1"),
        ]
        chance.choice(steps)()
    assert taken == {range, list}
    rows, twin_rows = (log.stores[Side.RECORDS].scan(b"", b"\xff", 10**6) for log in (rig.log, rig.twin))
    assert rows == twin_rows
    rig.audit()
