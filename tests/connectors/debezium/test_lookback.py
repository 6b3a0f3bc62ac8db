import contextlib
import json

import pytest

from holdback.connectors.debezium import lookback
from holdback.connectors.debezium.config import Format
from holdback.connectors.debezium.lookback import Fingerprint, look_back
from holdback.connectors.debezium.meaning import Interpreter
from holdback.connectors.debezium.placeholders import Placeholders
from holdback.connectors.debezium.reader import RawReader
from holdback.streams.kafka.cluster import Cluster
from tests.support.debezium import UNAVAILABLE, change, create_topic, delete, envelope, record, write


@pytest.fixture
def found(brokers, prefix):
    """Writes records a millisecond apart, and gives what column `a` held before each of the wanted ones."""
    cluster, topic = Cluster(brokers, prefix, {}), f"{prefix}.raw"
    create_topic(cluster, topic, 1)

    def run(written, wanted):
        for time_ms, one in enumerate(written, start=1):
            one.time_ms = time_ms
        write(cluster, topic, written)
        placeholders = Placeholders(Interpreter(Format()), UNAVAILABLE.encode())
        with contextlib.closing(RawReader(cluster, topic)) as reader:
            pasts = look_back(reader, placeholders, map(Fingerprint.of, wanted))
        return {
            json.loads(one.key)["id"]: json.loads(bytes(past.columns.get("a", b"null"))) for one, past in pasts.items()
        }

    return run


def whole(number, value="x"):
    return change(number, "u", columns={"a": value})


def partial(number):
    return whole(number, UNAVAILABLE)


def test_a_value_counts_only_if_nothing_since_can_have_changed_it(found):
    between = [
        *delete(2),
        record({"id": 3}, b'{"op":"u","after":{"id":3,"a":"y'),
        record({"id": 4}, envelope("u", after={"id": 4, "a": "y"}, table="other")),
        partial(4),
        change(5, "u"),
    ]
    last, never_written = [partial(n) for n in range(1, 6)], partial(6)
    written = [*map(whole, range(1, 7)), *between, *last, whole(1, "later")]
    assert found(written, [*last, never_written]) == {1: "x", 2: None, 3: None, 4: None, 5: None, 6: None}


def test_the_search_goes_back_only_so_far(found, monkeypatch):
    monkeypatch.setattr(lookback, "_REACH_RECORDS", 1)
    last = [partial(1), partial(2)]
    assert found([whole(1), whole(2), *last], last) == {1: None, 2: "x"}


def test_values_that_do_not_fit_in_memory_are_left_for_another_search(found, monkeypatch):
    monkeypatch.setattr(lookback, "_HELD_BYTES", 2500)
    last = [partial(n) for n in (3, 2, 1, 0)]
    assert found([*(whole(n, str(n) * 1000) for n in range(4)), *last], last) == {3: "3" * 1000, 2: "2" * 1000}
