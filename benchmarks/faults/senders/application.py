"""A producer that writes only to its outbox, and notes what it has committed and when."""

import heapq
import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count

import psycopg

from ..checker.records import Json
from ..checker.senders import Request

CHANNEL = "hook"

_ROUND_S = 0.25
_DELAYS_S = (0, 0, 1, 3)
_LATEST_CANCELLATION_S = 4


class Application:
    def __init__(self, url: str, tenants: list[str], chance: random.Random, held: ExitStack) -> None:
        self.requests: list[Request] = []
        self._url, self._tenants, self._chance = url, tenants, chance
        self._numbers = count()
        self._to_cancel: list[tuple[float, int, Request]] = []
        self._flowing, self._closing, self._writing = threading.Event(), threading.Event(), threading.Lock()
        self._loop = held.enter_context(ThreadPoolExecutor(1)).submit(self._keep_writing)
        held.callback(self._closing.set)

    def flow(self) -> None:
        """Each tenant notifies four times a second, and cancels most requests within a few seconds."""
        self._flowing.set()

    def pause(self) -> None:
        """The cancellations that were planned are written at once."""
        self._flowing.clear()
        with self._writing:
            if self._loop.done():
                self._loop.result()
            self.cancel([request for _, _, request in self._to_cancel])
            self._to_cancel.clear()

    def notify(self, each: int, delay_s: float) -> list[Request]:
        """That many requests of each tenant, in one transaction."""
        made = [
            Request(f"r{next(self._numbers)}", tenant, ["ann", "bob"], delay_s)
            for _ in range(each)
            for tenant in self._tenants
        ]
        about = {"definition": "review", "title": "Please review", "channels": [CHANNEL], "delay": delay_s}
        self._commit([_event("notification", one) | about | {"recipients": one.recipients} for one in made])
        self.requests += made
        return made

    def cancel(self, requests: list[Request]) -> None:
        self._commit([_event("cancellation", request) for request in requests])
        for request in requests:
            request.cancelled_s = request.cancelled_s or time.time()

    def add_backlog(self, rows: int) -> None:
        """Events that the relay must get through, and that tell nobody anything."""
        self._commit([{"type": "read", "tenant": self._tenants[0], "notice_id": "unknown"}] * rows)

    def _keep_writing(self) -> None:
        while not self._closing.wait(_ROUND_S):
            with self._writing:
                if self._flowing.is_set():
                    self._write_round()

    def _write_round(self) -> None:
        chance, due = self._chance, []
        for request in self.notify(1, chance.choice(_DELAYS_S)):
            if chance.random() < 0.7:
                at_s = time.monotonic() + chance.uniform(0, _LATEST_CANCELLATION_S)
                heapq.heappush(self._to_cancel, (at_s, next(self._numbers), request))
            else:
                self._commit([_event("cancellation", request)], roll_back=True)
        while self._to_cancel and self._to_cancel[0][0] <= time.monotonic():
            due.append(heapq.heappop(self._to_cancel)[-1])
        self.cancel(due)

    def _commit(self, events: list[Json], *, roll_back: bool = False) -> None:
        if not events:
            return
        with psycopg.connect(self._url) as connection, connection.transaction(force_rollback=roll_back):
            insert = "INSERT INTO holdback_outbox (event) SELECT unnest(%s::text[])"
            connection.execute(insert, [[json.dumps(event) for event in events]])


def _event(type: str, request: Request) -> Json:
    return {"type": type, "tenant": request.tenant, "request_id": request.id}
