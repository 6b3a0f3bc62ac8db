"""Names in URL paths. A rule, id or tenant may hold any character, `/` included.

Build a path with `path(...)`. Declare a route's parameter as `{rule:name}`, in an app wrapped in `KeepEncoded`.
"""

from urllib.parse import quote, unquote, unquote_to_bytes

from starlette.convertors import Convertor, register_url_convertor
from starlette.types import ASGIApp, Receive, Scope, Send

from ...client.segments import DOTS, segment


def path(*parts: str | int) -> str:
    return "".join(f"/{segment(part)}" for part in parts)


class KeepEncoded:
    """ASGI middleware. A server decodes the path before routing, which would make `%2F` a separator."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope.get("raw_path"):
            scope["path"] = "/".join(map(_normalized, scope["raw_path"].partition(b"?")[0].split(b"/")))
        await self._app(scope, receive, send)


def _normalized(raw: bytes) -> str:
    return raw.decode() if raw in (b"@.", b"@..") else quote(unquote_to_bytes(raw), safe="")


class _Name(Convertor[str]):
    regex = "[^/]+"

    def convert(self, value: str) -> str:
        return value[1:] if value in DOTS.values() else unquote(value)


register_url_convertor("name", _Name())
