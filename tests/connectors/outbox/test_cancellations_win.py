"""Real relays and tasks, judged by what was shown and what the receiver got."""

import json
import re
import threading

import pytest

from holdback.connectors.outbox import relay, rows
from holdback.schemas.times import parse_time
from holdback.schemas.topics import Topic
from tests.support.local import eventually
from tests.support.outbox import change, only_sqlite
from tests.support.providers import HttpServer
from tests.support.sending import Tenant
from tests.support.workers import in_process


def shown(tenant):
    return [outcome["notice_id"] for outcome in tenant.outcomes("notice.shown")]


def test_behind_a_backlog_with_three_relays(db, client, monkeypatch):
    monkeypatch.setattr(rows, "BATCH_ROWS", 10)
    tenants = [Tenant(client, name) for name in "abcd"]
    for tenant in tenants:
        client.send(tenant.notification("delayed", delay="1ms"), tenant.notification("stands"))
        db.add(tenant.notification("immediate"))
    db.add(*map(change, range(300)))
    db.add(*(tenant.cancellation(request_id) for tenant in tenants for request_id in ("delayed", "immediate")))
    with db.relays(client, 3):
        for tenant in tenants:
            tenant.wait_for("notice.shown", "stands")
            assert [outcome["told"] for outcome in tenant.outcomes("cancelled")] == [0, 0]
            assert shown(tenant) == ["stands/ann"]


def test_an_outbox_that_is_never_empty_holds_up_nothing_for_ever(db, client, monkeypatch):
    def relay_and_refill(*arguments):
        db.add(change(1), change(2))
        return relay_batch(*arguments)

    relay_batch, acme = relay.relay_batch, Tenant(client)
    monkeypatch.setattr(rows, "BATCH_ROWS", 1)
    monkeypatch.setattr(relay, "relay_batch", relay_and_refill)
    with db.relays(client):
        acme.notify("r1")
        acme.wait_for("notice.shown", timeout_s=30)
    assert db.left()


@only_sqlite
def test_a_long_interval_delays_nothing_that_is_due_and_idle_relays_append_nothing(db, client):
    acme = Tenant(client)
    with db.relays(client, 2, interval="1h"):
        acme.notify("r1", delay="300ms")
        acme.wait_for("notice.shown", timeout_s=30)
        threading.Event().wait(0.3)
        ends = client.bus.watermark_offsets(Topic.NOTICES)
        threading.Event().wait(1.2)
        assert client.bus.watermark_offsets(Topic.NOTICES) == ends


@only_sqlite
@pytest.mark.parametrize(
    ("harm", "mend"),
    [
        ("ALTER TABLE holdback_outbox RENAME TO away", "ALTER TABLE away RENAME TO holdback_outbox"),
        ("CREATE TRIGGER no BEFORE DELETE ON holdback_outbox BEGIN SELECT RAISE(ABORT, 'no'); END", "DROP TRIGGER no"),
    ],
    ids=["unreadable", "stuck"],
)
def test_what_is_due_waits_for_max_wait_and_alerts_say_so(db, tmp_path, caplog, harm, mend):
    def alerts():
        return [request.verified()["type"] for request in list(pager.requests)]

    def table(name, server):
        return f"[{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in server.settings().items())

    db.add(change(1))
    db.execute(harm)
    with HttpServer() as hook, HttpServer() as pager:
        config = (
            f'outbox = {{url = "{db.url}", max_wait = "2s"}}\n{table("senders.out", hook)}{table("alerts.ops", pager)}'
        )
        with in_process(tmp_path, config) as worker:
            acme = Tenant(worker.client)
            acme.notify("r1")
            eventually(lambda: hook.requests and len(alerts()) == 2)
            accepted, sent = (next(iter(worker.client.outcomes(Topic.NOTICE_OUTCOMES))), hook.requests[0].json)
            assert (parse_time(sent["timestamp"]) - accepted.at).total_seconds() >= 2
            assert re.search(rb'holdback_outbox_wait_seconds{partition="\d"} [2-9]', worker._render_metrics())
            db.execute(mend)
            eventually(lambda: len(alerts()) == 3)
    assert alerts() == ["outbox.waiting", "outbox.ran_out", "outbox.recovered"]
    assert "for up to 2 seconds" in pager.requests[0].json["data"]["text"]
    assert "waited out outbox.max_wait" in caplog.text
