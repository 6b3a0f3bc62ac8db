"""The panel's router, whose routes report failures as HTML pages. The rest of the app reports them as JSON."""

import logging
from collections.abc import Callable, Coroutine
from typing import Any
from urllib.parse import urlsplit, urlunsplit

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute

from ....schemas.limits import MAX_EVENT_BYTES
from ..access import Caller
from ..access.guards import SESSION_COOKIE, access_of
from ..api.errors import as_problem
from ..paths import path
from ..problems import RETRY_AFTER_S, Problem
from .rendering import local, render

logger = logging.getLogger(__name__)


class _PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_as_page(request: Request) -> Response:
            try:
                if int(request.headers.get("Content-Length", 0)) > MAX_EVENT_BYTES:
                    raise Problem(413, "too_large", f"the form is larger than {MAX_EVENT_BYTES:,} bytes")
                return await handle(request)
            except Exception as error:
                problem = as_problem(error)
                if problem.status == 500:
                    logger.exception("The panel failed to answer %s.", self.path)
                return failure_page(request, problem)

        return handle_as_page


router = APIRouter(route_class=_PageRoute, include_in_schema=False)


def failure_page(request: Request, problem: Problem) -> Response:
    reading = request.method == "GET"
    if problem.status == 401:
        mistake = "Your session has ended. Sign in again to go on." if SESSION_COOKIE in request.cookies else None
        response = sign_in_page(request, _wanted(request), mistake)
    else:
        rule = request.path_params.get("rule")
        rule_page = None if rule is None else path("rules", rule)
        stop_id = getattr(request.state, "stop_id", None)
        stop_page = path("rules", rule, "stops", stop_id) if rule and stop_id and problem.status == 409 else None
        back = local(_wanted(request), "") if problem.status == 400 and not reading else None
        values = {"problem": problem, "reading": reading, "rule_page": rule_page, "stop_page": stop_page, "back": back}
        response = render(request, _signed_in(request), "failure", problem.status, **values)
    response.headers.update(problem.headers)
    if problem.status == 503 and reading:
        response.headers["Refresh"] = str(RETRY_AFTER_S)
    return response


def sign_in_page(request: Request, wanted: str, mistake: str | None = None, status: int = 401) -> Response:
    generated = access_of(request).generated
    response = render(request, None, "signin", status, wanted=local(wanted), mistake=mistake, generated=generated)
    # The address of this page may hold a token.
    response.headers["Referrer-Policy"] = "no-referrer"
    return response


def _wanted(request: Request) -> str:
    """The page to return to: after a POST, the page that held the form, so that the form is never sent again."""
    if request.method == "GET":
        query = request.scope["query_string"].decode("latin-1")
        return str(request.scope["path"] + (f"?{query}" if query else ""))
    try:
        came_from = urlsplit(request.headers.get("Referer", ""))
    except ValueError:
        return "/"
    return "/" if "/confirm/" in came_from.path else urlunsplit(("", "", came_from.path, came_from.query, ""))


def _signed_in(request: Request) -> Caller | None:
    try:
        return access_of(request).by_session(request.cookies.get(SESSION_COOKIE, ""))
    except Problem:
        return None
