import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from holdback.streams.kafka.changelog_store import (
    OWNER_KEY,
    ChangelogFetch,
    ChangelogGap,
    ChangelogLost,
    ChangelogStore,
)
from holdback.streams.kafka.topics import Changelog, _delete_retention_ms
from holdback.tables.errors import NewerFormat

DAY_MS = 86_400_000
CHANGELOG = Changelog("p.records-changelog", "id-1", DAY_MS)


def fetched(begin, end, *rows, at_ms=0):
    records = [SimpleNamespace(offset=offset, timestamp=at_ms, key=key, value=value) for offset, key, value in rows]
    return ChangelogFetch(begin, end, records, end)


def rows(state):
    return dict(state.store.scan(b"\x01", b"\xff", 100))


@pytest.fixture
def state(tmp_path):
    with closing(ChangelogStore(tmp_path / "store", CHANGELOG)) as state:
        yield state


def test_gaps_inside_a_fetch_are_passed_and_the_offset_outlasts_a_restart(state):
    state.restore(fetched(0, 10, (3, b"a", b"1"), (4, b"b", b"1"), (7, b"a", None), (8, OWNER_KEY, b"{}")))
    state.restore(fetched(10, 12))
    state.close()
    with closing(ChangelogStore(state.folder, CHANGELOG)) as reopened:
        assert (rows(reopened), reopened.next_offset, reopened.store.get(OWNER_KEY)) == ({b"b": b"1"}, 12, None)


def test_a_gap_between_fetches_is_refused(state):
    with pytest.raises(ChangelogGap):
        state.restore(fetched(1, 2, (1, b"a", b"1")))
    assert rows(state) == {}


def test_old_rows_never_go_over_new_ones(state):
    state.write([(b"a", b"new")], 5)
    state.restore(fetched(0, 3, (2, b"a", b"old")))
    state.restore(fetched(3, 7, (4, b"a", b"old"), (5, b"b", b"1")))
    assert (rows(state), state.next_offset) == ({b"a": b"new", b"b": b"1"}, 7)


def test_a_restore_stops_at_the_owner_record(state):
    state.restore(fetched(0, 4, (0, b"a", b"1"), (1, OWNER_KEY, b"{}"), (2, b"a", b"2")), until=2)
    assert (rows(state), state.next_offset) == ({b"a": b"1"}, 2)


@pytest.mark.parametrize(("age_ms", "end", "kept"), [(DAY_MS, 8, False), (DAY_MS, 7, True), (DAY_MS // 4, 900, True)])
def test_a_copy_that_may_have_missed_a_deletion_is_emptied(state, age_ms, end, kept):
    state.write([(b"a", b"1")], 5, int(time.time() * 1000) - age_ms)
    state.reconcile(CHANGELOG, 0, end, "p")
    assert (rows(state), state.next_offset) == (({b"a": b"1"}, 5) if kept else ({}, 0))


def test_restoring_old_rows_from_nothing_does_not_make_a_copy_old(state):
    state.restore(fetched(0, 1, (0, b"a", b"1"), at_ms=1))
    state.reconcile(CHANGELOG, 0, 900, "p")
    assert state.next_offset == 1


@pytest.mark.parametrize(
    ("topic_id", "first", "end", "says"),
    [("id-2", 0, 9, "created again"), ("id-1", 0, 4, "had read further"), ("id-1", 6, 9, "retention has removed")],
)
def test_a_changelog_that_lost_commits_is_refused_and_the_copy_is_kept(state, topic_id, first, end, says):
    state.write([(b"a", b"1")], 5)
    with pytest.raises(ChangelogLost, match=says):
        state.reconcile(Changelog(CHANGELOG.name, topic_id, DAY_MS), first, end, "p")
    assert rows(state) == {b"a": b"1"}


@pytest.mark.parametrize("pattern", ["CURRENT", "MANIFEST-*", "*.sst", "*"])
@pytest.mark.parametrize("harm", ["garbled", "deleted"])
def test_a_damaged_copy_opens_empty(state, pattern, harm):
    state.write([(b"a", b"1")], 5)
    state.close()
    files = list(state.folder.glob(pattern))
    assert files
    for file in files:
        file.write_bytes(b"\xfe" * file.stat().st_size) if harm == "garbled" else file.unlink()
    with closing(ChangelogStore(state.folder, CHANGELOG)) as reopened:
        assert (rows(reopened), reopened.next_offset) == ({}, 0)


def test_a_newer_format_is_not_mistaken_for_damage(state):
    state.write([(b"#", b'{"format":99}')], 5)
    state.close()
    for _ in range(2):
        with pytest.raises(NewerFormat):
            ChangelogStore(state.folder, CHANGELOG)


def test_a_copy_of_a_changelog_that_keeps_its_deletions_is_never_too_old(state):
    state.write([(b"a", b"1")], 5, 1)
    for_ever = Changelog(CHANGELOG.name, CHANGELOG.topic_id, _delete_retention_ms({"delete.retention.ms": "-1"}))
    state.reconcile(for_ever, 0, 900, "p")
    assert rows(state) == {b"a": b"1"}
