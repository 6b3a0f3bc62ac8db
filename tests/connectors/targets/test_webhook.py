import pytest

from holdback.client.client import Client
from holdback.connectors import registry
from holdback.connectors.runtime.errors import ConnectorError, Outage
from holdback.connectors.targets.config import WebhookTargetConfig
from holdback.streams.bus import DeliveryError
from holdback.streams.embedded.runtime import running
from tests.support.providers import HttpServer, Reply
from tests.support.targets import RULE, Rule, change, deletion, embedded_rule


@pytest.fixture
def server():
    with HttpServer() as server:
        yield server


def target(server, **keys):
    return registry.target(RULE, WebhookTargetConfig(**server.settings(), **keys))


def posted(server):
    return [(request.verified()["type"], request.json["id"]) for request in server.requests]


def test_outcomes_are_posted_signed_in_order_and_once(rule, server):
    rule.send(change("a", n=2**70), change("b", n=1), {**change("a", n=3), "version": 2}, deletion("b"))
    rule.send({**change("a", n=0), "version": 1})
    for _ in range(2):
        rule.apply(target(server))
    assert posted(server) == [("created", "a"), ("created", "b"), ("updated", "a"), ("withdrawn", "b")]
    assert server.requests[0].json["data"] == {"n": 2**70}
    assert len({request.headers["webhook-id"] for request in server.requests}) == 4


@pytest.mark.parametrize(
    ("body", "remote_id"),
    [({"remote_id": "R1"}, "R1"), ({"remote_id": 7}, "7"), ({"remote_id": "x" * 600}, None), (b"OK\xff", None)],
)
def test_a_remote_id_in_the_answer_comes_back_on_later_outcomes(rule, server, body, remote_id):
    server.respond = lambda request: Reply(body=body)
    for event in (change("a", n=1), deletion("a")):
        rule.send(event)
        rule.apply(target(server))
    assert server.requests[1].json["remote_id"] == remote_id
    assert rule.ids("failed") == []


def test_a_refusal_fails_its_record_alone(rule, server):
    server.respond = lambda request: Reply(422 if request.json["id"] == "a" else 200)
    rule.send(change("a", n=1), change("b", n=1))
    tally = rule.apply(target(server))
    assert (tally.failed, tally.applied) == (1, {"created": 1})
    assert [(outcome["id"], outcome["error"][:8]) for outcome in rule.read("failed")] == [("a", "HTTP 422")]


def test_an_outage_is_retried_with_the_same_id_after_the_wait_that_it_asks_for(rule, server):
    server.respond = lambda request: Reply(503, headers={"retry-after": 1}) if len(server.requests) == 2 else None
    rule.send(*(change(id, n=1) for id in "abc"))
    rule.apply(target(server), patience_s=60)
    assert [id for _, id in posted(server)] == ["a", "b", "b", "c"]
    refused, repeated = server.requests[1:3]
    assert repeated.headers["webhook-id"] == refused.headers["webhook-id"]
    assert repeated.at - refused.at >= 1
    assert rule.ids("failed") == []


def test_a_wait_longer_than_the_caller_has_is_left_to_the_next_run(rule, server):
    server.respond = lambda request: Reply(429, headers={"retry-after": 3600})
    rule.send(change("a", n=1))
    with pytest.raises(Outage, match="429"):
        rule.apply(target(server), patience_s=60)
    assert len(server.requests) == 1


def test_a_crash_loses_no_failure_receipt(rule, server, monkeypatch):
    def crash(*arguments):
        raise DeliveryError

    server.respond = lambda request: Reply(400)
    rule.send(change("a", n=1))
    with monkeypatch.context() as patch, pytest.raises(DeliveryError):
        patch.setattr(Client, "send", crash)
        rule.apply(target(server))
    rule.apply(target(server))
    assert rule.ids("failed") == ["a"]


def test_a_new_log_does_not_reuse_ids(rule, server, tmp_path):
    rule.send(change("a", n=1))
    rule.apply(target(server))
    with embedded_rule(tmp_path / "wiped") as wiped:
        wiped.send(change("a", n=1))
        wiped.apply(target(server))
    assert [request.json["seq"] for request in server.requests] == [1, 1]
    assert len({request.headers["webhook-id"] for request in server.requests}) == 2


def test_a_target_that_retention_overtook_stops_until_that_one_loss_is_accepted(rule, server):
    rule.send(change("a", n=1))
    rule.apply(target(server))
    rule.send({**change("x", n=1), "rule": "neighbour"})
    rule.apply(target(server))
    rule.expire_outcomes()
    assert rule.apply(target(server)).warnings == []

    rule.send(change("lost", n=1))
    rule.expire_outcomes()
    rule.send(change("b", n=1))
    for _ in range(2):
        with pytest.raises(ConnectorError, match=r"retention has removed .* set skip_lost_from = 2 "):
            rule.apply(target(server))
    assert posted(server) == [("created", "a")]
    (warning,) = rule.apply(target(server, skip_lost_from=2)).warnings
    assert ("retention" in warning, posted(server)) == (True, [("created", "a"), ("created", "b")])

    rule.send(change("lost too", n=1))
    rule.expire_outcomes()
    with pytest.raises(ConnectorError, match="set skip_lost_from = 4 "):
        rule.apply(target(server, skip_lost_from=2))


def test_a_dry_run_posts_nothing(rule, server):
    rule.send(change("a", n=1))
    assert rule.apply(target(server), dry_run=True).applied == {"created": 1}
    assert server.requests == []


def test_a_receiver_that_is_behind_hears_of_an_erasure_though_the_id_is_back(rule, server):
    rule.send(change("a", n=1))
    rule.apply(target(server))
    rule.command("withdraw", ids=["a"], erase=True)
    rule.send(change("a", n=2))
    rule.apply(target(server))
    assert [kind for kind, _ in posted(server)] == ["created", "withdrawn", "purged", "created"]
    assert server.requests[2].json["erased"] is True


@pytest.mark.parametrize("expired", [False, True])
def test_what_a_deleted_rule_left_unposted_is_not_posted_for_its_successor(tmp_path, server, expired):
    with running(tmp_path / "undeclared", partitions=1) as runtime:
        rule = Rule(runtime)
        rule.send(change("a"))
        rule.apply(target(server))
        rule.command("withdraw", ids=["a"])
        rule.command("rule.delete")
        if expired:
            rule.expire_outcomes()
        rule.command("rule.put", settings={})
        rule.send(change("b"))
        rule.apply(target(server))
    assert posted(server) == [("created", "a"), ("created", "b")]
