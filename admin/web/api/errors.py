"""Every failure, whoever raised it, as an `ErrorBody`."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from ....schemas.rejections import InputError
from ....streams.bus import DeliveryError
from ..problems import ErrorBody, Problem, invalid, unavailable

_MEANINGS = {
    400: "The request is malformed.",
    401: "The token is missing or wrong.",
    403: "The token's role, rules or tenants do not allow this.",
    404: "There is no such thing.",
    409: "The command was refused, and changed nothing.",
    413: "The request is past a size limit.",
    503: "The partition is moving, or the log cannot be reached. Ask again after `Retry-After`.",
    504: "The command is queued and may still take effect. Send it again with the same `command_id` for its answer.",
}


def failures(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """For a route's `responses`. With `default` among them, FastAPI leaves out its own error shape."""
    listed: dict[int | str, dict[str, Any]] = {
        status: {"model": ErrorBody, "description": _MEANINGS[status]} for status in statuses
    }
    return listed | {"default": {"model": ErrorBody, "description": "Any other failure."}}


def as_problem(error: Exception) -> Problem:
    match error:
        case Problem():
            return error
        case InputError():
            return Problem({"too_large": 413, "forbidden": 403}.get(error.reason, 400), error.reason, str(error))
        case DeliveryError():
            return unavailable(str(error))
        case RequestValidationError():
            return invalid("; ".join(map(_mistake, error.errors()[:5])))
        case HTTPException():
            return Problem(error.status_code, HTTPStatus(error.status_code).name.lower(), str(error.detail))
    return Problem(500, "internal", "the worker failed to answer: its log has the cause")


def handle_errors(app: FastAPI) -> None:
    async def respond(request: Request, error: Exception) -> Response:
        problem = as_problem(error)
        headers = {**problem.headers, **(error.headers or {})} if isinstance(error, HTTPException) else problem.headers
        return JSONResponse(problem.body.model_dump(exclude_none=True), problem.status, headers)

    for kind in (Problem, InputError, DeliveryError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, respond)


def _mistake(mistake: Mapping[str, Any]) -> str:
    cause = mistake["msg"].removeprefix("Value error, ").replace("Input should", "must", 1)
    path = ".".join(str(part)[:80] for part in mistake["loc"][1:]) or mistake["loc"][0]
    return f"{path}: {'is required' if mistake['type'] == 'missing' else cause}"
