"""The routes that append to the input topics."""

from collections.abc import Callable
from typing import Any

import anyio
from fastapi import APIRouter, Request

from ....client.intake import Admitted, admit, publish
from ....schemas.codec import encode
from ....schemas.commands import Command
from ....schemas.fields import Model
from ....schemas.rejections import InputError
from ....schemas.topics import Topic
from ....streams.bus import Bus
from ..access import Caller
from ..access.guards import Sender, Support
from ..problems import Problem, forbidden, invalid
from ..queries.rejected import HttpTally
from .bodies import read_body, split_events
from .common import Reads
from .errors import failures

# These bound the memory that bodies take. Further requests wait unread.
_MOST_READING = 32
_MOST_APPENDING = 8
_READ_S = 60

_OBJECT = {"type": "object", "required": ["type"], "description": "`holdback schema` gives each type's JSON Schema."}
_BODY: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "content": {
            "application/json": {"schema": {"anyOf": [_OBJECT, {"type": "array", "items": _OBJECT}]}},
            "application/x-ndjson": {"schema": {"type": "string", "description": "One object to a line."}},
        },
    }
}

_Check = Callable[[Admitted, Caller], Admitted]


class Accepted(Model):
    accepted: int
    """How many were appended. All of them are durable."""


def routes(bus: Bus) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["topics"], responses=failures(400, 401, 403, 413, 503))
    reading, appending = anyio.Semaphore(_MOST_READING), anyio.CapacityLimiter(_MOST_APPENDING)

    async def append(request: Request, caller: Caller, check: _Check, tally: HttpTally | None = None) -> Accepted:
        values: list[tuple[str, bytes]] = []
        async with reading:
            try:
                values = await anyio.to_thread.run_sync(split_events, await _read_in_time(request), limiter=appending)
                return await anyio.to_thread.run_sync(_append_all, bus, values, caller, check, limiter=appending)
            except (InputError, Problem) as error:
                if tally is not None:
                    tally.add(caller, len(values) or 1, str(error))
                raise

    @router.post("/events", openapi_extra=_BODY)
    async def send_events(request: Request, caller: Sender, reads: Reads) -> Accepted:
        """Publish record and notice events: one object, an array, or JSON Lines. If one is wrong, none is sent."""
        return await append(request, caller, _as_event, reads.rejected.over_http)

    @router.post("/topics/commands", openapi_extra=_BODY)
    async def queue_commands(request: Request, caller: Support) -> Accepted:
        """Queue commands under the token's name, without waiting. Their answers appear on `rule-outcomes`."""
        return await append(request, caller, _as_command)

    return router


async def _read_in_time(request: Request) -> bytes:
    try:
        with anyio.fail_after(_READ_S):
            return await read_body(request)
    except TimeoutError:
        raise Problem(408, "timeout", f"the body took longer than {_READ_S} s to arrive") from None


def _append_all(bus: Bus, values: list[tuple[str, bytes]], caller: Caller, check: _Check) -> Accepted:
    events = []
    for where, value in values:
        admitted = admit(value, where)
        try:
            events.append(check(admitted, caller))
        except Problem as problem:
            raise Problem(problem.status, problem.body.reason, f"{where}: {problem}") from None
    publish(bus, events)
    return Accepted(accepted=len(events))


def _as_event(admitted: Admitted, caller: Caller) -> Admitted:
    if admitted.topic is Topic.COMMANDS:
        raise forbidden("type: this is a command, and /v1/events takes only events")
    caller.require_send(admitted.topic, admitted.key)
    return admitted


def _as_command(admitted: Admitted, caller: Caller) -> Admitted:
    if not isinstance(admitted.event, Command):
        raise invalid("type: this is an event, so send it to /v1/events")
    caller.require_command(admitted.key, admitted.event.type)
    return admit(encode(admitted.event.model_copy(update={"actor": caller.name})), "with its actor")
