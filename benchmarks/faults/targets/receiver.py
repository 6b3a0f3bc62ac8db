"""A webhook receiver on loopback, which notes each POST as it arrives."""

import base64
import json
import secrets
import threading
import time
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from ..checker.records import Json
from ..checker.targets import Arrival, Findings, Promises, check_webhook, posted


class Receiver:
    def __init__(self, held: ExitStack) -> None:
        self._posts: dict[str, list[Arrival]] = {}
        self._answering: dict[str, threading.Event] = {}
        self._stalled: set[str] = set()
        self._server: ThreadingHTTPServer | None = None
        self._port = 0
        self.come_back()
        held.callback(self.go_away)

    def add(self, rule: str) -> str:
        """Returns the keys of the rule's target."""
        self._posts[rule], self._answering[rule] = [], threading.Event()
        self._answering[rule].set()
        secret = base64.b64encode(secrets.token_bytes(32)).decode()
        return f'kind = "webhook"\nurl = "http://127.0.0.1:{self._port}/{rule}"\nsecret = "whsec_{secret}"\n'

    def go_away(self) -> None:
        """Connections are refused. A stalled request has been handled, and gets no answer."""
        server, self._server = self._server, None
        if server is not None:
            server.shutdown()
            server.server_close()
        for rule in self._posts:
            self.unstall(rule)

    def come_back(self) -> None:
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = self.rfile.read(length := int(self.headers["Content-Length"]))
                if len(body) == length:  # Otherwise its sender was killed.
                    receiver._take(self.path[1:], posted(self.headers["webhook-id"], time.time(), json.loads(body)))
                if receiver._server is self.server:
                    with suppress(ConnectionError):
                        self.send_response_only(204)
                        self.end_headers()

        self._server = ThreadingHTTPServer(("127.0.0.1", self._port), Handler)
        self._port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def stall(self, rule: str) -> None:
        """The next request waits for its answer."""
        self._answering[rule].clear()

    def is_stalled(self, rule: str) -> bool:
        return rule in self._stalled

    def unstall(self, rule: str) -> None:
        self._answering[rule].set()
        self._stalled.discard(rule)

    def arrivals(self, rule: str) -> list[Arrival]:
        return list(self._posts[rule])

    def check(self, rule: str, outcomes: list[Json], promises: Promises) -> Findings:
        return check_webhook(outcomes, self.arrivals(rule), promises)

    def _take(self, rule: str, post: Arrival) -> None:
        self._posts[rule].append(post)
        if not self._answering[rule].is_set():
            self._stalled.add(rule)
            self._answering[rule].wait()
