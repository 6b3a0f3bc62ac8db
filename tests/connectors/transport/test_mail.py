import socketserver
import threading
import time
from contextlib import suppress

import pytest

from holdback.connectors.transport.addresses import parse_address
from holdback.connectors.transport.config import SmtpSection
from holdback.connectors.transport.deadline import Deadline
from holdback.connectors.transport.failures import SendError
from holdback.connectors.transport.mail import Mailer
from tests.support.providers import HANG_UP, SmtpServer, certificate

pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data")


@pytest.fixture
def server():
    with SmtpServer() as server:
        yield server


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    return certificate(tmp_path_factory.mktemp("tls"))


def send(server, to=("ann@example.com",), subject="Hello", text="Text", deadline=None, **settings):
    mailer = Mailer(SmtpSection(**server.settings(**settings)))
    return mailer.send("msg_1", [parse_address(each) for each in to], subject, text, deadline or Deadline(30))


def failure(server, **arguments):
    with pytest.raises(SendError) as raised:
        send(server, **arguments)
    assert server.mails == []
    return raised.value


@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_mail_is_sent_only_to_a_trusted_server_and_with_the_right_login(tls, security):
    with SmtpServer(security, tls[1], login=("shop", "hunter2")) as server:
        untrusted = failure(server, username="shop", password="hunter2")
        assert "CERTIFICATE_VERIFY_FAILED" in str(untrusted)
        wrong = failure(server, username="shop", password="hunter3", ca_file=tls[0])
        assert str(wrong) == "SMTP 535: the mail server refused the username and password"
        assert not wrong.permanent
        send(server, username="shop", password="hunter2", ca_file=tls[0])
    [mail] = server.mails
    assert (mail["From"], mail["Message-ID"]) == ("Shop <shop@example.com>", "<msg_1@example.com>")


def test_a_server_without_starttls_gets_nothing_in_the_clear(server):
    assert "STARTTLS" in str(failure(server, security="starttls"))


@pytest.mark.parametrize(
    ("subject", "shown"),
    [
        ("Hi\r\nBcc: eve@example.com", "Hi Bcc: eve@example.com"),
        ("a\u2028b\x00c\x85d", "a b c d"),
        ("=?utf-8?q?Hi=0D=0ABcc:_eve@example.com?=", "=?utf-8?q?Hi=0D=0ABcc:_eve@example.com?="),
        ("Größe 日本語 " * 15 + "!", "Größe 日本語 " * 15 + "!"),
        ("x" * 5000, "x" * 249 + "…"),
    ],
)
def test_a_subject_stays_text(server, subject, shown):
    send(server, subject=subject)
    [mail] = server.mails
    assert (mail["Subject"], mail["Bcc"], mail.envelope.rcpt_tos) == (shown, None, ["ann@example.com"])


def test_a_body_stays_text(server):
    text = "<b>Zoë</b>\n.\nQUIT\n" + "long " * 1000 + "end\n"
    send(server, text=text)
    assert (server.mails[0].get_content_type(), server.mails[0].get_content()) == ("text/plain", text)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "ann",
        "ann@example.com, eve@example.com",
        "Ann <ann@example.com>, Eve <eve@example.com>",
        "ann@example.com\r\nRCPT TO:<eve@example.com>",
        "=?utf-8?q?eve?=@example.com",
        "ann@" + "x" * 64 + ".com",
    ],
)
def test_anything_but_one_address_is_refused(text):
    with pytest.raises(ValueError, match="e-mail address"):
        parse_address(text)


@pytest.mark.parametrize(
    ("to", "name", "mailbox"),
    [
        ('"Lee, Ann" <ann+x@example.com>', "Lee, Ann", "ann+x@example.com"),
        ("eve@example.com, Zoë <o'neil@bücher.example>", "eve@example.com, Zoë", "o'neil@xn--bcher-kva.example"),
        (
            f"eve@example.com, {'long ' * 20}name <a@example.com>",
            f"eve@example.com, {'long ' * 20}name",
            "a@example.com",
        ),
        ("=?utf-8?q?=0A?= <a@example.com>", "=?utf-8?q?=0A?=", "a@example.com"),
        ("zoë@example.com", "", "zoë@example.com"),
    ],
)
def test_names_and_international_addresses(server, to, name, mailbox):
    send(server, to=[to])
    [address] = server.mails[0]["To"].addresses
    assert (address.display_name, address.addr_spec, server.mails[0].envelope.rcpt_tos) == (name, mailbox, [mailbox])


def test_an_address_that_the_server_cannot_carry_fails_for_good():
    with SmtpServer(enable_SMTPUTF8=False) as server:
        assert failure(server, to=["zoë@example.com"]).permanent


REFUSALS = {
    "550 no such user": True,
    "550 5.0.0 no such user": True,
    "550 5.1.1 <ann@example.com>: Recipient address rejected: User unknown in virtual mailbox table": True,
    "556 5.1.10 <ann@example.com>: Recipient address rejected: Domain example.com does not accept mail": True,
    "550 5.2.1 disabled": True,
    "550 5.4.1 Recipient address rejected: Access denied": True,
    "552 5.3.4 Error: message file too big": True,
    "554 5.6.0 invalid content": True,
    "550 5.7.2 mailing list expansion prohibited": True,
    "550 5.7.17 mailbox owner has changed": True,
    "550 5.7.18 domain owner has changed": True,
    "550 5.7.26 unauthenticated mail is not accepted": False,
    "451 later": False,
    "450 4.2.0 greylisted": False,
    "450 5.1.1 unknown, says a server that only warns": False,
    "550 4.2.2 over quota": False,
    "530 log in": False,
    "553 5.7.1 <shop@example.com>: Sender address rejected: not owned by user shop": False,
    "550 5.1.0 <shop@example.com>: Sender address rejected: User unknown in virtual mailbox table": False,
    "550 5.1.8 <shop@example.com>: Sender address rejected: Domain not found": False,
    "504 5.5.2 <worker>: Helo command rejected: need fully-qualified hostname": False,
    "554 5.7.1 <ann@example.com>: Relay access denied": False,
    "550 5.4.5 Daily user sending limit exceeded": False,
    "554 5.2.0 STOREDRV.Submission.Exception:SubmissionQuotaExceededException": False,
    "554 5.2.252 SendAsDenied": False,
}


@pytest.mark.parametrize("command", ["RCPT", "DATA"])
def test_only_a_final_refusal_of_the_recipient_or_the_message_is_permanent(server, command):
    for reply, permanent in REFUSALS.items():
        server.refusals = {"ann@example.com" if command == "RCPT" else "DATA": reply}
        error = failure(server)
        assert (str(error), error.permanent, error.maybe_sent) == (f"SMTP {reply}", permanent, False)


def test_a_daily_quota_asks_for_a_pause_even_in_a_reply_of_several_lines(server):
    server.refusals["DATA"] = "550-5.4.5 Daily user sending limit exceeded.\r\n550 5.4.5 See the help pages"
    assert failure(server).retry_after_s == 3600


def test_each_recipient_has_its_own_refusal(server):
    server.refusals = {"ann@example.com": "550 5.1.1 unknown", "bob@example.com": "553 5.7.1 not just now"}
    assert not failure(server, to=server.refusals).permanent
    refused = send(server, to=[*server.refusals, "cy@example.com"])
    assert {to: error.permanent for to, error in refused.items()} == {"ann@example.com": True, "bob@example.com": False}


@pytest.mark.parametrize(("command", "maybe_sent"), [("ann@example.com", False), ("DATA", True)])
def test_a_mail_may_have_been_sent_only_if_the_connection_broke_after_it_left(server, command, maybe_sent):
    server.refusals[command] = HANG_UP
    assert failure(server).maybe_sent == maybe_sent


def test_a_send_that_was_called_off_never_leaves(server):
    deadline = Deadline(30)
    deadline.call_off("withdrawn")
    assert str(failure(server, deadline=deadline)) == "withdrawn"


def test_a_greeting_that_never_ends_is_cut_off(server):
    class Slow(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError):
                for _ in range(8000):
                    self.request.sendall(b"220-wait\r\n")
                    time.sleep(0.05)

    with socketserver.TCPServer(("127.0.0.1", 0), Slow) as slow:
        threading.Thread(target=slow.handle_request, daemon=True).start()
        error = failure(server, port=slow.server_address[1], deadline=Deadline(1))
    assert (str(error), error.permanent) == ("no complete answer within 1 s", False)
