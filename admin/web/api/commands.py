"""One route for each command of the contract, and those for what a command would do and did."""

from functools import partial
from typing import Annotated, Any

import anyio
import msgspec
from fastapi import APIRouter, Query, Request, Response

from ....agents.records.views import CommandView
from ....agents.records.views.preview import Preview
from ....schemas.catalog import MODELS
from ....schemas.fields import Model
from ....schemas.jsontext import deeper_than, loads
from ....schemas.limits import MAX_DEPTH, MAX_EVENT_BYTES
from ....schemas.rule_outcomes import Applied
from ....schemas.topics import Topic
from ..access.guards import Support
from ..commands import WAIT_S
from ..problems import invalid
from ..queries.state_queries import CommandQuery
from .bodies import read_body
from .common import Name, Reads, Writes, answer
from .errors import failures

router = APIRouter(tags=["commands"], responses=failures(400, 401, 403, 409, 413, 503, 504))

# Commands that wait behind a backlog must not take the threads that queries and `stop` need.
_THREADS = anyio.CapacityLimiter(32)

_PREVIEWED = ("release", "keep", "discard", "restore", "repair", "resume", "rule.put", "withdraw", "expect")

Wait = Annotated[float, Query(gt=0, le=300, description="Seconds to wait for the answer.")]


@router.get("/rules/{rule:name}/results/{command_id:name}", response_model=CommandView, responses=failures(404))
def get_result(caller: Support, reads: Reads, rule: Name, command_id: Name) -> Response:
    """A command of the last 30 days, with the counts of what it did once its work is done."""
    return answer(reads.router.ask(caller, CommandQuery(key=rule, command_id=command_id)))


def _add_route(action: str, model: type[Model]) -> None:
    # The route reads the body itself, since FastAPI would read it before the guard ran, and without a limit.
    async def issue(request: Request, caller: Support, writes: Writes, rule: Name, wait: Wait = WAIT_S) -> Response:
        fields = _fields(await read_body(request, MAX_EVENT_BYTES))
        send = partial(writes.issue, caller, rule, action, fields, wait_s=wait)
        return answer(await anyio.to_thread.run_sync(send, limiter=None if action == "stop" else _THREADS))

    async def preview(request: Request, caller: Support, writes: Writes, rule: Name) -> Response:
        count = partial(writes.preview, caller, rule, action, _fields(await read_body(request, MAX_EVENT_BYTES)))
        return answer(await anyio.to_thread.run_sync(count, limiter=_THREADS))

    schema = _body_schema(model)
    body = {"requestBody": {"required": bool(schema["required"]), "content": {"application/json": {"schema": schema}}}}
    if action in _PREVIEWED:
        router.add_api_route(
            f"/rules/{{rule:name}}/previews/{action}",
            preview,
            methods=["POST"],
            name=f"preview_{action.replace('.', '_')}",
            description="What the command would do if it were sent now. It changes nothing.",
            response_model=Preview,
            openapi_extra=body,
        )
    router.add_api_route(
        f"/rules/{{rule:name}}/commands/{action}",
        issue,
        methods=["POST"],
        name=action.replace(".", "_"),
        summary=action,
        description=model.__doc__,
        response_model=Applied,
        openapi_extra=body,
    )


def _body_schema(model: type[Model]) -> dict[str, Any]:
    """The command's schema, less what the path and the token say."""
    schema = model.model_json_schema()
    definitions = schema.pop("$defs", {})

    def inlined(part: Any) -> Any:
        if isinstance(part, list):
            return list(map(inlined, part))
        if not isinstance(part, dict):
            return part
        return (
            inlined(definitions[part["$ref"].rpartition("/")[2]])
            if "$ref" in part
            else {k: inlined(v) for k, v in part.items()}
        )

    properties = {
        name: inlined(field) for name, field in schema["properties"].items() if name not in ("type", "rule", "actor")
    }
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
