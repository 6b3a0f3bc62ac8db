import json
import random

from holdback.schemas.codec import decode
from holdback.schemas.fast_entries import FastEntry
from holdback.schemas.jsontext import as_raw, deeper_than
from holdback.schemas.rejections import InputError

ODD = [None, True, 0, -1, 1.0, 2**64, "", "1", "😀" * 128, "😀" * 129, "\ud800", [], {}, {"x": "y" * 262_144}]


def read(value, fast):
    try:
        page = decode(value, fast=fast)
    except InputError as error:
        return False, (error.reason, str(error))
    entries = [(each.id, each.version, as_raw(each.data)) for each in page.records]
    return any(isinstance(each, FastEntry) for each in page.records), dict(page) | {"records": entries}


def test_a_page_is_read_or_refused_alike_with_and_without_the_shortcut():
    rnd, shortcuts = random.Random(1), 0
    for _ in range(1500):
        entries = [{"id": f"r{n}", "version": n, "data": {"é": [n]}} for n in range(rnd.randrange(1, 4))]
        page = {"type": rnd.choice(["listing.page", "adopt"]), "rule": "r", "listing": "l", "records": entries}
        spoiled = rnd.choice([page, *entries, *entries])
        spoiled[rnd.choice([*spoiled, "novel"])] = rnd.choice(ODD)
        spoiled.pop(rnd.choice([*spoiled, *"abcdefgh"]), None)
        value = json.dumps(page).encode()
        was_fast, result = read(value, True)
        assert result == read(value, False)[1]
        shortcuts += was_fast
    assert 150 < shortcuts < 1000


def test_depth_counts_no_bracket_inside_a_string():
    rnd = random.Random(2)

    def nested(depth):
        text = "".join(rnd.choices('[]{}"\\a', k=rnd.randrange(6)))
        if not depth:
            return text
        inside = [nested(depth - 1), nested(rnd.randrange(min(depth, 2)))]
        rnd.shuffle(inside)
        return inside if rnd.random() < 0.5 else {text: inside[0], f"{text}2": inside[1]}

    for _ in range(500):
        depth = rnd.randrange(1, 9)
        value = json.dumps(nested(depth)).encode()
        assert deeper_than(value, depth - 1) and not deeper_than(value, depth), value
