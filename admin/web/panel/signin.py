"""Signing in, by the printed link or with a token, and signing out."""

from urllib.parse import parse_qsl

from fastapi import Request, Response

from ..access.guards import end_session, require_same_origin, start_session
from ..api.bodies import read_body
from ..problems import Problem
from .rendering import local, see_other
from .routing import router, sign_in_page

_MAX_FORM_BYTES = 64 * 1024


@router.get("/signin")
async def sign_in_by_link(request: Request, token: str | None = None, next: str = "/") -> Response:
    return sign_in_page(request, next, status=200) if token is None else _sign_in(request, token, next)


@router.post("/signin")
async def sign_in_by_form(request: Request) -> Response:
    require_same_origin(request)
    fields = dict(parse_qsl((await read_body(request, _MAX_FORM_BYTES)).decode(errors="replace")))
    return _sign_in(request, fields.get("token", ""), fields.get("next", "/"))


@router.post("/signout")
async def sign_out(request: Request) -> Response:
    """It takes no CSRF token, since that of a tab from an earlier session would be refused."""
    require_same_origin(request)
    response = see_other("/signin")
    end_session(response)
    return response


def _sign_in(request: Request, token: str, wanted: str) -> Response:
    response = see_other(local(wanted))
    try:
        start_session(request, response, token)
    except Problem:
        return sign_in_page(request, wanted, "That token is not valid. Check that you copied all of it.")
    return response
