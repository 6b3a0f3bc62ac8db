"""The checker, on outcomes that the real agents gave for the load: as they were, and with one fault planted."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from benchmarks.faults.checker.topics import Entry
from benchmarks.faults.checker.verdict import POISON_KEY, Checker, Counts
from benchmarks.faults.load import Load
from holdback.schemas.times import format_time
from holdback.streams.driver import START_MS, Driver


def play(seed, step_ms=lambda number: 200):
    """A checker that has read the inputs, and the outcomes with their topics."""
    load, inputs, now = Load(seed, 1), [], START_MS
    with Driver() as driver:
        rules = tomllib.loads(load.config())["rules"].items()
        outcomes = driver.send(*({"type": "rule.put", "rule": r, "actor": "a", "settings": s} for r, s in rules))
        for number in range(60):
            now += step_ms(number)
            for topic, key, event in load.round():
                inputs.append(Entry(topic, 0, len(inputs), now, key.encode(), json.dumps(event).encode()))
                outcomes += driver.send(event | {"at": format_time(now)})
                load.releases[key] += event["type"] == "release"
        outcomes += driver.advance("10s")
    return Checker(inputs, load.rules), outcomes


def topic_of(outcome):
    if outcome["type"] == "rejected":
        return "rejected"
    if "tenant" in outcome:
        return "notice-outcomes"
    return "record-outcomes" if "id" in outcome or outcome["type"] == "ignored" else "rule-outcomes"


def check(checker, outcomes):
    return checker.check(
        Entry(topic_of(one), 0, 0, 0, None, json.dumps(one, default=float).encode()) for one in outcomes
    )


def renumbered(outcomes):
    """As a worker would publish them whose fault left `seq` in order."""
    counts = {}
    for outcome in outcomes:
        stream = topic_of(outcome), outcome.get("rule") or outcome["tenant"]
        counts[stream] = counts.get(stream, 0) + 1
        yield outcome | {"seq": counts[stream]}


def place(outcomes, kind, **fields):
    return next(at for at, one in enumerate(outcomes) if one["type"] == kind and fields.items() <= one.items())


@pytest.fixture(scope="module")
def played():
    return play(1)


@pytest.fixture
def outcomes(played):
    return list(played[1])


@pytest.fixture
def counts(played):
    return lambda outcomes: check(played[0], outcomes).counts


@pytest.mark.parametrize("seed", range(3))
def test_the_models_agree_with_the_agents_even_when_the_load_stalls(seed):
    checker, outcomes = play(seed, lambda number: 5000 if number % 17 == 16 else 1000 if number % 23 == 22 else 200)
    verdict = check(checker, outcomes)
    assert (verdict.counts, verdict.examples) == (Counts(), [])
    assert len(outcomes) == len(checker.owed)
    assert {"listing.rejected", "held", "kept", "delivery.recall", "tombstoned"} <= {one["type"] for one in outcomes}


def test_a_seed_fixes_the_load():
    assert Load(7, 2).round() == Load(7, 2).round() != Load(8, 2).round()


@pytest.mark.parametrize("kind", ["updated", "held", "marked", "listing.accepted", "stop.ended", "delivery.recall"])
def test_a_lost_and_a_duplicated_outcome_are_found_without_help_from_seq(outcomes, counts, kind):
    at = place(outcomes, kind)
    assert counts(renumbered(outcomes[:at] + outcomes[at + 1 :])) == Counts(lost=1)
    assert counts(renumbered(outcomes[: at + 1] + outcomes[at:])) == Counts(duplicated=1)


def test_the_loss_of_the_last_outcome_and_of_all_is_found(outcomes, counts):
    assert counts(outcomes[:-1]) == Counts(lost=1)
    assert counts([]) == Counts(lost=len(outcomes))


@pytest.mark.parametrize(
    ("kind", "damage"),
    [
        ("updated", {"type": "created"}),
        ("created", {"data": {"text": "other"}}),
        ("withdrawn", {"at": "2026-01-01T00:00:00.001Z"}),
        ("listing.accepted", {"marked": 99}),
        ("notice.shown", {"unread": 99}),
    ],
)
def test_a_wrong_outcome_is_found(outcomes, counts, kind, damage):
    at = place(outcomes, kind)
    outcomes[at] = outcomes[at] | damage
    assert counts(outcomes) == Counts(wrong=1)


def test_outcomes_of_one_record_in_the_wrong_order_are_found(outcomes, counts):
    second = place(outcomes, "withdrawn", stop_id=1)
    first = place(outcomes, "created", rule=outcomes[second]["rule"], id=outcomes[second]["id"])
    outcomes.insert(second, outcomes.pop(first))
    assert counts(renumbered(outcomes)) == Counts(wrong=1)


def test_a_gap_in_seq_is_found(outcomes, counts):
    assert counts([one | {"seq": one["seq"] + ("tenant" in one and one["seq"] > 9)} for one in outcomes]) == Counts(
        gaps=1
    )


@pytest.mark.parametrize("stop_id", [None, 99])
def test_a_withdrawal_past_the_limit_or_under_no_release_is_found(outcomes, counts, stop_id):
    at = place(outcomes, "held")
    outcomes[at] = outcomes[at] | {"type": "withdrawn", "cause": "deletion", "stop_id": stop_id}
    assert counts(outcomes) == Counts(wrong=1, past_limit=1)


def test_a_release_that_takes_more_than_it_quoted_is_found(outcomes, counts):
    at = place(outcomes, "withdrawn", stop_id=1)
    outcomes.insert(at, outcomes[at] | {"id": "bystander"})
    assert counts(renumbered(outcomes)) == Counts(wrong=1, past_limit=1)


def test_a_grant_after_a_cancellation_is_found(outcomes, counts):
    at = place(outcomes, "delivery.refused", reason="cancelled")
    outcomes[at] = outcomes[at] | {"type": "delivery.granted", "reason": None}
    assert counts(outcomes) == Counts(wrong=1, late_grants=1)


def test_poison_must_be_rejected_once():
    checker = Checker([Entry("records", 0, 5, START_MS, POISON_KEY, b"\xff")], {})
    rejection = {"type": "rejected", "at": format_time(START_MS), "topic": "records", "partition": 0, "offset": 5}
    found = [check(checker, [rejection] * times).counts for times in range(3)]
    assert found == [Counts(lost=1), Counts(), Counts(duplicated=1)]


def test_the_checker_loads_nothing_of_the_product():
    program = "import sys; from benchmarks.faults.checker import targets, verdict; "
    program += "print(*{name.split('.')[0] for name in sys.modules})"
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=Path(__file__).parents[2], text=True).split()
    assert "benchmarks" in loaded
    assert not {"holdback", "agents", "streams", "tables", "schemas"} & set(loaded)
