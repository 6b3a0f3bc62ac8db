"""What `holdback serve` promises, on the embedded log and on Kafka alike."""

import signal
import uuid
from contextlib import ExitStack, closing
from datetime import timedelta
from decimal import Decimal

import pytest

from holdback.client.client import Client
from holdback.schemas.commands import Release, Resume, RulePut, Stop
from holdback.schemas.jsontext import dumps, loads
from holdback.schemas.limits import MAX_DATA_BYTES, MAX_EVENT_BYTES, MAX_PAGE_ENTRIES, MAX_RECIPIENTS
from holdback.schemas.settings import SettingsPatch
from holdback.schemas.times import parse_time
from holdback.schemas.topics import Topic
from holdback.streams.kafka.cluster import Cluster
from tests.support.events import as_lines, awaited, change, deletion, notification, published
from tests.support.local import eventually
from tests.support.workers import holdback, serving

CONFIG = """
[rules.from-file]
min_count = 77
window = "2h"
"""
ON_KAFKA = pytest.param("kafka", marks=pytest.mark.broker)


@pytest.fixture(scope="module", params=["embedded", ON_KAFKA])
def worker(request, tmp_path_factory):
    """One for all the tests, each of which has a rule or tenant of its own."""
    with ExitStack() as stack:
        kafka = {}
        if request.param == "kafka":
            kafka = {"brokers": request.getfixturevalue("brokers"), "prefix": f"test-{uuid.uuid4().hex[:10]}"}
            stack.callback(delete_topics, Cluster(*kafka.values(), {}))
        served = stack.enter_context(serving(tmp_path_factory.mktemp("serve")))(config=CONFIG, **kafka)
        served.kafka = kafka
        yield served


def delete_topics(cluster):
    if topics := list(cluster.contact()[1]):
        for deleted in cluster.admin.delete_topics(topics).values():
            deleted.exception()


@pytest.fixture
def client(worker):
    """The most direct one: on Kafka, it does not go through the worker."""
    with Client.kafka(**worker.kafka) if worker.kafka else worker.client() as client:
        yield client
    print(worker.log[-20_000:])


@pytest.fixture
def name(request):
    return request.node.originalname


def configure(client, rule, **settings):
    assert client.command(RulePut(rule=rule, actor="test", settings=SettingsPatch(**settings))).type == "applied"


def open_hold(client, rule):
    """Twenty records, of which twelve are deleted: seven more than the limit."""
    configure(client, rule, deletion_delay="1s")
    client.send(*(change(rule, id) for id in range(20)))
    client.send(*(deletion(rule, id) for id in range(12)))
    [opened] = awaited(client, "rule-outcomes", rule, "stop.opened")
    assert (opened["kind"], opened["finding"]["waiting"], opened["finding"]["limit"]) == ("breaker", 12, 5)
    return opened


def test_every_way_in_reaches_every_way_out_with_no_number_altered(worker, client, name, tmp_path):
    data = {"big": 123456789012345678901234567890, "exact": Decimal("0.10000000000000000000000001")}
    with worker.client() as http:
        client.send(change(name, "direct", data=data))
        http.send(change(name, "client", data=data))
        assert worker.post("/v1/events", content=dumps(change(name, "post", data=data))).json() == {"accepted": 1}
        assert worker.cli("send", "-", input=as_lines(change(name, "cli", data=data))).stdout == "Sent 1 event.\n"
        outcomes = awaited(client, "record-outcomes", name, count=4)
        assert [(each["seq"], each["type"], each["id"], each["data"]) for each in outcomes] == [
            (seq, "created", id, data) for seq, id in enumerate(["direct", "client", "post", "cli"], 1)
        ]
        assert published(http, "record-outcomes", name) == outcomes
    if worker.kafka:
        tail = holdback("tail", "--key", name, "--brokers", worker.kafka["brokers"], "--prefix", worker.kafka["prefix"])
    else:
        tail = worker.cli("tail", "--key", name)
    assert [loads(line) for line in tail.stdout.splitlines()] == outcomes


def test_a_hold_withdraws_nothing_until_it_is_released(worker, client, name):
    stop_id = open_hold(client, name)["stop_id"]
    client.send(change(name, 19, data={"still": "flowing"}))
    awaited(client, "record-outcomes", name, "updated")
    assert published(client, "record-outcomes", name, "withdrawn") == []
    eventually(lambda: f'holdback_open_stops{{kind="breaker",rule="{name}"}} 1.0' in worker.get("/metrics").text)

    with worker.client() as http:
        refused = http.command(Release(rule=name, actor="forged", stop_id=stop_id, count=11))
        applied = http.command(Release(rule=name, actor="forged", stop_id=stop_id, count=12))
    assert (refused.type, refused.reason) == ("refused", "count_mismatch")
    assert (applied.type, applied.actor) == ("applied", "local")
    withdrawn = awaited(client, "record-outcomes", name, "withdrawn", count=12)
    assert sorted((int(each["id"]), each["stop_id"]) for each in withdrawn) == [(id, stop_id) for id in range(12)]
    eventually(lambda: f'holdback_withdrawn_total{{rule="{name}"}} 12.0' in worker.get("/metrics").text)


def test_a_timer_fires_on_an_idle_partition_whatever_the_producers_clock_says(client, name):
    configure(client, name, deletion_delay="1s")
    client.send(change(name, 1), change(name, 2))
    client.send(deletion(name, 1, at="2999-01-01T00:00:00Z"))
    [withdrawn] = awaited(client, "record-outcomes", name, "withdrawn")
    with closing(client.bus.read(Topic.RECORDS)) as reader:
        [appended] = eventually(lambda: [m for m in reader.poll(1) if m.key == name.encode() and b"2999" in m.value])
    assert round(parse_time(withdrawn["at"]).timestamp() * 1000) == appended.time_ms + 1000


def test_a_release_cannot_overtake_a_records_return(client, name):
    stop_id = open_hold(client, name)["stop_id"]
    client.send(*(change(name, f"backlog-{id}") for id in range(5000)), change(name, 3))
    assert client.command(Release(rule=name, actor="test", stop_id=stop_id, count=12)).type == "applied"
    withdrawn = awaited(client, "record-outcomes", name, "withdrawn", count=11)
    assert sorted(int(each["id"]) for each in withdrawn) == [0, 1, 2, *range(4, 12)]


def test_a_stop_puts_off_what_follows_its_answer_and_rule_states_say_so(client, name):
    assert client.command(Stop(rule=name, actor="test")).type == "applied"
    client.send(change(name, 1))

    def state():
        return awaited(client, "rule-states", name)[-1]

    eventually(lambda: state()["counts"]["deferred"] == 1)
    assert (state()["state"], published(client, "record-outcomes", name)) == ("stopped", [])
    assert client.command(Resume(rule=name, actor="test", stop_id=state()["stops"][0]["stop_id"])).type == "applied"
    awaited(client, "record-outcomes", name, "created")
    eventually(lambda: (state()["state"], state()["stops"]) == ("active", []))


def test_settings_come_from_the_file(client):
    settings = awaited(client, "rule-states", "from-file")[-1]["settings"]
    assert (settings["min_count"], settings["window"], settings["max_count"]) == (77, 7200, 1000)


def test_unusable_input_is_reported_and_blocks_nothing(worker, client, name):
    late = dumps({"type": "listing.start", "rule": name, "listing": "a"})
    if worker.kafka:
        client.bus.append(Topic.RECORDS, [(name.encode(), late)])
        client.bus.append(Topic.RECORDS, [(name.encode(), dumps({"type": "stop", "rule": name, "actor": "x"}))])
    answer = worker.post("/v1/events", content=as_lines(change(name, "unsent")) + late)
    assert (answer.status_code, answer.json()["message"]) == (400, "line 2: watermark: is required")
    client.send(change(name, "after"))
    assert [each["id"] for each in awaited(client, "record-outcomes", name)] == ["after"]
    rejected = [(each["reason"], each["message"][:9]) for each in published(client, "rejected", name)]
    assert rejected == ([("invalid", "watermark"), ("forbidden", "type: sto")] if worker.kafka else [])


def test_a_cancellation_withdraws_what_was_shown_and_stops_what_was_not(client, name):
    client.send(notification(name, "shown"), notification(name, "delayed", delay="1h"))
    awaited(client, "notice-outcomes", name, "notice.shown")
    client.send(*({"type": "cancellation", "tenant": name, "request_id": id} for id in ("shown", "delayed")))
    cancelled = awaited(client, "notice-outcomes", name, "cancelled", count=2)
    assert [(each["request_id"], each["told"]) for each in cancelled] == [("shown", 1), ("delayed", 0)]
    notices = published(client, "notice-outcomes", name, "notice.shown", "notice.withdrawn")
    assert [(each["type"], each["notice_id"], each["unread"]) for each in notices] == [
        ("notice.shown", "shown/reader", 1),
        ("notice.withdrawn", "shown/reader", 0),
    ]


def test_the_largest_events_go_through(worker, client, name):
    largest = change(name, "x" * 512, data={"text": "d" * (MAX_DATA_BYTES - len('{"text":""}'))}, payload="")
    largest["payload"] = "p" * (MAX_EVENT_BYTES - len(dumps(largest)))
    listing = {"rule": name, "listing": "full"}
    assert (
        worker.post(
            "/v1/events", content=dumps(largest | {"id": "x" * 511, "payload": largest["payload"] + "pp"})
        ).status_code
        == 413
    )
    assert worker.post("/v1/events", content=dumps(largest)).status_code == 200
    client.send(
        {"type": "listing.start", "watermark": "1", **listing},
        {"type": "listing.page", "records": [{"id": id} for id in range(MAX_PAGE_ENTRIES)], **listing},
        {"type": "listing.end", "count": MAX_PAGE_ENTRIES, "complete": True, **listing},
        notification(name, "everyone", recipients=list(range(MAX_RECIPIENTS))),
    )
    assert awaited(client, "rule-outcomes", name, "listing.accepted")[0]["count"] == MAX_PAGE_ENTRIES
    first, *rest = published(client, "record-outcomes", name, "created")
    assert (first["data"], first["payload"], len(rest)) == (largest["data"], largest["payload"], MAX_PAGE_ENTRIES)
    shown = awaited(client, "notice-outcomes", name, "notice.shown", count=MAX_RECIPIENTS)
    assert len({each["recipient"] for each in shown}) == len(shown) == MAX_RECIPIENTS


@pytest.mark.parametrize(("how", "exit_code"), [(signal.SIGTERM, 0), (signal.SIGKILL, -signal.SIGKILL)])
def test_a_restart_keeps_the_hold_the_timers_and_the_numbering(worker, client, name, how, exit_code):
    rule = f"{name}-{how.name}"
    stop_id = open_hold(client, rule)["stop_id"]
    client.send(notification(rule, "later", delay="3s"))
    assert worker.stop(how) == exit_code
    worker.start()
    eventually(lambda: f'holdback_open_stops{{kind="breaker",rule="{rule}"}} 1.0' in worker.get("/metrics").text)
    assert client.command(Release(rule=rule, actor="test", stop_id=stop_id, count=12)).type == "applied"
    awaited(client, "record-outcomes", rule, "withdrawn", count=12)
    outcomes = published(client, "record-outcomes", rule)
    assert [each["type"] for each in outcomes] == ["created"] * 20 + ["held"] * 12 + ["withdrawn"] * 12
    assert [each["seq"] for each in outcomes] == list(range(1, 45))
    accepted, shown = awaited(client, "notice-outcomes", rule, "accepted", "notice.shown", count=2)
    assert parse_time(shown["at"]) - parse_time(accepted["at"]) == timedelta(seconds=3)
    assert len(published(client, "rule-outcomes", "from-file", "applied")) == 1
    assert "Traceback" not in worker.log
