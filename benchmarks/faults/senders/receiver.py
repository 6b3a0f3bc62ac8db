"""A sender's webhook on loopback, which notes each POST that it takes."""

import base64
import json
import secrets
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from ..checker.senders import Post


class Receiver:
    def __init__(self, held: ExitStack) -> None:
        self.posts: list[Post] = []
        self.unanswered: list[Post] = []
        """Messages that were taken while `answering` was clear."""
        self.answering = threading.Event()
        self.answering.set()
        self.refuses_recalls, self.refused = False, 0
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = self.rfile.read(length := int(self.headers["Content-Length"]))
                if len(body) == length:  # Otherwise its sender was killed.
                    payload = json.loads(body)
                    status = receiver._take(Post(self.headers["webhook-id"], payload["type"], payload["data"]))
                    with suppress(ConnectionError):
                        self.send_response_only(status)
                        self.end_headers()

        class Server(ThreadingHTTPServer):
            request_queue_size = 64

        self._server = held.enter_context(Server(("127.0.0.1", 0), Handler))
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        held.callback(self._server.shutdown)
        held.callback(self.answering.set)

    def keys(self) -> str:
        """Of a sender that posts here."""
        secret = base64.b64encode(secrets.token_bytes(32)).decode()
        return f'kind = "webhook"\nurl = "http://127.0.0.1:{self._server.server_port}"\nsecret = "whsec_{secret}"\n'

    def _take(self, post: Post) -> int:
        if post.type == "notice.recalled" and self.refuses_recalls:
            self.refused += 1
            return 503
        self.posts.append(post)
        if post.type == "notice.delivered" and not self.answering.is_set():
            self.unanswered.append(post)
            self.answering.wait()
        return 204
