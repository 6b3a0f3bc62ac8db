import pytest

from holdback.schemas.topics import Side, Topic
from holdback.streams.kafka.changelog_store import ChangelogLost
from holdback.streams.kafka.progress import Input, InputLost, Reported, check_positions
from holdback.tables.store import MemoryStore


def settled(store, first=0, end=100, reported=None, topic_id="id-1"):
    """The position that had to be committed, if any."""
    batch = check_positions(store, Side.NOTICES, 0, {Topic.NOTICES: Input(topic_id, first, end, reported)}, "p")
    if batch:
        store.write(batch.writes)
        return batch.positions[Topic.NOTICES]
    return None


@pytest.fixture
def at_ten():
    store = MemoryStore()
    assert settled(store, first=10) == 10
    return store


def test_a_task_that_was_never_read_from_still_knows_what_expired():
    store = MemoryStore()
    assert settled(store) == 0
    with pytest.raises(InputLost, match=r"offsets 0 to 4 of partition 0 of p.notices"):
        settled(store, first=5)


@pytest.mark.parametrize(
    "reported", [None, Reported(4, True), Reported(10, True), Reported(50, False), Reported(0, False)]
)
def test_the_store_decides_where_to_resume_whatever_the_group_says(at_ten, reported):
    assert settled(at_ten, reported=reported) is None


@pytest.mark.parametrize("loss", [{"first": 20}, {"topic_id": "id-2"}])
def test_lost_input_is_skipped_only_when_a_person_says_so(at_ten, loss):
    for reported in (None, Reported(10, True), Reported(500, False)):
        with pytest.raises(InputLost, match=r"--group p.progress --topic p.notices:0 --reset-offsets"):
            settled(at_ten, reported=reported, **loss)
    assert settled(at_ten, reported=Reported(20, False), **loss) == 20
    assert settled(at_ten, **loss) is None


def test_an_input_that_has_shrunk_is_refused(at_ten):
    with pytest.raises(InputLost, match=r"ends at offset 8.*--to-latest"):
        settled(at_ten, end=8)
    assert settled(at_ten, end=8, reported=Reported(8, False)) == 8


def test_state_that_is_behind_what_was_processed_is_refused(at_ten):
    for store in (at_ten, MemoryStore()):
        with pytest.raises(ChangelogLost, match="11 were processed"):
            settled(store, reported=Reported(11, True))
