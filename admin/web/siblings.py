"""The other processes of `holdback serve --processes`, for which the first one answers on its port."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Final

import httpx

from ...streams.process_urls import split_process_url
from .problems import ErrorBody
from .queries.router import QUERY_SIGNATURE_HEADER
from .wire import from_json

PEER_METRICS_PATH: Final = "/v1/peer/metrics"
METRICS_QUERY: Final = b"metrics"
"""What is signed to ask for them."""

_PROBE_S = 3
_METRICS_S = 8
_READY = b"holdback_ready"
_SAMPLE = re.compile(rb"(\w+)\{?(.*)")


class Siblings:
    def __init__(
        self, shared_url: str = "", numbers: Sequence[int] = (), url_of: Callable[[int], str | None] = lambda _: None
    ) -> None:
        """`url_of` says where a process listens, if it does."""
        self.numbers, self._shared_url, self._url_of = numbers, shared_url, url_of

    def direct_url(self, url: str) -> str:
        """A worker's own advertised URL may be out of its reach, so it asks its siblings where they listen."""
        shared_url, number = split_process_url(url)
        is_sibling = number > 1 and httpx.URL(shared_url) == httpx.URL(self._shared_url)
        return (is_sibling and self._url_of(number)) or url

    async def request(
        self, number: int, path: str, timeout_s: float, signature: str = "", body: bytes | None = None
    ) -> httpx.Response | None:
        """None if it is not listening or does not answer."""
        with suppress(httpx.HTTPError):
            if url := self._url_of(number):
                method = "GET" if body is None else "POST"
                headers = {QUERY_SIGNATURE_HEADER.encode(): signature.encode()}
                return await self._http.request(method, url + path, content=body, headers=headers, timeout=timeout_s)
        return None

    async def faults(self, probe: str, *, may_be_starting: bool) -> str:
        """Why any of them fails a probe. Empty if none does."""
        answers = await asyncio.gather(*(self.request(number, probe, _PROBE_S) for number in self.numbers))
        faults = []
        for number, answer in zip(self.numbers, answers, strict=True):
            if answer is not None:
                fault = not answer.is_success and from_json(ErrorBody, answer.content).message
            else:
                fault = "it does not answer" if self._url_of(number) else not may_be_starting and "it is starting"
            if fault:
                faults.append(f"process {number}: {fault}")
        return "; ".join(faults)

    async def metrics(self, signature: str) -> dict[int, bytes]:
        """Empty for a process that gave none."""
        asked = (self.request(number, PEER_METRICS_PATH, _METRICS_S, signature) for number in self.numbers)
        answers = zip(self.numbers, await asyncio.gather(*asked), strict=True)
        return {number: answer.content if answer and answer.is_success else b"" for number, answer in answers}

    @cached_property
    def _http(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(trust_env=False, limits=httpx.Limits(max_keepalive_connections=0))


def merge_metrics(pages: Mapping[int, bytes]) -> bytes:
    """One page from those of several processes, with a `process` label. `holdback_ready` speaks for them all."""
    families: defaultdict[bytes, dict[bytes, None]] = defaultdict(dict)
    for number, page in pages.items():
        for line in filter(None, page.split(b"\n")):
            if line.startswith(b"#"):
                (family := families[line.split()[2]])[line] = None
            elif (sample := _SAMPLE.match(line)) and sample[1] != _READY:
                rest = b"}" if sample[2].startswith(b" ") else b","
                family[b'%b{process="%d"%b%b' % (sample[1], number, rest, sample[2])] = None
    all_ready = all(b"\n%b 1.0\n" % _READY in page for page in pages.values())
    families[_READY][b"%b %.1f" % (_READY, all_ready)] = None
    return b"".join([line + b"\n" for family in families.values() for line in family])
