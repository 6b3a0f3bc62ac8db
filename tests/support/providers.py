"""Local stand-ins for the outside world: an HTTP server, Slack's Web API on top of it, and an SMTP server."""

import email
import email.policy
import json
import ssl
import subprocess
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from standardwebhooks import Webhook

from tests.support.local import free_port

SECRET = "whsec_" + "dGVzdHMgb25seSwgbm90IGEgcmVhbCBzZWNyZXQh"
SLACK_TOKEN = "xoxb-for-tests"
HANG_UP = "in place of a reply"


@dataclass
class Request:
    path: str
    headers: dict
    body: bytes
    port: int
    at: float = field(default_factory=time.monotonic)

    @property
    def json(self):
        return json.loads(self.body)

    def verified(self, secret=SECRET):
        """The payload, if the reference library accepts its signature."""
        return Webhook(secret).verify(self.body, self.headers)


@dataclass
class Reply:
    status: int = 200
    body: bytes | dict | list = b""
    headers: dict = field(default_factory=dict)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.path, headers, body, self.client_address[1])
        self.server.requests.append(request)
        reply = self.server.respond(request) or Reply()
        with suppress(OSError):
            if isinstance(reply, Reply):
                body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
                self.send_response(reply.status)
                for name, value in {"content-length": len(body), **reply.headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)
            else:
                self.close_connection = True
                for chunk in reply:
                    self.wfile.write(chunk)

    do_GET = do_POST

    def log_message(self, *args):
        pass


class HttpServer(ThreadingHTTPServer):
    """Keeps its `requests`. `respond(request)` gives a `Reply`, None for a 200, or an iterator of raw bytes."""

    request_queue_size = 128

    def __init__(self, respond=lambda request: None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = respond
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def settings(self, **more):
        return {"kind": "webhook", "url": f"{self.url}/hook", "secret": SECRET, **more}


class SlackServer(HttpServer):
    """Keeps `messages` by channel id and ts, and enforces the limits that Slack is known to have."""

    CHANNELS = {"#ops": "C1", "C1": "C1", "U1": "D1"}
    max_blocks_chars = 13_000

    def __init__(self):
        super().__init__(self._call)
        self.messages = {}

    def settings(self, **more):
        return {"kind": "slack", "api_url": f"{self.url}/api", "token": SLACK_TOKEN, **more}

    def shown(self):
        return ["".join(block["text"]["text"] for block in each["blocks"]) for each in list(self.messages.values())]

    def _call(self, request):
        fields, error = request.json, None
        key = (fields["channel"], fields.get("ts"))
        if request.headers.get("authorization") != f"Bearer {SLACK_TOKEN}":
            error = "invalid_auth"
        elif len(fields["blocks"]) > 50 or not all(0 < len(b["text"]["text"]) <= 3000 for b in fields["blocks"]):
            error = "invalid_blocks"
        elif len(json.dumps(fields["blocks"], ensure_ascii=False)) > self.max_blocks_chars:
            error = "msg_blocks_too_long"
        elif request.path == "/api/chat.postMessage":
            key = (self.CHANNELS.get(fields["channel"]), f"{time.time():.6f}")
            error = None if key[0] else "channel_not_found"
        elif request.path != "/api/chat.update":
            error = "unknown_method"
        elif key not in self.messages:
            error = "message_not_found"
        elif len(fields["text"]) > 4000:
            error = "msg_too_long"
        if error:
            return Reply(body={"ok": False, "error": error})
        self.messages[key] = fields
        return Reply(body={"ok": True, "channel": key[0], "ts": key[1]})


def certificate(folder):
    """A self-signed certificate for 127.0.0.1: its file, and a server's context that presents it."""
    path, key = folder / "certificate.pem", folder / "key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=tests"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command.split(), *names, "-out", path, "-keyout", key], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path, key)
    return path, context


class SmtpServer:
    """Keeps its `mails`, each with the `envelope` it came in. `refusals` has the reply to an address, or DATA."""

    def __init__(self, security="none", tls=None, login=None, **options):
        self.mails = []
        self.refusals = {}
        self.security = security
        self.port = free_port()
        if security == "starttls":
            options |= {"tls_context": tls, "require_starttls": True}
        elif security == "tls":
            options |= {"ssl_context": tls, "auth_require_tls": False}
        if login:
            options["auth_required"] = security == "starttls"
            options["authenticator"] = lambda *args: AuthResult(
                success=(args[-1].login.decode(), args[-1].password.decode()) == login, handled=False
            )
        self._controller = Controller(
            self, "127.0.0.1", self.port, ready_timeout=60, server_hostname="tests", **options
        )

    def settings(self, **more):
        place = {"host": "127.0.0.1", "port": self.port, "security": self.security}
        return {"kind": "smtp", **place, "from": "Shop <shop@example.com>", **more}

    def to(self, address):
        return [mail for mail in self.mails if address in mail.envelope.rcpt_tos]

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.refusals:
            return self._refuse(server, address)
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if "DATA" in self.refusals:
            return self._refuse(server, "DATA")
        mail = email.message_from_string(envelope.content.decode().replace("\r\n", "\n"), policy=email.policy.default)
        mail.envelope = envelope
        self.mails.append(mail)
        return "250 OK"

    def _refuse(self, server, what):
        if self.refusals[what] == HANG_UP:
            server.transport.abort()
        return self.refusals[what]

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *error):
        self._controller.stop()
