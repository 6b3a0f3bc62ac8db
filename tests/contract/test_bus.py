"""What every `Bus` promises: the embedded log, Kafka, and HTTP in front of each."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest
from fastapi import FastAPI

from holdback.admin.web.access import Access
from holdback.admin.web.api import events, topics
from holdback.admin.web.api.errors import handle_errors
from holdback.admin.web.queries.rejected import RejectedQueries
from holdback.admin.web.server import HttpServer
from holdback.client.http_bus import HttpBus
from holdback.schemas.jsontext import dumps, loads
from holdback.schemas.topics import Topic
from holdback.streams.bus import PositionLost
from holdback.streams.embedded.bus import EmbeddedBus
from holdback.streams.embedded.log import Log
from tests.support.events import change, key_on
from tests.support.local import eventually

LEFT, RIGHT = key_on(0), key_on(1)


@contextmanager
def behind_http(bus, folder):
    """The routes alone: with no task running, the topics hold only what the test appends."""
    app, stopping = FastAPI(), threading.Event()
    app.state.access = Access.open({}, folder)
    app.state.queries = SimpleNamespace(rejected=RejectedQueries(bus))
    app.include_router(events.routes(bus))
    app.include_router(topics.routes(bus, stopping))
    handle_errors(app)
    with closing(HttpServer("127.0.0.1", 0, loopback_only=True)) as server:
        server.start(app)
        with closing(HttpBus(server.url, token=(folder / "token").read_text())) as http:
            yield http
        stopping.set()
        server.stop()
        server.wait()


@pytest.fixture(
    params=[
        "embedded",
        "http-embedded",
        pytest.param("kafka", marks=pytest.mark.broker),
        pytest.param("http-kafka", marks=pytest.mark.broker),
    ]
)
def bus(request, tmp_path):
    with closing(Log(tmp_path, partitions=2)) as log:
        inner = request.getfixturevalue("kafka_bus") if request.param.endswith("kafka") else EmbeddedBus(log)
        if request.param.startswith("http"):
            with behind_http(inner, tmp_path) as http:
                yield http
        else:
            yield inner


def append(bus, rule, ids, **fields):
    bus.append(Topic.RECORDS, [(rule.encode(), dumps(change(rule, id, **fields))) for id in ids])


def take(reader, count, limit=1000):
    taken = []

    def more():
        taken.extend(polled := reader.poll(0.2, min(limit, count - len(taken))))
        assert len(polled) <= limit
        return len(taken) == count

    eventually(more)
    return taken


def ids(messages):
    return [int(loads(message.value)["id"]) for message in messages]


def test_messages_come_back_in_order_on_their_keys_partition(bus):
    assert (bus.partitions, bus.watermark_offsets(Topic.RECORDS)) == (2, {0: (0, 0), 1: (0, 0)})
    append(bus, LEFT, range(1200))
    append(bus, RIGHT, [7], data={"name": "Zoë \u2028 \U0001f600"})
    append(bus, LEFT, [1200])
    assert bus.watermark_offsets(Topic.RECORDS) == {0: (0, 1201), 1: (0, 1)}
    with closing(bus.read(Topic.RECORDS)) as reader:
        messages = take(reader, 1202, limit=333)
        assert reader.positions() == {0: 1201, 1: 1}
        assert reader.poll(0) == []
    left = [message for message in messages if message.partition == 0]
    assert ids(left) == [message.offset for message in left] == list(range(1201))
    assert [message.time_ms for message in left] == sorted(message.time_ms for message in left)
    assert [(m.topic, m.key, m.value) for m in messages if m.partition == 1] == [
        (Topic.RECORDS, RIGHT.encode(), dumps(change(RIGHT, 7, data={"name": "Zoë \u2028 \U0001f600"})))
    ]


def test_a_reader_begins_at_its_start_else_at_its_groups_position(bus):
    append(bus, LEFT, range(10))
    append(bus, RIGHT, range(100, 103))
    with closing(bus.read(Topic.RECORDS, partitions=[0], group="g")) as reader:
        assert ids(take(reader, 4)) == [0, 1, 2, 3]
        reader.commit()
    with closing(bus.read(Topic.RECORDS, partitions=[0], group="g")) as reader:
        assert reader.positions() == {0: 4}
        assert ids(take(reader, 6)) == [4, 5, 6, 7, 8, 9]
        reader.commit({0: 2})
    for options, first in [({"group": "g"}, 2), ({"group": "g", "start": {0: 8}}, 8), ({"group": "other"}, 0)]:
        with closing(bus.read(Topic.RECORDS, partitions=[0], **options)) as reader:
            assert ids(take(reader, 1)) == [first]
    with closing(bus.read(Topic.RECORDS, partitions=[0])) as reader, pytest.raises(ValueError, match="no group"):
        reader.commit()


def test_a_waiting_poll_returns_with_the_first_append(bus):
    with closing(bus.read(Topic.RECORDS)) as reader, ThreadPoolExecutor(1) as pool:
        assert reader.poll(0.1) == []
        polled = pool.submit(reader.poll, 120)
        append(bus, RIGHT, [5])
        assert ids(polled.result(60)) == [5]


def test_a_position_that_the_log_does_not_hold_is_an_error(bus):
    append(bus, LEFT, range(3))
    with closing(bus.read(Topic.RECORDS, partitions=[0], start={0: 50})) as reader, pytest.raises(PositionLost):
        take(reader, 1)


def test_members_share_the_partitions_and_one_that_is_left_resumes_from_the_commit(bus):
    with closing(bus.join(Topic.RECORDS, "g")) as first:
        with closing(bus.join(Topic.RECORDS, "g")) as second:

            def shared():
                assert first.poll(0.1) + second.poll(0.1) == []
                return sorted([list(first.positions()), list(second.positions())]) == [[0], [1]]

            eventually(shared)
            rule = [LEFT, RIGHT][min(second.positions())]
            append(bus, rule, range(4))
            assert ids(take(second, 2)) == [0, 1]
            second.commit()
            assert ids(take(second, 2)) == [2, 3]
        assert ids(take(first, 2)) == [2, 3]


def test_threads_share_one_bus_and_large_appends_lose_nothing(bus):
    def produce(thread):
        append(bus, LEFT, range(thread * 100, thread * 100 + 25), data={"text": "x" * 200_000})

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(produce, range(3)))
    with closing(bus.read(Topic.RECORDS)) as reader:
        found = ids(take(reader, 75))
    for thread in range(3):
        assert [id % 100 for id in found if id // 100 == thread] == list(range(25))
