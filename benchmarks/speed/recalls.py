"""Recalls, and another tenant's messages, while one tenant's bulk send keeps the channel busy."""

import base64
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from typing import NamedTuple

import msgspec

from holdback.schemas.limits import MAX_RECIPIENTS
from holdback.schemas.topics import Topic

from .engines import staged
from .figures import TIMES, Figure, Figures
from .latency import p99_ms
from .load import require
from .peers.ledger import Json
from .wire import PATIENCE_S, Wire, wait_for

CONCURRENCY = 16
PER_SECOND = 10
BULK_TENANT = "tenant-0"
TENANTS = 8


class Arrival(NamedTuple):
    type: str
    request_id: str
    recipient: str
    at: float


@contextmanager
def _receiver() -> Iterator[tuple[str, list[Arrival]]]:
    arrivals: list[Arrival] = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self) -> None:
            post = msgspec.json.decode(self.rfile.read(int(self.headers["Content-Length"])))
            request_id, recipient = post["data"]["notice_id"].split("/")
            arrivals.append(Arrival(post["type"], request_id, recipient, time.time()))
            self.wfile.write(b"HTTP/1.1 204 No Content\r\n\r\n")

    class Server(ThreadingHTTPServer):
        request_queue_size = 2 * CONCURRENCY

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", arrivals
        finally:
            server.shutdown()


def _notification(tenant: str, request_id: str, recipients: range = range(1)) -> Json:
    about = {"type": "notification", "definition": "late", "title": "Delayed", "channels": ["hook"]}
    return about | {"tenant": tenant, "request_id": request_id, "recipients": list(recipients)}


def _probe(wire: Wire, sent: Iterator[Json], until: Callable[[], bool]) -> list[tuple[Json, float]]:
    """Cancel messages that have been sent. After every fifth, a small tenant sends a new one."""

    def events() -> Iterator[Json]:
        for number, notification in enumerate(sent):
            yield {"type": "cancellation", "tenant": notification["tenant"], "request_id": notification["request_id"]}
            if number % 5 == 0:
                yield _notification(f"tenant-{1 + number % (TENANTS - 1)}", f"after-{notification['request_id']}")
            if until():
                return

    return wire.pace(Topic.NOTICES, events(), PER_SECOND)


def _queued_at(wire: Wire, bulk: int) -> float:
    """When the last of the bulk send's deliveries was published. Its `at` is the time at which the fan-out began."""
    with closing(wire.client.bus.read(Topic.NOTICE_OUTCOMES)) as reader:
        messages = (message for batch in iter(lambda: reader.poll(PATIENCE_S), []) for message in batch)
        queued = (each for each in messages if b'"delivery.queued"' in each.value and b'"bulk-' in each.value)
        return next(islice(queued, bulk - 1, None)).time_ms / 1000


def recalls(brokers: str, size: int) -> Figures:
    bulk, idle_probes = size // 10, max(size // 2000, 100)
    probes = [_notification(f"tenant-{n % TENANTS}", f"probe-{n}") for n in range(idle_probes + max(bulk // 25, 200))]
    blasts = [
        _notification(BULK_TENANT, f"bulk-{first}", range(first, min(first + MAX_RECIPIENTS, bulk)))
        for first in range(0, bulk, MAX_RECIPIENTS)
    ]
    with staged(brokers) as stage, _receiver() as (url, arrivals):
        wire, unused = stage.wire, iter(probes)
        secret = base64.b64encode(secrets.token_bytes(32)).decode()
        keys = f'kind = "webhook"\nurl = "{url}"\nsecret = "whsec_{secret}"\nconcurrency = {CONCURRENCY}\n'
        stage.serve(f"[senders.hook]\n{keys}").wait_ready()
        wire.send(Topic.NOTICES, probes)
        wait_for(lambda: len(arrivals) >= len(probes), "the messages that will be recalled")
        time.sleep(1)
        idle = _probe(wire, islice(unused, idle_probes), lambda: False)
        began, before = time.time(), len(probes) + len(idle)
        wire.send(Topic.NOTICES, blasts)
        busy = _probe(wire, unused, lambda: len(arrivals) >= before + bulk)
        wait_for(lambda: len(arrivals) >= before + bulk + len(busy), "the last messages")
        queued_at = _queued_at(wire, bulk)
    require("the most arrivals of one message", max(Counter(arrival[:3] for arrival in arrivals).values()), 1)
    ended = max(arrival.at for arrival in arrivals if arrival.request_id.startswith("bulk"))
    arrived = {arrival[:2]: arrival.at for arrival in arrivals}

    def delays_s(events: list[tuple[Json, float]], type: str, since: float = 0) -> list[float]:
        effect = "notice.recalled" if type == "cancellation" else "notice.delivered"
        chosen = ((event, at) for event, at in events if event["type"] == type and since <= at < ended)
        return [arrived[effect, event["request_id"]] - at for event, at in chosen]

    calm, loaded = p99_ms(delays_s(idle, "cancellation")), p99_ms(delays_s(busy, "cancellation", queued_at))
    yield Figure(f"A send of {bulk:,}", bulk / (ended - began), "messages/s")
    yield Figure("A recall when idle, p99", calm, "ms")
    yield Figure("A recall while they are sent, p99", loaded, "ms")
    yield Figure("During the send against idle", loaded / calm, TIMES, at_most=3)
    yield Figure("Another tenant's message when idle, p99", p99_ms(delays_s(idle, "notification")), "ms")
    yield Figure("While they are sent, p99", p99_ms(delays_s(busy, "notification", queued_at)), "ms")
    yield Figure("The fan-out that comes first", queued_at - began, "s")
    yield Figure("A recall, p99 with that fan-out counted", p99_ms(delays_s(busy, "cancellation")), "ms")
