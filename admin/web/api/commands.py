"""One route for each command of the contract."""

from functools import partial
from typing import Annotated, Any

import anyio
import msgspec
from fastapi import APIRouter, Query, Request, Response

from ....schemas.catalog import MODELS
from ....schemas.fields import Model
from ....schemas.jsontext import deeper_than, loads
from ....schemas.limits import MAX_DEPTH, MAX_EVENT_BYTES
from ....schemas.rule_outcomes import Applied
from ....schemas.topics import Topic
from ..access.guards import Support
from ..commands import WAIT_S
from ..problems import invalid
from .bodies import read_body
from .common import Name, Writes, answer
from .errors import failures

router = APIRouter(tags=["commands"], responses=failures(400, 401, 403, 409, 413, 503, 504))

# Commands that wait behind a backlog must not take the threads that queries and `stop` need.
_THREADS = anyio.CapacityLimiter(32)

Wait = Annotated[float, Query(gt=0, le=300, description="Seconds to wait for the answer.")]


def _add_route(action: str, model: type[Model]) -> None:
    # The route reads the body itself, since FastAPI would read it before the guard ran, and without a limit.
    async def issue(request: Request, caller: Support, writes: Writes, rule: Name, wait: Wait = WAIT_S) -> Response:
        fields = _fields(await read_body(request, MAX_EVENT_BYTES))
        send = partial(writes.issue, caller, rule, action, fields, wait_s=wait)
        return answer(await anyio.to_thread.run_sync(send, limiter=None if action == "stop" else _THREADS))

    schema = _body_schema(model)
    router.add_api_route(
        f"/rules/{{rule:name}}/commands/{action}",
        issue,
        methods=["POST"],
        name=action.replace(".", "_"),
        summary=action,
        description=model.__doc__,
        response_model=Applied,
        openapi_extra={
            "requestBody": {"required": bool(schema["required"]), "content": {"application/json": {"schema": schema}}}
        },
    )


def _body_schema(model: type[Model]) -> dict[str, Any]:
    """The command's schema, less what the path and the token say."""
    schema = model.model_json_schema()
    definitions = schema.pop("$defs", {})
    properties = {}
    for name, field in schema["properties"].items():
        if name not in ("type", "rule", "actor"):
            properties[name] = definitions[field["$ref"].rpartition("/")[2]] if "$ref" in field else field
    return schema | {"properties": properties, "required": [name for name in schema["required"] if name in properties]}


def _fields(body: bytes) -> dict[str, Any]:
    if deeper_than(body, MAX_DEPTH):
        raise invalid(f"the body nests deeper than {MAX_DEPTH}")
    try:
        fields = loads(body.removeprefix(b"\xef\xbb\xbf").strip() or b"{}")
    except (msgspec.DecodeError, UnicodeDecodeError, ArithmeticError) as error:
        raise invalid(f"the body is not usable JSON: {error}") from None
    if not isinstance(fields, dict):
        raise invalid("the body must be a JSON object")
    return fields


for _action, _model in MODELS[Topic.COMMANDS].items():
    _add_route(_action, _model)
