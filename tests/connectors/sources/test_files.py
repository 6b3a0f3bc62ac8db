import json
import os
import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from tests.support.sources import Read, read, read_bytes, source, write_export

MONDAY = datetime(2025, 3, 3, 6, tzinfo=UTC)
TUESDAY = MONDAY + timedelta(days=1)


def start_of(path, text, at, **options):
    write_export(path, text, at)
    return read("file", path=path, **options).events[0]


def test_an_export_is_its_content_and_the_time_it_was_written(tmp_path):
    path = tmp_path / "people.csv"
    first, again = start_of(path, "id\n1\n", MONDAY), start_of(path, "id\n1\n", MONDAY)
    assert first["as_of"] == "2025-03-03T06:00:00Z"
    assert first["watermark"] == again["watermark"]
    assert first["listing"] != again["listing"]
    assert start_of(path, "id\n1\n", TUESDAY)["watermark"] != first["watermark"]
    assert start_of(path, "id\n2\n", MONDAY)["watermark"] != first["watermark"]


def test_a_file_that_is_fetched_again_and_again_can_be_known_by_content_alone(tmp_path):
    path = tmp_path / "people.csv"
    first, again = (start_of(path, "id\n1\n", at, new_export="changed") for at in (MONDAY, TUESDAY))
    assert first["watermark"] == again["watermark"]
    assert "as_of" not in first


def test_a_file_from_the_future_is_as_of_now_and_still_one_export(tmp_path):
    future = datetime.now(UTC) + timedelta(days=9)
    first, again = (start_of(tmp_path / "people.csv", "id\n1\n", future) for _ in range(2))
    assert datetime.fromisoformat(first["as_of"]) <= datetime.now(UTC)
    assert first["watermark"] == again["watermark"]


def test_a_past_export_is_read_under_the_sources_options_and_predicate(tmp_path):
    (tmp_path / "old.csv").write_text("Key\nA\n")
    opened = source("sql", url="sqlite:///none.db", query="SELECT 1", id="key", fold_case=True)
    past = Read(opened.read_file(tmp_path / "old.csv", as_of=MONDAY))
    assert past.ids == ["a"]
    assert (past.events[0]["as_of"], past.events[0]["predicate"]) == ("2025-03-03T06:00:00Z", opened.predicate)


def long_export(name):
    return "id,name\n" + "".join(f"{n},{name * 100}\n" for n in range(8000))


def test_a_file_that_is_rewritten_while_read_gives_no_mixed_row(tmp_path):
    (path := tmp_path / "people.csv").write_text(long_export("a"))

    class Rewriting:
        summary = (reading := source("file", path=path).read()).summary

        def __iter__(self):
            for index, event in enumerate(self.reading):
                if index == 1:
                    write_export(path, long_export("b"), MONDAY)
                yield event

    result = Read(Rewriting())
    assert "the file changed while it was read" in result.problem
    assert {data["name"] for data in result.records.values()} == {"a" * 100}


def test_a_file_that_is_replaced_by_renaming_is_read_to_its_end(tmp_path):
    (path := tmp_path / "people.csv").write_text(long_export("a"))
    events = iter(source("file", path=path).read())
    next(events)
    (tmp_path / "next").write_text("id\n")
    os.replace(tmp_path / "next", path)
    assert {"count": 8000, "complete": True}.items() <= list(events)[-1].items()


def test_what_is_not_a_readable_file_is_an_incomplete_listing(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "No such file" in read("file", tmp_path, path="missing.csv").problem
    assert "not a regular file" in read("file", tmp_path, path="pipe").problem
    assert "not a regular file" in read("file", path=tmp_path).problem


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_json_lines_keep_every_digit(tmp_path, encoding):
    text = '{"id": 123456789012345678901234567890, "Sum": 0.10000000000000000000000001, "by": {"n": "é"}}\r\n\r\n'
    data = {"id": 123456789012345678901234567890, "Sum": Decimal("0.10000000000000000000000001"), "by": {"n": "é"}}
    assert read_bytes(tmp_path, text.encode(encoding), "people.jsonl").records == {str(data["id"]): data}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"id": 2, "name": "B', "it is not JSON, or is cut short"),
        ('{"id": NaN}', "the id (id) is empty"),
        ('{"id": 2, "n": 1e9999999999999999999999}', "it holds a number that is out of range"),
        ("7", "it is not a JSON object"),
        ('{"key": 2}', "there is no field 'id'; the fields are 'key'"),
        ('{"id": null}', "the id (id) is empty"),
        ('{"id": true}', "the id (id) must be text or a number"),
        pytest.param('{"id": 2, "n": ' + "[" * 61 + "]" * 61 + "}", "its data nests deeper than 61", id="deep"),
        pytest.param('{"id": 2, "n": ' + "[" * 100_000, "it nests too deeply", id="very deep"),
    ],
)
def test_a_bad_line_is_named_and_the_others_are_read(tmp_path, line, cause):
    result = read_bytes(tmp_path, f'{{"id": 1}}\n{line}\n{{"id": 3}}', "export.txt")
    assert f"export.txt: line 2: {cause}" in result.problem
    assert result.ids == ["1", "3"]


def test_numbers_that_json_lacks_cost_no_record(tmp_path):
    result = read_bytes(tmp_path, '{"id": 1, "n": [NaN, -Infinity, "NaN \\" NaN", 0.10]}')
    assert (result.problem, result.records["1"]["n"]) == ("", [None, "-Infinity", 'NaN " NaN', Decimal("0.10")])


ITEMS = [{"id": n, "text": 'é],{"\\' * 200, "deep": [{"a": []}]} for n in range(1400)]


@pytest.mark.parametrize(("indent", "encoding", "name"), [(None, "utf-8-sig", "export"), (2, "utf-16", "a.json")])
def test_an_array_is_read_even_if_it_is_one_line_past_the_limit_on_lines(tmp_path, indent, encoding, name):
    result = read_bytes(tmp_path, f"\r\n{json.dumps(ITEMS, indent=indent)}\n".encode(encoding), name)
    assert (result.problem, list(result.records.values())) == ("", ITEMS)


def test_an_array_that_is_cut_anywhere_is_not_complete(tmp_path):
    whole = '[{"id": 1, "a": ["]"]}, {"id": 2}]'
    assert [size for size in range(len(whole) + 1) if read_bytes(tmp_path, whole[:size], "a.json").complete] == [34]


@pytest.mark.parametrize(
    ("text", "ids", "cause"),
    [
        (" [ ]\n", [], ""),
        ("\n", [], "it is empty"),
        ('[{"id": 1}, {"id": oops}, 7, {"id": 4}]', ["1", "4"], "item 2: it is not JSON"),
        ('[{"id": 1}][{"id": 2}]', ["1"], "text follows the end of its array"),
        pytest.param('[{"id": 1}, "' + "x" * 3_000_000, ["1"], "item 2: it is longer than", id="long"),
    ],
)
def test_arrays_that_are_empty_or_damaged(tmp_path, text, ids, cause):
    result = read_bytes(tmp_path, text, "people.json")
    assert (result.ids, result.complete, cause in result.problem) == (ids, not cause, True)


SEEDS = [
    ("a.csv", 'Title\nid,name,v\n1,"Al, ""A""",5\n2,Zoë,2024-01-01\n'.encode()),
    ("a.csv", "sep=;\r\nID;Name;V\r\n1;é;1\r\n".encode("utf-16")),
    ("a.json", b'[{"id": 1, "v": 2, "n": [NaN, "]"]},\n{"id": 2, "v": null}]'),
    ("a.jsonl", b'{"id": 1, "v": 2, "n": [1.5e3, {"a": "\\u00e9"}]}\n{"id": 2.0, "v": null}\n'),
]
PIECES = [
    *(bytes([byte]) for byte in b'",;\t\r\n\0\\{}[]e-9\xff\xc3\x1a'),
    b"id",
    b"\xef\xbb\xbf",
    b"\\ud800",
    b"e999999",
]


def test_any_bytes_give_records_or_a_clear_error(tmp_path):
    chance, complete = random.Random(5), 0
    for _ in range(1500):
        name, content = chance.choice(SEEDS)
        for _ in range(chance.randint(1, 4)):
            at, piece = chance.randrange(len(content) + 1), chance.choice([*PIECES, b"", chance.randbytes(3)])
            content = content[:at] + piece + content[at + chance.choice([0, 0, 1, 3, 1000]) :]
        result = read_bytes(tmp_path, content, name, version=chance.choice([None, "v"]))
        assert all(name in problem and problem.isprintable() for problem in result.summary.problems), content
        complete += result.complete
    assert 100 < complete < 1400
