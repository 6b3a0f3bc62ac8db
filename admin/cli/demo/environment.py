"""The demo's worker, shop and webhook, and the means to wait for what they do."""

import base64
import secrets
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Final, TypeVar

from ....agents.records.views.explanation import Explanation, explain
from ....connectors.sources.config import FileConfig
from ....connectors.sources.listing import open_source
from ....schemas.codec import decode_outcome
from ....schemas.commands import RulePut
from ....schemas.rule_outcomes import Applied
from ....schemas.rule_states import Counts
from ....schemas.settings import SettingsPatch
from ....schemas.topics import Side, Topic
from ....streams.embedded.runtime import EmbeddedRuntime
from ...config import Config
from ...errors import SetupError
from ...web.access import Caller
from ...web.queries import Queries
from ...worker.worker import Worker
from .receiver import Receiver
from .shop import DATABASE, EXPORT, TABLE, Shop

T = TypeVar("T")

RULE: Final = "catalogue"
TENANT: Final = "shop"
CHANNEL: Final = "webhook"
REFRESH_S: Final = 1

_TIMEOUT_S = 120
_POLL_S = 0.03
_VIEWER = Caller("demo", "viewer")


class WorkerStopped(Exception):
    """Ends the story early, because the worker is stopping."""


class Environment:
    def __init__(self, stack: ExitStack, port: int) -> None:
        """Closing `stack` stops everything, and deletes the temporary folder that holds all the files."""
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="holdback-demo-")))
        self.shop, self.receiver = Shop(folder), stack.enter_context(Receiver())
        try:
            worker = Worker(_config(folder, port, self.receiver.url))
        except SetupError:
            worker = Worker(_config(folder, 0, self.receiver.url))
        self.worker = stack.enter_context(closing(worker))
        topics = (Topic.RULE_OUTCOMES, Topic.NOTICE_OUTCOMES)
        self._readers = {topic: stack.enter_context(closing(worker.client.bus.read(topic))) for topic in topics}
        self._queries = Queries.over(worker.runtime, worker.client, worker.access)
        # The source is not in the worker's configuration, so that it is read only when `sync` is called.
        self._source = open_source(FileConfig(path=folder / EXPORT, id=["sku"]), RULE)

    def sync(self, rows: int | None = None) -> None:
        self.shop.export(rows)
        # One append: on a busy machine, a listing sent page by page could take longer than `REFRESH_S`.
        self.worker.client.send(*self._source.read())

    def drain(self) -> None:
        """Wait for all input to be processed. A command's effects can take several commits after its answer."""
        assert isinstance(self.worker.runtime, EmbeddedRuntime)
        self.worker.runtime.drain(_TIMEOUT_S)

    def end_time_lapse(self) -> None:
        """The story's exports come a second apart. At that `refresh`, the panel would soon call the last one old."""
        self.worker.client.command(RulePut(rule=RULE, actor="demo", settings=SettingsPatch(refresh=timedelta(days=1))))
        self.until(lambda: self.outcome(Topic.RULE_OUTCOMES, Applied).actor == "demo", "the new refresh")

    def counts(self) -> Counts:
        return self._queries.rules.rule(_VIEWER, RULE).counts

    def explanation(self, stop_id: int) -> Explanation:
        return self.worker.runtime.query(Side.RECORDS, 0, lambda store: explain(store, RULE, stop_id))

    def wait_until_hold_is_listed(self) -> None:
        """The panel's first page is read from `rule-states`, which can lag by a second."""
        held, current = self.counts().held, self.worker.states.current
        self.until(lambda: held in (rule.fields.counts["held"] for rule in current().values()), "the hold to be listed")

    def pause(self, seconds: float) -> None:
        if self.worker.stopping.wait(seconds):
            raise WorkerStopped

    def until(self, check: Callable[[], T | None], what: str) -> T:
        deadline = time.monotonic() + _TIMEOUT_S
        while not (found := check()):
            if time.monotonic() > deadline:
                raise TimeoutError(f"the demo waited {_TIMEOUT_S} s for {what}")
            self.pause(_POLL_S)
        return found

    def next_outcome(self, topic: Topic) -> Any:
        """None if there is none yet."""
        for message in self._readers[topic].poll(0, 1):
            return decode_outcome(topic, message.value)
        return None

    def outcome(self, topic: Topic, kind: type[T]) -> T:
        """Wait for the next outcome of this kind, and skip the others."""

        def found() -> T | None:
            return next((each for each in iter(lambda: self.next_outcome(topic), None) if isinstance(each, kind)), None)

        return self.until(found, f"an outcome on {topic}")


def _config(folder: Path, port: int, receiver_url: str) -> Config:
    target = {"kind": "sql", "url": f"sqlite:///{DATABASE}", "table": TABLE, "columns": ["name", "colour", "price"]}
    secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
    guards = {"max_age": "3d", "flap_grace": "174h", "guard_fields": ["name", "price"]}
    tables = {
        "server": {"data": "data", "port": port, "partitions": 1},
        "rules": {RULE: {"refresh": REFRESH_S, "deletion_delay": "200ms", **guards, "target": target}},
        "senders": {CHANNEL: {"kind": "webhook", "url": receiver_url, "secret": secret}},
    }
    return Config.model_validate(tables, context={"folder": folder})
