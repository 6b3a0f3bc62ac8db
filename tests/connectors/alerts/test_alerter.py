"""Alerts, against the real records agent on the embedded log."""

import threading
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import TypeAdapter

from holdback.client.client import Client
from holdback.connectors import registry
from holdback.connectors.alerts.config import AlertConfig
from holdback.schemas.jsontext import dumps
from holdback.schemas.topics import Topic
from holdback.streams.embedded.runtime import running
from tests.support.api import hold_events, served
from tests.support.connectors import supervised
from tests.support.local import eventually
from tests.support.providers import HttpServer, Reply, SlackServer, SmtpServer

PANEL = "http://127.0.0.1:8000"
FINDING = "20 of 30 records were about to be withdrawn, more than the limit of 5."


@pytest.fixture
def client(tmp_path):
    with running(tmp_path / "data", partitions=1) as runtime:
        yield Client(runtime.bus)


@pytest.fixture
def hook():
    with HttpServer() as server:
        yield server


def alerting(client, server, **keys):
    config = TypeAdapter(AlertConfig).validate_python(server.settings(**keys))
    return supervised(registry.alerter("ops", config, 0, f"{PANEL}/"), client)


def command(client, type, rule="books", **fields):
    client.send({"type": type, "rule": rule, "actor": "ann", **fields})


def trip(client, rule="books"):
    command(client, "rule.put", rule, settings={"deletion_delay": "1s"})
    eventually(lambda: list(client.outcomes(Topic.RULE_OUTCOMES, key=rule, follow=False)))
    client.send_all({"type": "change", "rule": rule, "id": n} for n in range(30))
    client.send_all({"type": "deletion", "rule": rule, "id": n} for n in range(20))


def listing(client, name, ids, complete=True):
    fields = {"rule": "books", "listing": name}
    client.send(
        {"type": "listing.start", **fields, "watermark": name},
        {"type": "listing.page", **fields, "records": [{"id": id} for id in ids]},
        {"type": "listing.end", **fields, "count": len(ids), "complete": complete},
    )


def received(hook, type):
    return [request for request in list(hook.requests) if request.json["type"] == type]


def rules_of(hook):
    return [request.json["data"]["rule"] for request in list(hook.requests)]


def test_a_hold_is_reported_when_it_opens_and_when_it_ends(client, hook):
    with alerting(client, hook):
        trip(client, "eu/books ü?")
        eventually(lambda: hook.requests)
        command(client, "release", "eu/books ü?", stop_id=1, count=20)
        eventually(lambda: len(hook.requests) == 2)
    opened, ended = (request.verified() for request in hook.requests)
    assert (opened["type"], opened["data"]["finding"]["waiting"]) == ("stop.opened", 20)
    assert opened["data"]["text"].startswith(FINDING)
    assert opened["data"]["link"] == ended["data"]["link"] == f"{PANEL}/rules/eu%2Fbooks%20%C3%BC%3F/stops/1"
    assert (ended["type"], ended["data"]["reason"]) == ("stop.ended", "released")


def test_rejected_listings_spikes_and_bursts_are_reported_in_order(client, hook):
    with alerting(client, hook):
        listing(client, "full", range(30))
        listing(client, "broken", range(3), complete=False)
        listing(client, "short", range(10))
        listing(client, "whole again", range(30))
        eventually(lambda: len(hook.requests) == 4)
    rejected, spike, *burst = (request.json["data"] for request in hook.requests)
    assert rejected["text"].startswith("Listing broken was rejected because the source did not finish it.")
    assert spike["text"].startswith("Listing short newly lacks 20 records, more than the limit of 5.")
    assert rejected["link"] == spike["link"] == f"{PANEL}/rules/books"
    assert [each["kind"] for each in burst] == ["clear_burst", "clear_burst"]


def test_mail_and_slack_carry_the_sentence_and_the_link_and_a_rules_name_stays_text(client):
    link = f"{PANEL}/rules/%3C%21here%3E%0ABcc%3A%20x/stops/1"
    with (
        SmtpServer() as smtp,
        SlackServer() as slack,
        alerting(client, smtp, to=["ann@example.com", "bob@example.com"]),
        supervised(
            registry.alerter(
                "chat", TypeAdapter(AlertConfig).validate_python(slack.settings(channel="#ops")), 0, PANEL
            ),
            client,
        ),
    ):
        trip(client, "<!here>\nBcc: x")
        eventually(lambda: smtp.mails and slack.messages)
    [mail], [shown] = smtp.mails, slack.shown()
    assert mail["Subject"] == "[Holdback] <!here> Bcc: x: withdrawals are held"
    assert mail.envelope.rcpt_tos == ["ann@example.com", "bob@example.com"]
    assert mail.get_content().startswith(FINDING) and mail.get_content().endswith(f"\n{link}\n")
    assert FINDING in shown and shown.endswith(f"<{link}|Open in Holdback>")
    assert b"<!" not in slack.requests[0].body


def test_other_rules_get_neither_alerts_nor_reminders(client, hook):
    with alerting(client, hook, rules=["books"], remind_every="1s"):
        command(client, "stop", "films")
        command(client, "stop")
        eventually(lambda: len(received(hook, "stop.reminder")) >= 2)
    assert set(rules_of(hook)) == {"books"}


def test_an_alert_outlasts_an_outage_and_a_restart_and_is_then_not_repeated(client, hook):
    hook.respond = lambda request: Reply(503)
    with alerting(client, hook):
        command(client, "stop", "first")
        eventually(lambda: len(hook.requests) >= 2)
    failed, hook.requests, hook.respond = hook.requests, [], lambda request: None
    for rule in ("second", "third"):
        with alerting(client, hook):
            command(client, "stop", rule)
            eventually(lambda: rule in rules_of(hook))  # noqa: B023
    assert rules_of(hook) == ["first", "second", "third"]
    assert {request.headers["webhook-id"] for request in failed} == {hook.requests[0].headers["webhook-id"]}


def test_a_hung_destination_does_not_hold_up_a_takeover(client, hook):
    over = threading.Event()
    hook.respond = lambda request: over.wait(200) and None
    with alerting(client, hook, timeout="10m"):
        command(client, "stop")
        eventually(lambda: hook.requests)
    over.set()
    with alerting(client, hook):
        eventually(lambda: rules_of(hook) == ["books", "books"])


@pytest.mark.parametrize(
    ("status", "before", "after"), [(400, ["bad", "books"], []), (500, ["bad"] * 3 + ["books"], ["bad"])]
)
def test_one_alert_that_cannot_be_sent_does_not_block_the_next(client, hook, status, before, after):
    hook.respond = lambda request: Reply(status) if request.json["data"]["rule"] == "bad" else None
    command(client, "stop", "bad")
    command(client, "stop")
    with alerting(client, hook):
        eventually(lambda: "books" in rules_of(hook))
    assert rules_of(hook)[: len(before)] == before
    hook.requests, hook.respond = [], lambda request: None
    with alerting(client, hook):
        command(client, "stop", "films")
        eventually(lambda: "films" in rules_of(hook))
    assert [rule for rule in rules_of(hook) if rule == "bad"] == after


def test_nothing_is_sent_during_a_retry_after(client, hook):
    hook.respond = lambda request: Reply(429, headers={"Retry-After": "2"}) if len(hook.requests) == 1 else None
    with alerting(client, hook):
        command(client, "stop", "first")
        command(client, "stop", "second")
        eventually(lambda: len(hook.requests) == 3)
    assert rules_of(hook) == ["first", "first", "second"]
    assert hook.requests[1].at - hook.requests[0].at >= 2


def test_a_new_destination_is_spared_old_alerts(client, hook):
    at = (datetime.now(UTC) - timedelta(hours=25)).isoformat()
    old = {"type": "listing.rejected", "rule": "old", "at": at, "seq": 1, "listing": "L1", "reason": "abandoned"}
    client.bus.append(Topic.RULE_OUTCOMES, [(b"old", dumps(old))])
    with alerting(client, hook):
        command(client, "stop")
        eventually(lambda: hook.requests)
    assert rules_of(hook) == ["books"]


def test_reminders_go_on_after_a_takeover_and_end_with_the_hold(client, hook):
    with alerting(client, hook, remind_every=0):
        trip(client)
        eventually(lambda: hook.requests)
    with alerting(client, hook, remind_every="1s"):
        first, second, *_ = eventually(lambda: len(found := received(hook, "stop.reminder")) >= 2 and found)
        command(client, "keep", stop_id=1)
        eventually(lambda: received(hook, "stop.ended"))
        before = len(hook.requests)
        command(client, "stop", "films")
        eventually(lambda: rules_of(hook).count("films") >= 3)
    assert len(received(hook, "stop.opened")) == 2
    assert set(rules_of(hook)[before:]) == {"films"}
    assert first.headers["webhook-id"] != second.headers["webhook-id"]
    assert f"{FINDING} Held now: 20." in first.verified()["data"]["text"]
    assert first.json["data"]["link"] == f"{PANEL}/rules/books/stops/1"


def test_mail_and_slack_say_what_the_held_records_have_in_common(tmp_path):
    with served(tmp_path, partitions=1) as api, SmtpServer() as smtp, SlackServer() as slack:
        ids = [*range(0, 100, 3), *(n for n in range(100) if n % 3)]
        api.hold("books", hold_events("books", ids, 34, lambda n: {"shelf": "Art" if n % 3 else "<!here>"}))
        configs = (smtp.settings(to="ann@example.com"), slack.settings(channel="#ops"))
        alerters = [
            registry.alerter("ops", TypeAdapter(AlertConfig).validate_python(each), 0, PANEL) for each in configs
        ]
        with supervised(alerters, api.client, query=api.runtime.query):
            eventually(lambda: len(smtp.mails) == len(slack.messages) == 3)
    counts = "in 34 of 34, and in 0 of the other 66."
    assert f"What the held records have in common: shelf is <!here> {counts}" in smtp.mails[-1].get_content()
    assert f"shelf is &lt;!here&gt; {counts}" in slack.shown()[-1]


def test_a_recipient_who_must_wait_is_tried_again_and_holds_up_nobody_else(client, caplog):
    def subjects(address):
        return [mail["Subject"] for mail in smtp.to(address)]

    everyone = ["ann@example.com", "bob@example.com", "gone@example.com"]
    with SmtpServer() as smtp, alerting(client, smtp, to=everyone):
        smtp.refusals = {"bob@example.com": "450 4.2.0 greylisted", "gone@example.com": "550 5.1.1 unknown"}
        for rule in ("books", "films"):
            command(client, "stop", rule)
        eventually(lambda: len(smtp.mails) == 2 and caplog.text.count("bob@example.com must wait") >= 2)
        smtp.refusals = {}
        eventually(lambda: len(subjects("bob@example.com")) == 2)
        command(client, "resume", stop_id=1)
        eventually(lambda: subjects("gone@example.com"))
    stopped = [f"[Holdback] {rule}: stopped by an operator" for rule in ("books", "films")]
    assert subjects("ann@example.com") == subjects("bob@example.com") == [*stopped, *subjects("gone@example.com")]
    first, again = (smtp.to(address)[0] for address in everyone[:2])
    assert (again["Message-ID"], again["To"]) == (first["Message-ID"], first["To"])
