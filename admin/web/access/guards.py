"""The FastAPI dependencies that guard routes, and browser sessions. They expect `app.state.access`.

A route takes one of `Anyone`, `Support`, `Watcher` and `Sender` as a parameter's type, and gets the `Caller`.
"""

from collections.abc import Awaitable, Callable
from typing import Annotated, Final

from fastapi import Depends, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from ...config.tokens import Role
from ..problems import forbidden, unauthenticated
from .callers import Caller
from .credentials import SESSION_S, Access, same

SESSION_COOKIE: Final = "holdback_session"
CSRF_FIELD: Final = "csrf"
CSRF_HEADER: Final = "X-CSRF-Token"

_FORMS = ("application/x-www-form-urlencoded", "multipart/form-data")
_MAX_FORM_FIELDS = 2000
_bearer = HTTPBearer(auto_error=False, scheme_name="token", description="A token from `[tokens.NAME]`.")


def access_of(request: Request) -> Access:
    access: Access = request.app.state.access
    return access


async def authenticated(
    request: Request, bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> Caller:
    """The caller must cover the rule or tenant that the path names, whatever the route goes on to do."""
    caller = await _identified(request, bearer)
    if "rule" in request.path_params:
        caller.require_rule(request.path_params["rule"])
    if "tenant" in request.path_params:
        caller.require_tenant(request.path_params["tenant"])
    return caller


async def _identified(request: Request, bearer: HTTPAuthorizationCredentials | None) -> Caller:
    """By bearer token, or else by session cookie. With a cookie, any method but GET and HEAD needs the CSRF token."""
    if bearer is not None:
        return access_of(request).by_token(bearer.credentials)
    if SESSION_COOKIE not in request.cookies:
        raise unauthenticated("a token is needed: send the header `Authorization: Bearer TOKEN`")
    caller = access_of(request).by_session(request.cookies[SESSION_COOKIE])
    if request.method not in ("GET", "HEAD"):
        require_same_origin(request)
        if not same(await _offered_csrf_token(request), csrf_token(request)):
            raise forbidden("the form is not from this session: reload the page and try again")
    return caller


def with_role(*roles: Role) -> Callable[[Caller], Awaitable[Caller]]:
    async def guard(caller: Annotated[Caller, Depends(authenticated)]) -> Caller:
        caller.require_role(*roles)
        return caller

    return guard


Anyone = Annotated[Caller, Depends(authenticated)]
Support = Annotated[Caller, Depends(with_role("support"))]
Watcher = Annotated[Caller, Depends(with_role("support", "viewer"))]
Sender = Annotated[Caller, Depends(with_role("support", "producer"))]


def require_same_origin(request: Request) -> None:
    """Refuse a cross-site request. This is the only defence of signing in and out, which take no CSRF token."""
    if request.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none"):
        raise forbidden("the request came from another site")


def csrf_token(request: Request) -> str:
    """What each form must carry in the field `CSRF_FIELD`. Empty for a caller without a session."""
    session = request.cookies.get(SESSION_COOKIE)
    return access_of(request).csrf_token(session) if session else ""


def start_session(request: Request, response: Response, token: str) -> None:
    access = access_of(request)
    session = access.new_session(access.by_token(token))
    secure = "https" in (request.url.scheme, request.headers.get("X-Forwarded-Proto"))
    # Lax and not strict, so that the link in an alert opens signed in.
    response.set_cookie(SESSION_COOKIE, session, max_age=SESSION_S, secure=secure, httponly=True, samesite="lax")


def end_session(response: Response) -> None:
    response.delete_cookie(SESSION_COOKIE, httponly=True)


async def _offered_csrf_token(request: Request) -> str:
    if CSRF_HEADER not in request.headers and request.headers.get("Content-Type", "").startswith(_FORMS):
        return str((await request.form(max_files=0, max_fields=_MAX_FORM_FIELDS)).get(CSRF_FIELD, ""))
    return request.headers.get(CSRF_HEADER, "")
