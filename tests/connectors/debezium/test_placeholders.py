import io
import json

import fastavro
import pytest

from holdback.connectors.debezium.config import DebeziumConfig
from holdback.connectors.debezium.meaning import Interpreter
from holdback.connectors.debezium.placeholders import Placeholders
from holdback.schemas.rejections import InputError
from tests.support.debezium import (
    ENVELOPE_SCHEMA,
    UNAVAILABLE,
    change,
    envelope,
    plain,
    record,
    schema_registry,
    wrapped,
)

BASE64 = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="
FORMS = [lambda row: envelope("u", after=row), lambda row: row | {"__deleted": "false"}]


def placeholders(**settings):
    config = DebeziumConfig.model_validate({"from": "raw", "to": "shop", **settings})
    return Placeholders(Interpreter(config), config.placeholder())


@pytest.mark.parametrize("convert", [plain, wrapped])
@pytest.mark.parametrize("form", FORMS, ids=["event", "flattened"])
@pytest.mark.parametrize(
    "value",
    [
        UNAVAILABLE,
        BASE64,
        UNAVAILABLE.encode().hex(),
        [UNAVAILABLE],
        [BASE64],
        list(UNAVAILABLE.encode()),
        ["b68a35a7-17ad-35b3-af2a-ae46edb4545a"],
        {UNAVAILABLE: UNAVAILABLE},
        f'{{"{UNAVAILABLE}":"{UNAVAILABLE}"}}',
    ],
)
def test_each_spelling_is_found_and_replaced_in_the_records_own_format(convert, form, value):
    reader = placeholders()
    earlier, last = (reader.read(record({"id": 1}, convert(form({"id": 1, "a": a})))) for a in (["é"], value))
    assert (earlier.whole, last.unavailable) == (True, ["a"])
    assert json.loads(reader.fill(last, earlier.known).value) == json.loads(convert(form({"id": 1, "a": ["é"]})))


@pytest.mark.parametrize("value", [None, "", [], f"see {UNAVAILABLE}", [UNAVAILABLE, "b"], {UNAVAILABLE: "b"}])
def test_a_value_that_only_mentions_it_is_a_value(value):
    assert placeholders().read(change(1, columns={"a": value})).whole


@pytest.mark.parametrize(
    ("setting", "values"),
    [("né", ["né", "bsOp", [110, -61, -87]]), ("hex:FBFF", ["+/8=", "-_8=", "fbff", [-5, -1], "\ufffd\ufffd"])],
)
def test_the_placeholder_can_be_set(setting, values):
    columns = {f"c{n}": value for n, value in enumerate(values)}
    found = placeholders(unavailable_value_placeholder=setting).read(change(1, columns=columns | {"a": UNAVAILABLE}))
    assert found.unavailable == list(columns)


def test_filling_alters_no_number():
    reader, row = placeholders(), b'{"op":"u","after":{"n":0.10000000000000000000001,"a":%s}}'
    earlier, last = (reader.read(record({"id": 1}, row % a)) for a in (b"[1.10]", plain(UNAVAILABLE)))
    assert reader.fill(last, earlier.known).value == row % b"[1.10]"


def test_avro_is_filled_under_its_own_schema_or_refused():
    with schema_registry() as registry:
        reader = placeholders(schema_registry=registry.url)
        earlier, last = (
            reader.read(registry.record(7, envelope("u", after={"id": 7, "photo": photo, "seen": seen})))
            for photo, seen in ((b"\xff", 1), (UNAVAILABLE.encode(), 2))
        )
        filled = reader.fill(last, earlier.known).value
        with pytest.raises(InputError, match="does not fit its Avro schema"):
            reader.fill(last, {"photo": ["of another type"]})
    after = fastavro.schemaless_reader(io.BytesIO(filled[5:]), ENVELOPE_SCHEMA)["after"]
    assert (filled[:5], after["photo"], after["seen"].microsecond) == (last.record.value[:5], b"\xff", 2000)
