"""GET requests for JSON: bounded, retried, and careful with credentials."""

import logging
import re
import threading
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Final, NamedTuple, NoReturn, cast

import httpx
import tenacity

from ..transport.deadline import Deadline
from ..transport.failures import SendError, parse_retry_after
from ..transport.pool import Pool, basic_login, origin
from .body import read_body
from .config import WebOptions
from .errors import SourceError, check_running, quoted
from .jsonrows import parse_json

MAX_BODY_BYTES: Final = 64 * 1024 * 1024
MAX_WAIT_S: Final = 300
MAX_RESET_WAIT_S: Final = 3900
"""GitHub's allowance is renewed each hour."""
FIRST_WAIT_S: Final = 0.5

_MAX_REDIRECTS = 5
_TEMPORARY_STATUSES = (408, 425, 429, 500, 502, 503, 504)
_LINK = re.compile(r"<([^<>]*)>([^<]*)")
_RELATION = re.compile(r';\s*rel\s*=\s*(?:"([^"]*)"|([^\s;,]+))', re.IGNORECASE)
_HEADERS = {"Accept-Encoding": "gzip, deflate", "Cache-Control": "no-cache", "User-Agent": "holdback"}

log = logging.getLogger(__name__)
_pool = Pool(httpx.create_ssl_context, all_proxy=True)


class Page(NamedTuple):
    url: httpx.URL
    headers: httpx.Headers
    next_link: str | None
    body: Any


class Refusal(SourceError):
    """An error status from the configured server itself: the request had its credentials, and was not redirected."""

    def __init__(self, status: int) -> None:
        super().__init__(_status_text(status))
        self.status = status


class _RateLimited(SendError):
    """The server's allowance of requests is used up until a time that it states."""


def parse_url(text: str, base: httpx.URL | None = None) -> httpx.URL:
    with suppress(httpx.InvalidURL, ValueError):
        url = base.join(text) if base else httpx.URL(text)
        if url.scheme in ("http", "https") and url.host:
            return url
    raise SourceError("a link in its response is not an HTTP URL" if base else "its URL is not valid")


def public_name(text: str) -> str:
    """The host alone: a user, a path or a query can each hold a secret."""
    try:
        return origin(parse_url(text))
    except SourceError:
        return "the server"


class Fetcher:
    """Only requests to the origin of `home` carry credentials. Inside, a `SendError` is a failure worth retrying."""

    def __init__(self, options: WebOptions, home: httpx.URL, accept: str, stopping: threading.Event) -> None:
        self.options, self._home, self._stopping = options, origin(home), stopping
        self._headers = {"Accept": accept, **_HEADERS}
        self._home_headers = httpx.Headers(self._headers | basic_login(home), encoding="utf-8")
        if options.token:
            self._home_headers["Authorization"] = f"Bearer {options.token.get_secret_value().strip()}"
        for name, value in options.headers.items():
            self._home_headers[name] = value.get_secret_value().strip()

    def get(self, url: httpx.URL) -> Page:
        backoff = tenacity.wait_exponential(FIRST_WAIT_S, max=30)
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(SendError),
            wait=lambda state: _failure(state).retry_after_s or backoff(state),
            stop=lambda state: (
                state.attempt_number > self.options.retries or state.upcoming_sleep > _longest_wait_s(state)
            ),
            before_sleep=self._log_long_wait,
            sleep=tenacity.sleep_using_event(self._stopping),
            retry_error_callback=self._give_up,
        )
        return retrying(self._follow, url)

    def _log_long_wait(self, state: tenacity.RetryCallState) -> None:
        if state.upcoming_sleep > 30:
            log.warning("%s: %s; waiting %d s", self._home, _failure(state), state.upcoming_sleep)

    def _give_up(self, state: tenacity.RetryCallState) -> NoReturn:
        failure, tries = _failure(state), state.attempt_number
        check_running(self._stopping)
        if tries <= self.options.retries:
            raise SourceError(f"{failure}, and asks for a wait of more than {_longest_wait_s(state)} s")
        raise SourceError(f"{failure} (tried {tries} times)" if tries > 1 else str(failure))

    def _follow(self, url: httpx.URL) -> Page:
        timeout_s = self.options.timeout.total_seconds()
        try:
            for hops in range(_MAX_REDIRECTS + 1):
                check_running(self._stopping)
                deadline = Deadline(timeout_s, self._stopping)
                headers = self._home_headers if origin(url) == self._home else self._headers
                with _pool.request(httpx.Request("GET", url, headers=headers), deadline) as response:
                    if not response.has_redirect_location:
                        self._validate(response, url, redirected=hops > 0)
                        return Page(url, response.headers, _next_link(response), parse_json(_body(response, deadline)))
                url = parse_url(response.headers["Location"], url)
        except (httpx.LocalProtocolError, httpx.InvalidURL, UnicodeError):
            raise SourceError("its URL, its token or a header holds a character that HTTP does not allow") from None
        except httpx.HTTPError as error:
            failed = f"the connection failed: {quoted(error, 160)}"
            raise SendError(f"it gave no answer in {timeout_s:g} s" if deadline.passed else failed) from None
        raise SourceError(f"it redirects more than {_MAX_REDIRECTS} times")

    def _validate(self, response: httpx.Response, url: httpx.URL, *, redirected: bool) -> None:
        status = response.status_code
        if status == 200:
            return
        if status in (403, 429) and (wait_s := _reset_wait_s(response.headers)) is not None:
            raise _RateLimited(f"{_status_text(status)}, as its rate limit is used up", retry_after_s=wait_s)
        if status in _TEMPORARY_STATUSES or (status == 403 and "Retry-After" in response.headers):
            raise SendError(_status_text(status), retry_after_s=parse_retry_after(response.headers.get("Retry-After")))
        if origin(url) != self._home:
            raise SourceError(f"it led to {origin(url)}, which got no credentials: HTTP {status}")
        if redirected:
            raise SourceError(f"after a redirect, {_status_text(status)}")
        raise Refusal(status)


def _failure(state: tenacity.RetryCallState) -> SendError:
    return cast(SendError, state.outcome and state.outcome.exception())


def _longest_wait_s(state: tenacity.RetryCallState) -> int:
    return MAX_RESET_WAIT_S if isinstance(_failure(state), _RateLimited) else MAX_WAIT_S


def _reset_wait_s(headers: httpx.Headers) -> float | None:
    """GitHub sends these headers with every response, so a 403 while requests remain is a real refusal."""
    for prefix in ("X-RateLimit", "X-Rate-Limit", "RateLimit") if "Retry-After" not in headers else ():
        reset = headers.get(f"{prefix}-Reset", "")
        if re.fullmatch(r"[0-9]{1,13}(\.[0-9]+)?", reset) and headers.get(f"{prefix}-Remaining", "0") == "0":
            # Servers give seconds to wait, or else seconds or milliseconds since 1970 by their own clock.
            if (seconds := float(reset)) > 1e9:
                now_s = time.time()
                with suppress(ValueError, OverflowError):
                    now_s = parsedate_to_datetime(headers.get("Date", "")).timestamp()
                seconds = (seconds / 1000 if seconds > 1e12 else seconds) - now_s
            return max(seconds, 0) + 1
    return None


def _body(response: httpx.Response, deadline: Deadline) -> bytes:
    body = read_body(response, MAX_BODY_BYTES)
    # Without a Content-Length, a body that the deadline cut ends just as a whole one does.
    if deadline.passed:
        raise httpx.ReadTimeout("")
    return body


def _status_text(status: int) -> str:
    return f"it answered HTTP {status} {httpx.codes.get_reason_phrase(status)}".strip()


def _next_link(response: httpx.Response) -> str | None:
    """httpx's own parser cuts a URL at its first semicolon, and misses `rel="next last"`."""
    for target, parameters in _LINK.findall(response.headers.get("Link", "")):
        if (relation := _RELATION.search(parameters)) and "next" in (relation[1] or relation[2] or "").lower().split():
            return str(target)
    return None
