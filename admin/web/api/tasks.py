"""The tasks of all workers, and setting aside an event that makes one fail."""

from functools import partial
from typing import Annotated

import anyio
from fastapi import APIRouter, Depends, Request, Response
from pydantic import ValidationError

from ....schemas.audit import TaskAction
from ....schemas.fields import explain
from ....schemas.limits import MAX_EVENT_BYTES
from ..access.guards import Support
from ..commands import WAIT_S
from ..problems import invalid
from ..task_commands import SetAsideRequest, TaskCommands, TaskList
from .bodies import read_body
from .commands import Wait
from .common import answer
from .errors import failures

router = APIRouter(tags=["tasks"], responses=failures(401, 403, 503))


async def _commands_of(request: Request) -> TaskCommands:
    commands: TaskCommands = request.app.state.task_commands
    return commands


Tasks = Annotated[TaskCommands, Depends(_commands_of)]


@router.get("/tasks", response_model=TaskList)
def list_tasks(caller: Support, tasks: Tasks) -> Response:
    """Every task, and why any of them fails. It needs a token that covers every rule and tenant."""
    return answer(tasks.tasks(caller))


@router.post(
    "/tasks/set-aside",
    response_model=TaskAction,
    responses=failures(400, 404, 409, 413, 504),
    openapi_extra={
        "requestBody": {
            "required": True,
            "content": {"application/json": {"schema": SetAsideRequest.model_json_schema()}},
        }
    },
)
async def set_event_aside(request: Request, caller: Support, tasks: Tasks, wait: Wait = WAIT_S) -> Response:
    """Move the event that makes a task fail to `rejected`. Any other event is refused."""
    try:
        asked = SetAsideRequest.model_validate_json(await read_body(request, MAX_EVENT_BYTES))
    except ValidationError as error:
        raise invalid(explain(error)) from None
    return answer(await anyio.to_thread.run_sync(partial(tasks.set_aside, caller, asked, wait)))
