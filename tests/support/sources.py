"""Reading sources as the log would, and small servers to read from."""

import json
import os
import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import ConfigDict, TypeAdapter

from holdback.connectors.sources.config import SourceConfig
from holdback.connectors.sources.listing import open_source
from holdback.schemas.codec import decode, encode
from holdback.schemas.jsontext import loads

RULE = "people"

_CONFIGS = TypeAdapter(SourceConfig, config=ConfigDict(hide_input_in_errors=True))


def configure(kind, folder="", **options):
    return _CONFIGS.validate_python({"kind": kind, **options}, context={"folder": folder})


def source(kind, folder="", **options):
    return open_source(configure(kind, folder, **options), RULE)


class Read:
    """One read, each of whose events has passed the log's own validation."""

    def __init__(self, reading):
        self.events = []
        for event in reading:
            decode(text := encode(event))
            self.events.append(loads(text))
        self.reading, self.summary = reading, reading.summary
        self.types = [event["type"] for event in self.events]
        self.entries = [entry for event in self.events for entry in event.get("records", [])]
        self.records = {entry["id"]: entry["data"] for entry in self.entries}
        self.ids = list(self.records)
        self.problem = "\n".join(self.summary.problems)
        self.complete = self.summary.complete
        assert self.complete == (not self.problem)
        if self.summary.is_listing:
            assert self.types[0] == "listing.start"
            assert (self.events[-1]["complete"], self.events[-1]["count"]) == (self.complete, len(self.entries))


def read(kind, folder="", **options):
    return Read(source(kind, folder, **options).read())


def read_bytes(folder, content, name="people.csv", **options):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read("file", folder, path=name, **options)


def write_export(path, text, at):
    path.write_text(text)
    os.utime(path, (at.timestamp(), at.timestamp()))


def answers(opened, *ids):
    """For each id, its answer, with `exists` behind it if it was not asked under the listing's predicate."""
    results = opened.check_all([{"id": each, "seq": seq} for seq, each in enumerate(ids)]).results
    assert [(result.id, result.seq) for result in results] == [(each, seq) for seq, each in enumerate(ids)]
    return [
        result.answer if result.answer == "error" or result.predicate == opened.predicate else f"{result.answer} exists"
        for result in results
    ]


@dataclass
class Request:
    raw_path: str
    query: dict
    headers: object

    @property
    def path(self):
        return unquote(self.raw_path)


@dataclass
class Reply:
    body: object = None
    status: int = 200
    headers: dict | None = None


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        self.server.requests.append(request := Request(url.path, dict(parse_qsl(url.query, True)), self.headers))
        reply = self.server.respond(request)
        reply = reply if isinstance(reply, Reply) else Reply(reply)
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in ({"Content-Length": len(body)} | (reply.headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@contextmanager
def serving(respond):
    """A server on loopback, with `.url` and the `.requests` that it has had."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.respond, server.requests, server.url = respond, [], f"http://127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Directory:
    """A SCIM service with one group, `staff`, and the faults that real ones have."""

    def __init__(self, count):
        self.users = {f"u{n}": {"id": f"u{n}", "userName": f"User{n}", "active": True} for n in range(count)}
        self.members = list(self.users)
        self.page_limit = 3
        self.listed_limit = None
        self.filters = "applied"

    def __call__(self, request):
        kind, _, name = request.path.removeprefix("/").partition("/")
        if kind == "Groups" and name == "staff":
            members = [{"value": member, "type": "User"} for member in self.members[: self.listed_limit]]
            return {"id": name, **({"members": members} if members else {})}
        if kind == "Users" and name in self.users:
            return self.users[name] | {"groups": [{"value": "staff"}] if name in self.members else []}
        return self._search(request.query) if (kind, name) == ("Users", "") else Reply({"status": "404"}, 404)

    def _search(self, query):
        users = list(self.users.values())
        if query.get("filter", "").startswith("groups."):
            return Reply({"scimType": "invalidFilter"}, 400)
        terms = re.findall(r'(\w+) eq ("(?:[^"\\]|\\.)*"|true)', query.get("filter", ""))
        if self.filters == "one term only" and len(terms) > 1:
            return Reply({"scimType": "invalidFilter"}, 400)
        for name, value in terms if self.filters != "ignored" else ():
            users = [user for user in users if str(user[name]).lower() == str(json.loads(value)).lower()]
        users = users[: self.listed_limit]
        page = users[int(query.get("startIndex", 1)) - 1 :][: self.page_limit]
        return {"totalResults": len(users), **({"Resources": page} if page else {})}
