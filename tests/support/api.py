"""The API in this process, over the real agents on an embedded log."""

import json
from contextlib import contextmanager

from fastapi import FastAPI
from fastapi.testclient import TestClient

from holdback.admin.config.tokens import TokenConfig
from holdback.admin.web import api
from holdback.admin.web.access import Access
from holdback.admin.web.paths import path
from holdback.admin.web.server import HttpServer
from holdback.client.client import Client
from holdback.streams.embedded.runtime import running

ROLES = {
    "ana": {"role": "support"},
    "ben": {"role": "support"},
    "wall": {"role": "viewer"},
    "desk": {"role": "support", "rules": ["mine-*"], "tenants": ["mine"]},
    "screen": {"role": "viewer", "rules": ["mine-*"]},
    "shop": {"role": "producer", "rules": ["shop-*"], "tenants": ["acme"]},
}
ODD_NAMES = [
    "a/b",
    "100%",
    "%2F",
    "why?x=1#y",
    ".",
    "..",
    "@..",
    "a/../b",
    " two  words ",
    "café/日本語😀",
    "a\nb",
    "a+b&c",
]


def token(name):
    return f"{name}-0123456789abcdef"


def bearer(name):
    return {"Authorization": f"Bearer {token(name)}"}


def tokens(roles=ROLES):
    return {name: TokenConfig(token=token(name), **rights) for name, rights in roles.items()}


def hold_events(rule, ids=range(20), deleted=12, data=lambda record_id: {"name": f"Item {record_id}"}):
    """A rule's records, and then more deletions than its limit allows."""
    ids = list(ids)
    return [
        *({"type": "change", "rule": rule, "id": record_id, "data": data(record_id)} for record_id in ids),
        *({"type": "deletion", "rule": rule, "id": record_id, "batch": "night"} for record_id in ids[:deleted]),
    ]


def notification(tenant, request_id, recipients, **fields):
    event = {"type": "notification", "tenant": tenant, "request_id": request_id, "definition": "order.late"}
    return event | {"recipients": recipients, "title": "Your order is late"} | fields


class Served:
    def __init__(self, runtime):
        self.runtime, self.client, self.access = runtime, Client(runtime.bus), Access(tokens())
        self.app = FastAPI()
        api.install(self.app, runtime, self.client, self.access)
        self.http = TestClient(self.app, headers=bearer("ana"))

    def send(self, *events):
        self.client.send(*events)
        self.runtime.drain()

    def get(self, *parts, caller="ana", status=200, **params):
        response = self.http.get(path("v1", *parts), params=params, headers=bearer(caller))
        assert response.status_code == status, response.text
        return response.json()

    def command(self, rule, action, status=200, caller="ana", **fields):
        response = self.http.post(path("v1", "rules", rule, "commands", action), json=fields, headers=bearer(caller))
        assert response.status_code == status, response.text
        self.runtime.drain()
        return response.json()

    def hold(self, rule, events=None):
        """Trip the breaker at a moment that no clock decides: only once every deletion is in. Gives the hold's id."""
        by = {"rule": rule, "actor": "ana"}
        events = events or hold_events(rule)
        first = next(at for at, event in enumerate(events) if isinstance(event, dict) and event["type"] == "deletion")
        self.send({"type": "rule.put", "settings": {"deletion_delay": 0}, **by}, *events[:first])
        self.send({"type": "stop", **by})
        self.send(*events[first:])
        self.send({"type": "resume", "stop_id": self.get("rules", rule)["stops"][-1]["stop_id"], **by})
        return self.get("rules", rule)["stops"][0]["stop_id"]


@contextmanager
def served(data, partitions=2):
    with running(data, partitions=partitions) as runtime:
        made = Served(runtime)
        with made.http:
            yield made


@contextmanager
def listening(data):
    """`served`, and reachable at its `url` too."""
    with served(data) as made:
        server = HttpServer("127.0.0.1", 0, loopback_only=True)
        server.start(made.app)
        made.url = server.url
        try:
            yield made
        finally:
            server.stop()
            server.wait()
            server.close()


def tokens_toml(roles=ROLES):
    return "".join(
        f"[tokens.{name}]\n"
        + "".join(f"{key} = {json.dumps(value)}\n" for key, value in {"token": token(name), **rights}.items())
        for name, rights in roles.items()
    )


def target_status(rule, kind="sql", **fields):
    return {"type": "connector.status", "connector": "target", "rule": rule, "kind": kind, **fields}


def comparison(request=0, finished=True, **samples):
    """It counts as many of each difference as it has ids."""
    about = {"request": request, "of_values": True, "finished": finished, "examined": 5, "total": 20}
    about["started_at"] = "2026-01-01T00:00:00Z"
    return about | {"counts": {difference: len(ids) for difference, ids in samples.items()}, "samples": samples}
