"""A POST that is bounded in time and in the size of its answer, and follows no redirect."""

import ssl
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import httpx

from ..text import one_line
from .deadline import Deadline
from .failures import SendError, parse_retry_after
from .pool import Pool, basic_login

MAX_ANSWER_BYTES = 1024 * 1024

_UNSTATED_RATE_LIMIT_S = 30
# Client errors that are about our credentials or our timing, not about the message.
_TEMPORARY_STATUSES = frozenset({401, 403, 407, 408, 425, 429})
# A proxy got no usable answer from the server behind it, which may have taken the message.
_GATEWAY_STATUSES = frozenset({502, 504})
_HEADERS = {"content-type": "application/json; charset=utf-8", "accept-encoding": "identity", "user-agent": "holdback"}

_pool = Pool(ssl.create_default_context, all_proxy=False)
_parse_url = lru_cache(256)(httpx.URL)


class Answer(NamedTuple):
    status: int
    body: bytes
    """Its first `MAX_ANSWER_BYTES`."""


def post(url: str, body: bytes, headers: Mapping[str, str], deadline: Deadline) -> Answer:
    """Raises `SendError` for anything but a 2xx."""
    target, response, answer = _parse_url(url), None, bytearray()
    request = httpx.Request("POST", target, content=body, headers={**_HEADERS, **basic_login(target), **headers})
    try:
        with _pool.request(request, deadline) as response:
            for chunk in response.iter_raw():
                answer += chunk
                if len(answer) >= MAX_ANSWER_BYTES:
                    break
    except httpx.TransportError as error:
        if response is None:
            # A protocol error quotes the bytes at fault, which may be our own credentials.
            cause = "the exchange broke off" if isinstance(error, httpx.ProtocolError) else one_line(str(error))
            failure = SendError(f"no answer from {target.host}: {cause}", maybe_sent=deadline.has_left)
            raise deadline.timed_out() if deadline.passed else failure from None
        # The status has already said whether the message was taken. Failing now would send it twice.
        answer.clear()
    if not response.is_success:
        raise _refusal(response)
    return Answer(response.status_code, bytes(answer[:MAX_ANSWER_BYTES]))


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
    return SendError(message, permanent=permanent, retry_after_s=wait_s, maybe_sent=status in _GATEWAY_STATUSES)
