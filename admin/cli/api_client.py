"""Requests to the API, with its pages joined and a moving partition waited for."""

import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import click
import httpx
import msgspec

from ...schemas.jsontext import dumps
from ..web.paths import path
from ..web.problems import RETRY_AFTER_S, Problem
from ..web.wire import parse
from .terminal import plain

Answer = dict[str, Any]

_MAX_PAGE = 200


class Api:
    def __init__(self, http: httpx.Client, timeout_s: float) -> None:
        self._http, self._timeout_s = http, timeout_s

    def impatient(self) -> "Api":
        """Does not wait for a partition that is moving."""
        return Api(self._http, 0)

    def get(self, *parts: str | int, **params: Any) -> Answer:
        return self._json("GET", parts, params)

    def post(self, *parts: str | int) -> Answer:
        return self._json("POST", parts, {})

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
        # With an id of its own, a command that is sent again after a 503 still acts once.
        body = {"command_id": uuid.uuid4().hex} | {name: value for name, value in fields.items() if value is not None}
        return self._json("POST", ("rules", rule, "commands", action), {"wait": self._timeout_s}, dumps(body))

    def download(self, *parts: str | int, **params: Any) -> Iterator[bytes]:
        response = self._request("GET", parts, params)
        try:
            yield from response.iter_bytes()
        except httpx.HTTPError:
            raise ConnectionError("the export broke off, because the hold ended or the worker stopped") from None
        finally:
            response.close()

    def _json(self, method: str, parts: tuple[str | int, ...], params: Answer, body: bytes | None = None) -> Answer:
        return self._read(self._request(method, parts, params, body))

    def _request(
        self, method: str, parts: tuple[str | int, ...], params: Answer, body: bytes | None = None
    ) -> httpx.Response:
        if "" in parts:
            raise click.UsageError("a name or id must not be empty")
        given = {name: value for name, value in params.items() if value not in (None, "")}
        deadline, told = time.monotonic() + self._timeout_s, False
        while True:
            try:
                request = self._http.build_request(method, path("v1", *parts), params=given, content=body)
                response = self._http.send(request, stream=True)
            except httpx.HTTPError as error:
                raise self._unreachable(error) from None
            if response.is_success:
                return response
            failure = self._read(response)
            if not {"reason", "message"} <= failure.keys():
                raise self._foreign(response)
            if response.status_code != 503 or time.monotonic() + RETRY_AFTER_S > deadline:
                command_id = failure.get("command_id")
                raise Problem(response.status_code, failure["reason"], failure["message"], command_id=command_id)
            if not told:
                click.echo(f"Waiting: {plain(failure['message'])}", err=True)
                told = True
            time.sleep(RETRY_AFTER_S)

    def _read(self, response: httpx.Response) -> Answer:
        try:
            text = response.read()
        except httpx.HTTPError as error:
            raise self._unreachable(error) from None
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            if isinstance(answer := parse(text), dict):
                return answer
        raise self._foreign(response)

    @property
    def _where(self) -> str:
        return str(self._http.base_url).rstrip("/")

    def _unreachable(self, error: httpx.HTTPError) -> Exception:
        return ConnectionError(
            f"no answer from {self._where} ({error or type(error).__name__}): "
            "start `holdback serve`, or give --url for another worker or --data for an embedded folder"
        )

    def _foreign(self, response: httpx.Response) -> Exception:
        return ConnectionError(f"{self._where} answered {response.status_code}, and not as Holdback does: check --url")
