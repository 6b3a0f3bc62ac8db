"""A rule's outcomes as signed POSTs: one at a time, in order, and each at least once."""

import time
from contextlib import suppress

import msgspec

from ...schemas.limits import MAX_NAME_BYTES
from ...schemas.record_events import Receipt
from ..runtime.connector import Quota
from ..runtime.context import Context
from ..runtime.errors import ConnectorError, Outage
from ..runtime.sink import Batch
from ..transport.deadline import Deadline
from ..transport.failures import SendError
from ..transport.signing import message_id
from ..transport.webhook import Webhook
from .config import WebhookTargetConfig
from .outcomes import FOR_TARGETS, Outcome
from .target import Target, rebuild_command

_REQUESTS_TO_ONE_URL = 16
_SAVE_EVERY_S = 1


class _Answer(msgspec.Struct):
    remote_id: str | int | None = None


class WebhookTarget(Target):
    """Its position is a consumer group's, so it lives and dies with the log that it points into."""

    kind, batch_size = "webhook", 200

    def __init__(self, rule: str, config: WebhookTargetConfig) -> None:
        super().__init__(rule)
        self.quota = Quota(config.url, _REQUESTS_TO_ONE_URL)
        self._config = config

    def open(self, context: Context) -> None:
        super().open(context)
        self._webhook = Webhook(self._config)

    def on_position_lost(self, offset: int, first: int) -> None:
        """`skip_lost_from` must equal the lost offset, so that an old setting cannot approve a new loss."""
        loss = "retention has removed outcomes before they were posted, so the receiver may lack changes"
        if self._config.skip_lost_from == offset:
            self.warn(loss)
        elif not (self.is_rebuilding() or self._has_former_position()):
            raise ConnectorError(
                f"{loss}. To send it every record again, run {rebuild_command(self.rule)}. "
                f"Or, to accept the loss, set skip_lost_from = {offset} in the target of rule {self.rule}"
            )

    def deliver(self, batch: Batch) -> None:
        """Post for a second or so, and save that."""
        done: list[Outcome] = []
        receipts: list[Receipt] = []
        save_at = time.monotonic() + _SAVE_EVERY_S
        try:
            for outcome in self.outcomes(batch):
                if self.context.stopping.is_set() or (done and time.monotonic() >= save_at):
                    break
                if outcome.type in FOR_TARGETS and not self.drop_undone([outcome]):
                    break
                if outcome.type in FOR_TARGETS and not self.context.dry_run:
                    receipts.append(self._post(outcome))
                done.append(outcome)
        finally:
            if done:
                # Receipts first: a crash between the two repeats a POST, and the other order would lose a failure.
                self.context.client.send(*receipts)
                batch.acknowledge(done[-1].offset + 1)
                self.seq = done[-1].seq
                self.count([outcome for outcome in done if outcome.type in FOR_TARGETS], receipts)

    def _has_former_position(self) -> bool:
        """Whether the position is still that of a deleted rule of the same name, so that this target has none."""
        rule = self.stored_rule()
        return rule is not None and rule.former is not None and (not rule.target or rule.target.seq <= self.former_seq)

    def _post(self, outcome: Outcome) -> Receipt:
        receipt = Receipt(rule=self.rule, id=outcome.id, seq=outcome.seq, ok=True)
        # In a new log `seq` starts again, and without the time a receiver would take its outcomes for repeats.
        id = message_id(self.rule, outcome.seq, outcome.at)
        try:
            answer = self._webhook.post(id, outcome.value, Deadline(self._config.timeout_s, self.context.stopping))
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
