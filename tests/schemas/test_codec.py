import json
import random
from datetime import UTC, datetime
from decimal import Decimal

import jsonschema
import pytest
from pydantic import ValidationError

from holdback.schemas.catalog import MODELS, json_schema
from holdback.schemas.codec import MalformedCommand, decode, decode_outcome, encode
from holdback.schemas.jsontext import dumps
from holdback.schemas.limits import MAX_EVENT_BYTES
from holdback.schemas.record_events import Change
from holdback.schemas.rejections import InputError, rejection
from holdback.schemas.times import format_duration, format_time, parse_duration, parse_time, to_ms
from holdback.schemas.topics import INPUTS, Topic, partition_for
from holdback.streams.driver import Driver

CHANGE = {"type": "change", "rule": "r", "id": "a"}
PAGE = {"type": "listing.page", "rule": "r", "listing": "L"}
EXAMPLES = [
    {**CHANGE, "version": 3, "data": {"a": [1, {"b": None}]}, "payload": "p"},
    {"type": "deletion", "rule": "r", "id": 7, "batch": "b", "trailer": True},
    {"type": "listing.start", "rule": "r", "listing": "L", "watermark": "W", "as_of": "2025-01-01T00:00:00+01:00"},
    {**PAGE, "records": [{"id": "a", "data": {"n": 1}}, {"id": 2, "version": 1}]},
    {"type": "listing.end", "rule": "r", "listing": "L", "count": 2, "complete": True},
    {"type": "receipt", "rule": "r", "id": "a", "seq": 1, "ok": False, "error": "no"},
    {"type": "rule.put", "rule": "r", "actor": "support", "settings": {"window": "1h", "natural_key": ["a"]}},
    {"type": "release", "rule": "r", "actor": "support", "stop_id": 1, "count": 1, "ids": ["a"]},
    {"type": "notification", "tenant": "t", "request_id": "q", "definition": "d", "recipients": ["u"], "title": "T"},
    {"type": "cancellation", "tenant": "t", "request_id": "q"},
]


def text(event):
    return json.dumps(event).encode()


def nested(depth):
    return b'{"type":"change","rule":"r","id":"a","data":' + b'{"a":' * (depth - 1) + b"1" + b"}" * depth


@pytest.mark.parametrize(
    ("value", "reason", "named"),
    [
        (b"", "invalid", "empty"),
        (b"{", "invalid", "not JSON"),
        (b"[1]", "invalid", "object"),
        (b'{"type":"change","rule":"r","id":"a","data":{"x":NaN}}', "invalid", "not JSON"),
        (b'{"type":"change","rule":"r","id":"a","data":{"x":"\xe9"}}', "invalid", "UTF-8"),
        (b'{"type":"change","rule":"r","id":"\\ud800"}', "invalid", "not JSON"),
        (text({"rule": "r"}), "invalid", "type: is required"),
        (text({"type": "chnage"}), "invalid", "'chnage'"),
        (text({"type": ["change"]}), "invalid", "type:"),
        (text({"type": "change", "rule": "r"}), "invalid", "id: is required"),
        (text({**CHANGE, "id": ""}), "invalid", "id:"),
        (text({**CHANGE, "id": True}), "invalid", "id:"),
        (text({**CHANGE, "id": 1.5}), "invalid", "id:"),
        (text({**CHANGE, "rule": 1}), "invalid", "rule:"),
        (text({**CHANGE, "version": "3"}), "invalid", "version:"),
        (text({**CHANGE, "version": True}), "invalid", "version:"),
        (text({**CHANGE, "data": [1]}), "invalid", "data: must be an object"),
        (text({**CHANGE, "data": "x"}), "invalid", "data: must be an object"),
        (text({**PAGE, "records": [{"id": "a"}, {}]}), "invalid", "records.1.id: is required"),
        (text({**PAGE, "records": ["a"]}), "invalid", "records:"),
        (text({**CHANGE, "id": "é" * 257}), "too_large", "id: is longer than 512 bytes"),
        (text({**CHANGE, "rule": "r" * 513}), "too_large", "rule:"),
        (text({**CHANGE, "data": {"x": "y" * 262_144}}), "too_large", "data:"),
        (text({**CHANGE, "payload": "y" * MAX_EVENT_BYTES}), "too_large", "larger than"),
        (text({**PAGE, "records": [{"id": 1}] * 10_001}), "too_large", "records:"),
        (nested(65), "too_large", "deeper than 64"),
        (b"[" * 800_000, "too_large", "deeper than 64"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_is_refused_with_its_field_and_cause(value, reason, named):
    with pytest.raises(InputError) as caught:
        decode(value, Topic.RECORDS)
    assert caught.value.reason == reason
    assert named in str(caught.value)


@pytest.mark.parametrize(
    "value",
    [
        nested(64),
        text({**CHANGE, "data": {"x": '[{"\\' * 500}}),
        text({**CHANGE, "version": None, "data": None, "records": 5, "count": "x", "novel": {}}),
        b"\xef\xbb\xbf" + text(CHANGE),
    ],
    ids=["deep", "brackets in text", "unknown and null fields", "byte-order mark"],
)
def test_odd_but_good_input_is_taken(value):
    assert decode(value, Topic.RECORDS).id == "a"


def test_data_passes_through_unaltered_and_on_one_line():
    data = b'{"big": 123456789012345678901234567890,\r\n "long": 0.1000000000000000000000001, "e": 1E400, "z": 1.50}'
    event = decode(b'{"type": "change",\n"rule": "r", "id": 12, "data": ' + data + b"}")
    assert (event.id, bytes(event.data)) == ("12", data.replace(b" ", b"").replace(b"\r\n", b""))


def test_a_producers_values_survive_the_round_trip():
    data = {"price": Decimal("19.990000000000000000001"), "id": 2**70}
    assert Driver().send(Change(rule="r", id="a", data=data))[0]["data"] == data
    with pytest.raises(ValidationError, match="JSON cannot carry"):
        Change(rule="r", id="a", data={"price": [float("nan")]})


@pytest.mark.parametrize("number", [b"9" * 5000, b"1e999999999999999999999"], ids=["digits", "exponent"])
def test_a_number_too_large_for_python_stops_no_reader_of_outcomes(number):
    data = b'{"odd":%b,"count":7,"price":1.50}' % number
    (created,) = Driver().send(b'{"type":"change","rule":"r","id":"a","data":%b}' % data)
    assert (created["seq"], dumps(created["data"])) == (1, data)
    assert decode_outcome(Topic.RECORD_OUTCOMES, dumps(created)).data["price"] == Decimal("1.50")


@pytest.mark.parametrize(
    ("recipient", "reason", "message"),
    [
        ("", "invalid", "recipients.1: must be text that is not empty"),
        ({"to": {}}, "invalid", "recipients.1.id: is required"),
        ({"id": "v", "to": {"sms": 1}}, "invalid", "recipients.1.to.sms: must be text that is not empty"),
        ({"id": "v" * 513}, "too_large", "recipients.1.id: is longer than 512 bytes"),
    ],
)
def test_a_bad_recipient_is_named_once_by_its_place(recipient, reason, message):
    with pytest.raises(InputError) as caught:
        decode(text(EXAMPLES[8] | {"recipients": ["u", recipient]}))
    assert (caught.value.reason, str(caught.value)) == (reason, message)


def test_a_null_address_is_one_left_out():
    recipients = [{"id": "u", "to": None}, {"id": "v", "to": {"email": None, "sms": "1"}}, 7]
    event = decode(text(EXAMPLES[8] | {"recipients": recipients}))
    assert json.loads(encode(event))["recipients"] == [{"id": "u", "to": {}}, {"id": "v", "to": {"sms": "1"}}, "7"]


def test_a_command_belongs_on_its_own_topic():
    stop = text({"type": "stop", "rule": "r", "actor": "support"})
    for topic in (Topic.RECORDS, Topic.NOTICES):
        with pytest.raises(InputError) as caught:
            decode(stop, topic)
        assert caught.value.reason == "forbidden"
    with pytest.raises(InputError, match="belongs on the records topic"):
        decode(text(CHANGE), Topic.COMMANDS)


@pytest.mark.parametrize(("rule", "answerable"), [("r", True), (None, False), ("r" * 600, False)])
def test_a_malformed_command_can_be_answered_if_it_names_its_rule(rule, answerable):
    with pytest.raises(InputError) as caught:
        decode(text({"type": "relaese", "rule": rule}), Topic.COMMANDS)
    assert isinstance(caught.value, MalformedCommand) == answerable


def test_a_stated_time_may_be_at_most_an_hour_ahead():
    start = text({**EXAMPLES[2], "as_of": "2026-01-01T01:00:00Z"})
    midnight_ms = to_ms(parse_time("2026-01-01T00:00:00Z"))
    assert decode(start, Topic.RECORDS, midnight_ms).as_of == datetime(2026, 1, 1, 1, tzinfo=UTC)
    with pytest.raises(InputError, match="as_of: is more than an hour ahead"):
        decode(start, Topic.RECORDS, midnight_ms - 1)


@pytest.mark.parametrize("event", EXAMPLES, ids=lambda event: event["type"])
def test_an_event_fits_its_schema_before_and_after_a_round_trip(event):
    (topic,) = [topic for topic in INPUTS if event["type"] in MODELS[topic]]
    again = encode(decode(text(event)))
    assert encode(decode(again)) == again
    for instance in (event, json.loads(again)):
        jsonschema.validate(instance, json_schema(topic, event["type"]))
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"type": event["type"]}, json_schema(topic, event["type"]))


def test_an_outcome_from_a_later_version_still_reads():
    kept = {"type": "kept", "at": "2026-01-01T00:00:00Z", "rule": "r", "seq": 1, "id": "a", "novel": 1}
    assert decode_outcome(Topic.RECORD_OUTCOMES, text(kept)).id == "a"
    assert decode_outcome(Topic.RECORD_OUTCOMES, text(kept | {"type": "novel"})) is None


def test_a_rejection_quotes_its_input_and_always_fits():
    error = InputError("invalid", "no")
    assert rejection(error, b"\xff{", 0)["input_base64"] == "/3s="
    huge = rejection(error, b"\x01" * 3_000_000, 0)
    assert huge["truncated"]
    assert len(text(huge)) < MAX_EVENT_BYTES


@pytest.mark.parametrize("seed", range(4))
def test_fuzzed_events_are_applied_or_rejected_and_never_raise(seed):
    rnd, driver = random.Random(seed), Driver()
    odd = [
        None,
        True,
        -1,
        2**64,
        10**400,
        1e308,
        "",
        "\0",
        "9999-12-31T23:59:59-23:59",
        "1e9d",
        [],
        {},
        [[]],
        "x" * 600,
    ]
    rejected = 0
    for _ in range(1500):
        event = dict(rnd.choice(EXAMPLES))
        event[rnd.choice([*event, "at", "version", "delay", "note"])] = rnd.choice(odd)
        value = bytearray(text(event))
        for _ in range(rnd.choice([0, 0, 1, 3])):
            value[rnd.randrange(len(value))] = rnd.choice(b'{}[]",:\\\n\xff0e-')
        rejected += [outcome["type"] for outcome in driver.send(bytes(value))] == ["rejected"]
    assert 500 < rejected < 1450


@pytest.mark.parametrize(
    ("given", "written"),
    [(90, "90s"), ("90s", "90s"), ("120s", "2m"), ("1.5h", "90m"), ("30d", "30d"), (0.25, "250ms")],
)
def test_durations(given, written):
    assert format_duration(to_ms(parse_duration(given))) == written


@pytest.mark.parametrize("given", ["", "1 week", "-1s", -1, True, float("nan"), float("inf"), "٣s", None])
def test_what_is_not_a_duration(given):
    with pytest.raises(ValueError, match="must be"):
        parse_duration(given)


def test_times_are_read_with_any_offset_and_written_in_utc():
    assert format_time(to_ms(parse_time("2026-03-01t01:30:00.1239+02:00"))) == "2026-02-28T23:30:00.123Z"
    for offset in ("+0200", "+02"):
        assert format_time(to_ms(parse_time(f"2026-03-01T01:30:00{offset}"))) == "2026-02-28T23:30:00Z"
    for given in ("2026-03-01", "2026-03-01T01:30:00", 1_700_000_000, "2026-02-30T00:00:00Z"):
        with pytest.raises(ValueError):
            parse_time(given)


def test_keys_are_placed_as_librdkafkas_murmur2_places_them():
    from confluent_kafka import murmur2

    rnd = random.Random(1)
    for length in range(1, 40):
        key = "".join(rnd.choices("abc/é😀", k=length))
        assert partition_for(key, 977) == murmur2(key.encode(), 977)
