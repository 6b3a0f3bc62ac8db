"""A client for the HTTP API. It joins pages, and retries a 503 while a partition is being reassigned."""

import uuid
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import click
import httpx
import msgspec
import tenacity

from ...schemas.jsontext import dumps
from ..web.paths import path
from ..web.problems import RETRY_AFTER_S, Problem
from ..web.wire import parse
from .terminal import plain

Answer = dict[str, Any]
Segments = tuple[str | int, ...]

_MAX_PAGE = 200


class Api:
    def __init__(self, http: httpx.Client, timeout_s: float) -> None:
        self._http, self.timeout_s = http, timeout_s
        self.url = str(http.base_url).rstrip("/")

    def without_retries(self) -> "Api":
        return Api(self._http, 0)

    def get(self, *parts: str | int, **params: Any) -> Answer:
        return self._read(self._request("GET", parts, params))

    def post(self, *parts: str | int, **fields: Any) -> Answer:
        return self._read(self._request("POST", parts, {}, dumps(fields) if fields else None))

    def post_and_wait(self, *parts: str | int, **fields: Any) -> Answer:
        """To a route that waits for a task's answer."""
        return self._read(self._request("POST", parts, {"wait": self.timeout_s}, dumps(fields)))

    def pages(self, field: str, *parts: str | int, limit: int, cursor: str | int | None, **params: Any) -> Answer:
        """One answer with up to `limit` of `field`, however many requests a search takes to find them."""
        whole = self.get(*parts, **params, cursor=cursor, limit=min(limit, _MAX_PAGE))
        while whole["next"] is not None and (wanted := limit - len(whole[field])) > 0:
            page = self.get(*parts, **params, cursor=whole["next"], limit=min(wanted, _MAX_PAGE))
            whole[field] += page[field]
            whole["next"] = page["next"]
            if "examined" in whole:
                whole["examined"] += page["examined"]
        return whole

    def command(self, rule: str, action: str, **fields: Any) -> Answer:
        # The id is chosen here, so that a command that is retried after a 503 is applied once.
        body = {"command_id": uuid.uuid4().hex} | {name: value for name, value in fields.items() if value is not None}
        return self.post_and_wait("rules", rule, "commands", action, **body)

    def download(self, *parts: str | int, **params: Any) -> Iterator[bytes]:
        response = self._request("GET", parts, params)
        try:
            yield from response.iter_bytes()
        except httpx.HTTPError:
            raise ConnectionError("the export broke off, because the hold ended or the worker stopped") from None
        finally:
            response.close()

    def _request(self, method: str, parts: Segments, params: Answer, body: bytes | None = None) -> httpx.Response:
        if "" in parts:
            raise click.UsageError("a name or id must not be empty")
        given = {name: value for name, value in params.items() if value not in (None, "")}
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(lambda error: isinstance(error, Problem) and error.status == 503),
            wait=tenacity.wait_fixed(RETRY_AFTER_S),
            stop=tenacity.stop_before_delay(self.timeout_s),
            before_sleep=_say_waiting,
            reraise=True,
        )
        return retrying(self._send, self._http.build_request(method, path("v1", *parts), params=given, content=body))

    def _send(self, request: httpx.Request) -> httpx.Response:
        response = self._http.send(request, stream=True)
        if response.is_success:
            return response
        failure = self._read(response, "reason", "message")
        raise Problem(response.status_code, failure["reason"], failure["message"], command_id=failure.get("command_id"))

    def _read(self, response: httpx.Response, *required: str) -> Answer:
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            if isinstance(answer := parse(response.read()), dict) and answer.keys() >= set(required):
                return answer
        raise ConnectionError(f"{self.url} answered {response.status_code}, and not as Holdback does: check --url")


def _say_waiting(state: tenacity.RetryCallState) -> None:
    if state.attempt_number == 1 and state.outcome is not None:
        click.echo(f"Waiting: {plain(state.outcome.exception())}", err=True)
