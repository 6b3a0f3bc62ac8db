"""The stylesheet and the icon, which the sign-in page needs too."""

from fastapi import Response

from .rendering import asset
from .routing import router

# Pages request these files by digest, so a browser never uses a cached file of an older version.
_CACHE_HEADERS = {"Cache-Control": "public, max-age=86400", "X-Content-Type-Options": "nosniff"}


@router.get("/static/panel.css")
async def stylesheet() -> Response:
    return Response(asset("panel.css"), headers=_CACHE_HEADERS, media_type="text/css")


@router.get("/static/icon.svg")
async def icon() -> Response:
    return Response(asset("icon.svg"), headers=_CACHE_HEADERS, media_type="image/svg+xml")
