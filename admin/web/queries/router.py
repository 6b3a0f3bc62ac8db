"""Routing a state query to the worker that owns its partition."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, Final, TypeVar, cast, get_type_hints

import httpx
from pydantic import BaseModel, ValidationError

from ....agents.records.views import BadCursor, Missing
from ....schemas.fields import explain
from ....streams.bus import DeliveryError
from ....streams.runtime import OwnedElsewhere, Runtime, Unavailable
from ..access import Access, Caller
from ..access.credentials import same
from ..problems import ErrorBody, Problem, invalid, not_found, unavailable
from ..wire import from_json, to_json
from .state_queries import StateQuery, read_query

T = TypeVar("T", bound=BaseModel)

PEER_PATH: Final = "/v1/peer/query"
QUERY_SIGNATURE_HEADER: Final = "Holdback-Voucher"
ANSWER_SIGNATURE_HEADER: Final = "Holdback-Signature"
FORWARD_S: Final = 5

_TIMEOUT = httpx.Timeout(FORWARD_S, connect=2)
_EFFECT_WAIT_S = 3


class QueryRouter:
    def __init__(self, runtime: Runtime, access: Access, direct_url: Callable[[str], str] = str) -> None:
        """`direct_url` gives the address at which to reach the worker that advertises a URL."""
        self._runtime, self._access, self._direct_url = runtime, access, direct_url

    @property
    def partitions(self) -> int:
        return self._runtime.bus.partitions

    def ask(self, caller: Caller, query: StateQuery[T]) -> T:
        try:
            return self._ask_here(caller, query)
        except OwnedElsewhere as elsewhere:
            return self._forward(caller, query, elsewhere.url)

    def await_effect(self, caller: Caller, query: StateQuery[T], shows: Callable[[T], bool]) -> T | None:
        """Poll until `shows` finds the effect of a write in the answer. None after `_EFFECT_WAIT_S`."""
        deadline, pause_s = time.monotonic() + _EFFECT_WAIT_S, 0.005
        while time.monotonic() < deadline:
            # The write has succeeded, so a failed query must not be reported as its failure.
            with suppress(Problem, DeliveryError):
                if shows(answer := self.ask(caller, query)):
                    return answer
            time.sleep(pause_s)
            pause_s = min(2 * pause_s, 0.2)
        return None

    def answer(self, signature: str, body: bytes) -> tuple[int, bytes, str]:
        """The status, body and signature of the answer to a forwarded query, which is never forwarded again."""
        caller = self._access.by_signed_query(signature, body)
        try:
            status, answer = 200, to_json(self._answer(caller, body))
        except Problem as problem:
            status, answer = problem.status, to_json(problem.body)
        return status, answer, self._access.sign_answer(caller, signature, status, answer)

    @cached_property
    def _http(self) -> httpx.Client:
        # Workers reach each other directly, whatever proxy the environment names for the outside.
        return httpx.Client(timeout=_TIMEOUT, transport=httpx.HTTPTransport())

    def _answer(self, caller: Caller, body: bytes) -> Any:
        try:
            query = read_query(body)
        except ValidationError as error:
            raise invalid(
                f"the owner does not know this query, and may run another release: {explain(error)}"
            ) from None
        try:
            return self._ask_here(caller, query)
        except OwnedElsewhere:
            raise _moving(query, "the workers do not yet agree on its owner") from None

    def _ask_here(self, caller: Caller, query: StateQuery[T]) -> T:
        query.authorize(caller)
        try:
            return query.answer(self._runtime, caller)
        except Missing as missing:
            raise not_found(str(missing)) from None
        except BadCursor as bad:
            raise invalid(str(bad)) from None
        except Unavailable as error:
            raise _moving(query, str(error)) from None

    def _forward(self, caller: Caller, query: StateQuery[T], url: str) -> T:
        body = to_json(query)
        signature = self._access.sign_query(caller, body)
        headers = {QUERY_SIGNATURE_HEADER: signature}
        try:
            response = self._http.post(self._direct_url(url).rstrip("/") + PEER_PATH, content=body, headers=headers)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise _moving(query, f"its last owner, {url}, does not answer: {type(error).__name__}") from None
        status, answer = response.status_code, response.content
        expected = self._access.sign_answer(caller, signature, status, answer)
        if not same(response.headers.get(ANSWER_SIGNATURE_HEADER, ""), expected):
            if status >= 500:
                raise _moving(query, f"its last owner, {url}, answers {status}")
            raise Problem(
                502,
                "untrusted_worker",
                f"{query.subject} is on the worker at {url}, and the two do not trust each other: "
                "give every worker the same [tokens], and check their clocks and advertised URLs",
            )
        with suppress(ValidationError):
            if status == 200:
                return cast(T, from_json(get_type_hints(query.read)["return"], answer))
            failure = from_json(ErrorBody, answer)
            raise Problem(status, failure.reason, failure.message)
        raise Problem(502, "bad_answer", f"the answer from {url} cannot be read: it may run another release")


def _moving(query: StateQuery[Any], cause: str) -> Problem:
    return unavailable(f"the partition that holds {query.subject} is moving or being restored ({cause})")
