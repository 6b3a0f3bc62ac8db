"""The queries that read topics, on an embedded log to which the tests append outcomes themselves."""

import random

import pytest

from holdback.admin.web.access import Caller
from holdback.admin.web.queries import topics
from holdback.admin.web.queries.audit import AuditFilter, AuditQueries
from holdback.admin.web.queries.rules import RuleQueries
from holdback.agents.records.state import OpenStop, Rule
from holdback.agents.records.summary import rule_state
from holdback.connectors.runtime.rule_states import RuleStateTable
from holdback.schemas.jsontext import dumps
from holdback.schemas.topics import Topic
from holdback.streams.embedded.runtime import EmbeddedRuntime

ANA = Caller("ana", "support")


@pytest.fixture
def bus(tmp_path):
    runtime = EmbeddedRuntime(tmp_path, partitions=3)
    yield runtime.bus
    runtime.close()


@pytest.fixture
def reads(monkeypatch, bus):
    """Every message that a reader has returned."""
    seen, read = [], bus.read

    def watched(*arguments, **options):
        reader = read(*arguments, **options)
        poll = reader.poll
        reader.poll = lambda *arguments: seen.extend(found := poll(*arguments)) or found
        return reader

    monkeypatch.setattr(bus, "read", watched)
    return seen


def backwards(bus, wanted, limit):
    cursor, pages = None, []
    while not pages or cursor is not None:
        page, cursor = topics.read_backwards(bus, Topic.REJECTED, wanted, partition=None, cursor=cursor, limit=limit)
        pages.append(page)
    return pages


@pytest.mark.parametrize("seed", range(6))
def test_paging_backwards_gives_every_wanted_message_once(bus, monkeypatch, seed):
    chance = random.Random(seed)
    monkeypatch.setattr(topics, "_MAX_OFFSETS", chance.choice([30, 400, 40_000]))
    every, limit = chance.choice([1, 7, 150]), chance.choice([3, 50])
    bus.append(Topic.REJECTED, [(b"%d" % chance.randrange(9), b"%d" % number) for number in range(600)])
    pages = backwards(bus, lambda message: int(message.value) % every == 0, limit)
    found = [message for page in pages for message in page]
    assert sorted(int(message.value) for message in found) == list(range(0, 600, every))
    assert max(map(len, pages)) <= limit
    for partition in range(3):
        offsets = [message.offset for message in found if message.partition == partition]
        assert offsets == sorted(offsets, reverse=True)


@pytest.fixture
def timed(bus, monkeypatch):
    """A message a second, whose value is its time. One partition is busy and the others are quiet."""
    chance, read = random.Random(1), topics.read_between
    keys = chance.choices([b"%d" % key for key in range(9)], [100, *[1] * 8], k=3000)
    bus.append(Topic.REJECTED, [(key, b"%d" % (1000 * second)) for second, key in enumerate(keys)])
    monkeypatch.setattr(
        topics, "read_between", lambda *where: (each._replace(time_ms=int(each.value)) for each in read(*where))
    )
    monkeypatch.setattr(topics, "_MAX_OFFSETS", 600)


@pytest.mark.parametrize("every", [1, 13, 170])
def test_pages_are_newest_first_though_one_partition_takes_many_requests_to_read(bus, timed, every):
    pages = backwards(bus, lambda message: int(message.value) % (1000 * every) == 0, 50)
    assert [message.time_ms for page in pages for message in page] == list(range(0, 3_000_000, 1000 * every))[::-1]


def test_an_old_period_is_found_by_one_request(bus, timed):
    period = topics.Period(200_000, 230_000)
    page, more = topics.read_backwards(bus, Topic.REJECTED, bool, partition=None, cursor=None, limit=50, period=period)
    assert ([message.time_ms for message in page], more) == (list(range(230_000, 199_000, -1000)), None)


def test_the_newest_page_reads_only_the_end_of_a_long_topic(bus, reads):
    bus.append(Topic.REJECTED, [(b"key", b"%d" % number) for number in range(5000)])
    page, _ = topics.read_backwards(bus, Topic.REJECTED, bool, partition=None, cursor=None, limit=10)
    assert [int(message.value) for message in page] == list(range(4999, 4989, -1))
    assert len(reads) < 100


def state(name, opened_ms=None):
    stops = {} if opened_ms is None else {"manual": OpenStop(1, opened_ms, "ana")}
    return name.encode(), dumps(rule_state(Rule(name, stops=stops), 0))


def test_ten_thousand_rules_are_read_once_and_then_only_their_changes(bus, reads):
    names = [f"rule-{number:05}" for number in range(10_000)]
    bus.append(Topic.RULE_STATES, [state(name) for name in reversed(names)])
    queries = RuleQueries(None, RuleStateTable(bus), None)
    first = queries.page(ANA, limit=200)
    assert ([rule.rule for rule in first.rules], first.total) == (names[:200], 10_000)

    reads.clear()
    bus.append(Topic.RULE_STATES, [state("rule-00200", 5)])
    second = queries.page(ANA, cursor=first.next, limit=1).rules[0]
    assert (second.rule, second.state, len(reads)) == ("rule-00200", "stopped", 1)
    assert queries.page(ANA, state="stopped").total == queries.page(ANA, search="E-09999").total == 1


def test_open_stops_come_oldest_first_and_paging_survives_one_ending(bus):
    bus.append(Topic.RULE_STATES, [state("a.b", 3000), state("b", 1000), state("c", 1500), state("d", 3000)])
    queries = RuleQueries(None, RuleStateTable(bus), None)
    first = queries.open_stops(ANA, limit=3)
    assert [stop.rule for stop in first.stops] == ["b", "c", "a.b"]
    bus.append(Topic.RULE_STATES, [state("b")])
    second = queries.open_stops(ANA, cursor=first.next)
    assert ([stop.rule for stop in second.stops], second.next, second.total) == (["d"], None, 3)
    assert second.stops[0].summary == "ana stopped the rule."


def test_a_foreign_message_hides_nothing(bus):
    for topic in (Topic.RULE_STATES, Topic.RULE_OUTCOMES):
        bus.append(topic, [(b"a", b"hello"), (b"a", b""), (b"a", b"{}")])
    bus.append(Topic.RULE_STATES, [state("a")])
    queries = RuleQueries(None, RuleStateTable(bus), None)
    assert (queries.page(ANA).total, AuditQueries(bus).page(ANA, AuditFilter()).entries) == (1, [])


def test_a_commands_result_is_found_behind_what_other_rules_published_during_its_long_work(bus):
    about = {"rule": "big", "at": "2030-01-01T00:00:00Z", "action": "release", "command_id": None, "note": None}
    answer = {"type": "applied", "seq": 1, "actor": "ana", "issued_at": about["at"], "result_follows": True, **about}
    result = {"type": "result", "seq": 2, "answer_seq": 1, "effect": {"withdrawn": 9}, "state": "active", **about}
    result["of_command"] = None
    others = [{"type": "listing.accepted", "rule": "small"}] * 3000
    bus.append(Topic.RULE_OUTCOMES, [(b"big", dumps(outcome)) for outcome in (answer, *others, result)])
    (listed,) = AuditQueries(bus).page(ANA, AuditFilter()).entries
    assert listed.result is not None
    assert AuditQueries(bus).detail(ANA, listed.ref).entry.result == listed.result
