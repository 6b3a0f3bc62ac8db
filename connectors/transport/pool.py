"""HTTP connections, shared by all rules. Only sockets are shared: there are no cookies and no default credentials."""

import base64
import functools
import socket
import ssl
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import httpcore
import httpx
from httpcore._backends.sync import SyncStream

from .deadline import Deadline

MAX_IDLE = 64
# Less than the 5 s for which many servers keep an idle connection.
IDLE_S = 4


def origin(url: httpx.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


def basic_login(url: httpx.URL) -> dict[str, str]:
    """The header for a user and password in the URL, if it has them."""
    login = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
    return {"authorization": f"Basic {login}"} if url.userinfo else {}


class _Connection(httpcore.SyncBackend):
    """A transport that serves one request at a time, so that a deadline knows which socket to shut down.

    It is no `httpx.Client`, which would keep cookies and log the URL, often a secret.
    """

    def __init__(self, url: httpx.URL, tls: ssl.SSLContext, proxy: str | None) -> None:
        self.origin, self.stale_s = origin(url), 0.0
        self.transport = httpx.HTTPTransport(verify=tls, proxy=proxy)
        # httpx has no argument for this, and only `connect_tcp` can put connecting under the deadline.
        self.transport._pool._network_backend = self
        self._socket: socket.socket | None = None

    def connect_tcp(self, host: str, port: int, *_: Any, **__: Any) -> httpcore.NetworkStream:
        self._socket = None
        try:
            return SyncStream(self._deadline.connect(host, port))
        except OSError as error:
            raise httpcore.ConnectError(error) from None

    def send(self, request: httpx.Request, deadline: Deadline) -> httpx.Response:
        def trace(step: str, _: object) -> None:
            if step.endswith(".send_request_headers.started"):
                deadline.check()

        self._deadline, request.extensions = deadline, {"trace": trace}
        deadline.watch(self._socket)
        try:
            response = self.transport.handle_request(request)
        except (httpx.NetworkError, httpx.RemoteProtocolError):
            if self._socket is None or deadline.passed:
                raise
            # The server closed the kept connection as the request left. The transport now opens a new one.
            response = self.transport.handle_request(request)
        self._socket = response.extensions["network_stream"].get_extra_info("socket")
        return response


class Pool:
    """Keeps up to `MAX_IDLE` connections for `IDLE_S` each. A request never waits for a connection that is in use."""

    def __init__(self, make_tls: Callable[[], ssl.SSLContext], *, all_proxy: bool) -> None:
        """`all_proxy` says whether `ALL_PROXY` stands in for a missing `HTTP_PROXY` or `HTTPS_PROXY`."""
        self._tls, self._all_proxy = functools.cache(make_tls), all_proxy
        self._lock = threading.Lock()
        self._idle: list[_Connection] = []
        self._reaper = threading.Thread(target=self._close_stale, name="http-pool", daemon=True)

    @contextmanager
    def request(self, request: httpx.Request, deadline: Deadline) -> Iterator[httpx.Response]:
        """The response, with its body still to be read. Raises `httpx.TransportError`, or `SendError` if called off."""
        wanted = origin(request.url)
        with self._lock:
            if connection := next((each for each in reversed(self._idle) if each.origin == wanted), None):
                self._idle.remove(connection)
            tls = self._tls()  # Or each of the first requests would load the certificates for itself.
        connection = connection or _Connection(request.url, tls, self._proxy(request.url))
        try:
            with deadline.watching(), closing(connection.send(request, deadline)) as response:
                yield response
        finally:
            with self._lock:
                connection.stale_s = time.monotonic() + IDLE_S
                self._idle.append(connection)
                if len(self._idle) > MAX_IDLE:
                    self._idle.pop(0).transport.close()
                if self._reaper.ident is None:
                    self._reaper.start()

    def _proxy(self, url: httpx.URL) -> str | None:
        proxies = urllib.request.getproxies()
        proxy = proxies.get(url.scheme) or (self._all_proxy and proxies.get("all"))
        # An entry of NO_PROXY may be a host, a host and port, an origin or a star.
        if not proxy or any(map(urllib.request.proxy_bypass, (url.host, url.netloc.decode(), origin(url), "*"))):
            return None
        return proxy if "://" in proxy else f"http://{proxy}"

    def _close_stale(self) -> None:
        while True:
            time.sleep(1)
            with self._lock:
                while self._idle and self._idle[0].stale_s <= time.monotonic():
                    self._idle.pop(0).transport.close()
