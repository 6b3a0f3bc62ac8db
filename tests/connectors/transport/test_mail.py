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
from tests.support.providers import SmtpServer, certificate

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


@pytest.mark.parametrize(
    ("reply", "permanent"), [("550 no such user", True), ("451 later", False), ("530 log in", False)]
)
def test_only_a_final_refusal_of_the_recipient_is_permanent(server, reply, permanent):
    server.refusals["ann@example.com"] = reply
    error = failure(server)
    assert (str(error), error.permanent) == (f"SMTP {reply}", permanent)
    assert send(server, to=["ann@example.com", "bob@example.com"]) == ["ann@example.com"]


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
