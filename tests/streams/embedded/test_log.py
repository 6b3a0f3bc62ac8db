import random
import time
from contextlib import closing

import pytest

from holdback.schemas.topics import Side, Topic
from holdback.streams.bus import DeliveryError, PositionLost
from holdback.streams.clock import wall_ms
from holdback.streams.embedded import layout
from holdback.streams.embedded import log as log_module
from holdback.streams.embedded.bus import EmbeddedBus
from holdback.streams.embedded.log import Log
from holdback.tables.errors import CorruptState, DiskFull, FolderInUse, NewerFormat, StateError

PLACE = Topic.RECORDS, 0
STATES = Topic.RULE_STATES, 0


@pytest.fixture
def log(tmp_path):
    with closing(Log(tmp_path, partitions=2)) as log:
        yield log


def everything(log, place):
    return log.read(place, log.spans[place].first, 10**6, 10**9)


def test_any_read_matches_what_was_appended(log):
    chance, appended = random.Random(1), []
    for _ in range(30):
        size = chance.choice([1, 2, 499, 500, 501, 1300])
        messages = [(chance.choice([None, b"k"]), chance.randbytes(chance.choice([0, 9, 2000]))) for _ in range(size)]
        log.commit({PLACE: messages, (Topic.RECORDS, 1): [(b"other", b"partition")]})
        appended += messages
    for _ in range(200):
        offset, limit = chance.randint(0, len(appended)), chance.choice([1, 7, 500, 3000])
        found = log.read(PLACE, offset, limit, 10**9)
        assert [(m.offset, (m.key, m.value)) for m in found] == list(enumerate(appended[offset:][:limit], offset))


def test_a_read_is_bounded_in_bytes_but_always_moves_on(log):
    log.commit({PLACE: [(None, b"x" * 300_000)] * 10})
    assert [len(log.read(PLACE, 0, 1000, max_bytes)) for max_bytes in (1, 1_000_000)] == [1, 4]


def test_time_never_runs_backwards_across_topics_or_restarts(tmp_path, monkeypatch):
    walls = iter([5000, 4000, 1000, 6000])
    monkeypatch.setattr(log_module, "wall_ms", lambda: next(walls))
    with closing(Log(tmp_path)) as log:
        log.commit({(Topic.COMMANDS, 3): [(None, b"")]})
        log.commit({PLACE: [(None, b"")]})
    with closing(Log(tmp_path)) as log:
        log.commit({PLACE: [(None, b"")]})
        log.commit({PLACE: [(None, b"")]})
        assert [message.time_ms for message in everything(log, PLACE)] == [5000, 5000, 6000]


def test_rule_states_keep_only_each_keys_last_message(log):
    log.commit({STATES: [(b"a", b"1"), (b"b", b"2"), (b"a", b"3")]})
    log.commit({STATES: [(b"c", b"4")]})
    log.commit({STATES: [(b"b", b"5")]})
    assert [(message.offset, message.value) for message in everything(log, STATES)] == [(2, b"3"), (3, b"4"), (4, b"5")]
    reader = EmbeddedBus(log).read(Topic.RULE_STATES, partitions=[0])
    assert [reader.poll(0, 1)[0].value for _ in range(3)] == [b"3", b"4", b"5"]
    assert reader.positions() == {0: 5}


def test_a_reader_that_retention_has_passed_is_told(log):
    for value in (b"old", b"new"):
        log.commit({PLACE: [(None, value)] * 2})
    bus = EmbeddedBus(log)
    behind = bus.read(Topic.RECORDS)
    assert not log.expire(PLACE, before_ms=0, before_offset=4)
    assert log.expire(PLACE, before_ms=2**60, before_offset=3)
    assert bus.watermark_offsets(Topic.RECORDS)[0] == (2, 4)
    assert [message.value for message in bus.read(Topic.RECORDS).poll(0)] == [b"new", b"new"]
    with pytest.raises(PositionLost, match="holds offsets 2 to 4, and a reader asked for 0"):
        behind.poll(0)


def test_what_a_wrong_clock_dated_does_not_hold_back_time_or_retention(log, monkeypatch):
    now_ms = wall_ms()
    for offset_ms in [10**10] * 40 + [1000, 0, 5000]:
        monkeypatch.setattr(time, "time_ns", lambda at_ms=now_ms + offset_ms: at_ms * 10**6)
        log.commit({PLACE: [(None, b"")]})
    assert [message.time_ms - now_ms for message in log.read(PLACE, 40, 9, 999)] == [1000, 1000, 5000]
    assert not log.expire(PLACE, before_ms=now_ms + 1000, before_offset=99)
    while log.expire(PLACE, before_ms=now_ms + 1001, before_offset=99):
        pass
    assert log.spans[PLACE].first == 42


def test_a_busy_partition_starves_no_other(log):
    log.commit({PLACE: [(None, b"busy")] * 100, (Topic.RECORDS, 1): [(None, b"quiet")]})
    reader = EmbeddedBus(log).read(Topic.RECORDS)
    assert b"quiet" in [message.value for _ in range(2) for message in reader.poll(0, 10)]


def test_tasks_do_not_see_each_others_rows(log):
    stores = [layout.TaskStore(log.store, side, partition) for side in Side for partition in range(2)]
    for number, store in enumerate(stores):
        store.write([(b"a", b"%d" % number), (b"\xff\xff", b"last")])
    for number, store in enumerate(stores):
        assert store.scan(b"", b"\xff\xff\xff", 10) == [(b"a", b"%d" % number), (b"\xff\xff", b"last")]
        assert store.get_many([b"a", b"b"]) == [b"%d" % number, None]


def test_after_a_failed_write_nothing_is_visible_and_nothing_more_is_written(log, monkeypatch):
    def full(_):
        raise DiskFull("the disk is full")

    bus = EmbeddedBus(log)
    with monkeypatch.context() as patch, pytest.raises(DeliveryError, match="disk is full"):
        patch.setattr(log.store, "write", full)
        bus.append(Topic.RECORDS, [(b"k", b"v")])
    with pytest.raises(DeliveryError, match="disk is full"):
        bus.append(Topic.RECORDS, [(b"k", b"v")])
    assert bus.watermark_offsets(Topic.RECORDS) == {0: (0, 0), 1: (0, 0)}


def test_a_closed_log_says_so(log):
    bus = EmbeddedBus(log)
    reader = bus.read(Topic.RECORDS)
    log.close()
    for use in (lambda: bus.append(Topic.RECORDS, [(b"k", b"v")]), lambda: reader.poll(60)):
        with pytest.raises(DeliveryError, match="closed"):
            use()


def test_the_folder_has_one_owner_and_one_partition_count(log, tmp_path):
    with pytest.raises(FolderInUse):
        Log(tmp_path)
    log.close()
    with pytest.raises(StateError, match="created with 2 partitions, not 3"):
        Log(tmp_path, partitions=3)
    Log(tmp_path, retention_ms=1234).close()
    with closing(Log(tmp_path)) as reopened:
        assert (reopened.partitions, reopened.retention_ms) == (2, 1234)


@pytest.mark.parametrize(
    ("meta", "error"), [(b'{"format":2,"partitions":{"reshaped":true}}', NewerFormat), (b"\x00", CorruptState)]
)
def test_a_format_that_cannot_be_read_is_refused(log, tmp_path, meta, error):
    log.store.write([(layout.META_KEY, meta)])
    log.close()
    with pytest.raises(error):
        Log(tmp_path)


def test_the_stored_format_is_unchanged(tmp_path, monkeypatch):
    """Folders written by this version must open in every later one."""
    monkeypatch.setattr(log_module, "wall_ms", lambda: 9)
    with closing(Log(tmp_path, partitions=1)) as log:
        log.commit({STATES: [(b"k", b"v")]}, layout.TaskStore(log.store, Side.NOTICES, 0).prefixed([(b"row", b"r")]))
        EmbeddedBus(log).read(Topic.RULE_STATES, group="g").commit({0: 1})
        assert dict(log.store.scan(b"", b"\xff", 100)) == {
            b"#": b'{"format":1,"partitions":1,"retention_ms":604800000}',
            b"Grule-states/\0\0g": bytes(7) + b"\x01",
            b"Krule-states/\0\0k": b"Lrule-states/" + bytes(10),
            b"Lrule-states/" + bytes(10): b"\x93\x00\x09\x91\x92\xc4\x01k\xc4\x01v",
            b"Srule-states/\0\0": b"\x93\x00\x01\x09",
            b"Tnotices/\0\0row": b"r",
        }
