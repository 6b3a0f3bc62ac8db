import base64
import io
import json
import subprocess
import sys

import fastavro
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer

from holdback.connectors.debezium.config import Format
from holdback.connectors.debezium.errors import GateError, RegistryUnavailable
from holdback.connectors.debezium.meaning import Interpreter
from holdback.connectors.debezium.truncates import deletion_of
from holdback.connectors.runtime.errors import Outage
from holdback.schemas.rejections import InputError
from tests.support.debezium import ENVELOPE_SCHEMA, KEY_SCHEMA, ROW_SCHEMA, envelope, read, record, schema_registry


@pytest.fixture
def registry():
    with schema_registry() as registry:
        yield registry


@pytest.fixture
def interpreter(registry):
    return Interpreter(Format(schema_registry=registry.url))


def test_change_events_are_read_and_each_schema_is_fetched_once(registry, interpreter):
    infinity = 9223372036825200000
    created = interpreter.read(
        registry.record(7, envelope("c", after={"id": 7, "photo": b"\xff", "seen": infinity})), 0
    )
    deleted = interpreter.read(registry.record(7, envelope("d")), 1)
    assert [(created.kind, created.id), (deleted.kind, deleted.id)] == [("change", "7"), ("deletion", "7")]
    assert json.loads(bytes(created.data)) == {"id": 7, "photo": "/w==", "seen": infinity}
    assert len(registry.requests) == 2


def test_an_id_is_the_same_under_a_new_schema_version_and_in_json(registry, interpreter):
    wider = {**KEY_SCHEMA, "fields": [{"name": "id", "type": "long"}]}
    keys = [registry.frame(1, KEY_SCHEMA, {"id": 7}), registry.frame(9, wider, {"id": 7}), b'{"id":7}']
    assert {interpreter.read(record(key, None), 0).id for key in keys} == {"7"}


def test_flattened_rows_are_read(registry, interpreter):
    schema = {**ROW_SCHEMA, "fields": [*ROW_SCHEMA["fields"], {"name": "__deleted", "type": ["null", "string"]}]}
    values = [registry.frame(3, schema, {"id": 7, "__deleted": mark}) for mark in ("false", "true")]
    assert [interpreter.read(record({"id": 7}, value), 0).kind for value in values] == ["change", "deletion"]


def test_a_schema_may_refer_to_another(registry, interpreter):
    outer = {
        **ENVELOPE_SCHEMA,
        "fields": [{"name": "before", "type": ["null", "Value"]}, *ENVELOPE_SCHEMA["fields"][1:]],
    }
    registry.answers = {
        "/schemas/ids/2": {
            "schema": json.dumps(outer),
            "references": [{"name": "Value", "subject": "row", "version": 1}],
        },
        "/subjects/row/versions/1": {"subject": "row", "version": 1, "id": 5, "schema": json.dumps(ROW_SCHEMA)},
    }
    assert interpreter.read(registry.record(7, envelope("u", after={"id": 7})), 0).kind == "change"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda value: value[:3], "is too short for Avro"),
        (lambda value: value[:-3], "does not fit its Avro schema"),
        (lambda value: value + b"x", "is longer than its Avro schema allows"),
        (lambda value: b"\0\0\0\0\x63" + value[5:], "names the schema 99, which the registry lacks"),
        (lambda value: b"\0\xff\0\0\0" + value[5:], "which no registry can have"),
        (lambda value: b"\0\0\0\0\x08" + value[5:], "has a PROTOBUF schema"),
    ],
)
def test_a_damaged_record_is_rejected(registry, interpreter, damage, message):
    registry.answers["/schemas/ids/8"] = {"schema": 'syntax = "proto3";', "schemaType": "PROTOBUF"}
    sound = registry.record(7, envelope("d"))
    with pytest.raises(InputError, match=message):
        interpreter.read(record(sound.key, damage(sound.value)), 0)


@pytest.mark.parametrize(
    "outage",
    [
        (503, b"down"),
        (401, b'{"error_code": 401, "message": "Unauthorized"}'),
        (404, b'{"error_code": 404, "message": "Not Found"}'),
        (200, b"<html>Log in</html>"),
        (200, b"{}"),
        (200, b"[]"),
    ],
)
def test_a_registry_in_trouble_rejects_nothing(registry, interpreter, outage):
    one, registry.outage = registry.record(7, envelope("d")), outage
    with pytest.raises(RegistryUnavailable):
        interpreter.read(one, 0)
    registry.outage = None
    assert interpreter.read(one, 0).kind == "deletion"


def test_the_password_goes_to_the_registry_and_into_no_message(caplog):
    with schema_registry() as registry:
        url, one = registry.url.replace("//", "//gate:hunter2@"), registry.record(7, envelope("d"))
        read(one, schema_registry=url)
    assert registry.requests[0] == f"Basic {base64.b64encode(b'gate:hunter2').decode()}"
    with pytest.raises(RegistryUnavailable, match="ConnectError") as raised:
        read(one, schema_registry=url)
    assert isinstance(raised.value, Outage)
    assert "hunter2" not in caplog.text + str(raised.value)


def test_a_truncates_delete_is_avro_that_confluents_deserializer_reads(registry, interpreter):
    last = registry.record(7, envelope("u", after={"id": 7, "photo": b"\xff"}))
    deleted, tombstone = deletion_of(last, interpreter, 5000)
    event = AvroDeserializer(SchemaRegistryClient({"url": registry.url}))(deleted.value, None)
    earlier = fastavro.schemaless_reader(io.BytesIO(last.value[5:]), ENVELOPE_SCHEMA)
    assert event == earlier | {"op": "d", "before": earlier["after"], "after": None, "ts_ms": 5000}
    assert (deleted.key, tombstone.key, tombstone.value) == (last.key, last.key, None)


def test_an_unknown_client_option_is_named(registry):
    with pytest.raises(GateError, match=r"schema_registry_options: .*ssl\.ca\.locaton"):
        Interpreter(Format(schema_registry=registry.url, schema_registry_options={"ssl.ca.locaton": "ca.pem"}))


def test_without_the_extra_the_message_names_it():
    program = "import sys; sys.modules['fastavro'] = None; import holdback.connectors.debezium.avro"
    assert "holdback[avro]" in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
