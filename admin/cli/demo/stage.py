"""The worker that the demo runs, and how the story acts on it and watches it."""

import base64
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Final, TypeVar

from ....connectors.sources.config import FileConfig
from ....connectors.sources.listing import open_source
from ....schemas.codec import decode_outcome
from ....schemas.rule_outcomes import Counts
from ....schemas.topics import Topic
from ....streams.bus import Reader
from ....streams.embedded.runtime import EmbeddedRuntime
from ...config import Config
from ...errors import SetupError
from ...web.access import Caller
from ...web.queries import Queries
from ...worker.worker import Worker
from .receiver import Receiver, receiving
from .shop import DATABASE, EXPORT, TABLE, Shop

T = TypeVar("T")

RULE: Final = "catalogue"
TENANT: Final = "shop"
CHANNEL: Final = "webhook"
REFRESH_S: Final = 1

_PATIENCE_S = 120
_POLL_S = 0.03
_NARRATOR = Caller("demo", "viewer")


class Ended(Exception):
    """The worker was told to stop, so the story stops too."""


class Stage:
    def __init__(self, folder: Path, worker: Worker, receiver: Receiver, readers: dict[Topic, Reader]) -> None:
        self.folder, self.worker, self.receiver, self.shop = folder, worker, receiver, Shop(folder)
        self._readers = readers
        self._queries = Queries.over(worker.runtime, worker.client, worker.access)
        # Read when the story says, as a cron job would, and not on the worker's schedule.
        self._source = open_source(FileConfig(path=folder / EXPORT, id=["sku"]), RULE)

    def sync(self, rows: int | None = None) -> None:
        self.shop.export(rows)
        # In one append, since on a busy machine a listing could otherwise outlast so short a refresh.
        self.worker.client.send(*self._source.read())

    def drain(self) -> None:
        """A command is answered before its effects, which may take several commits."""
        assert isinstance(self.worker.runtime, EmbeddedRuntime)
        self.worker.runtime.drain(_PATIENCE_S)

    def counts(self) -> Counts:
        return self._queries.rules.rule(_NARRATOR, RULE).counts

    def await_listed(self) -> None:
        """The panel's first page is read from `rule-states`, which can be a second behind the story."""
        held = self.counts().held

        def listed() -> bool | None:
            return any(entry.fields.counts["held"] == held for entry in self.worker.states.current().values()) or None

        self.until(listed, "the hold to be listed")

    def pause(self, seconds: float) -> None:
        if self.worker.stopping.wait(seconds):
            raise Ended

    def until(self, check: Callable[[], T | None], what: str) -> T:
        deadline = time.monotonic() + _PATIENCE_S
        while not (found := check()):
            if time.monotonic() > deadline:
                raise TimeoutError(f"the demo waited {_PATIENCE_S} s for {what}")
            self.pause(_POLL_S)
        return found

    def next_outcome(self, topic: Topic) -> Any:
        """None if there is none yet."""
        for message in self._readers[topic].poll(0, 1):
            return decode_outcome(topic, message.value)
        return None

    def outcome(self, topic: Topic, kind: type[T]) -> T:
        """The next of this kind, passing over the others."""

        def found() -> T | None:
            return next((each for each in iter(lambda: self.next_outcome(topic), None) if isinstance(each, kind)), None)

        return self.until(found, f"an outcome on {topic}")


@contextmanager
def staged(port: int) -> Iterator[Stage]:
    """All of it lives in a temporary folder, which goes at the end."""
    with ExitStack() as held:
        folder = Path(held.enter_context(TemporaryDirectory(prefix="holdback-demo-")))
        receiver = held.enter_context(receiving())
        try:
            worker = held.enter_context(Worker(_config(folder, port, receiver.url)))
        except SetupError:
            worker = held.enter_context(Worker(_config(folder, 0, receiver.url)))
        topics = (Topic.RULE_OUTCOMES, Topic.NOTICE_OUTCOMES)
        readers = {topic: held.enter_context(closing(worker.client.bus.read(topic))) for topic in topics}
        yield Stage(folder, worker, receiver, readers)


def _config(folder: Path, port: int, receiver_url: str) -> Config:
    target = {"kind": "sql", "url": f"sqlite:///{DATABASE}", "table": TABLE, "columns": ["name", "colour", "price"]}
    secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
    tables = {
        "server": {"data": "data", "port": port, "partitions": 1},
        "rules": {RULE: {"refresh": REFRESH_S, "deletion_delay": "200ms", "target": target}},
        "senders": {CHANNEL: {"kind": "webhook", "url": receiver_url, "secret": secret}},
    }
    return Config.model_validate(tables, context={"folder": folder})
