"""The topics through a worker's HTTP API, whichever log it runs on."""

import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import httpx
import msgspec

from ..schemas.jsontext import dumps
from ..schemas.rejections import InputError
from ..schemas.topics import INPUTS, Topic
from ..streams.bus import Bus, DeliveryError, PositionLost, Reader
from ..streams.messages import Message
from .connection import worker_client
from .wire import Page, Spans

_REQUEST_BYTES = 4 * 1024 * 1024
_LONGEST_POLL_S = 20
_MOST_MESSAGES = 10_000
_TIMEOUT_S = 60


class _Failure(msgspec.Struct):
    reason: str
    message: str


class HttpBus(Bus):
    """A token that is missing, wrong or too narrow raises `PermissionError`, since trying again will not help."""

    def __init__(self, url: str, *, token: str | None = None) -> None:
        self._http = worker_client(url, token, _TIMEOUT_S)
        self.url = str(self._http.base_url).rstrip("/")

    @cached_property
    def partitions(self) -> int:
        return len(self.watermark_offsets(Topic.RECORDS))

    def append(self, topic: Topic, messages: Sequence[tuple[bytes, bytes]]) -> None:
        """The worker validates each value and takes its key from it. A command's `actor` becomes the token's name."""
        if topic not in INPUTS:
            raise PermissionError(f"only Holdback itself publishes on {topic}")
        for values in _in_requests([value for _, value in messages]):
            self.call("/v1/topics/commands" if topic is Topic.COMMANDS else "/v1/events", b"[%b]" % b",".join(values))

    def watermark_offsets(self, topic: Topic) -> dict[int, tuple[int, int]]:
        spans: dict[int, tuple[int, int]] = self.call(f"/v1/topics/{topic}", answer=Spans).spans
        return spans

    def assign(self, topic: Topic, starts: Mapping[int, int | None], group: str | None) -> Reader:
        return _Reader(
            self, topic, list(starts), {at: start for at, start in starts.items() if start is not None}, group
        )

    def join(self, topic: Topic, group: str) -> Reader:
        return _Member(self, topic, group)

    def close(self) -> None:
        self._http.close()

    def call(self, path: str, body: bytes | None = None, *, answer: type[Spans | Page] | None = None) -> Any:
        """GET, or POST if there is a body."""
        try:
            response = self._http.request("GET" if body is None else "POST", path, content=body)
        except httpx.ConnectError as error:
            raise DeliveryError(f"cannot reach {self.url} ({error}): is `holdback serve` running there?") from error
        except httpx.HTTPError as error:
            raise DeliveryError(f"{self.url} did not answer: {error or type(error).__name__}") from error
        try:
            if response.is_success:
                return answer and msgspec.json.decode(response.content, type=answer)
            failure = msgspec.json.decode(response.content, type=_Failure)
        except msgspec.DecodeError:
            raise DeliveryError(f"{self.url} answered {response.status_code}, and not as Holdback does") from None
        match response.status_code:
            case 400 | 413 as status:
                raise InputError("invalid" if status == 400 else "too_large", failure.message)
            case 401 if "Authorization" not in self._http.headers:
                raise PermissionError(f"{self.url} needs a token, and none was given: see HOLDBACK_TOKEN")
            case 401 | 403:
                raise PermissionError(f"{self.url} refused: {failure.message}")
            case 410:
                raise PositionLost(failure.message)
        raise DeliveryError(f"{self.url} answered {response.status_code}: {failure.message}")


def _in_requests(values: list[bytes]) -> Iterator[list[bytes]]:
    start = size = 0
    for end, value in enumerate(values, 1):
        size += len(value)
        if size >= _REQUEST_BYTES or end - start == _MOST_MESSAGES or end == len(values):
            yield [each.removeprefix(b"\xef\xbb\xbf") for each in values[start:end]]
            start, size = end, 0


class _Reader:
    """It sends its positions with each request, so an answer that is lost is simply asked for again."""

    def __init__(
        self, bus: HttpBus, topic: Topic, partitions: list[int], start: dict[int, int], group: str | None
    ) -> None:
        self._bus, self._topic, self._partitions = bus, topic, partitions
        self._positions, self._identity = start, {"group": group}
        if len(start) < len(partitions):
            self._fetch(0, 0)

    def poll(self, timeout_s: float, limit: int = 1000) -> list[Message]:
        deadline = time.monotonic() + timeout_s
        while True:
            found = self._fetch(max(0, min(deadline - time.monotonic(), _LONGEST_POLL_S)), min(limit, _MOST_MESSAGES))
            if found or time.monotonic() >= deadline:
                return found

    def positions(self) -> dict[int, int]:
        return dict(self._positions)

    def commit(self, positions: Mapping[int, int] | None = None) -> None:
        if self._identity["group"] is None:
            raise ValueError("a reader with no group has nowhere to save its positions")
        self._post("commit", {"positions": dict(self._positions if positions is None else positions)})

    def close(self) -> None:
        pass

    def _start_fields(self) -> dict[str, Any]:
        return {"partitions": self._partitions, "start": self._positions}

    def _post(self, action: str, fields: dict[str, Any], answer: type[Page] | None = None) -> Any:
        return self._bus.call(f"/v1/topics/{self._topic}/{action}", dumps(self._identity | fields), answer=answer)

    def _fetch(self, wait_s: float, limit: int) -> list[Message]:
        page: Page = self._post("read", self._start_fields() | {"wait": wait_s, "limit": limit}, Page)
        self._positions = page.positions
        return [delivered.message(self._topic) for delivered in page.messages]


class _Member(_Reader):
    """A consumer group member. The consumer itself, with its positions, lives on the worker."""

    def __init__(self, bus: HttpBus, topic: Topic, group: str) -> None:
        super().__init__(bus, topic, [], {}, group)
        self._identity["member"] = uuid.uuid4().hex

    def close(self) -> None:
        # If this fails, the worker drops the member once it has been idle for a minute.
        with suppress(DeliveryError):
            self._post("leave", {})

    def _start_fields(self) -> dict[str, Any]:
        return {}

    def _fetch(self, wait_s: float, limit: int) -> list[Message]:
        try:
            return super()._fetch(wait_s, limit)
        except DeliveryError:
            # The worker may have moved past messages that never arrived. A new member resumes from the last commit.
            self.close()
            self._identity["member"], self._positions = uuid.uuid4().hex, {}
            raise
