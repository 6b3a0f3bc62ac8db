import base64
import logging
import threading
import time
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from standardwebhooks import WebhookVerificationError

from holdback.connectors.transport.config import WebhookSection
from holdback.connectors.transport.deadline import Deadline
from holdback.connectors.transport.failures import SendError, parse_retry_after
from holdback.connectors.transport.http import MAX_ANSWER_BYTES
from holdback.connectors.transport.signing import message_id
from holdback.connectors.transport.webhook import Webhook
from tests.support.local import free_port
from tests.support.providers import SECRET, HttpServer, Reply, certificate

OTHER_SECRET = "whsec_" + base64.b64encode(b"another key, for the tests alone").decode()


@pytest.fixture
def server():
    with HttpServer() as server:
        yield server


def post(server, deadline=None, **settings):
    return Webhook(WebhookSection(**server.settings(**settings))).post("msg_1", '{"name":"Zoë"}'.encode(), deadline)


def failure(server, **settings):
    with pytest.raises(SendError) as raised:
        post(server, **settings)
    return raised.value


def test_the_reference_library_accepts_the_signature_under_the_right_secret_only(server):
    server.respond = lambda request: Reply(201, b"made")
    assert post(server) == (201, b"made")
    [request] = server.requests
    assert request.verified() == {"name": "Zoë"}
    assert request.headers["webhook-id"] == "msg_1"
    with pytest.raises(WebhookVerificationError):
        request.verified(OTHER_SECRET)


def test_either_secret_verifies_while_one_replaces_the_other(server):
    post(server, secret=f"{SECRET} {OTHER_SECRET.rstrip('=')}\n")
    assert server.requests[0].verified() == server.requests[0].verified(OTHER_SECRET) == {"name": "Zoë"}


def test_an_id_is_fixed_by_its_parts_and_where_they_divide():
    assert message_id("a", "b/c") == message_id("a", "b/c") != message_id("a/b", "c")
    assert message_id("é.\r\n").replace("_", "").isalnum()


@pytest.mark.parametrize(
    ("status", "permanent"),
    [(400, True), (404, True), (410, True), (422, True), (401, False), (408, False), (500, False), (503, False)],
)
def test_only_a_refusal_of_the_message_itself_is_permanent(server, status, permanent):
    server.respond = lambda request: Reply(status)
    error = failure(server)
    assert (error.permanent, error.retry_after_s) == (permanent, None)
    assert str(status) in str(error)


@pytest.mark.parametrize(("status", "header", "wait_s"), [(429, "7", 7), (503, "120", 120), (429, "soon", 30)])
def test_a_provider_that_asks_for_a_wait_gets_one(server, status, header, wait_s):
    server.respond = lambda request: Reply(status, headers={"Retry-After": header})
    error = failure(server)
    assert (error.permanent, error.retry_after_s, error.wait_s(5)) == (False, wait_s, wait_s)


@pytest.mark.parametrize(
    ("header", "wait_s"),
    [
        (" 2.5 ", 2.5),
        ("0", 1),
        ("9" * 400, 86_400),
        ("Sun, 06 Nov 1994 08:49:37 GMT", 1),
        ("Sun Nov  6 08:49:37 2994", 86_400),
        *((header, None) for header in (None, "", "-5", "nan", "²", "Sun, 99 Nov 1994 08:49:37 GMT")),
    ],
)
def test_retry_after_is_bounded_and_nonsense_is_no_answer(header, wait_s):
    assert parse_retry_after(header) == wait_s


def test_retry_after_may_be_a_date():
    assert 500 < parse_retry_after(format_datetime(datetime.now(UTC) + timedelta(minutes=10), usegmt=True)) <= 600


def test_waits_double_up_to_a_bound():
    assert [SendError("down").wait_s(failures) for failures in (1, 2, 3, 7, 5000)] == [1, 2, 4, 60, 60]


def test_a_redirect_is_not_followed(server):
    server.respond = lambda request: Reply(307, headers={"Location": f"{server.url}/elsewhere"})
    assert "redirects are not followed" in str(failure(server))
    assert [request.path for request in server.requests] == ["/hook"]


def trickle(start):
    yield start
    for _ in range(2000):
        time.sleep(0.05)
        yield b"x"


def test_an_answer_that_trickles_in_is_cut_off_even_on_a_kept_connection(server):
    webhook = Webhook(WebhookSection(**server.settings()))
    webhook.post("msg_1", b"{}")
    server.respond = lambda request: trickle(b"HTTP/1.1 200 OK\r\nx-slow: ")
    with pytest.raises(SendError, match="no complete answer within 1 s"):
        webhook.post("msg_2", b"{}", Deadline(1))
    server.respond = lambda request: None
    assert webhook.post("msg_3", b"{}").status == 200
    first, second, third = (request.port for request in server.requests)
    assert first == second != third


def test_a_success_whose_body_never_ends_is_still_a_success(server):
    server.respond = lambda request: trickle(b"HTTP/1.1 200 OK\r\ncontent-length: 5000\r\n\r\n")
    assert post(server, timeout="1s") == (200, b"")


def test_only_the_start_of_a_huge_answer_is_read(server):
    server.respond = lambda request: Reply(body=b"x" * 8 * MAX_ANSWER_BYTES)
    assert len(post(server).body) == MAX_ANSWER_BYTES


def test_a_send_that_was_called_off_never_leaves(server):
    deadline = Deadline(30)
    deadline.call_off("withdrawn")
    assert str(failure(server, deadline=deadline)) == "withdrawn"
    assert server.requests == []


def test_a_stop_cuts_a_send_in_flight_and_calls_off_the_next(server, monkeypatch):
    monkeypatch.setattr("holdback.connectors.transport.deadline.STOP_GRACE_S", 0.1)
    stopping = threading.Event()
    server.respond = lambda request: stopping.set() or trickle(b"HTTP/1.1 200 OK\r\nx-slow: ")
    for _ in range(2):
        error = failure(server, deadline=Deadline(3000, stopping))
        assert (str(error), error.permanent) == ("the worker is stopping, or the partition is moving", False)
    assert len(server.requests) == 1


def test_a_send_that_is_answered_soon_after_a_stop_succeeds(server):
    stopping = threading.Event()
    server.respond = lambda request: stopping.set() or time.sleep(0.2)
    assert post(server, Deadline(30, stopping)).status == 200


def test_an_untrusted_certificate_is_refused(tmp_path):
    server = HttpServer()
    server.socket = certificate(tmp_path)[1].wrap_socket(server.socket, server_side=True)
    with server:
        assert "CERTIFICATE_VERIFY_FAILED" in str(failure(server, url=server.url.replace("http", "https")))
    assert server.requests == []


def test_the_proxy_in_the_environment_is_used(server, monkeypatch):
    url = f"http://127.0.0.1:{free_port()}/hook"
    monkeypatch.setenv("http_proxy", server.url)
    monkeypatch.setenv("no_proxy", "")
    post(server, url=url)
    assert server.requests[0].path == url


def test_secrets_in_the_url_reach_the_server_but_no_error_or_log(server, caplog):
    caplog.set_level(logging.DEBUG)
    server.respond = lambda request: Reply(404, f"nothing at {request.path}".encode())
    refused = failure(server, url=server.url.replace("//", "//me:hunter2@") + "/hunter2?key=hunter2")
    unreachable = failure(server, url=f"http://me:hunter2@127.0.0.1:{free_port()}/hunter2")
    assert server.requests[0].headers["authorization"] == "Basic " + base64.b64encode(b"me:hunter2").decode()
    assert not unreachable.permanent
    assert "hunter2" not in f"{refused} {unreachable} {caplog.text}"
