"""From a producer's transaction in PostgreSQL, through workers on Kafka, to local SMTP and HTTP servers."""

import json
import signal
import threading
from contextlib import ExitStack
from datetime import datetime, timedelta

import pytest
import sqlalchemy as sa

from holdback.client.client import Client
from holdback.client.outbox.writer import Outbox
from holdback.schemas.topics import Topic, partition_for
from tests.support.local import eventually
from tests.support.providers import HttpServer, Reply, SmtpServer
from tests.support.sending import Tenant

PATIENCE_S = 180
RULES = list({partition_for(rule, 2): rule for rule in "abcdefgh"}.values())


def toml(tables):
    return "".join(
        f"[{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
        for name, keys in tables.items()
    )


class Shop(Tenant):
    """A producer that writes only to its own database."""

    def __init__(self, client, engine):
        super().__init__(client, "shop", "email")
        self.engine = engine

    def commit(self, *events):
        with self.engine.begin() as connection:
            Outbox().add(connection, *events)

    def notify(self, request_id, **fields):
        self.commit(self.notification(request_id, recipients=[f"{request_id}@example.com"], **fields))

    def cancel(self, request_id):
        self.commit(self.cancellation(request_id))

    def wait_for(self, type, request_id):
        return super().wait_for(type, request_id, PATIENCE_S)


def seen(server):
    return [(payload["type"], payload["data"]["title"]) for payload in (each.verified() for each in server.requests)]


def the_survivor_reports_every_rules_stop(pager, worker):
    def reported(type, link):
        alerts = [request.verified() for request in list(pager.requests)]
        return {each["data"]["rule"] for each in alerts if each["type"] == type and link in each["data"]["link"]}

    eventually(lambda: reported("stop.reminder", f"{worker.url}/rules/") == set(RULES), PATIENCE_S)
    assert reported("stop.opened", "/stops/1") == set(RULES)


def a_rolled_back_cancel_has_no_effect(shop, smtp):
    shop.notify("stands", send_after="2s")
    with shop.engine.connect() as connection:
        Outbox().add(connection, shop.cancellation("stands"))
        shop.wait_for("notice.shown", "stands")
        shop.wait_for("delivery.sent", "stands")
        connection.rollback()
    shop.notify("later")
    shop.wait_for("delivery.sent", "later")
    assert shop.outcomes("cancellation", topic=Topic.NOTICES) == []
    assert [mail["Subject"] for mail in smtp.to("stands@example.com")] == ["stands"]


def a_committed_cancel_recalls_the_mail(shop, smtp):
    shop.cancel("later")
    eventually(lambda: len(smtp.to("later@example.com")) == 2, PATIENCE_S)
    sent, reply = smtp.to("later@example.com")
    assert reply["In-Reply-To"] == sent["Message-ID"]


def a_cancel_that_overtakes_its_notification_tells_nobody(shop):
    with shop.engine.begin() as slow:
        Outbox().add(slow, shop.notification("overtaken", recipients=["overtaken@example.com"]))
        shop.cancel("overtaken")
        shop.wait_for("tombstoned", "overtaken")
    cancelled = shop.wait_for("cancelled", "overtaken")
    assert (cancelled["reason"], cancelled["told"]) == ("tombstone", 0)
    assert shop.outcomes("notice.shown", "overtaken") == []


def a_cancel_during_a_429_wait_sends_nothing_more(shop, limited):
    limited.respond = lambda _: Reply(429, headers={"Retry-After": "30"}) if len(limited.requests) == 1 else None
    shop.notify("refused", channels=["limited"])
    eventually(lambda: shop.outcomes("delivery.result", "refused", Topic.NOTICES), PATIENCE_S)
    for request_id in ("behind", "patient"):
        shop.notify(request_id, channels=["limited"])
    shop.wait_for("delivery.queued", "patient")
    for request_id in ("refused", "behind"):
        shop.cancel(request_id)
    shop.wait_for("delivery.cancelled", "behind")


def a_cancel_while_the_sender_is_paused_sends_nothing(shop, worker):
    worker.process.send_signal(signal.SIGSTOP)
    for request_id in ("paused", "resumed"):
        shop.notify(request_id, channels=["hook"])
    shop.wait_for("delivery.queued", "resumed")
    shop.cancel("paused")
    shop.wait_for("delivery.cancelled", "paused")
    worker.process.send_signal(signal.SIGCONT)
    shop.wait_for("delivery.sent", "resumed")


@pytest.mark.timeout(600)
def test_cancellations_and_a_killed_sender(serve_kafka, brokers, prefix, postgres_url):
    """One test, so that the other cases run while the killed sender's grant (60 s) and retry (30 s) are waited out."""
    with ExitStack() as held:
        smtp = held.enter_context(SmtpServer())
        hook, limited, pager = (held.enter_context(HttpServer()) for _ in range(3))
        engine = sa.create_engine(postgres_url, poolclass=sa.NullPool)
        with engine.begin() as connection:
            Outbox().create(connection)
        alerts = {"alerts.pager": pager.settings(remind_every="2s")}
        tables = {"senders.email": smtp.settings(), "senders.limited": limited.settings(), **alerts}
        steady = serve_kafka(config=toml({"outbox": {"url": postgres_url}, **tables}))
        frail = serve_kafka(config=toml({"senders.hook": hook.settings(timeout="50s"), **alerts}))
        shop = Shop(held.enter_context(Client.kafka(brokers, prefix=prefix)), engine)

        shop.client.send(*({"type": "stop", "rule": rule, "actor": "ann"} for rule in RULES))
        killed = threading.Event()
        hook.respond = lambda _: None if killed.is_set() else killed.wait(PATIENCE_S) and Reply(500)
        shop.notify("orphan", channels=["hook"])
        eventually(lambda: hook.requests, PATIENCE_S)
        frail.kill()
        killed.set()
        the_survivor_reports_every_rules_stop(pager, steady)
        frail.start()

        a_rolled_back_cancel_has_no_effect(shop, smtp)
        a_committed_cancel_recalls_the_mail(shop, smtp)
        a_cancel_that_overtakes_its_notification_tells_nobody(shop)
        a_cancel_during_a_429_wait_sends_nothing_more(shop, limited)
        a_cancel_while_the_sender_is_paused_sends_nothing(shop, frail)
        for request_id in ("patient", "orphan"):
            shop.wait_for("delivery.sent", request_id)
        first, second = shop.outcomes("delivery.granted", "orphan")
        assert [worker.stop() for worker in (frail, steady)] == [0, 0]

    assert first["sender"] != second["sender"]
    assert datetime.fromisoformat(second["at"]) >= datetime.fromisoformat(first["expires_at"]) + timedelta(seconds=30)
    assert sorted(seen(hook)) == [("notice.delivered", title) for title in ("orphan", "orphan", "resumed")]
    assert len({request.headers["webhook-id"] for request in hook.requests}) == 2
    assert seen(limited) == [("notice.delivered", "refused"), ("notice.delivered", "patient")]
    assert limited.requests[1].at - limited.requests[0].at >= 30
    assert [mail["Subject"] for mail in smtp.mails] == ["stands", "later", "Re: later"]
