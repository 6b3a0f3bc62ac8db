"""The routes that read topics and save groups' positions, for clients that cannot reach the log themselves."""

import threading
import time
from collections.abc import AsyncIterator, Hashable, Iterable, Mapping
from contextlib import AbstractContextManager, asynccontextmanager
from typing import Annotated, Any, TypeVar

import anyio
from fastapi import APIRouter, Request, Response
from pydantic import Field, ValidationError

from ....client.wire import Delivered, Page, Spans
from ....schemas.fields import ClosedModel, Count, Model, Name, explain
from ....schemas.jsontext import dumps
from ....schemas.topics import Topic
from ....streams.bus import Bus, PositionLost
from ....streams.messages import Message
from ..access import Caller
from ..access.guards import Anyone, Sender, Support
from ..problems import Problem, forbidden, invalid
from .bodies import read_body
from .errors import failures
from .readers import MOST_READERS, Loan, ReaderPool

_MAX_REQUEST_BYTES = 64 * 1024
_SLICE_S = 0.5
_EXPIRE_EVERY_S = 5

M = TypeVar("M", bound=Model)
Positions = dict[int, Count]


class Read(ClosedModel):
    partitions: list[Count] | None = None
    """By default, all."""
    start: Positions = {}
    """The offset to read from on each partition: else the group's position, else the beginning."""
    group: Name | None = None
    member: Name | None = None
    """With `group`, share its partitions under this name. The worker then keeps the positions between requests."""
    wait: Annotated[float, Field(ge=0, le=30)] = 0
    """The seconds to wait if nothing has arrived."""
    limit: Annotated[int, Field(ge=0, le=10_000)] = 1000


class Commit(ClosedModel):
    group: Name
    member: Name | None = None
    positions: Positions
    """Where the group resumes."""


class Leave(ClosedModel):
    group: Name
    member: Name


def routes(bus: Bus, stopping: threading.Event) -> APIRouter:
    topics = _Topics(bus, stopping)
    # Long polls have threads of their own, so that they cannot use up those of other routes.
    threads = anyio.CapacityLimiter(MOST_READERS + 8)

    @asynccontextmanager
    async def lifespan(_: object) -> AsyncIterator[None]:
        async def expire_readers() -> None:
            while True:
                await anyio.sleep(_EXPIRE_EVERY_S)
                await anyio.to_thread.run_sync(topics.pool.expire)

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(expire_readers)
            yield
            tasks.cancel_scope.cancel()
        topics.pool.expire(0)

    router = APIRouter(prefix="/v1/topics", tags=["topics"], lifespan=lifespan, responses=failures(400, 401, 403, 503))

    @router.get("/{topic}")
    def topic_spans(topic: Topic, caller: Anyone) -> Spans:
        """Where each partition of a topic begins and ends."""
        return Spans(spans=bus.watermark_offsets(topic))

    @router.post("/{topic}/read", response_model=Page, openapi_extra=_documented(Read))
    async def read_topic(topic: Topic, request: Request, caller: Sender) -> Response:
        """Read committed messages. A token that is scoped is given the outcomes of its own rules and tenants.

        It answers 410 if retention has removed the messages at `start`.
        """
        page = await anyio.to_thread.run_sync(topics.read, topic, await _parsed(request, Read), caller, limiter=threads)
        return Response(page, media_type="application/json")

    @router.post("/{topic}/commit", status_code=204, openapi_extra=_documented(Commit))
    async def commit_positions(topic: Topic, request: Request, caller: Support) -> None:
        """Save where a group resumes."""
        caller.require_everything()
        await anyio.to_thread.run_sync(topics.commit, topic, await _parsed(request, Commit), limiter=threads)

    @router.post("/{topic}/leave", status_code=204, openapi_extra=_documented(Leave))
    async def leave_group(topic: Topic, request: Request, caller: Support) -> None:
        """Hand a member's partitions to the rest of its group. A minute without a request does the same."""
        caller.require_everything()
        leave = await _parsed(request, Leave)
        await anyio.to_thread.run_sync(topics.pool.discard, (topic, leave.group, leave.member), limiter=threads)

    return router


class _Topics:
    def __init__(self, bus: Bus, stopping: threading.Event) -> None:
        self.pool = ReaderPool()
        self._bus, self._stopping = bus, stopping

    def read(self, topic: Topic, read: Read, caller: Caller) -> bytes:
        if not (caller.is_support and caller.sees_everything) and (topic not in caller.readable_topics or read.group):
            topics = ", ".join(caller.readable_topics) or "no topic"
            raise forbidden(f"the token {caller.name!r} may read only its own part of {topics}, with no group")
        self._check_partitions([*(read.partitions or ()), *read.start])
        deadline = time.monotonic() + read.wait
        try:
            with self._borrow(topic, read) as loan:
                messages: list[Message] = []
                while read.limit:
                    messages = loan.reader.poll(max(0, min(_SLICE_S, deadline - time.monotonic())), read.limit)
                    if messages or time.monotonic() >= deadline or self._stopping.is_set():
                        break
                positions = read.start | loan.reader.positions()
                if read.member is None:
                    # Pool the reader only if all its positions are known, so that reusing it equals opening a new one.
                    whole = len(positions) >= len(set(read.partitions or range(self._bus.partitions)))
                    loan.key = _position_key(topic, read.partitions, positions) if whole else None
        except PositionLost as error:
            raise Problem(410, "position_lost", str(error)) from None
        visible = (
            each
            for each in messages
            if caller.may_read(topic, (each.key and each.key.decode(errors="replace")) or None)
        )
        return dumps(Page([Delivered.of(message) for message in visible], positions))

    def commit(self, topic: Topic, commit: Commit) -> None:
        self._check_partitions(commit.positions)
        if commit.member is not None:
            borrowed = self._borrow_member(topic, commit.group, commit.member)
        else:
            borrowed = self.pool.borrow((topic, commit.group), lambda: self._bus.read(topic, group=commit.group))
        with borrowed as loan:
            loan.reader.commit(commit.positions)

    def _borrow(self, topic: Topic, read: Read) -> AbstractContextManager[Loan]:
        if read.member is None:
            return self.pool.borrow(
                _position_key(topic, read.partitions, read.start),
                lambda: self._bus.read(topic, partitions=read.partitions, start=read.start, group=read.group),
            )
        if read.group is None or read.start or read.partitions is not None:
            raise invalid("member: needs group, and goes with neither start nor partitions")
        return self._borrow_member(topic, read.group, read.member)

    def _borrow_member(self, topic: Topic, group: str, member: str) -> AbstractContextManager[Loan]:
        return self.pool.borrow((topic, group, member), lambda: self._bus.join(topic, group), evictable=False)

    def _check_partitions(self, partitions: Iterable[int]) -> None:
        for partition in partitions:
            if not 0 <= partition < self._bus.partitions:
                raise invalid(f"there is no partition {partition}: they run from 0 to {self._bus.partitions - 1}")


def _position_key(topic: Topic, partitions: list[int] | None, positions: Mapping[int, int]) -> Hashable:
    return topic, None if partitions is None else frozenset(partitions), frozenset(positions.items())


async def _parsed(request: Request, model: type[M]) -> M:
    """FastAPI would read a body of any size, and before it had checked the token."""
    try:
        return model.model_validate_json(await read_body(request, _MAX_REQUEST_BYTES) or b"{}")
    except ValidationError as error:
        raise invalid(explain(error)) from None


def _documented(model: type[Model]) -> dict[str, Any]:
    return {"requestBody": {"content": {"application/json": {"schema": model.model_json_schema()}}}}
