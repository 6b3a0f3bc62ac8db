"""What a hold's records have in common."""

import random

import pytest
from msgspec import Raw

from holdback.agents.records import sample
from holdback.agents.records.state import RecordTables
from holdback.agents.records.views.explanation import explain
from holdback.agents.records.views.traits import Example, find_traits
from holdback.connectors.alerts.explanation import condition, trait_sentence
from holdback.schemas.jsontext import dumps
from holdback.tables.table import Transaction
from tests.agents.records.test_views import Counting, Ledger
from tests.support.records import Rig, ids


def examples(records):
    return [Example(str(number), Raw(data if isinstance(data, bytes) else dumps(data))) for number, data in records]


def found(datas, is_held):
    """Ids are shuffled, so that they say nothing."""
    records = list(zip(random.Random(0).sample(range(len(datas)), len(datas)), datas, strict=True))
    held, staying = ([each for at, each in enumerate(records) if is_held(at) == side] for side in (True, False))
    return [(condition(each), each.held, each.staying) for each in find_traits(examples(held), examples(staying))]


def random_field(chance):
    kinds = chance.choice([2, 3, 10, 100])
    weights = [1 / (rank + 1) for rank in range(kinds)]
    return chance.choice(
        [
            lambda: chance.choices(range(kinds), weights)[0],
            lambda: f"kind-{chance.randrange(kinds)}",
            lambda: round(chance.random() * 100, 2),
            lambda: f"2025-{chance.randrange(1, 13):02}-{chance.randrange(1, 29):02}",
            lambda: chance.choice([None, True, [1], ""]),
        ]
    )


@pytest.mark.parametrize(("size", "fields"), [(12, 3), (30, 150), (100, 40), (400, 12), (1500, 4)])
def test_nothing_stands_out_among_random_deletions(size, fields):
    chance = random.Random(size)
    makers = {f"field-{number}": random_field(chance) for number in range(fields)}
    records = examples((number, {name: make() for name, make in makers.items()}) for number in range(size))
    for _ in range(40):
        chance.shuffle(records)
        held = chance.choice([1, 2, 6, size // 10, size // 2, size - 6, size - 1])
        assert find_traits(records[:held], records[held:]) == []


def test_a_value_is_found_among_noise_however_it_is_spelled():
    chance = random.Random(1)
    makers = {f"field-{number}": random_field(chance) for number in range(30)}
    datas = [{name: make() for name, make in makers.items()} | {"category": f"C{at % 9}"} for at in range(1000)]
    datas[:84] = [dumps(data | {"category": "Garden"}) for data in datas[:84]]
    datas[0] = datas[0].replace(b"Garden", b"G\\u0061rden")
    assert found(datas, lambda at: at < 84) == [("category is Garden", 84, 0)]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (lambda at: {"shop": "all"}, []),
        (
            lambda at: {"shop": "b" if at < 60 else "a" if at < 100 else "c"},
            [("shop is b", 60, 0), ("shop is a", 40, 0)],
        ),
        (lambda at: {"a": 1} if at >= 100 else {"a": None} if at % 2 else {}, [("a is missing or null", 100, 0)]),
        (lambda at: {"code": "7" if at < 100 else 7}, [('code is "7"', 100, 0)]),
        (lambda at: {"on": at < 100 or at % 10 == 0}, [("on is true", 100, 20)]),
        (lambda at: {"price": 300 - at}, [("price is at least 201", 100, 0)]),
        (lambda at: {"page": (at + 50) % 300}, [("page is between 50 and 149", 100, 0)]),
        (lambda at: {"seen": f"{1900 + at}-01-01"}, [("seen is at most 1999-01-01", 100, 0)]),
        (lambda at: {"text": "x" * 500 if at < 100 else f"{at}x"}, []),
    ],
)
def test_what_is_said_of_each_kind_of_field(data, expected):
    assert found(list(map(data, range(300))), lambda at: at < 100) == expected


def test_the_end_of_a_truncated_export_shows_in_the_ids():
    records = [Example(f"item-{number}", Raw(b"null")) for number in range(200)]
    assert [condition(trait) for trait in find_traits(records[90:], records[:90])] == ["the id is at least item-90"]


def hold_of(size, is_deleted, data):
    ledger = Ledger(deletion_delay=0, max_count=10)
    for start in range(0, size, 4000):
        entries = [{"id": f"{number:06}", "data": data(number)} for number in range(start, min(size, start + 4000))]
        ledger.send("adopt", records=entries)
    ledger.command("stop")
    for number in filter(is_deleted, range(size)):
        ledger.send("deletion", id=f"{number:06}")
    ledger.command("resume", stop_id=1)
    return ledger


def sentences(ledger):
    explanation = explain(ledger.store, "r", 2)
    return [trait_sentence(trait, explanation) for trait in explanation.traits]


def test_a_small_rule_is_counted_exactly():
    ledger = hold_of(1000, lambda n: n % 12 == 0, lambda n: {"category": "Tools" if n % 12 else "Garden"})
    assert sentences(ledger) == ["category is Garden in 84 of 84, and in 0 of the other 916."]


def test_large_records_are_sampled_though_they_are_few():
    ledger = hold_of(20, lambda n: False, lambda n: {})
    for number in range(600):
        ledger.send("change", id=number, data={"half": number % 2, "text": "x" * 8000})
    ledger.command("stop")
    for number in range(0, 600, 2):
        ledger.send("deletion", id=number)
    ledger.command("resume", stop_id=2)
    explanation = explain(ledger.store, "r", 3)
    assert 100 < explanation.held_examined < 300 and condition(explanation.traits[0]) == "half is 0"


@pytest.fixture(scope="module")
def large():
    """The early ids differ from the late ones, and so do the early deletions, which a sample must not show."""
    return hold_of(20_000, lambda n: n % 4 == 0, lambda n: {"late": n >= 10_000, "gone": n % 4 == 0 and n > 2000})


def test_a_large_hold_is_sampled_uniformly_within_a_bound_and_says_so(large):
    store = Counting(large.store)
    (trait,) = explain(store, "r", 2).traits
    assert store.rows < 2500 and 250 < trait.held < 290
    held, staying = "300 sampled from the 5,000 held", "300 sampled from the other 15,000"
    assert sentences(large) == [f"gone is true in {trait.held} of {held}, and in 0 of {staying}."]


def sampled(store):
    tables = RecordTables(Transaction(store))
    bits = tables.rules["r",].sample_bits
    expected = [sample._key("r", key[1], bits) for key, row in tables.rows.scan("r") if row.in_target]
    assert [key for key, _ in tables.sample.scan("r")] == sorted(filter(None, expected))
    return len(list(filter(None, expected)))


def test_the_sample_stays_small_as_a_rule_grows(large):
    assert 1100 < sampled(large.store) < 1400


def test_a_rule_that_was_stored_without_a_sample_gets_one_at_its_first_hold():
    rig = Rig()
    rig.change(*ids(80))
    rig.delete(*ids(3))
    rig.wait()
    size = sampled(rig.log.stores["records"])
    for log in (rig.log, rig.twin):
        ctx = log._tasks["records"]._agent._ctx
        ctx.open("r")
        ctx.rule.sample_bits = None
        for key, _ in list(ctx.sample.scan("r")):
            ctx.sample.delete(key)
    rig.delete(*ids(40))
    rig.wait()
    assert sampled(rig.log.stores["records"]) == size > 0
