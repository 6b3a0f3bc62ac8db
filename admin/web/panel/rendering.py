"""Templates into responses, and the links between them."""

import hashlib
import re
import secrets
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import Any, Final
from urllib.parse import urlencode

from fastapi import Request, Response
from jinja2 import Environment, PackageLoader, StrictUndefined

from ....connectors.alerts.explanation import condition, trait_sentence
from ....connectors.alerts.listing_wording import unmatched_guard_sentence, word_warning
from ....connectors.alerts.wording import FAULTS, stop_cause
from ....connectors.text import clip, counted, span
from .. import delivery, effects
from ..access import Caller
from ..access.guards import csrf_token
from ..paths import path
from ..problems import Problem
from . import chart, data, formats, wording

HEADERS: Final = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

_RELOAD_S = 3

# Browsers read `//host` and `/\host` as another site, and drop tabs and line ends before they look.
_LOCAL = re.compile(r"/(?![/\\])[!-~]{0,16000}")


def render(request: Request, caller: Caller | None, template: str, status: int = 200, **values: Any) -> Response:
    """With `reloads`, or an `answer` that lacks its result, the page loads itself again and drops what was typed."""
    csrf = ""
    # A caller with a bearer token may also carry the cookie of a session that has ended.
    with suppress(Problem):
        csrf = csrf_token(request)
    shared = {"caller": caller, "csrf": csrf, "nonce": secrets.token_hex(12), "here": request.scope["path"]}
    text = _templates.get_template(f"{template}.html").render({"answer": None, "mistakes": {}} | shared | values)
    answer = values.get("answer")
    reloads = values.get("reloads") or (answer and answer.result_follows and answer.result is None)
    headers = HEADERS | {"Refresh": str(_RELOAD_S)} if reloads else HEADERS
    return Response(text.encode(errors="replace"), status, headers, "text/html")


def see_other(location: str) -> Response:
    return Response(status_code=303, headers=HEADERS | {"Location": location})


def local(location: str, otherwise: str = "/") -> str:
    """`location` if it is a path on this site, else `otherwise`. This prevents open redirects."""
    return location if _LOCAL.fullmatch(location) else otherwise


def with_query(location: str, **values: object) -> str:
    query = urlencode({name: value for name, value in values.items() if value not in (None, "")}, errors="replace")
    return f"{location}{'&' if '?' in location else '?'}{query}" if query else location


@cache
def asset(name: str) -> bytes:
    return (files(__package__) / "static" / name).read_bytes()


@cache
def _asset_url(name: str) -> str:
    return f"/static/{name}?v={hashlib.sha256(asset(name)).hexdigest()[:12]}"


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals.update(
    path=path,
    asset_url=_asset_url,
    stop_cause=stop_cause,
    faults=FAULTS,
    words=wording,
    chart=chart,
    data=data,
    delivery=delivery,
    effects=effects,
    condition=condition,
    trait_sentence=trait_sentence,
    word_warning=word_warning,
    unmatched_guard_sentence=unmatched_guard_sentence,
)
_templates.filters.update(
    number="{:,}".format,
    counted=counted,
    span=span,
    age=formats.age,
    relative=formats.relative,
    is_far_ahead=formats.is_far_ahead,
    day=formats.day,
    exact=formats.exact,
    share_of=formats.share_of,
    cut=clip,
    sentence=formats.sentence,
    query=with_query,
)
