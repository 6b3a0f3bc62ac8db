"""The webhook that the demo's notifications go to."""

import json
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer
from typing import Any

from ....schemas.limits import MAX_EVENT_BYTES


class Receiver(TCPServer):
    """Not an `HTTPServer`, which looks up the host's name as it binds, and so can take seconds to start."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.messages: deque[Any] = deque(maxlen=100)
        threading.Thread(target=self.serve_forever, args=[0.05], name="receiver", daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Receiver
    timeout = 10

    def do_POST(self) -> None:
        try:
            length = min(abs(int(self.headers.get("Content-Length", 0))), MAX_EVENT_BYTES)
            self.server.messages.append(json.loads(self.rfile.read(length)))
        except ValueError:
            self.send_error(400, "the body must be JSON")
            return
        self.send_response(204)
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, since `Story` prints what arrived."""
