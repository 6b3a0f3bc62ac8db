from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from holdback.client.client import Client
from holdback.schemas.commands import Resume, Stop
from holdback.schemas.jsontext import dumps
from holdback.schemas.notice_events import Cancellation, Notification
from holdback.schemas.record_events import Change
from holdback.schemas.record_outcomes import Upserted
from holdback.schemas.rejections import InputError
from holdback.schemas.times import parse_time
from holdback.schemas.topics import Topic
from holdback.streams.embedded.bus import EmbeddedBus
from holdback.streams.embedded.log import Log
from holdback.streams.embedded.runtime import running
from tests.support.events import change, key_on, notification, published


@pytest.fixture
def unattended(tmp_path):
    """A client of topics that no task reads."""
    with closing(Log(tmp_path, partitions=2)) as log:
        yield Client(EmbeddedBus(log))


@pytest.fixture
def client(tmp_path):
    with running(tmp_path, partitions=1) as runtime:
        yield Client(runtime.bus)


def test_models_mappings_and_bytes_each_go_to_their_topic_and_partition(unattended):
    rule, tenant = key_on(1), key_on(0)
    unattended.send(
        Change(rule=rule, id="1", data={"price": Decimal("1.10")}),
        notification(tenant, "a"),
        dumps(change(rule, 2)),
        Stop(rule=rule, actor="test"),
    )
    ends = {topic: [end for _, end in unattended.bus.watermark_offsets(topic).values()] for topic in list(Topic)[:3]}
    assert ends == {Topic.RECORDS: [0, 2], Topic.COMMANDS: [0, 1], Topic.NOTICES: [1, 0]}
    assert b'"data":{"price":1.10}' in next(unattended.values(Topic.RECORDS, follow=False))


@pytest.mark.parametrize(
    ("bad", "message"),
    [({"type": "change", "rule": "r"}, "id: is required"), ({"type": "tick"}, "a tick"), (b"{", "not JSON")],
)
def test_one_bad_event_sends_none(unattended, bad, message):
    with pytest.raises(InputError, match=message):
        unattended.send(change("r", 1), bad)
    assert published(unattended, "records") == []


def test_occurred_at_is_stamped_only_where_it_is_missing(unattended):
    before, stated = datetime.now(UTC), datetime(2020, 1, 1, tzinfo=UTC)
    unattended.send(
        Notification(tenant="t", request_id="a", definition="d", recipients=["r"], title="Hello"),
        {"type": "cancellation", "tenant": "t", "supersede_key": "k"},
        Cancellation(tenant="t", request_id="a", occurred_at=stated),
    )
    first, second, third = (parse_time(event["occurred_at"]) for event in published(unattended, "notices"))
    assert before <= first <= second <= datetime.now(UTC)
    assert third == stated


def test_send_all_takes_any_number_in_order(unattended):
    assert unattended.send_all(change("r", id) for id in range(5001)) == 5001
    assert [int(event["id"]) for event in published(unattended, "records")] == list(range(5001))


def test_a_command_gets_its_own_answer(client):
    assert client.command(Stop(rule="a", actor="test", command_id="once")).repeated is False
    assert client.command(Stop(rule="a", actor="test", command_id="once")).repeated is True
    refused = client.command(Resume(rule="b", actor="test", stop_id=9, command_id="once"))
    assert (refused.type, refused.rule, refused.reason) == ("refused", "b", "stale_stop")


def test_a_command_that_nobody_answers_times_out_and_stays_queued(unattended):
    with pytest.raises(TimeoutError, match="may still take effect"):
        unattended.command(Stop(rule="r", actor="test"), timeout_s=0.05)
    assert [command["type"] for command in published(unattended, "commands")] == ["stop"]


def test_outcomes_are_typed_and_follow_one_key(client):
    outcomes = client.outcomes("record-outcomes", key="mine")
    client.send(change("other", 1), change("mine", 2, data={"n": 10**30}))
    first = next(outcomes)
    assert (type(first), first.id, first.data) == (Upserted, "2", {"n": 10**30})
    client.send(change("mine", 3))
    assert next(outcomes).id == "3"
    outcomes.close()


def test_a_type_from_a_later_release_is_skipped(unattended):
    kept = {"type": "kept", "rule": "r", "id": "1", "seq": 2, "at": "2026-01-01T00:00:00Z", "novel": 1}
    unattended.bus.append(Topic.RECORD_OUTCOMES, [(b"r", b'{"type":"novel"}'), (b"r", dumps(kept))])
    assert [outcome.type for outcome in unattended.outcomes("record-outcomes", follow=False)] == ["kept"]


def test_a_command_may_be_a_mapping_or_bytes_and_an_event_is_refused_unsent(client):
    stop = {"type": "stop", "rule": "shop", "actor": "ann"}
    assert client.command(stop).type == "applied"
    answer = client.command(dumps({**stop, "type": "resume", "stop_id": 9, "command_id": "mine"}))
    assert (answer.type, answer.reason, answer.command_id) == ("refused", "stale_stop", "mine")
    for wrong, message in [
        (Change(rule="shop", id="1"), "change is an event and has no answer"),
        (notification("acme", "a"), "notification is an event"),
        ({"type": "stop", "rule": "shop"}, "actor: is required"),
        ("stop", "must be a JSON object"),
    ]:
        with pytest.raises(InputError, match=message):
            client.command(wrong)
    assert (
        list(client.values("records", key="shop", follow=False)) == list(client.values("notices", follow=False)) == []
    )


def test_a_wrong_kind_of_argument_is_named(client):
    with pytest.raises(TypeError, match=r"Client\.http"):
        Client("http://127.0.0.1:8470")
    with pytest.raises(TypeError, match="key must be the name of a rule or a tenant"):
        next(client.outcomes(Topic.RECORD_OUTCOMES, key=7))
