"""Every route is tried with a scoped token, so that a new one cannot forget the scope."""

import re
import threading

import pytest

from holdback.admin.web import health
from holdback.admin.web.api import events, topics
from holdback.admin.web.queries.router import PEER_PATH, QUERY_SIGNATURE_HEADER
from holdback.admin.web.queries.state_queries import PreviewQuery
from holdback.admin.web.siblings import Siblings
from holdback.admin.web.wire import to_json
from holdback.schemas.topics import Topic
from tests.support.api import bearer, notification
from tests.support.panel import browser_of, furnish, visit, with_panel

THEIRS = "theirs"


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with with_panel(tmp_path_factory.mktemp("data")) as made:
        bus, never = made.runtime.bus, threading.Event()
        for router in (
            events.routes(bus),
            topics.routes(bus, never),
            health.routes(made.runtime, never, THEIRS.encode, Siblings()),
        ):
            made.app.include_router(router)
        furnish(made, lambda text: f"{THEIRS}-{text}")
        made.hold("mine-1")
        made.send(notification("mine", "r1", ["reader"]))
        made.http.post(f"/v1/tenants/{THEIRS}-acme/requests/{THEIRS}-order-1/cancel", json={}).raise_for_status()
        assert made.http.post("/v1/events", json={"type": f"{THEIRS}-type"}).status_code == 400
        made.runtime.bus.append(Topic.RECORDS, [(b"mine-1", b'{"type": "change", "rule": "mine-1"}')])
        made.runtime.drain()
        yield made


def routes(app):
    def walk(found, prefix=""):
        for route in found:
            if hasattr(route, "original_router"):
                yield from walk(route.original_router.routes, prefix + route.include_context.prefix)
            else:
                yield from ((method, prefix + route.path) for method in route.methods)

    return sorted(set(walk(app.routes)))


def filled(template):
    values = {"rule": f"{THEIRS}-shop-products", "tenant": f"{THEIRS}-acme", "stop_id": "2", "action": "keep"}
    values |= {"id": f"{THEIRS}-item-1", "request_id": f"{THEIRS}-order-1", "recipient": f"{THEIRS}-customer-7"}
    return re.sub(r"\{(\w+)(:\w+)?\}", lambda found: values.get(found[1], "0-0"), template)


@pytest.mark.parametrize("name", ["desk", "screen"])
def test_a_route_that_names_another_rule_or_tenant_is_refused_and_changes_nothing(api, name):
    before = [api.runtime.bus.watermark_offsets(topic) for topic in (Topic.COMMANDS, Topic.NOTICES)]
    named = [(method, template) for method, template in routes(api.app) if re.search(r"\{(rule|tenant)\b", template)]
    assert len(named) > 60
    answers = {
        (method, template): api.http.request(method, filled(template), headers=bearer(name)).status_code
        for method, template in named
    }
    assert {route: status for route, status in answers.items() if status != 403} == {}
    assert [api.runtime.bus.watermark_offsets(topic) for topic in (Topic.COMMANDS, Topic.NOTICES)] == before


@pytest.mark.parametrize("name", ["desk", "screen"])
def test_no_list_or_page_shows_what_is_theirs(api, name):
    lists = [template for method, template in routes(api.app) if method == "GET" and "{" not in template]
    for kind in ("audit", "rejected"):
        refs = [entry["ref"] for entry in api.get(kind)["entries"]]
        lists += [f"{prefix}/{kind}/{ref}" for ref in refs for prefix in ("", "/v1")]
    shown_to_all = 0
    for address in lists:
        assert THEIRS not in api.http.get(address, headers=bearer(name)).text, address
        shown_to_all += THEIRS in api.http.get(address).text
    assert shown_to_all > 20


def test_its_own_are_all_there(api):
    assert [each["rule"] for each in api.get("rules", caller="screen")["rules"]] == ["mine-1"]
    assert {each["rule"] for each in api.get("audit", caller="desk")["entries"]} == {"mine-1"}
    assert [each["rule"] for each in api.get("rejected", caller="desk")["entries"]] == ["mine-1"]
    api.get("tenants", "mine", "requests", "r1", caller="desk")
    assert api.command("mine-1", "keep", caller="desk", ids=["0"])["result"]["effect"]["kept"] == 1
    home = visit(browser_of(api, "desk"), "/").text
    assert "mine-1" in home and "Others may be stopped" in home


@pytest.mark.parametrize("topic", Topic)
def test_topics_give_only_its_own_outcomes_and_no_group(api, topic):
    def post(route, **body):
        return api.http.post(f"/v1/topics/{topic}/{route}", json=body, headers=bearer("desk"))

    read = post("read", limit=10_000)
    if topic in (Topic.RECORDS, Topic.COMMANDS, Topic.NOTICES, Topic.REJECTED):
        assert read.status_code == 403
    else:
        assert ("mine" in read.text, THEIRS in read.text) == (True, False)
    grouped = post("read", group="g"), post("commit", group="g", positions={}), post("leave", group="g", member="m")
    assert [each.status_code for each in grouped] == [403] * 3


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("events", {"type": "deletion", "rule": THEIRS, "id": "a"}),
        ("events", notification(THEIRS, "r", ["a"])),
        ("topics/commands", {"type": "stop", "rule": THEIRS, "actor": "a"}),
        ("topics/commands", {"type": "reset_clock", "rule": "mine-1", "actor": "a"}),
        ("rules/mine-2/commands/rule.add", {"template": "shop"}),
    ],
)
def test_it_sends_nothing_that_reaches_another(api, route, body):
    assert api.http.post(f"/v1/{route}", json=body, headers=bearer("desk")).status_code == 403


def test_a_forwarded_preview_cannot_name_another_rule_inside_its_own(api):
    command = f'{{"type": "keep", "rule": "{THEIRS}-shop-products", "actor": "a", "stop_id": 2}}'
    body = to_json(PreviewQuery(key="mine-1", command=command))
    signature = api.access.sign_query(api.access.by_token(bearer("desk")["Authorization"][7:]), body)
    assert api.http.post(PEER_PATH, content=body, headers={QUERY_SIGNATURE_HEADER: signature}).status_code == 403
