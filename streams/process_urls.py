"""The processes of one `holdback serve --processes` share a port, so each but the first has a URL under the first's."""

import re
from typing import Final

PROCESS_PATH: Final = "/processes/{number}"

_PROCESS_URL = re.compile(r"(.*)/processes/(\d+)")


def process_url(shared_url: str, number: int) -> str:
    return shared_url + PROCESS_PATH.format(number=number)


def split_process_url(url: str) -> tuple[str, int]:
    """The shared URL, and the process's number. A worker that runs alone is number 1."""
    url = url.rstrip("/")
    return (match[1], int(match[2])) if (match := _PROCESS_URL.fullmatch(url)) else (url, 1)
