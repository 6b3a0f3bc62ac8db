"""The audit trail and rejected input, in Chromium."""

import json
import threading
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa
from fastapi.testclient import TestClient

from holdback.admin.web.access import Caller
from holdback.admin.web.app import create_app
from holdback.admin.web.queries import audit
from holdback.client.outbox.writer import Outbox
from holdback.connectors.outbox.config import OutboxConfig
from holdback.connectors.outbox.database import existing_table
from holdback.connectors.outbox.relay import relay_batch
from holdback.connectors.runtime.rule_states import RuleStateTable
from holdback.schemas.topics import Topic, partition_for
from tests.support.api import bearer, hold_events
from tests.support.browser import follow, press, text_of
from tests.support.panel import visit

pytestmark = pytest.mark.browser


def rows(page):
    return page.locator("tbody th > a").all_inner_texts()


def test_the_trail_is_filtered_and_newest_first_over_partitions(api, tab):
    assert partition_for("north", 2) != partition_for("west", 2)
    for rule in ("north", "west"):
        api.send(*hold_events(rule, deleted=0))
    api.command("north", "stop", note="Upgrading")
    api.command("west", "rule.put", caller="ben", settings={"retention": "7d"})
    api.app.state.notice_commands.audit(Caller("ben", "support"), "acme", "take_back", "Sent in error", request_id="r1")
    api.command("north", "resume", caller="ben", stop_id=1)
    page = tab("/audit")
    everything = ["Resume the rule after stop 1", "Take back request r1", "Change retention", "Stop the rule"]
    assert rows(page) == everything
    assert all(words in text_of(page) for words in ("Upgrading", "Sent in error", "Tenant acme", "retention = 7d"))

    def filtered(**typed):
        for label, text in typed.items():
            field = page.get_by_label(label, exact=label != "Command")
            field.select_option(label=text) if label == "Command" else field.fill(str(text))
        press(page, "Filter")
        return rows(page)

    today = datetime.now(UTC).date()
    assert filtered(Rule=" north ", Person="ben ") == everything[:1]
    assert [entry["action"] for entry in api.get("audit", tenant="acme")["entries"]] == ["take_back"]
    assert filtered(Person="", Command="Stop", From=today - timedelta(1), To=today) == everything[3:]
    assert api.get("audit", since=str(today + timedelta(2)))["entries"] == []
    filtered(From="1 May", To="soon")
    assert "From: must be a date" in text_of(page) and "To: must be a date" in text_of(page)
    assert page.get_by_label("From").input_value() == "1 May"


def test_all_of_a_commands_ids_are_named_on_request(api, tab, rule, monkeypatch):
    ids = [f"id-{number}" for number in range(60)]
    api.hold(rule, hold_events(rule, ids, 50))
    api.command(rule, "keep", ids=ids[:45])
    api.command(rule, "keep", ids=ids[:20] + ids[45:47])
    page = tab(f"/audit?rule={rule}")
    with page.expect_navigation():
        page.get_by_role("link", name="See all the ids").last.click()
    assert "All 45 of its ids" in text_of(page) and page.locator(".ids li").all_inner_texts() == ids[:45]

    monkeypatch.setattr(audit, "read_backwards", lambda *arguments, **options: ([], None))
    page.reload()
    assert "The first 20 of its ids The log no longer has the command" in text_of(page)


def test_rejected_input_has_its_rule_or_tenant_and_is_shown_whole(api, tab):
    large = json.dumps({"type": "change", "rule": "books", "data": {"text": "word " * 40_000}})
    api.runtime.bus.append(Topic.RECORDS, [(b"books", large.encode()), (b"films", b"?"), (b"x", b'{"rule": "maps"}')])
    api.runtime.bus.append(Topic.NOTICES, [(b"acme", b'{"type": "notification"}')])
    api.runtime.drain()
    page = tab("/rejected")
    assert all(owner in text_of(page) for owner in ("Rule books", "Rule films", "Rule maps", "Tenant acme"))
    page.get_by_label("Rule").fill("books ")
    assert "films" not in press(page, "Filter") and page.locator("article").count() == 1
    follow(page, "See the whole event")
    assert page.inner_text("pre") == large
    assert [entry["tenant"] for entry in api.get("rejected", tenant="acme")["entries"]] == ["acme"]


def test_the_outboxs_rows_and_what_http_refused_are_included(api, tmp_path):
    config = OutboxConfig(url=f"sqlite:///{tmp_path}/app.db")
    app = create_app(api.runtime, api.access, RuleStateTable(api.runtime.bus), threading.Event(), bytes, config)
    http = TestClient(app, headers=bearer("ana"))
    assert "app.db does not exist" in visit(http, "/rejected").text

    engine = sa.create_engine(config.url.get_secret_value(), poolclass=sa.NullPool)
    with engine.begin() as connection:
        Outbox().create(connection)
    table = existing_table(engine, config.table)
    with engine.begin() as connection:
        connection.execute(table.insert(), [{"event": '{"type": "change", "rule": "cups"}'}, {"event": "?"}])
    relay_batch(engine, table, api.client)
    good = {"type": "change", "rule": "shop-a", "id": 1}
    for events, status in (([good], 200), ([good, good, {}], 400), ([good | {"rule": "other"}], 403)):
        assert http.post("/v1/events", json=events, headers=bearer("shop")).status_code == status

    text = visit(http, "/rejected?rule=cups").text
    assert "2 rows are set aside in all. Showing 1 found" in text and "id: is required. Rule cups · Row 1" in text
    assert "This worker has refused 4 events in 2 requests" in text and "shop: 4 events" in text
