"""Forwarding over real HTTP, from a worker that owns nothing to one that owns everything."""

import pytest
from msgspec import Raw

from holdback.admin.config.tokens import TokenConfig
from holdback.admin.web.access import Access, Caller
from holdback.admin.web.problems import Problem
from holdback.admin.web.queries import Queries
from holdback.admin.web.queries.state_queries import (
    InboxQuery,
    RecordQuery,
    RecordsQuery,
    RequestQuery,
    TakeBackQuery,
    read_query,
)
from holdback.admin.web.queries.unknown_fields import unknown_fields
from holdback.admin.web.wire import to_json
from holdback.streams.runtime import OwnedElsewhere, Unavailable
from tests.support.api import ODD_NAMES, ROLES, listening, notification, token, tokens
from tests.support.local import free_port

ANA = Caller("ana", "support")
DATA = b'{"n":%b,"data":{"e":1e5},"zero":-0}' % (b"7" * 5000)


class Elsewhere:
    def __init__(self, bus, url):
        self.bus, self.url = bus, url

    def query(self, side, partition, read):
        raise OwnedElsewhere(self.url)


@pytest.fixture(scope="module")
def owner(tmp_path_factory):
    with listening(tmp_path_factory.mktemp("data")) as made:
        made.hold("r")
        yield made


def forwarder(owner, known=None, url=None):
    return Queries.over(Elsewhere(owner.client.bus, url or owner.url), owner.client, Access(known or tokens()))


def failure(query, *arguments):
    with pytest.raises(Problem) as caught:
        query(*arguments)
    return caught.value


def test_a_forwarded_answer_is_the_owners_own(owner):
    here, there = forwarder(owner), owner.app.state.queries
    owner.send(*({"type": "change", "rule": name, "id": name} for name in ODD_NAMES))
    assert [here.router.ask(ANA, RecordQuery(key=name, id=name)).id for name in ODD_NAMES] == ODD_NAMES
    assert here.rules.stop(ANA, "r", 2) == there.rules.stop(ANA, "r", 2)
    held = RecordsQuery(key="r", selection="held", stop_id=2)
    assert here.router.ask(ANA, held) == there.router.ask(ANA, held)
    assert here.rules.rule(ANA, "r").settings == there.rules.rule(ANA, "r").settings
    assert failure(here.rules.rule, ANA, "none").status == 404


def test_data_crosses_unaltered(owner):
    event = notification("t", "n", ["u"]) | {"data": Raw(DATA)}
    owner.send({"type": "change", "rule": "exact", "id": 1, "data": Raw(DATA)}, event)
    assert bytes(forwarder(owner).router.ask(ANA, RecordQuery(key="exact", id="1")).data) == DATA
    assert bytes(forwarder(owner).router.ask(ANA, InboxQuery(key="t", recipient="u")).notices[0].data) == DATA
    assert forwarder(owner).router.ask(ANA, RequestQuery(key="t", request_id="n")).told == 1


def test_the_queries_for_support_are_forwarded_too(owner):
    here, there = forwarder(owner), owner.app.state.queries
    owner.send(notification("s", "n", ["u", "v"], channels=["email"], data=Raw(DATA), guess=1))
    for ask in (
        lambda queries: queries.notices.recipients(ANA, "s", "n", "U"),
        lambda queries: queries.notices.of_recipient(ANA, "s", "u"),
        lambda queries: queries.router.ask(ANA, TakeBackQuery(key="s", request_id="n", recipients=["u"])),
        lambda queries: unknown_fields(queries.router, ANA),
    ):
        assert ask(here) == ask(there)
    assert [field.field for field in unknown_fields(here.router, ANA).fields] == ["guess"]


@pytest.mark.parametrize(
    "body",
    [
        b'{"key":"","of":"notices","partition":2,"ask":"task"}',
        b'{"key":"","of":"notices","partition":2,"ask":"unknown_fields"}',
    ],
)
def test_a_query_of_a_partition_is_forwarded_as_it_is_and_names_one_that_exists(body):
    query = read_query(body)
    assert (query.task(3), to_json(query)) == (("notices", 2), body)
    assert failure(query.task, 2).status == 404


def test_the_owner_grants_only_the_rights_that_it_knows_the_token_to_have(owner):
    generous = forwarder(owner, tokens(ROLES | {"wall": {"role": "support"}}))
    wall = Caller("wall", "support")
    assert failure(generous.router.ask, wall, RecordQuery(key="r", id="1")).status == 403
    assert generous.rules.rule(wall, "r").stops[0].finding is None


def test_workers_with_different_tokens_say_so(owner):
    stranger = forwarder(owner, {"ana": TokenConfig(token=token("other"), role="support")})
    problem = failure(stranger.rules.rule, ANA, "r")
    assert problem.status == 502 and "the same [tokens]" in str(problem)


def test_an_answer_that_is_not_signed_with_the_token_is_not_believed(owner, monkeypatch):
    monkeypatch.setattr(owner.access, "sign_answer", lambda *_: "0" * 64)
    assert failure(forwarder(owner).rules.rule, ANA, "r").body.reason == "untrusted_worker"


@pytest.mark.parametrize("moved", ["restoring", "onwards", "gone"])
def test_a_moving_partition_is_a_503_that_says_so(owner, monkeypatch, moved):
    asked = []

    def query(*_):
        asked.append(moved)
        raise Unavailable("restoring") if moved == "restoring" else OwnedElsewhere(owner.url)

    monkeypatch.setattr(owner.runtime, "query", query)
    url = f"http://127.0.0.1:{free_port()}" if moved == "gone" else None
    problem = failure(forwarder(owner, url=url).rules.rule, ANA, "r")
    assert (problem.status, problem.headers) == (503, {"Retry-After": "2"})
    assert "the partition that holds the rule 'r' is moving" in str(problem)
    assert len(asked) == (moved != "gone")
