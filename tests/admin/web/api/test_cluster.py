"""Two real workers on Kafka, with no tokens configured."""

from holdback.admin.web.paths import path
from holdback.schemas.topics import partition_for
from tests.support.api import ODD_NAMES, hold_events, notification
from tests.support.local import eventually

NAMES = ODD_NAMES[:6]


def running(worker):
    return worker.get("/metrics").text.count("\nholdback_lag{")


def answers(worker):
    """For every rule and tenant."""
    return [
        worker.get(path("v1", *parts))
        for name in NAMES
        for parts in (("rules", name, "records", name), ("tenants", name, "inboxes", name))
    ]


def all_answered(worker):
    found = answers(worker)
    return all(each.status_code == 200 and each.json().get("unread", 1) for each in found) and [e.json() for e in found]


def test_each_worker_answers_for_every_rule_and_tenant_and_says_when_one_is_moving(serve_kafka):
    assert {partition_for(name, 2) for name in NAMES} == {0, 1}
    first, second = workers = serve_kafka(wait=False), serve_kafka(wait=False)
    for worker in workers:
        worker.wait_ready()
    eventually(lambda: running(first) == running(second) == 2, 120)

    events = [{"type": "change", "rule": name, "id": name} for name in NAMES]
    events += [notification(name, "n", [name]) for name in NAMES]
    first.post("/v1/events", json=events + hold_events("held")).raise_for_status()
    assert eventually(lambda: all_answered(first)) == eventually(lambda: all_answered(second))

    second.post("/v1/rules/held/commands/rule.put", json={"settings": {"deletion_delay": 0}}).raise_for_status()
    for worker in workers:
        (stop,) = eventually(lambda worker=worker: worker.get("/v1/stops").json()["stops"])
        assert stop["finding"]["waiting"] == 12
        assert len(worker.get("/v1/rules/held/stops/1/records.csv").text.splitlines()) == 13
        assert worker.get("/v1/rules/held/stops/1").json()["hold"]["explanation"]["held_examined"] == 12
        assert worker.post("/v1/rules/held/previews/keep", json={"stop_id": 1}).json()["effect"]["kept"] == 12
        assert worker.post("/v1/rules/held/previews/keep", json={"stop_id": 9}).json()["reason"] == "stale_stop"
        eventually(lambda worker=worker: worker.get("/v1/rules").json()["total"] == len(NAMES) + 1)
    assert first.post("/v1/rules/held/commands/release", json={"stop_id": 1, "count": 11}).status_code == 409
    assert second.post("/v1/rules/held/commands/release", json={"stop_id": 1, "count": 12}).status_code == 200
    for worker in workers:
        assert [entry["type"] for entry in worker.get("/v1/audit").json()["entries"]] == [
            "applied",
            "refused",
            "applied",
        ]
        assert worker.get("/v1/rules/held/stops/1").json()["ended"]["reason"] == "released"
    ids = list(map(str, range(30)))
    for worker in workers:
        sent = worker.post("/v1/rules/held/commands/keep", json={"ids": ids}).json()
        result = eventually(
            lambda w=worker, s=sent: w.get(f"/v1/rules/held/results/{s['command_id']}").json()["result"]
        )
        (entry,) = worker.get(f"/v1/audit?command_id={sent['command_id']}&until=8000-01-01").json()["entries"]
        assert result == entry["result"] and result["effect"]["already_withdrawn"] == 12
        assert worker.get(f"/v1/audit/{entry['ref']}").json()["entry"]["details"]["ids"] == ids

    before = all_answered(first)
    second.kill()
    moving = [answer for answer in answers(first) if answer.status_code != 200]
    assert moving
    for answer in moving:
        assert (answer.status_code, answer.headers["Retry-After"]) == (503, "2")
        assert "is moving" in answer.json()["message"]
    assert eventually(lambda: all_answered(first), 120) == before
