"""A rule's outcomes as signed POSTs: one at a time, in order, and each at least once."""

import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import msgspec

from ...client.client import Client
from ...schemas.limits import MAX_NAME_BYTES
from ...schemas.record_events import Receipt
from ..transport.failures import SendError
from ..transport.signing import message_id
from ..transport.webhook import Webhook
from .config import WebhookTargetConfig
from .feed import FOR_TARGETS, Feed, Outcome, TargetError, open_feed
from .target import Outage, Session, Target

_BATCH_OUTCOMES = 200
_SAVE_EVERY_S = 1


class _Answer(msgspec.Struct):
    remote_id: str | int | None = None


class WebhookTarget(Target):
    """Its position is a consumer group's, so it lives and dies with the log that it points into."""

    def __init__(self, rule: str, config: WebhookTargetConfig) -> None:
        super().__init__(rule)
        self._config = config

    @contextmanager
    def open(self, client: Client, stopping: threading.Event, *, dry_run: bool) -> Iterator[Session]:
        with (
            closing(Webhook(self._config)) as webhook,
            open_feed(client.bus, self.rule, self.group, batch=_BATCH_OUTCOMES) as feed,
        ):
            if feed.lost_from is not None:
                self._require_leave_to_skip(feed.lost_from)

            def apply(outcomes: list[Outcome]) -> None:
                if dry_run:
                    self.count([outcome for outcome in outcomes if outcome.type in FOR_TARGETS], [])
                    return
                left = iter(outcomes)
                while self._post_some(webhook, client, feed, left, stopping):
                    pass

            yield Session(feed, apply, dry_run)

    def _require_leave_to_skip(self, lost_from: int) -> None:
        """Leave names the offset, so that a key which is left in the file cannot excuse a later loss."""
        loss = "retention has removed outcomes before they were posted, so the receiver may lack changes"
        if self._config.skip_lost_from != lost_from:
            raise TargetError(
                f"{loss}. Bring it up to date from `holdback record list`, or accept the loss. "
                f"Then, to go on, set skip_lost_from = {lost_from} in the target of rule {self.rule}"
            )
        self.warn(loss)

    def _post_some(
        self, webhook: Webhook, client: Client, feed: Feed, outcomes: Iterator[Outcome], stopping: threading.Event
    ) -> bool:
        """Post for a second or so, and save that. True if some may be left."""
        done: list[Outcome] = []
        receipts: list[Receipt] = []
        save_at = time.monotonic() + _SAVE_EVERY_S
        try:
            for outcome in outcomes:
                if stopping.is_set():
                    break
                if outcome.type in FOR_TARGETS:
                    receipts.append(self._post(webhook, outcome))
                done.append(outcome)
                if time.monotonic() >= save_at:
                    return True
            return False
        finally:
            if done:
                # Receipts first: a crash between the two repeats a POST, and the other order would lose a failure.
                client.send(*receipts)
                feed.save(done[-1])
                self.count([outcome for outcome in done if outcome.type in FOR_TARGETS], receipts)

    def _post(self, webhook: Webhook, outcome: Outcome) -> Receipt:
        receipt = Receipt(rule=self.rule, id=outcome.id, seq=outcome.seq, ok=True)
        try:
            # In a new log `seq` starts again, and without the time a receiver would take its outcomes for repeats.
            answer = webhook.post(message_id(self.rule, outcome.seq, outcome.at), outcome.value)
        except SendError as error:
            if not error.permanent:
                raise Outage(str(error), error.retry_after_s) from None
            return receipt.model_copy(update={"ok": False, "error": str(error)})
        return receipt.model_copy(update={"remote_id": _remote_id(answer.body)})


def _remote_id(body: bytes) -> str | None:
    """An answer that names none that can be used is still a success."""
    with suppress(ValueError, RecursionError):
        found = msgspec.json.decode(body, type=_Answer).remote_id
        if found is not None and 0 < len(str(found).encode()) <= MAX_NAME_BYTES:
            return str(found)
    return None
