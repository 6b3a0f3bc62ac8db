"""The pages of requests and recipients in Chromium."""

import json
import threading
from datetime import UTC, datetime, timedelta

import pytest

from holdback.admin.web.app import create_app
from holdback.admin.web.server import HttpServer
from holdback.connectors.runtime.rule_states import RuleStateTable
from holdback.schemas.topics import Topic
from tests.support.api import notification
from tests.support.browser import follow, press, text_of

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def url(api):
    """As a worker that declares a sender for `email` alone."""
    server = HttpServer("127.0.0.1", 0, loopback_only=True)
    states = RuleStateTable(api.runtime.bus)
    server.start(create_app(api.runtime, api.access, states, threading.Event(), bytes, senders=["email"]))
    yield server.url
    server.stop()
    server.wait()
    server.close()


def event(kind, tenant="acme", **fields):
    return {"type": kind, "tenant": tenant, **fields}


def attempt(delivery_id, tenant="acme", **result):
    claim = event("delivery.claim", tenant, delivery_id=delivery_id, sender="one")
    return claim, event("delivery.result", tenant, delivery_id=delivery_id, attempt=1, **result)


def rows(page):
    cells = page.locator("tbody tr").all()
    return {row.locator("th a").inner_text(): " ".join(row.inner_text().split()) for row in cells}


def figures(page, heading):
    card = page.locator("section", has=page.get_by_role("heading", name=heading))
    return dict(
        zip(card.locator("dt").all_inner_texts(), map(int, card.locator("dd b").all_inner_texts()), strict=True)
    )


def recalled(api, request_id):
    outcomes = api.client.outcomes(Topic.NOTICE_OUTCOMES, key="acme", follow=False)
    return [one.recipient for one in outcomes if one.type == "delivery.recall" and one.notice_id.startswith(request_id)]


def test_support_takes_a_request_back_from_some_and_then_from_everyone(api, tab):
    api.send(notification("acme", "big", ["ann", "bob", "cy/1", "dee", "eve"], channels=["email"]))
    api.send(*attempt("big/ann/email", ok=True), *attempt("big/bob/email", ok=True))
    api.send(*attempt("big/dee/email", ok=False, permanent=True, error="no such mailbox"))
    assert "Take back" not in text_of(tab("/tenants/acme/requests/big", "shop"))
    page = tab("/tenants/acme/requests/big")
    assert "1 delivery failed." in text_of(page) and "no such mailbox" in rows(page)["dee"]
    assert page.locator("h1 .is-good, h1 .is-dispatched").count() == 0
    assert "No recipient is selected" in press(page, "Take back from the selected")
    follow(page, "Go back")

    for name in ("ann", "cy/1"):
        page.get_by_label(f"Select {name}").check()
    asked = press(page, "Take back from the selected")
    assert "1 delivery that still waits is stopped" in asked and "1 message that went out" in asked
    assert recalled(api, "big") == []
    page.get_by_label("Note").fill("Lost access")
    assert "Taken back." in press(page, "Take back from 2 recipients")
    assert recalled(api, "big") == ["ann"] and "Lost access" in rows(page)["cy/1"]
    assert figures(page, "Deliveries") == {"Waiting": 1, "Sent": 2, "Stopped": 1, "Failed": 1}

    press(page, "Take back")
    assert "It reached the inbox of 5 recipients, and then it was cancelled." in press(page, "Take back from everyone")
    assert page.get_by_role("button", name="Take back").count() == 0
    api.send(event("recall.result", delivery_id="big/bob/email", attempt=1, ok=False, permanent=True, error="HTTP 410"))
    page.reload()
    assert figures(page, "Recalls") == {"Requested": 1, "Pending": 0, "Done": 0, "Failed": 1}
    page.get_by_role("searchbox").fill(" BO")
    assert "1 recall failed." in press(page, "Search") and "Recalled" not in text_of(page)
    assert list(rows(page)) == ["bob"] and "Last error: HTTP 410" in rows(page)["bob"]

    trail = text_of(tab("/audit?tenant=acme"))
    assert trail.count("Take back request big") == 2 and "from 2 chosen recipients" in trail and "Lost access" in trail


def test_a_tenant_and_a_recipient_lead_to_why_each_request_did_not_arrive(api, tab):
    now = datetime.now(UTC)

    def to_zed(request_id, **fields):
        return notification("zoo", request_id, ["zed"], **fields)

    api.send(
        to_zed("delayed", send_at=now + timedelta(days=200, hours=1)),
        event("cancellation", "zoo", request_id="tombstoned"),
        to_zed("tombstoned"),
        to_zed("replaced", delay="1h", supersede_key="k", occurred_at=now - timedelta(seconds=1)),
        notification("zoo", "newest", ["someone"], supersede_key="k", occurred_at=now),
        to_zed("outdated", supersede_key="k", occurred_at=now - timedelta(seconds=2)),
        to_zed("expired", delay="1h", ttl="1m"),
    )
    api.runtime.bus.append(Topic.NOTICES, [(b"zoo", json.dumps(to_zed("bad", ttl="soon")).encode())])
    api.runtime.drain()
    page = tab("/tenants/zoo/inboxes/zed")
    assert "This inbox is empty. These requests named them." in text_of(page) and len(rows(page)) == 5

    api.send(to_zed("first", fold_key="f", channels=["email", "sms"]), to_zed("second", fold_key="f"))
    api.send(*attempt("first/zed/email", "zoo", ok=False, permanent=True, error="no such mailbox"))
    page.goto("/notices")
    page.get_by_label("Tenant").last.fill(" zoo")
    page.get_by_label("Recipient id").fill("zed ")
    assert "bad Rejected ttl: must be a number of seconds" in press(page, "Find their requests")
    found = rows(page)
    for request_id, words in [
        ("delayed", "Delayed due in 200 days"),
        ("tombstoned", "its cancellation had arrived first"),
        ("replaced", "it was replaced by newest"),
        ("outdated", "a newer request had arrived first, which is newest"),
        ("expired", "its ttl is over before its wait is"),
        ("second", "joined the notice of first"),
        ("first", "Last error: no such mailbox"),
        ("first", "No sender is configured for “sms”"),
    ]:
        assert words in found[request_id], found

    follow(page, "Inbox")
    press(page, "Mark as read")
    assert "Mark notice first/zed as read" in text_of(tab("/audit?tenant=zoo"))


def test_a_requests_times_say_only_what_happened(api, tab):
    def times(request_id):
        page = tab(f"/tenants/acme/requests/{request_id}")
        return page.locator("section", has=page.get_by_role("heading", name="When")).locator("dt").all_inner_texts()

    api.send(notification("acme", "retired", ["u"], definition="old"), event("retire", definition="old"))
    api.send(notification("acme", "keyed", ["u"], supersede_key="k", delay="1h"))
    api.send(event("cancellation", supersede_key="k"))
    api.send(event("cancellation", request_id="retired"), event("cancellation", request_id="bad"))
    assert times("retired") == ["Occurred", "Arrived", "Retired", "A later cancellation changed nothing"]
    assert times("keyed") == ["Occurred", "Arrived", "Cancelled", "Was due to be shown"]

    for request_id in ("bad", "worse"):
        api.runtime.bus.append(Topic.NOTICES, [(b"acme", json.dumps(notification("acme", request_id, 7)).encode())])
    api.runtime.drain()
    assert "It was rejected: recipients: must be a valid list" in text_of(tab("/tenants/acme/requests/bad"))
    assert "it was rejected at" in text_of(tab("/tenants/acme/requests/worse"))
    assert "valid list" not in text_of(tab("/tenants/acme/requests/worse", "shop"))
