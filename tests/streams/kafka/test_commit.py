import contextlib
import threading

import pytest

from holdback.schemas.topics import Side, Topic
from holdback.streams.kafka.changelog_store import ChangelogStore
from holdback.streams.kafka.commit import CommitFailed, Committer
from holdback.streams.kafka.topics import ensure_topics
from holdback.streams.messages import Batch
from tests.support.ledger_load import NOTHING_AMISS, Load
from tests.support.local import eventually

STEPS = ["begin", "send_outputs", "send_rows", "end", "store"]
BATCH = Batch([(Topic.RECORD_OUTCOMES, b"k", b"outcome")], [], [(b"row", b"1"), (b"#", b'{"format":1}')], {})


class Crash(Exception):
    pass


@contextlib.contextmanager
def crashing_after(step):
    """The next commit ends there, with what it had sent so far on the broker."""
    original, crashed = getattr(Committer, step), threading.Event()

    def wrapped(committer, *arguments):
        original(committer, *arguments)
        if not crashed.is_set():
            crashed.set()
            committer._producer.flush(30)
            raise Crash(step)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Committer, step, wrapped)
        yield crashed


@pytest.fixture
def state(kafka_bus, tmp_path):
    with contextlib.closing(
        ChangelogStore(tmp_path / "store", ensure_topics(kafka_bus.cluster).changelogs[Side.RECORDS])
    ) as it:
        yield it


@pytest.fixture
def take_over(kafka_bus, state):
    def take_over():
        committer = Committer(kafka_bus.cluster, Side.RECORDS, 0, state, threading.Event())
        committer.fence()
        return committer

    return take_over


@pytest.mark.parametrize(("step", "published", "stored"), [*zip(STEPS, [0, 0, 0, 1, 1], [0, 0, 0, 0, 1], strict=True)])
def test_what_a_crash_after_each_step_leaves(take_over, state, client, step, published, stored):
    with crashing_after(step), pytest.raises(Crash):
        take_over().commit(BATCH)
    take_over()
    assert list(client.values(Topic.RECORD_OUTCOMES, follow=False)) == [b"outcome"] * published
    assert (state.store.get(b"row"), state.next_offset) == ((b"1", 2) if stored else (None, 0))


def test_a_fenced_owner_neither_publishes_nor_stores(take_over, state, client):
    zombie = take_over()
    take_over()
    with pytest.raises(CommitFailed, match=r"(?i)fenced|epoch"):
        zombie.commit(BATCH)
    assert list(client.values(Topic.RECORD_OUTCOMES, follow=False)) == []
    assert state.store.get(b"row") is None


def test_a_changelog_that_has_gone_backwards_fails_the_commit(take_over, state):
    state.write([], 1000)
    with pytest.raises(CommitFailed, match="behind the last one"):
        take_over().commit(BATCH)


def test_a_worker_recovers_by_itself_from_a_failure_after_each_step(start, client, monkeypatch):
    monkeypatch.setattr("holdback.streams.failures._LONGEST_PAUSE_S", 0.1)
    worker = start()
    load = Load(client)
    for step in STEPS:
        with crashing_after(step) as crashed:
            load.send(200)
            eventually(crashed.is_set)
        assert load.faults() == NOTHING_AMISS, step
    assert worker.error is None
