import itertools
import json
import random
import threading

import pytest
from pydantic import ValidationError

from holdback.connectors.sources import reading
from holdback.connectors.sources.reading import MAX_PROBLEMS, PAGE_ENTRIES
from holdback.connectors.sources.shape import Shape
from tests.support.sources import Read, answers, configure, read_bytes, source


def test_pages_stay_within_the_limits_on_entries_and_bytes(tmp_path):
    small = read_bytes(tmp_path, "id\n" + "".join(f"{n}\n" for n in range(PAGE_ENTRIES + 1)))
    assert [len(event["records"]) for event in small.events[1:-1]] == [PAGE_ENTRIES, 1]
    large = read_bytes(tmp_path, "id,text\n" + "".join(f"{n},{'é' * 125_000}\n" for n in range(7)))
    assert [len(event["records"]) for event in large.events[1:-1]] == [3, 3, 1]
    escaped = read_bytes(tmp_path, "id\n" + "".join(f"{n}{chr(1) * 500}\n" for n in range(400)))
    assert (escaped.complete, len(escaped.ids)) == (True, 400)


@pytest.mark.parametrize("seed", range(10))
def test_rows_taken_a_run_at_a_time_give_the_same_events_as_one_by_one(seed, tmp_path, monkeypatch):
    chance = random.Random(seed)
    odd = [",1,x,", "7,7,x,", "8,8,other,", "a,soon,x,", "b,1,x,yes", "c,1,x,,extra", f"d,1,{'x' * 700},", "e,,x,"]
    rows = [chance.choice(odd) if chance.random() < 0.04 else f"{n},{n},{'x' * (n % 40)}," for n in range(400)]
    text = "id,version,name,gone\n" + "\n".join(rows) + chance.choice(["\n", '\nf,1,"cut'])
    for name, value in {"PAGE_ENTRIES": 23, "_RUN_ROWS": 5, "MAX_DATA_BYTES": 600}.items():
        monkeypatch.setattr(reading, name, value)
    monkeypatch.setattr(reading, "PAGE_BYTES", reading.MAX_STATED_BYTES + chance.choice([2000, 10_000]))
    add_run, taken, results = reading.Reading._add_run, [], []
    for way in (lambda *given: taken.append(add_run(*given)) or taken[-1], lambda *_: False):
        monkeypatch.setattr(reading.Reading, "_add_run", way)
        read = read_bytes(tmp_path, text, version="version", deleted_when={"gone": ["yes"]})
        pages = [(event["records"], event.get("fields")) for event in read.events if "records" in event]
        summary = read.summary
        results.append((pages, read.types, summary.problems, summary.rows, summary.count, summary.deleted))
    assert results[0] == results[1]
    assert set(taken) == {True, False}


def test_a_record_past_a_limit_is_named_and_the_rest_pass(tmp_path):
    result = read_bytes(tmp_path, f"id,text\n1,{'x' * 300_000}\n{'é' * 257},y\n3,z\n")
    assert "row 2: its data is 300020 bytes; the limit is 262144" in result.problem
    assert "is longer than 512 bytes" in result.summary.problems[1]
    assert result.ids == ["3"]


def test_bad_rows_cost_only_themselves_and_their_list_is_bounded(tmp_path):
    result = read_bytes(tmp_path, "id,name\n" + "".join(f",x\n{n},y\n" for n in range(1000)))
    assert (len(result.ids), len(result.summary.problems)) == (1000, MAX_PROBLEMS + 1)
    assert result.summary.problems[-1].endswith("980 more bad rows are not listed")


@pytest.mark.parametrize(("choice", "names"), [("first", {"a": "Al", "b": "Bo"}), ("last", {"a": "Cy", "c": "Di"})])
def test_one_of_the_rows_that_share_an_id_can_be_chosen(tmp_path, choice, names):
    text, options = "id,name\na,Al\nb,Bo\nc,-\nA,Cy\nb,-\nc,Di\n", {"fold_case": True, "deleted_when": {"name": "-"}}
    refused, result = read_bytes(tmp_path, text, **options), read_bytes(tmp_path, text, on_duplicate=choice, **options)
    assert "set on_duplicate" in refused.problem
    assert (result.problem, {key: data["name"] for key, data in result.records.items()}) == ("", names)
    assert result.types == ["listing.start", "listing.page", "listing.end"]
    assert result.events[0]["predicate"] == refused.events[0]["predicate"]
    torn = read_bytes(tmp_path, text + ",x\n,y\nd", on_duplicate=choice, **options)
    assert (torn.records, len(torn.summary.problems)) == (result.records, 3)


def test_a_repeat_with_the_same_data_counts_once(tmp_path):
    result = read_bytes(tmp_path, '{"id": 1, "a": 1, "b": 2}\n{"b": 2, "a": 1, "id": 1}\n')
    assert (result.complete, result.summary.count, result.summary.rows) == (True, 1, 2)


def test_case_folding(tmp_path):
    assert read_bytes(tmp_path, "id\nAb\naB\n").ids == ["Ab", "aB"]
    assert read_bytes(tmp_path, "id\n ÉCOLE.Gov \n", fold_case=True).ids == ["école.gov"]
    assert "also on row 2" in read_bytes(tmp_path, "id,n\nAb,1\naB,2\n", fold_case=True).problem


def test_composite_ids_never_collide_and_come_apart_again():
    shape = Shape(configure("file", path="x", id=["a", "b"]))
    texts = ["".join(letters) for size in range(4) for letters in itertools.product("x|\\", repeat=size)]
    for a, b in itertools.product(texts, repeat=2):
        if a or b:
            joined = shape.id({"a": a, "b": b})
            assert shape.parts(joined) == {"id": joined, "a": a, "b": b}
    assert shape.id({"a": "eu", "b": 7}) == "eu|7"


def test_rows_that_count_as_deleted_are_left_out(tmp_path):
    text = "id,Active,Status,Left On\n1,TRUE,,\n2,FALSE,,\n3,0,,\n4,,Gone ,\n5,yes,,2024-01-01\n6,,new,\n"
    result = read_bytes(tmp_path, text, deleted_when={"active": False, "status": ["gone", "void"], "left_on": "*"})
    assert (result.ids, result.summary.deleted, result.complete) == (["1", "6"], 4, True)


def test_an_id_that_is_both_live_and_deleted_is_an_error(tmp_path):
    assert "also on row 2" in read_bytes(tmp_path, "id,on\n1,no\n1,yes\n", deleted_when={"on": False}).problem


def test_versions_are_integers_or_times(tmp_path):
    text = "id,v\n1,7\n2,1970-01-01T01:00:01+01:00\n3,1970-01-02\n4,\n5,01/02/2024\n"
    result = read_bytes(tmp_path, text, version="V")
    assert [entry.get("version") for entry in result.entries] == [7, 1_000_000, 86_400_000_000, None]
    assert "row 6: the version '01/02/2024' is neither" in result.problem


def test_fields_choose_and_spell_the_data(tmp_path):
    assert read_bytes(tmp_path, "id,e-mail,ssn\n1,a@b,x\n", fields=["Email"]).records == {"1": {"Email": "a@b"}}
    nested = json.dumps({"key": {"n": 4.0}, "urn:x:2.0:User": {"dept": "Ops"}})
    result = read_bytes(tmp_path, nested, id="key.n", fields=["urn:x:2.0:User.dept", "absent"])
    assert result.records == {"4": {"urn:x:2.0:User.dept": "Ops"}}
    assert "line 1: there is no field 'mail'" in read_bytes(tmp_path, '{"id": 1}', required="mail").problem


def test_the_predicate_changes_with_the_scope_and_only_with_it():
    def predicate(**options):
        return source("sql", **{"url": "postgresql://u:a@db/hr", "query": "SELECT id FROM t"} | options).predicate

    same = [{"url": "postgresql://u:b@db/hr"}, {"query": "SELECT id\n  FROM t"}, {"every": "1h"}, {"fields": ["id"]}]
    assert {predicate(**options) for options in same} == {predicate()}
    other = [{}, {"url": "postgresql://db/crm"}, {"query": "SELECT id FROM t WHERE a"}, {"deleted_when": {"a": 0}}]
    assert len({predicate(**options) for options in other}) == len(other)
    assert predicate(predicate="all") == "all"


def test_progress_rises_to_one(tmp_path):
    (tmp_path / "a.csv").write_text("id,text\n" + "".join(f"{n},{'x' * 200}\n" for n in range(7000)))
    reading = source("file", tmp_path, path="a.csv").read()
    shares = [reading.summary.fraction for event in reading if event["type"] == "listing.page"]
    assert 0 < shares[0] < shares[1] < shares[-1] == 1


def test_a_read_that_is_stopped_is_not_complete(tmp_path):
    (tmp_path / "a.csv").write_text("id\n1\n")
    (stopping := threading.Event()).set()
    assert "stopped" in Read(source("file", tmp_path, path="a.csv").read(stopping=stopping)).problem


def test_a_file_answers_no_check():
    opened = source("file", path="a.csv")
    assert not opened.can_check
    assert answers(opened, "1") == ["error"]


@pytest.mark.parametrize(
    ("kind", "options", "cause"),
    [
        ("file", {"path": "a", "encoding": "hex"}, "not the name of a text encoding"),
        ("file", {"path": "a", "every": 0}, "longer than 0"),
        ("file", {"path": "a", "foldcase": True}, "Extra inputs"),
        ("http", {"url": "ftp://secret@127.0.0.1"}, "must begin with https://"),
        ("http", {"url": "http://127.0.0.1", "next": "n", "page_param": "p"}, "set only one"),
        ("http", {"url": "http://127.0.0.1", "cursor_param": "c"}, "requires next"),
        ("http", {"url": "http://127.0.0.1", "check_url": "http://127.0.0.1/{key}"}, "must hold {id}"),
        ("scim", {"url": "http://127.0.0.1", "group": "g", "filter": "f"}, "set only one"),
        ("singer", {"command": ["tap", "--state=s"], "stream": "s", "incremental": False}, "does not list everything"),
    ],
)
def test_a_mistake_in_the_configuration_is_named(kind, options, cause):
    with pytest.raises(ValidationError) as raised:
        configure(kind, **options)
    assert cause in str(raised.value)
    assert "secret" not in str(raised.value)
