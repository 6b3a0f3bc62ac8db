"""What the routes share."""

from typing import Annotated, Any

from fastapi import Depends, Path, Query, Request, Response
from pydantic import BaseModel

from ....schemas.limits import MAX_NAME_BYTES
from ..commands import Commands
from ..queries import Queries
from ..wire import to_json


async def queries_of(request: Request) -> Queries:
    queries: Queries = request.app.state.queries
    return queries


async def commands_of(request: Request) -> Commands:
    commands: Commands = request.app.state.commands
    return commands


Reads = Annotated[Queries, Depends(queries_of)]
Writes = Annotated[Commands, Depends(commands_of)]
Name = Annotated[
    str,
    Path(max_length=MAX_NAME_BYTES, description="Percent-encoded, `/` included. Write `.` as `@.` and `..` as `@..`."),
]
StopId = Annotated[int, Path(ge=0, lt=2**63)]
Limit = Annotated[int, Query(ge=1, le=200)]
Cursor = Annotated[str | None, Query(max_length=2048, description="The `next` of the page before.")]
InboxCursor = Annotated[int | None, Query(ge=0, lt=2**63, description="The `next` of the page before.")]
Search = Annotated[str, Query(max_length=MAX_NAME_BYTES, description="Text to look for, in any case.")]


async def _paging(cursor: Cursor = None, limit: Limit = 50) -> dict[str, Any]:
    return {"cursor": cursor, "limit": limit}


Paging = Annotated[dict[str, Any], Depends(_paging)]


def answer(model: BaseModel, status: int = 200) -> Response:
    """FastAPI's own encoder would pass the numbers in `data` through a double."""
    return Response(to_json(model), status, {"Cache-Control": "no-store"}, "application/json")
