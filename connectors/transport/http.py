"""A POST that is bounded in time and in the size of its answer, and follows no redirect."""

import base64
import functools
import socket
import ssl
import urllib.request
from collections import deque
from collections.abc import Mapping
from contextlib import closing
from typing import Any, NamedTuple

import httpx

from ..text import one_line
from .deadline import Deadline
from .failures import SendError, parse_retry_after

MAX_ANSWER_BYTES = 1024 * 1024

_UNSTATED_RATE_LIMIT_S = 30
# Client errors that are about our credentials or our timing, not about the message.
_TEMPORARY_STATUSES = frozenset({401, 403, 407, 408, 425, 429})
_HEADERS = {"content-type": "application/json; charset=utf-8", "accept-encoding": "identity", "user-agent": "holdback"}

_tls = functools.cache(ssl.create_default_context)


class Answer(NamedTuple):
    status: int
    body: bytes
    """Its first `MAX_ANSWER_BYTES`."""


class _Connection:
    """A transport that serves one request at a time, so that a deadline knows which socket to cut.

    An `httpx.Client` would log the URL, which is often a secret.
    """

    def __init__(self, url: httpx.URL) -> None:
        proxies = {} if urllib.request.proxy_bypass(url.host) else urllib.request.getproxies()
        proxy = proxies.get(url.scheme)
        if proxy and "://" not in proxy:
            proxy = f"http://{proxy}"
        self.transport = httpx.HTTPTransport(verify=_tls(), proxy=proxy or None)
        self._socket: socket.socket | None = None

    def exchange(self, request: httpx.Request, deadline: Deadline) -> tuple[httpx.Response, bytes]:
        def trace(step: str, details: Mapping[str, Any]) -> None:
            if step.endswith((".connect_tcp.complete", ".start_tls.complete")):
                self._socket = details["return_value"].get_extra_info("socket")
            elif step.endswith(".send_request_headers.started"):
                deadline.check()

        request.extensions = {"trace": trace, "timeout": httpx.Timeout(deadline.left_s).as_dict()}
        body = bytearray()
        with deadline.watching(lambda: self._socket), closing(self.transport.handle_request(request)) as response:
            try:
                for chunk in response.iter_raw():
                    body += chunk
                    if len(body) >= MAX_ANSWER_BYTES:
                        break
            except httpx.TransportError:
                # The status has already said whether the message was taken. Failing now would send it twice.
                body.clear()
        return response, bytes(body[:MAX_ANSWER_BYTES])


class Endpoint:
    """One URL, with connections kept between requests. Safe to share between threads."""

    def __init__(self, url: str) -> None:
        self._url = httpx.URL(url)
        self._headers = dict(_HEADERS)
        if self._url.userinfo:
            login = base64.b64encode(f"{self._url.username}:{self._url.password}".encode())
            self._headers["authorization"] = f"Basic {login.decode()}"
        self._idle: deque[_Connection] = deque()

    def post(self, body: bytes, headers: Mapping[str, str], deadline: Deadline) -> Answer:
        """Raises `SendError` for anything but a 2xx."""
        request = httpx.Request("POST", self._url, content=body, headers={**self._headers, **headers})
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = _Connection(self._url)
        try:
            response, answer = connection.exchange(request, deadline)
        except httpx.TransportError as error:
            if deadline.passed or isinstance(error, httpx.TimeoutException):
                raise deadline.timed_out() from None
            # A protocol error quotes the bytes at fault, which may be our own credentials.
            cause = "the exchange broke off" if isinstance(error, httpx.ProtocolError) else one_line(str(error))
            raise SendError(f"no answer from {self._url.host}: {cause}") from None
        finally:
            self._idle.append(connection)
        if not response.is_success:
            raise _refusal(response)
        return Answer(response.status_code, answer)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().transport.close()


def _refusal(response: httpx.Response) -> SendError:
    """The body is left out: error pages quote the URL and the headers that they were sent."""
    status = response.status_code
    message = f"HTTP {status} {httpx.codes.get_reason_phrase(status)}".strip()
    if status < 400:
        return SendError(f"{message}: redirects are not followed, so configure the final URL", permanent=True)
    wait_s = parse_retry_after(response.headers.get("retry-after"))
    if wait_s is None and status == 429:
        wait_s = _UNSTATED_RATE_LIMIT_S
    permanent = status < 500 and status not in _TEMPORARY_STATUSES and wait_s is None
    return SendError(message, permanent=permanent, retry_after_s=wait_s)
