import json

from tests.support.sources import read_bytes


def stated(folder, *rows, **options):
    return read_bytes(folder, "\n".join(map(json.dumps, rows)), "a.jsonl", **options).events[-1]["fields"]


def test_a_listing_states_the_fields_of_all_its_rows_and_those_that_were_dropped(tmp_path):
    rows = {"id": 1, "Address": None}, {"id": 2, "Address": {"city": "Oslo"}, "tags": [{"a": 1}]}
    assert stated(tmp_path, *rows, dropped_fields=["team", "address.zip"])["seen"] == {
        "id": {},
        "Address": {"city": {}, "zip": True},
        "tags": {},
        "team": True,
        "address.zip": True,
    }


def test_the_option_fields_limits_which_can_be_missing(tmp_path):
    fields = stated(tmp_path, {"id": 1, "name": "Al", "age": 3}, fields=["name", "team"])
    assert fields == {"seen": {"name": {}}, "only": ["name", "team"]}


def test_names_without_end_are_not_followed(tmp_path):
    assert stated(tmp_path, *({"id": n, "map": {str(n): 1}} for n in range(600)))["seen"] == {"id": {}, "map": True}
    assert stated(tmp_path, *({"id": n, f"{n:0300}": 1} for n in range(600))) == {"seen": {}, "only": []}
