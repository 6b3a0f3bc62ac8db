import random
from typing import Any

import pytest

from holdback.tables import keys
from holdback.tables.bitmaps import Bitmaps
from holdback.tables.errors import FolderInUse, NewerFormat, StateError
from holdback.tables.header import FORMAT, HEADER_KEY, Header, read_header
from holdback.tables.rocks import RocksStore
from holdback.tables.store import MemoryStore
from holdback.tables.table import Stored, Table, Transaction
from holdback.tables.timers import Timers

NAMES = ["a", "a\0", "ab", "a/b", "b", "é", "\U0001f600"]


@pytest.fixture(params=["memory", "rocks"])
def store(request, tmp_path):
    store = MemoryStore() if request.param == "memory" else RocksStore(tmp_path)
    yield store
    store.close()


@pytest.mark.parametrize(
    ("shape", "key"),
    [
        ((str, str), ("a\0é", "b/")),
        ((str,), ("é",)),
        ((int, int), (1, 2**40)),
        ((str, int), ("a", 255)),
        ((int, str), (2**63, "")),
        ((str, int, str), ("", 0, "x")),
    ],
)
def test_a_key_reads_back(shape, key):
    assert keys.encoder(b"t", shape)(key) == keys.encode(b"t", shape, key)
    assert keys.decode(shape, keys.encode(b"t", shape, key)) == key


@pytest.mark.parametrize("seed", range(3))
def test_a_table_behaves_like_a_sorted_dict_across_commits(store, seed):
    rnd, model = random.Random(seed), {}
    txn = Transaction(store)
    table, neighbour = Table(txn, b"t", (str, int), int), Table(txn, b"u", (str, int), int)
    for step in range(3000):
        key, roll = (rnd.choice(NAMES), rnd.randrange(230, 290)), rnd.random()
        if roll < 0.5:
            model[key] = step
            table.put(key, step)
            neighbour.put(key, -1)
        elif roll < 0.8:
            model.pop(key, None)
            table.delete(key)
        elif roll < 0.82:
            store.write(txn.drain())
            table.evict()
        elif roll < 0.9:
            expected = sorted(item for item in model.items() if item[0][0] == key[0] and item[0] > key)
            assert list(table.scan(key[0], after=key)) == expected
        else:
            table.prefetch([key])
            assert table.get(key) == model.get(key)


def test_rows_can_be_deleted_during_a_scan(store):
    txn = Transaction(store)
    table = Table(txn, b"t", (int,), int)
    for number in range(200):
        table.put((number,), number)
        if number == 120:
            store.write(txn.drain())
    seen = []
    for (number,), _ in table.scan():
        seen.append(number)
        table.delete((number,))
        table.delete((number + 1,))
    assert seen == list(range(0, 200, 2))


def test_nothing_reaches_the_store_before_the_commit(store):
    txn = Transaction(store)
    Table(txn, b"t", (str,), int).put(("a",), 1)
    assert store.get(b"ta") is None
    assert txn.drain() == [(b"ta", b"1")]
    assert txn.drain() == []


def test_two_tables_cannot_share_a_prefix():
    txn = Transaction(MemoryStore())
    Table(txn, b"t", (str,), int)
    with pytest.raises(ValueError, match="prefix"):
        Table(txn, b"t", (int,), int)


def test_timers_fire_by_due_time_and_then_in_the_order_set(store):
    txn, header = Transaction(store), Header(clock_ms=10)
    timers = Timers(txn, header)
    timers.cancel(timers.set(11, "cancelled", "r"))
    for due_ms, name in ((30, "d"), (20, "b"), (20, "c"), (5, "a")):
        timers.set(due_ms, name, "r")
    assert timers.first[0] == 10
    store.write(txn.drain())
    timers = Timers(Transaction(store), header)
    assert [timers.pop().kind for _ in range(4)] == list("abcd")
    assert timers.first is None


def test_timers_keep_their_order_beyond_those_held_in_memory(store):
    rnd, txn, model = random.Random(1), Transaction(store), set()
    header = Header()
    timers = Timers(txn, header)
    for step in range(12_000):
        roll = rnd.random() + (0.35 if step > 5000 else 0)
        if roll < 0.7:
            model.add(timers.set(rnd.randrange(500), "kind", "r"))
        elif roll < 0.71:
            store.write(txn.drain())
            if roll < 0.701:
                timers = Timers(txn := Transaction(store), header)
        elif model:
            model.remove(key := timers.first if roll > 0.8 else next(iter(model)))
            timers.cancel(key)
        assert timers.first == min(model, default=None)


def test_a_row_that_comes_and_goes_within_a_commit_is_not_written(store):
    txn = Transaction(store)
    table = Table(txn, b"t", (str,), int)
    table.insert(("brief",), 1)
    table.insert(("lasting",), 2)
    table.delete(("brief",))
    assert txn.drain() == [(b"tlasting", b"2")]
    table.delete(("lasting",))
    assert txn.drain() == [(b"tlasting", None)]


def test_a_bitmap_can_be_folded_into_another(store):
    txn = Transaction(store)
    bitmaps = Bitmaps(txn, b"b")
    assert [bitmaps.add("r", 1, member) for member in (7, 7, 900_000)] == [True, False, True]
    bitmaps.add("r", 2, 8)
    store.write(txn.drain())
    list(bitmaps.drop("r", 1, into=2))
    assert [bitmaps.has("r", 2, member) for member in (6, 7, 8, 900_000)] == [False, True, True, True]
    assert not bitmaps.has("r", 1, 7)


def test_state_from_a_later_version_is_refused(store):
    store.write([(HEADER_KEY, b'{"format": %d, "clock_ms": "changed"}' % (FORMAT + 1))])
    with pytest.raises(NewerFormat, match="upgrade"):
        read_header(store)


def test_a_folder_opens_once(tmp_path):
    first = RocksStore(tmp_path)
    with pytest.raises(FolderInUse, match="folder of its own"):
        RocksStore(tmp_path)
    first.close()
    RocksStore(tmp_path).close()


def test_a_file_in_place_of_the_folder_is_explained(tmp_path):
    (tmp_path / "state").write_text("")
    with pytest.raises(StateError, match="cannot use"):
        RocksStore(tmp_path / "state")


def test_a_row_leaves_out_its_rare_fields_only_if_none_is_set(store):
    class Note(Stored):
        rarely_set_from = "mark"

        body: Any
        mark: str = ""
        count: int = 0

    notes = [Note(1), Note(1, "x"), Note(1, "", 2), Note([1, "", 0]), Note(',"",0]'), Note(1, 'x,"'), Note(1, ",", 10)]
    table = Table(txn := Transaction(store), b"n", (int,), Note)
    for number, note in enumerate(notes):
        table.put((number,), note)
    store.write(writes := txn.drain())
    assert [value for _, value in writes[:3]] == [b"[1]", b'[1,"x",0]', b'[1,"",2]']
    assert [note for _, note in Table(Transaction(store), b"n", (int,), Note).scan()] == notes
