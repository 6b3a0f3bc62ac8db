from decimal import Decimal

import pytest

from holdback.schemas.jsontext import loads
from holdback.schemas.topics import Topic
from tests.support.connectors import supervised
from tests.support.local import eventually
from tests.support.providers import HttpServer, Reply, SlackServer, SmtpServer
from tests.support.sending import Tenant


def ann(address):
    return [{"id": "ann", "to": {"out": address}}]


def test_a_webhook_gets_the_notice_and_then_its_recall(client, acme, hook, sender):
    data = {"total": Decimal("0.10000000000000000001"), "order": 2**70}
    with HttpServer() as other, supervised(sender(hook), client):
        acme.notify("r1", title="Shipped", body="Today", data=data, recipients=ann(other.url))
        acme.wait_for("delivery.sent")
        acme.cancel("r1")
        eventually(lambda: len(hook.requests) == 2)
    assert other.requests == []
    sent, recall = hook.requests
    delivery = {"tenant": "acme", "delivery_id": "r1/ann/out", "notice_id": "r1/ann", "recipient": "ann"}
    delivery |= {"channel": "out", "attempt": 1, "to": other.url, "definition": "order", "title": "Shipped"}
    assert (sent.verified()["type"], recall.verified()["type"]) == ("notice.delivered", "notice.recalled")
    assert loads(sent.body)["data"] == delivery | {"body": "Today", "count": 1, "data": data, "owner": "r1"}
    assert recall.json["data"] == delivery | {"recalls": sent.headers["webhook-id"], "maybe_sent": False}
    assert recall.headers["webhook-id"] != sent.headers["webhook-id"]


def test_two_tenants_with_one_request_id_have_different_idempotency_ids(client, hook, sender):
    with supervised(sender(hook), client):
        for name in ("acme", "zeta"):
            Tenant(client, name).notify("r1")
        eventually(lambda: len(hook.requests) == 2)
    assert len({request.headers["webhook-id"] for request in hook.requests}) == 2


def test_a_mail_is_recalled_by_a_reply_in_its_thread(client, acme, sender):
    with SmtpServer() as smtp, supervised(sender(smtp), client):
        acme.notify("r1", title="Shipped", body="Today", recipients=ann("Ann <ann@example.com>"))
        acme.wait_for("delivery.sent")
        acme.cancel("r1")
        eventually(lambda: len(smtp.mails) == 2)
    sent, reply = smtp.to("ann@example.com")
    assert (sent["Subject"], sent.get_content()) == ("Shipped", "Shipped\n\nToday\n")
    assert (reply["Subject"], reply.get_content()) == ("Re: Shipped", "This no longer applies: Shipped\n")
    assert reply["In-Reply-To"] == reply["References"] == sent["Message-ID"] != reply["Message-ID"]


@pytest.mark.parametrize("recipients", [["ann"], ann("ann@example.com\r\nBcc: eve@example.com")])
def test_a_recipient_with_no_usable_address_fails_at_once_and_holds_up_nobody(client, acme, sender, recipients):
    with SmtpServer() as smtp, supervised(sender(smtp), client):
        acme.notify("r1", recipients=[*recipients, "bob@example.com"])
        failed = acme.wait_for("delivery.failed")
        acme.wait_for("delivery.sent")
    assert (failed["recipient"], failed["attempt"]) == ("ann", 1)
    assert "to.out must be one e-mail address" in failed["error"]
    assert [mail.envelope.rcpt_tos for mail in smtp.mails] == [["bob@example.com"]]


def test_a_slack_message_is_recalled_by_an_edit(client, acme, sender):
    with SlackServer() as slack, supervised(sender(slack), client):
        acme.notify("r1", title="Hi <!here>", recipients=[*ann("U1"), "nowhere"])
        acme.wait_for("delivery.sent")
        assert "has no to.out" in acme.wait_for("delivery.failed")["error"]
        assert slack.shown() == ["Hi &lt;!here&gt;"]
        acme.cancel("r1")
        eventually(lambda: slack.shown() == ["This no longer applies: Hi &lt;!here&gt;"])


def test_redacted_wording_leaves_the_definition_and_the_count(client, acme, sender):
    for request_id in ("r1", "r2", "r3"):
        acme.notify(request_id, title="Secret", body="Secret", fold_key="orders")
        client.send({"type": "redact", "tenant": "acme", "request_id": request_id})
    acme.wait_for("redacted", "r3")
    with SlackServer() as slack, supervised(sender(slack, channel="#ops"), client):
        acme.wait_for("delivery.sent")
        assert slack.shown() == ["Notification: order\n\nAnd 2 more like this."]
        client.send(*map(acme.cancellation, ("r1", "r2", "r3")))
        eventually(lambda: slack.shown() == ["This notification no longer applies."])


def cancel_after_an_attempt(acme):
    acme.notify("r1", title="Secret", recipients=["ann@example.com"])
    eventually(lambda: acme.outcomes("delivery.result", topic=Topic.NOTICES))
    acme.cancel("r1")
    return acme.wait_for("delivery.cancelled")


@pytest.mark.parametrize("answer", [lambda: iter([b"HTT"]), lambda: Reply(504)], ids=["cut off", "504"])
def test_a_webhook_that_may_have_been_sent_is_recalled_by_its_id_without_its_wording(
    client, acme, hook, sender, answer
):
    hook.respond = lambda request: answer() if request.json["type"] == "notice.delivered" else None
    with supervised(sender(hook), client):
        assert cancel_after_an_attempt(acme)["maybe_sent"]
        acme.wait_for("recall.done")
    sent, recall = hook.requests
    assert (recall.json["data"]["recalls"], recall.json["data"]["maybe_sent"]) == (sent.headers["webhook-id"], True)
    assert b"Secret" not in recall.body


def test_a_webhook_that_was_refused_or_never_left_is_not_recalled(runtime, client, acme, hook, sender):
    hook.respond = lambda request: Reply(503)
    with HttpServer() as closed:
        pass
    for tenant, server in ((acme, hook), (Tenant(client, "zeta"), closed)):
        with supervised(sender(server), client):
            assert "maybe_sent" not in cancel_after_an_attempt(tenant)
        runtime.drain()
        assert tenant.outcomes("delivery.recall") == tenant.outcomes("delivery.recall_if_sent") == []


def test_a_mail_that_may_have_been_sent_is_recalled_in_its_thread(client, acme, sender):
    class TakesItAndHangsUp(SmtpServer):
        async def handle_DATA(self, server, session, envelope):
            reply = await super().handle_DATA(server, session, envelope)
            if len(self.mails) == 1:
                server.transport.abort()
            return reply

    with TakesItAndHangsUp() as smtp, supervised(sender(smtp), client):
        cancel_after_an_attempt(acme)
        acme.wait_for("recall.done")
    sent, reply = smtp.mails
    assert reply["In-Reply-To"] == sent["Message-ID"]
    assert reply.get_content() == "If you received this notification, it no longer applies.\n"
    assert "Secret" not in reply.as_string()


def test_a_slack_message_that_may_have_been_sent_cannot_be_recalled_and_says_why(client, acme, sender):
    with SlackServer() as slack, supervised(sender(slack, channel="#ops"), client):
        slack.respond = lambda request: iter([b"HTT"])
        cancel_after_an_attempt(acme)
        assert "Slack's id of the message was never reported" in acme.wait_for("recall.failed")["error"]
    assert len(slack.requests) == 1
