"""A name as one segment of the path in a worker's URL. A rule, id or tenant may hold any character, `/` included."""

from typing import Final
from urllib.parse import quote

DOTS: Final = {".": "@.", "..": "@.."}
"""Browsers and HTTP libraries resolve these two away, even percent-encoded. No other segment has a bare `@`."""


def segment(name: str | int) -> str:
    return DOTS.get(str(name)) or quote(str(name), safe="", errors="replace")
