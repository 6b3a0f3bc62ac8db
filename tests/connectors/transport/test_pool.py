import socket
import ssl
import threading
import time
from contextlib import ExitStack

import httpx
import pytest

from holdback.connectors.transport import pool
from holdback.connectors.transport.deadline import Deadline
from holdback.connectors.transport.failures import SendError
from holdback.connectors.transport.http import post
from tests.support.local import eventually, free_port
from tests.support.providers import HttpServer, Reply, certificate
from tests.support.sources import Read, read, source


@pytest.fixture
def server():
    with HttpServer(lambda request: Reply(body=[{"id": 1}], headers={"Set-Cookie": "session=s3cret"})) as server:
        yield server


@pytest.fixture
def short_grace(monkeypatch):
    monkeypatch.setattr("holdback.connectors.transport.deadline.STOP_GRACE_S", 0.1)


def drip(start):
    yield start
    for _ in range(8000):
        time.sleep(0.05)
        yield b" "


def test_rules_share_a_connection_but_no_cookie_or_credential(server):
    assert read("http", url=f"{server.url}/a", token="s3cret").complete
    assert read("http", url=f"{server.url}/b").complete
    post(server.url.replace("//", "//me:s3cret@"), b"{}", {}, Deadline(30))
    post(f"{server.url}/d", b"{}", {}, Deadline(30))
    for first, second in (server.requests[:2], server.requests[2:]):
        assert first.port == second.port
        assert "authorization" in first.headers
        assert not second.headers.keys() & {"authorization", "cookie"}


@pytest.mark.parametrize(("drops", "requests"), [(0, 2), (1, 3)])
def test_a_kept_connection_that_the_server_closes_is_replaced(server, drops, requests):
    """It closes the connection after the first answer, or else as the second request arrives."""
    replies = [Reply(), iter([])] if drops else [iter([b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n"])]
    server.respond = lambda request: replies.pop(0) if replies else None
    assert [post(server.url, b"{}", {}, Deadline(30)).status for _ in range(2)] == [200, 200]
    assert len(server.requests) == requests


def test_a_new_connection_that_the_server_closes_is_a_failure(server):
    server.respond = lambda request: iter([])
    with pytest.raises(SendError, match="broke off"):
        post(server.url, b"{}", {}, Deadline(30))
    assert len(server.requests) == 1


def test_idle_connections_are_bounded_and_closed_when_stale(server, monkeypatch):
    monkeypatch.setattr(pool, "MAX_IDLE", 2)
    monkeypatch.setattr(pool, "IDLE_S", 0)
    connections, sockets = pool.Pool(httpx.create_ssl_context, all_proxy=False), []
    with ExitStack() as stack:
        for _ in range(3):
            response = stack.enter_context(connections.request(httpx.Request("GET", server.url), Deadline(30)))
            response.read()
            sockets.append(response.extensions["network_stream"].get_extra_info("socket"))
    assert sockets[-1].fileno() == -1
    eventually(lambda: all(each.fileno() == -1 for each in sockets))


def test_a_kept_tls_connection_is_cut_too(tmp_path):
    path, context = certificate(tmp_path)
    server = HttpServer()
    server.socket = context.wrap_socket(server.socket, server_side=True)
    connections = pool.Pool(lambda: ssl.create_default_context(cafile=path), all_proxy=False)
    url = server.url.replace("http", "https")
    with server:
        with connections.request(httpx.Request("GET", url), Deadline(30)) as response:
            response.read()
        server.respond = lambda request: drip(b"HTTP/1.1 200 OK\r\nx-slow: ")
        with pytest.raises(httpx.TransportError), connections.request(httpx.Request("GET", url), Deadline(0.5)):
            pass
    assert server.requests[0].port == server.requests[1].port


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nx-slow: ", b'HTTP/1.1 200 OK\r\n\r\n[{"id": 1}]'])
def test_a_source_that_drips_its_headers_or_its_body_times_out(server, start):
    server.respond = lambda request: drip(start)
    assert "no answer in 0.3 s" in read("http", url=server.url, timeout="300ms", retries=0).problem


def test_a_stop_ends_a_read_that_is_waiting(server, short_grace):
    stopping = threading.Event()
    server.respond = lambda request: stopping.set() or drip(b"HTTP/1.1 200 OK\r\nx-slow: ")
    assert "the read was stopped" in Read(source("http", url=server.url, timeout="1h").read(stopping=stopping)).problem


@pytest.mark.parametrize(("scheme", "queue_is_full"), [("https", False), ("http", True)])
def test_a_stop_ends_a_tls_handshake_or_a_connect(short_grace, scheme, queue_is_full):
    stopping = threading.Event()
    with socket.create_server(("127.0.0.1", 0), backlog=0) as silent, socket.socket() as other:
        if queue_is_full:
            other.connect(silent.getsockname())
        threading.Timer(0.2, stopping.set).start()
        with pytest.raises(SendError, match="stopping"):
            post(f"{scheme}://127.0.0.1:{silent.getsockname()[1]}", b"{}", {}, Deadline(3000, stopping))


@pytest.mark.parametrize("variable", ["http_proxy", "all_proxy"])
@pytest.mark.parametrize("no_proxy", ["", "127.0.0.1", "127.0.0.1:{}", "http://127.0.0.1", "other,*"])
def test_a_source_uses_the_proxy_in_the_environment(server, monkeypatch, variable, no_proxy):
    port = free_port()
    monkeypatch.setenv("http_proxy", "")
    monkeypatch.setenv(variable, server.url)
    monkeypatch.setenv("no_proxy", no_proxy.format(port))
    assert read("http", url=f"http://127.0.0.1:{port}/", retries=0).complete == (not no_proxy)
