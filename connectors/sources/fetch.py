"""GET requests for JSON: bounded, retried, and careful with credentials."""

import re
import ssl
import threading
import time
from base64 import b64encode
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from typing import Any, Final, NamedTuple

import httpx

from ...streams.backoff import backoff_s
from ..transport.failures import parse_retry_after
from .config import WebOptions
from .errors import SourceError, check_running, quoted
from .jsonrows import parse_json

MAX_BODY_BYTES: Final = 64 * 1024 * 1024
MAX_WAIT_S: Final = 300
FIRST_WAIT_S: Final = 0.5

_MAX_REDIRECTS = 5
_PASSING = (408, 425, 429, 500, 502, 503, 504)
_LINK = re.compile(r"<([^<>]*)>([^<]*)")
_RELATION = re.compile(r';\s*rel\s*=\s*(?:"([^"]*)"|([^\s;,]+))', re.IGNORECASE)


class Page(NamedTuple):
    url: httpx.URL
    headers: httpx.Headers
    next_link: str | None
    body: Any


class Refusal(SourceError):
    """The server that was asked, with its credentials, answered with an error."""

    def __init__(self, status: int) -> None:
        super().__init__(_status_text(status))
        self.status = status


class _Passing(Exception):
    def __init__(self, cause: str, wait_s: float | None = None) -> None:
        super().__init__(cause)
        self.wait_s = wait_s


def parse_url(text: str, base: httpx.URL | None = None) -> httpx.URL:
    with suppress(httpx.InvalidURL, ValueError):
        url = base.join(text) if base else httpx.URL(text)
        if url.scheme in ("http", "https") and url.host:
            return url
    raise SourceError("a link in its response is not an HTTP URL" if base else "its URL is not valid")


def public_name(text: str) -> str:
    """The host alone: a user, a path or a query can each hold a secret."""
    try:
        url = parse_url(text)
    except SourceError:
        return "the server"
    return f"{url.scheme}://{url.netloc.decode()}"


class Fetcher:
    def __init__(self, client: httpx.Client, options: WebOptions, home: httpx.URL, stopping: threading.Event) -> None:
        self._client, self._options, self._home, self._stopping = client, options, _origin(home), stopping
        self._credentials = httpx.Headers()
        if home.userinfo:
            self._credentials["Authorization"] = (
                "Basic " + b64encode(f"{home.username}:{home.password}".encode()).decode()
            )
        if options.token:
            self._credentials["Authorization"] = f"Bearer {options.token.get_secret_value().strip()}"
        for name, value in options.headers.items():
            self._credentials[name] = value.get_secret_value().strip()

    def get(self, url: httpx.URL) -> Page:
        tries = 0
        while True:
            check_running(self._stopping)
            try:
                return self._follow(url)
            except _Passing as failure:
                tries += 1
                if tries > self._options.retries:
                    raise SourceError(f"{failure} (tried {tries} times)" if tries > 1 else str(failure)) from None
                wait_s = backoff_s(tries, FIRST_WAIT_S, 30) if failure.wait_s is None else failure.wait_s
                if wait_s > MAX_WAIT_S:
                    raise SourceError(f"{failure}, and asks for a wait of more than {MAX_WAIT_S} s") from None
                self._stopping.wait(wait_s)

    def _follow(self, url: httpx.URL) -> Page:
        timeout_s = self._options.timeout.total_seconds()
        try:
            for hops in range(_MAX_REDIRECTS + 1):
                deadline = time.monotonic() + timeout_s
                with closing(self._client.send(self._request(url), stream=True)) as response:
                    if not response.has_redirect_location:
                        self._judge(response, redirected=hops > 0)
                        body = parse_json(self._text(response, deadline))
                        return Page(url, response.headers, _next_link(response), body)
                url = parse_url(response.headers["Location"], url)
        except httpx.TimeoutException:
            raise _Passing(f"it gave no answer in {timeout_s:g} s") from None
        except (httpx.LocalProtocolError, httpx.InvalidURL, UnicodeError):
            raise SourceError("its URL, its token or a header holds a character that HTTP does not allow") from None
        except httpx.HTTPError as error:
            raise _Passing(f"the connection failed: {quoted(error, 160)}") from None
        raise SourceError(f"it redirects more than {_MAX_REDIRECTS} times")

    def _request(self, url: httpx.URL) -> httpx.Request:
        headers = self._client.headers.copy()
        if _origin(url) == self._home:
            headers.update(self._credentials)
        # Built apart from the client, whose cookies would follow a link to another port.
        return httpx.Request("GET", url.copy_with(userinfo=b""), headers=headers)

    def _judge(self, response: httpx.Response, *, redirected: bool) -> None:
        status = response.status_code
        if status == 200:
            return
        if status in _PASSING or (status == 403 and "Retry-After" in response.headers):
            raise _Passing(_status_text(status), parse_retry_after(response.headers.get("Retry-After")))
        if _origin(response.url) != self._home:
            raise SourceError(f"it led to {public_name(str(response.url))}, which got no credentials: HTTP {status}")
        if redirected:
            raise SourceError(f"after a redirect, {_status_text(status)}")
        raise Refusal(status)

    def _text(self, response: httpx.Response, deadline: float) -> bytes:
        body = bytearray()
        for chunk in response.iter_bytes():
            body += chunk
            check_running(self._stopping)
            if len(body) > MAX_BODY_BYTES:
                raise SourceError(f"a response is larger than {MAX_BODY_BYTES} bytes: ask for smaller pages")
            if time.monotonic() > deadline:
                raise httpx.ReadTimeout("")
        return bytes(body).removeprefix(b"\xef\xbb\xbf")


@contextmanager
def fetching(options: WebOptions, home: httpx.URL, accept: str, stopping: threading.Event) -> Iterator[Fetcher]:
    """Only requests to the origin of `home` carry credentials."""
    headers = {"Accept": accept, "Cache-Control": "no-cache", "User-Agent": "holdback"}
    with httpx.Client(headers=headers, timeout=options.timeout.total_seconds(), verify=_tls()) as client:
        yield Fetcher(client, options, home, stopping)


@cache
def _tls() -> ssl.SSLContext:
    """Loading the certificates costs more than most requests do."""
    return httpx.create_ssl_context()


def _origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def _status_text(status: int) -> str:
    return f"it answered HTTP {status} {httpx.codes.get_reason_phrase(status)}".strip()


def _next_link(response: httpx.Response) -> str | None:
    """httpx's own parser cuts a URL at its first semicolon, and misses `rel="next last"`."""
    for target, parameters in _LINK.findall(response.headers.get("Link", "")):
        if (relation := _RELATION.search(parameters)) and "next" in (relation[1] or relation[2] or "").lower().split():
            return str(target)
    return None
