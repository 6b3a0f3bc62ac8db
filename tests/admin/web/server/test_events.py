import json
from contextlib import contextmanager
from itertools import count

import pytest

from holdback.admin.web.api.bodies import MAX_BODY_BYTES, MAX_BODY_EVENTS
from holdback.schemas.topics import Topic
from holdback.streams.bus import DeliveryError
from tests.support.events import as_lines, awaited, change, notification, published

GOOD = as_lines(change("own-1", "unsent"))


@contextmanager
def nothing_appended(worker):
    def held():
        return [
            each
            for topic in ("records", "commands", "notices")
            for each in published(worker.client, topic)
            if each["type"] != "tick"
        ]

    before = held()
    yield
    assert held() == before


@pytest.mark.parametrize(
    ("rule", "shape", "sent"),
    [
        ("object", lambda events: json.dumps(events[0]).encode(), 1),
        ("indented", lambda events: json.dumps(events[0], indent=2).encode(), 1),
        ("array", lambda events: json.dumps(events, indent=2).encode(), 2),
        ("array-bom", lambda events: json.dumps(events).encode("utf-8-sig"), 2),
        ("array-utf16", lambda events: json.dumps(events, ensure_ascii=False).encode("utf-16"), 2),
        ("lines", lambda events: as_lines(*events), 2),
        ("lines-windows", lambda events: b"\xef\xbb\xbf" + as_lines(*events).replace(b"\n", b"\r\n\r\n"), 2),
    ],
)
def test_every_shape_of_body_gives_the_same_outcomes(worker, call, rule, shape, sent):
    events = [change(rule, id, data={"name": "Zoë", "big": 10**40}) for id in (1, 2)]
    assert call("/v1/events", shape(events)).json() == {"accepted": sent}
    outcomes = awaited(worker.client, "record-outcomes", rule, count=sent)
    assert [(each["id"], each["data"]) for each in outcomes] == [(each["id"], each["data"]) for each in events[:sent]]


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        (b" \n", 400, "the body is empty"),
        (b"42", 400, "line 1: the event must be a JSON object"),
        (GOOD + b'\n{"type":"change","rule":"r"}', 400, "line 3: id: is required"),
        (GOOD + b'{"type":', 400, "line 2: the event is not JSON"),
        (GOOD + b'{"type":"change","rule":"r","id":"\xe9"}', 400, "line 2: the event is not UTF-8"),
        (b'[%b,{"type":"chnage"}]' % GOOD, 400, "event 2: type: 'chnage' is not a known type"),
        (b"[%b," % GOOD, 400, "the body is not a JSON array"),
        (GOOD + b'{"type":"tick"}', 400, "line 2: type: a tick"),
        (
            as_lines(notification("t", "a", occurred_at="2999-01-01T00:00:00Z")),
            400,
            "line 1: occurred_at: is more than",
        ),
        (GOOD + b'{"type":"stop","rule":"r","actor":"x"}', 403, "line 2: type: this is a command"),
        (GOOD + b'"%b"' % (b"x" * 10**6), 413, "line 2: the event is larger than"),
        (b'[{"a":' * 10**5, 413, "the body nests too deeply"),
        (b'{"a":' * 10**5, 413, "the body nests too deeply"),
        (b"[0]", 400, "the body is not a JSON array of objects"),
        (b"[%b{}]" % (b"{}," * MAX_BODY_EVENTS), 413, "the body has more than"),
        (GOOD * (MAX_BODY_EVENTS + 1), 413, "the body has more than"),
        (b"\xff\xfe{\x00\x00\xd8", 400, "the body is neither UTF-8 nor valid utf-16"),
    ],
    ids=count(),
)
def test_one_mistake_refuses_the_whole_body_and_says_where(worker, call, body, status, message):
    with nothing_appended(worker):
        answer = call("/v1/events", body)
    assert (answer.status_code, answer.json()["message"][: len(message)]) == (status, message)


@pytest.mark.parametrize("chunked", [False, True])
def test_the_body_is_bounded_whether_or_not_it_states_its_length(worker, call, chunked):
    parts = [GOOD, b"\n" * MAX_BODY_BYTES]
    with nothing_appended(worker):
        answer = call("/v1/events", iter(parts) if chunked else b"".join(parts))
    assert (answer.status_code, answer.json()["reason"]) == (413, "too_large")


def test_a_compressed_body_is_named_as_such(call):
    assert "compressed" in call("/v1/events", b"\x1f\x8b", headers={"Content-Encoding": "gzip"}).json()["message"]


@pytest.mark.parametrize(
    ("role", "event", "status"),
    [
        (None, change("own-1", 1), 401),
        ("wrong", change("own-1", 1), 401),
        ("viewer", change("own-1", 1), 403),
        ("producer", change("other", 1), 403),
        ("producer", notification("other", "a"), 403),
    ],
)
def test_a_token_must_cover_every_event(worker, call, role, event, status):
    with nothing_appended(worker):
        assert call("/v1/events", GOOD + as_lines(event), role=role).status_code == status


def test_a_producer_sends_to_both_sides_at_once(worker, call):
    assert call("/v1/events", as_lines(change("own-2", 1), notification("own", "a")), role="producer").is_success
    assert awaited(worker.client, "record-outcomes", "own-2")[0]["type"] == "created"
    assert awaited(worker.client, "notice-outcomes", "own")[0]["type"] == "accepted"


def test_only_support_queues_commands_and_only_under_its_own_name(worker, call):
    stop = as_lines({"type": "stop", "rule": "own-3", "actor": "somebody else"})
    with nothing_appended(worker):
        roles = (None, "viewer", "producer")
        assert [call("/v1/topics/commands", stop, role=role).status_code for role in roles] == [401, 403, 403]
        assert call("/v1/topics/commands", GOOD).status_code == 400
    assert call("/v1/topics/commands", stop).is_success
    assert awaited(worker.client, Topic.RULE_OUTCOMES, "own-3", "applied")[0]["actor"] == "support"


def test_what_the_log_did_not_take_is_not_acknowledged(worker, call, monkeypatch):
    def refuse(*_):
        raise DeliveryError("the disk is full")

    monkeypatch.setattr(worker.client.bus, "append", refuse)
    answer = call("/v1/events", GOOD)
    assert (answer.status_code, answer.json()["message"]) == (503, "the disk is full")
