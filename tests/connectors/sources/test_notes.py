import random

from holdback.connectors.sources import notes
from holdback.connectors.sources.config import FileConfig
from holdback.connectors.sources.grid import Header
from holdback.connectors.sources.shape import Shape

CELLS = ["", "", " ", "7", "a1", "1a", "abc", "a 1", "id", "Total", "Source:", "these are many words"]


def test_the_shortcut_for_usual_rows_changes_no_table(monkeypatch):
    rnd, tables = random.Random(1), []
    for _ in range(2000):
        names = rnd.choice([["id"], ["id", "abc"], ["abc", "id", "7"]])
        header = Header(names, 1, Shape(FileConfig(path="export.csv", id="id")))
        rows = [rnd.choices(CELLS, k=rnd.choice([0, 1, *[len(names)] * 6])) for _ in range(rnd.randrange(12))]
        tables.append((list(enumerate(rows)), header))

    def read():
        return [repr(list(notes.table_body(*table))) for table in tables]

    with_shortcut = read()
    monkeypatch.setattr(notes._Table, "is_like_the_others", lambda *_: False)
    assert with_shortcut == read()
