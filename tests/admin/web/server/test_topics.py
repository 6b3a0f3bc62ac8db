import pytest

from holdback.client.client import Client
from holdback.schemas.topics import Topic
from tests.support.events import awaited, notification, published


@pytest.mark.parametrize("topic", list(Topic))
def test_findings_and_data_are_for_support_alone(call, topic):
    statuses = [
        call(f"/v1/topics/{topic}/read", json={}, role=role).status_code
        for role in (None, "wrong", "viewer", "producer", "support")
    ]
    assert statuses == [401, 401, 403, 200 if topic is Topic.NOTICE_OUTCOMES else 403, 200]


def test_groups_are_for_support_alone(call):
    for action in ("read", "commit", "leave"):
        path = f"/v1/topics/notice-outcomes/{action}"
        assert [call(path, json={"group": "g"}, role=role).status_code for role in (None, "viewer", "producer")] == [
            401,
            403,
            403,
        ]
    assert call("/v1/topics/records", role=None).status_code == 401


def test_a_producer_is_given_only_its_own_tenants_outcomes(worker):
    tenants = ["own", *(f"other-{n}" for n in range(5))]
    worker.client.send(*(notification(tenant, "a") for tenant in tenants))
    for tenant in tenants:
        awaited(worker.client, "notice-outcomes", tenant, "notice.shown")
    with Client.http(worker.url, token="producer-0123456789") as producer:
        assert published(producer, "notice-outcomes") == published(worker.client, "notice-outcomes", "own")


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        ("records/read", {"partitions": [2]}, "there is no partition 2"),
        ("records/read", {"start": {"-1": 0}}, "there is no partition -1"),
        ("records/read", {"start": {"0": -1}}, "start.0: must be greater"),
        ("records/read", {"wait": 31}, "wait: must be less"),
        ("records/read", {"member": "m"}, "member: needs group"),
        ("records/read", {"form": 0}, "form: is not a known field"),
        ("records/commit", {"group": "g", "positions": {"9": 0}}, "there is no partition 9"),
        ("recods/read", {}, "topic: must be"),
    ],
)
def test_a_malformed_request_is_explained(call, path, body, message):
    answer = call(f"/v1/topics/{path}", json=body)
    assert (answer.status_code, answer.json()["message"][: len(message)]) == (400, message)


def test_a_group_read_starts_at_the_commit_whichever_readers_are_cached(worker, call):
    worker.runtime.bus.append(Topic.REJECTED, [(b"%d" % n, b"{}") for n in range(20)])
    first = call("/v1/topics/rejected/read", json={"group": "g", "limit": 5}).json()
    assert call("/v1/topics/rejected/read", json={"group": "g", "limit": 5}).json() == first
    assert call("/v1/topics/rejected/commit", json={"group": "g", "positions": first["positions"]}).status_code == 204
    rest = call("/v1/topics/rejected/read", json={"group": "g"}).json()
    assert sorted(int(message["key"]) for message in first["messages"] + rest["messages"]) == list(range(20))
