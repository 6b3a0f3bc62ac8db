"""The web panel: server-rendered pages over the same queries, guards and commands as the API."""

from collections.abc import Awaitable, Callable
from typing import cast

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException

from ..api.errors import as_problem
from ..problems import not_found
from . import (  # noqa: F401 (they add routes)
    assets,
    audit,
    commands,
    lifecycle,
    notices,
    planned,
    records,
    repair,
    rules,
    settings,
    signin,
    stops,
    unknown_fields,
)
from .routing import failure_page, router


def install(app: FastAPI) -> None:
    """Call it after `api.install`, whose guards, queries and handling of names the pages rely on."""
    app.include_router(router)
    as_json = cast(Callable[[Request, Exception], Awaitable[Response]], app.exception_handlers[HTTPException])

    async def no_route(request: Request, error: Exception) -> Response:
        if "text/html" in request.headers.get("Accept", "") and not request.url.path.startswith("/v1/"):
            problem = as_problem(error)
            return failure_page(request, not_found("no page has this address") if problem.status == 404 else problem)
        return await as_json(request, error)

    app.add_exception_handler(HTTPException, no_route)
