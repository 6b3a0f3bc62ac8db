import pytest

from holdback.client.client import Client
from tests.support.api import hold_events


def withdrawn(api, rule):
    return [record["id"] for record in api.get("rules", rule, "records", only="withdrawn")["records"]]


def test_a_release_withdraws_what_the_hold_counted_in_the_tokens_name(api):
    stop_id = api.hold("released")
    answer = api.command("released", "release", stop_id=stop_id, count=12, note="checked with sales")
    assert (answer["type"], answer["actor"], answer["note"]) == ("applied", "ana", "checked with sales")
    assert withdrawn(api, "released") == [str(number) for number in range(12)]
    stop = api.get("rules", "released", "stops", stop_id)
    assert (stop["ended"]["reason"], stop["ended"]["actor"], stop["hold"]) == ("released", "ana", None)
    assert stop["summary"].startswith("12 of 20 records")


def test_a_stale_release_is_refused(api):
    seen = api.hold("stale")
    assert api.command("stale", "release", 409, stop_id=seen, count=11)["reason"] == "count_mismatch"
    api.command("stale", "discard", stop_id=seen)
    refusal = api.command("stale", "release", 409, stop_id=seen, count=12, command_id="late")
    assert (refusal["reason"], refusal["command_id"]) == ("stale_stop", "late") and refusal["message"]
    assert withdrawn(api, "stale") == []


def test_one_command_id_acts_once(api):
    stop_id = api.hold("once")
    answers = [api.command("once", "discard", stop_id=stop_id, command_id="c1") for _ in range(2)]
    assert [answer["repeated"] for answer in answers] == [False, True]
    assert [stop["stop_id"] for stop in api.get("rules", "once")["stops"]] == [stop_id + 1]
    assert [entry["command_id"] for entry in api.get("audit", rule="once")["entries"]].count("c1") == 1


def test_the_next_query_sees_a_command(api):
    for count in range(10):
        api.http.post("/v1/rules/seen/commands/rule.put", json={"settings": {"min_count": count}})
        assert api.get("rules", "seen")["settings"]["min_count"] == count


def test_the_list_of_stops_shows_a_command_as_soon_as_it_is_answered(api):
    def listed():
        return [stop["kind"] for stop in api.get("stops")["stops"] if stop["rule"] == "listed"]

    api.command("listed", "stop")
    assert listed() == ["manual"]
    api.command("listed", "resume", stop_id=1)
    assert listed() == []


def test_selected_records_are_released_kept_and_restored(api):
    stop_id = api.hold("chosen", hold_events("chosen"))
    api.command("chosen", "release", stop_id=stop_id, count=2, ids=[0, "1"])
    api.command("chosen", "keep", ids=["2"])
    api.command("chosen", "restore", ids=["0"])
    assert withdrawn(api, "chosen") == ["1"]
    assert api.get("rules", "chosen", "stops", stop_id)["hold"]["still_waiting"] == 9


@pytest.mark.parametrize(
    ("action", "body", "status", "message"),
    [
        ("stop", b'{"actor": "someone else"}', 400, "actor: comes from the token"),
        ("stop", b'{"rule": "another"}', 400, "rule: comes from the path"),
        ("stop", b'{"type": "retry"}', 400, "type: comes from the path"),
        ("retry", b'{"id": ["1"]}', 400, "id: is not a known field"),
        ("retry", b'{"ids": []}', 400, "ids:"),
        ("release", b'{"stop_id": 1}', 400, "count: is required"),
        ("rule.put", b'{"settings": {"max_fractoin": 0.5}}', 400, "max_fractoin: is not a known field"),
        ("stop", b"[]", 400, "must be a JSON object"),
        ("stop", b"{", 400, "not usable JSON"),
        ("stop", b'{"note": "\xff"}', 400, "not usable JSON"),
        ("stop", b"[" * 5000, 400, "nests deeper"),
        ("stop", b" " * 1_000_000, 413, "larger than"),
        ("explode", b"{}", 404, "Not Found"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_malformed_command_is_explained_and_never_sent(api, action, body, status, message):
    response = api.http.post(f"/v1/rules/malformed/commands/{action}", content=body)
    assert response.status_code == status and message in response.json()["message"]
    api.get("rules", "malformed", status=404)


def test_settings_that_disagree_are_refused(api):
    refusal = api.command("disagree", "rule.put", 400, settings={"reversible": False})
    assert refusal["reason"] == "invalid" and "requires checks" in refusal["message"]


def test_a_command_without_an_answer_says_how_to_get_it(api, monkeypatch):
    sent = []
    with monkeypatch.context() as patch:
        patch.setattr(Client, "send", lambda self, command: sent.append(command))
        response = api.http.post("/v1/rules/slow/commands/stop", params={"wait": 0.05})
    assert (response.status_code, response.json()["command_id"]) == (504, sent[0].command_id)
    api.send(*sent)
    assert api.command("slow", "stop", command_id=sent[0].command_id)["repeated"]
