"""What `private.py` takes on trust from the pinned Faust and aiokafka. Run these first after changing either pin."""

import ast
from pathlib import Path

import pytest

from holdback.schemas.topics import Side
from holdback.streams.kafka import private
from holdback.streams.kafka.changelog_store import ChangelogStore
from tests.support.local import eventually


def private_names(path):
    """Those reached through anything but `self`."""
    attributes = (node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Attribute))
    return {
        node.attr
        for node in attributes
        if node.attr[0] == "_"
        and not node.attr.endswith("__")
        and ast.unparse(node.value) not in ("self", "KafkaError")
    } - {"_replace"}


def test_no_other_file_reaches_for_a_private_name():
    files = Path(private.__file__).parent.glob("*.py")
    assert [file.name for file in files if private_names(file)] == ["private.py"]


@pytest.mark.parametrize(
    ("ours", "name"),
    [
        (private.ChangelogThread, "_create_worker_consumer"),
        (private.ChangelogThread, "_fetch_records"),
        (private.ChangelogThread, "Worker"),
        (private.ChangelogConsumer, "_new_consumer_thread"),
        (private.ChangelogConsumer, "_wait_next_records"),
        (private.ChangelogConsumer, "_to_message"),
    ],
)
def test_each_override_replaces_something(ours, name):
    assert name in vars(ours)
    assert hasattr(ours.__base__, name)


def test_the_consumer_is_set_up_as_asked_and_its_thread_ends(start):
    worker = start(partitions=1)
    thread = worker.runtime._membership.app.changelogs._thread
    fetcher = thread._consumer._fetcher
    assert (fetcher._isolation_level, fetcher._fetch_max_wait_ms, fetcher._fetch_min_bytes) == (1, 200, 256 * 1024)
    assert thread._thread.daemon
    worker.stop()
    assert not thread._thread.is_alive()


def test_fetches_join_up_across_markers_and_aborted_batches(start, client, prefix, monkeypatch):
    fetches, restore = [], ChangelogStore.restore

    def noting(state, fetched, until=None):
        if state.folder.name == "notices-0" and until is None:
            fetches.append(fetched)
        restore(state, fetched, until)

    def standby():
        return next((worker for worker in workers if worker.phases("notices").get(0) == "standby"), None)

    monkeypatch.setattr(ChangelogStore, "restore", noting)
    workers = start("a"), start("b")
    eventually(lambda: standby() and all(worker.runtime.ready for worker in workers))
    changelog, cluster = f"{prefix}.notices-changelog", client.bus.cluster
    producer = cluster.producer({"transactional.id": f"{prefix}-stranger"})
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce(changelog, b"aborted", b"row", 0)
    producer.flush(30)
    producer.abort_transaction(30)

    def at_the_end():
        end = cluster.watermark_offsets(changelog, [0], committed=False)[0][1]
        return fetches and fetches[-1].end == end == cluster.watermark_offsets(changelog, [0])[0][1]

    eventually(at_the_end)
    assert b"aborted" not in [record.value for fetched in fetches for record in fetched.records]
    assert standby().runtime._membership.manager.assigned[Side.NOTICES, 0].state.store.get(b"row") is None


def test_an_error_of_the_group_is_not_left_unread(start, caplog):
    worker = start(partitions=1, options={"session.timeout.ms": 1000}, wait=False)
    eventually(lambda: "InvalidSessionTimeout" in caplog.text)
    assert not worker.runtime.ready
