import csv
import io

import pytest

from holdback.admin.web.paths import path
from holdback.admin.web.problems import Problem
from holdback.admin.web.queries import records
from holdback.schemas.topics import Topic
from tests.support.api import ODD_NAMES, bearer, hold_events, notification, token
from tests.support.local import eventually

EXACT = b'{"big":123456789012345678901234567890,"fine":0.1000000000000000055511151231257827,"e":1E400,"zero":-0}'


def exported(api, rule, stop_id, **params):
    response = api.http.get(path("v1", "rules", rule, "stops", stop_id, "records.csv"), params=params)
    assert response.headers["content-type"] == "text/csv; charset=utf-8"
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"), newline="")))


def open_stops(api, rule, caller="ana"):
    return [stop for stop in api.get("stops", caller=caller, limit=200)["stops"] if stop["rule"] == rule]


@pytest.mark.parametrize("name", ODD_NAMES)
def test_any_name_works_in_every_place(api, name):
    stop_id = api.hold(name, hold_events(name, [name, *range(19)]))
    assert api.get("rules", name)["rule"] == api.get("rules", name, "stops", stop_id)["rule"] == name
    assert api.get("rules", name, "records", name)["id"] == name
    assert api.get("rules", name, "stops", stop_id, "records")["records"][0]["id"] == name
    assert exported(api, name, stop_id)[0]["id"].removeprefix("'") == name
    assert {entry["rule"] for entry in api.get("audit", rule=name)["entries"]} == {name}

    api.send(notification(name, name, [name]))
    assert api.get("tenants", name, "requests", name)["told"] == 1
    (notice,) = api.get("tenants", name, "inboxes", name)["notices"]
    assert api.http.post(path("v1", "tenants", name, "notices", notice["notice_id"], "read")).json()["read"]
    assert api.get("tenants", name, "inboxes", name)["unread"] == 0


def test_numbers_in_data_are_not_altered(api):
    change = b'{"type":"change","rule":"exact","id":"0","data":%b}' % EXACT
    events = hold_events("exact")
    stop_id = api.hold("exact", [change, *events[1:]])
    api.send(
        b'{"type":"notification","tenant":"exact","request_id":"n","definition":"d","recipients":["u"],'
        b'"title":"t","data":%b}' % EXACT
    )
    for where in ("rules/exact/records/0", f"rules/exact/stops/{stop_id}/records", "tenants/exact/inboxes/u"):
        assert EXACT in api.http.get(f"/v1/{where}").content, where
    assert exported(api, "exact", stop_id)[0]["data"] == EXACT.decode()


def test_formulas_stay_text_in_the_export(api):
    formulas = ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", "\r=1", "  =1", "\uff1d1", "'quoted"]
    others = ["a,=1", 'a";=1', "a\n=1"]
    events = hold_events("sheet", [*formulas, *others, *range(8)], data=lambda _: {"cell": "=1+1"})
    stop_id = api.hold("sheet", [event | {"batch": "=cmd()"} for event in events])
    rows = exported(api, "sheet", stop_id)
    assert [row["id"] for row in rows] == [f"'{formula}" for formula in formulas] + others
    assert {(row["batch"], row["data"]) for row in rows} == {("'=cmd()", '{"cell":"=1+1"}')}


def test_an_export_spans_pages_and_fails_if_the_hold_ends_meanwhile(api, monkeypatch):
    monkeypatch.setattr(records, "MAX_PAGE", 5)
    stop_id = api.hold("long")
    assert [row["id"] for row in exported(api, "long", stop_id)] == [str(number) for number in range(12)]
    assert [row["id"] for row in exported(api, "long", stop_id, search="item 1")] == ["1", "10", "11"]

    chunks = api.app.state.queries.records.export(api.access.by_token(token("ana")), "long", stop_id)
    next(chunks)
    api.command("long", "keep", stop_id=stop_id)
    with pytest.raises(Problem, match="not an open hold"):
        next(chunks)
    api.get("rules", "long", "stops", stop_id, "records.csv", status=404)


def test_only_support_sees_findings_and_notes(api):
    api.hold("shop-secret", hold_events("shop-secret", [f"secret-{number}" for number in range(20)]))
    api.command("shop-secret", "stop", note="secret-note")
    eventually(lambda: [stop["kind"] for stop in open_stops(api, "shop-secret")] == ["breaker", "manual"])
    for where in ("/v1/stops?limit=200", "/v1/rules?search=shop", "/v1/rules/shop-secret"):
        assert "secret-0" in (full := api.http.get(where).text) and "secret-note" in full
        for caller in ("wall", "shop"):
            text = api.http.get(where, headers=bearer(caller)).text
            assert '"held":12' in text and "secret-0" not in text and "secret-note" not in text


def test_a_producer_sees_only_its_own_rules_and_tenants(api):
    api.hold("not-a-shop")
    api.send({"type": "change", "rule": "shop-own", "id": 1}, notification("acme", "mine", ["u"]))
    eventually(lambda: open_stops(api, "not-a-shop") and api.get("rules", search="shop-own")["rules"])
    assert open_stops(api, "not-a-shop", "shop") == []
    names = {rule["rule"] for rule in api.get("rules", caller="shop")["rules"]}
    assert "shop-own" in names and all(name.startswith("shop-") for name in names)
    api.get("rules", "shop-own", "records", 1, caller="shop", status=403)
    assert api.get("tenants", "acme", "inboxes", "u", caller="shop")["unread"] == 1
    assert api.http.post("/v1/tenants/acme/notices/mine%2Fu/read", headers=bearer("shop")).status_code == 200


def test_a_request_says_why_nobody_was_told(api):
    api.send({"type": "cancellation", "tenant": "t", "request_id": "late"}, notification("t", "late", ["u"]))
    history = api.get("tenants", "t", "requests", "late")
    assert (history["told"], history["why_untold"]) == (0, "tombstoned")


def test_listings_come_with_their_clear_rate(api):
    for name, size, complete in (("a", 20, True), ("b", 16, True), ("c", 17, True), ("d", 1, False)):
        listing = {"rule": "listed", "listing": name}
        api.send(
            {"type": "listing.start", "watermark": name, **listing},
            {"type": "listing.page", "records": [{"id": number} for number in range(size)], **listing},
            {"type": "listing.end", "count": size, "complete": complete, **listing},
        )
    page = api.get("rules", "listed", "listings", caller="wall")
    assert [(entry["listing"], entry.get("marked")) for entry in page["entries"]] == [
        ("d", None),
        ("c", 0),
        ("b", 4),
        ("a", 0),
    ]
    assert page["clear_rate"] == 0.25


def test_rejected_input_is_listed_with_its_cause(api):
    api.client.bus.append(Topic.RECORDS, [(b"r", b'{"type":"change","rule":"r"}')])
    (entry,) = eventually(lambda: api.get("rejected")["entries"])
    assert (entry["message"], entry["input"]) == ("id: is required", '{"type":"change","rule":"r"}')


@pytest.mark.parametrize(
    ("where", "status", "message"),
    [
        ("rules/none", 404, "there is no rule 'none'"),
        ("rules/none/stops/1", 404, "there is no rule 'none'"),
        ("rules/some/stops/7", 404, "no open stop 7"),
        ("rules/some/records/none", 404, "has no record 'none'"),
        ("tenants/t/requests/none", 404, "has no request 'none'"),
        ("rules/%FF", 404, "there is no rule"),
        ("rules/" + "x" * 600, 400, "rule: "),
        ("rules/some/stops/x", 400, "stop_id: "),
        ("rules?limit=0", 400, "limit: "),
        ("rules/some/records?only=lost", 400, "only: "),
        ("rules/some/records?only=held&cursor=x", 400, "cursor: "),
        ("stops?cursor=x", 400, "cursor: "),
        ("audit?cursor=1", 400, "cursor: "),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_mistaken_query_names_its_cause(api, where, status, message):
    api.send({"type": "change", "rule": "some", "id": 1})
    response = api.http.get(f"/v1/{where}")
    assert response.status_code == status and message in response.json()["message"]
