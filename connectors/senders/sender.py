"""The loop that claims deliveries, sends what is granted, reports, and carries out recalls."""

import logging
import time
from collections.abc import Callable
from concurrent import futures
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from ...schemas.notice_events import DeliveryClaim, DeliveryResult, RecallResult
from ...schemas.notice_outcomes import DeliveryGranted, DeliveryRecall
from ..runtime.connector import Connector
from ..runtime.context import Context
from ..transport.deadline import Deadline
from ..transport.failures import SendError
from .backlog import Backlog
from .claims import WITHDRAWN, Claim, Claims
from .config import SenderConfig
from .envelope import Key
from .providers import open_provider

log = logging.getLogger(__name__)

RECALL_FOR = timedelta(days=1)

_IDLE_POLL_S = 0.2
_BUSY_POLL_S = 0.01
# Grants and answers mostly follow a report at once. A slow provider's are not worth polling for so often.
_BRISK_POLL_S = 0.002
_BRISK_FOR_S = 0.1
_PREPARING_S = 0.01
_FINISH_WITHIN_S = 2
_LAST_ANSWER_S = 0.4
_LONGEST_PAUSE_S = 3600
_LONGEST_RECALL_WAIT_S = 900
# A send that is cut off may have arrived all the same, so none starts on the last seconds of a grant.
_LEAST_LEFT_S = 5
# Slow claims lend their room to other tenants, but only so much: all the grants may come at once, and must be used.
_LENT_WIDTHS = 2
_STOPPING = "the sender was stopped"


class _Attempt(NamedTuple):
    outcome: DeliveryGranted | DeliveryRecall
    deadline: Deadline
    future: "futures.Future[str | None]"


class Sender(Connector):
    """Every decision is made in `poll`. Its own threads only talk to the provider."""

    pool = "notices"

    def __init__(self, channel: str, config: SenderConfig) -> None:
        self._channel, self._config, self._held = channel, config, ExitStack()
        self._attempts: dict[Key, _Attempt] = {}
        # These three outlive a failure, since losing them would send a message twice or too soon.
        self._results: list[DeliveryResult | RecallResult] = []
        self._paused_until_s = 0.0
        self._probing = False
        """After a pause, one message goes at a time until one is taken: each that is refused uses up an attempt."""

    def open(self, context: Context) -> None:
        self._client, self._stopping, self._provider = context.client, context.stopping, open_provider(self._config)
        self._claims = self._held.enter_context(closing(Claims(context.bus)))
        self._backlog = self._held.enter_context(closing(Backlog(context.bus, self._channel)))
        self._threads = futures.ThreadPoolExecutor(self._config.concurrency + 1, f"sender-{self._channel}")
        self._held.callback(self._finish)
        self._behind, self._reported_s = False, 0.0

    def poll(self) -> float:
        """Each step may wait for the log, so recalls are looked for between any two."""
        idle = not self._claims.open and not self._attempts
        self._start_recalls(_IDLE_POLL_S if idle and not self._behind else 0)
        is_brisk = time.monotonic() < self._reported_s + _BRISK_FOR_S
        self._claims.read(0 if idle or self._behind else _BRISK_POLL_S if is_brisk else _BUSY_POLL_S)
        self._start_recalls(0)
        while self._start_send():
            self._claims.read(0)
            self._start_recalls(0)
        self._report_and_claim()
        self._backlog.commit()
        return 0

    def close(self) -> None:
        self._held.close()

    def _finish(self) -> None:
        """At a stop, give open claims a moment to end: one that is left open waits out its grant."""
        until_s = time.monotonic() + _FINISH_WITHIN_S
        try:
            while self._stopping.is_set() and (self._claims.open or self._attempts) and time.monotonic() < until_s:
                self._claims.read(_BUSY_POLL_S)
                self._collect()
                while self._start_send():
                    self._claims.read(0)
                self._report()
        finally:
            self._end_attempts()
        if self._stopping.is_set():
            self._report()
            self._backlog.commit(now=True)

    def _end_attempts(self) -> None:
        """Their results are kept for the next report."""
        running = [attempt.future for attempt in self._attempts.values()]
        for attempt in self._attempts.values():
            attempt.deadline.call_off(_STOPPING)
        futures.wait(running, _LAST_ANSWER_S)
        for attempt in self._attempts.values():
            attempt.deadline.cut()
        futures.wait(running, _LAST_ANSWER_S)
        self._threads.shutdown(wait=False)
        self._collect()
        self._attempts.clear()

    def _start_recalls(self, timeout_s: float) -> None:
        """One may go beyond `concurrency`, so that none waits for slow sends. Claims with no grant yet take no room."""
        self._behind = self._backlog.read(timeout_s)
        self._collect()
        granted = sum(claim.grant is not None and claim.deadline is None for claim in self._claims.open.values())
        while self._pause_left_s() <= 0:
            spare = not self._probing and not any(key.recall for key in self._attempts)
            has_room = spare or len(self._attempts) + granted < self._width()
            if not (has_room and (due := self._backlog.next_recall(self._attempts))):
                return
            self._start(*due, self._provider.recall, self._config.timeout_s)

    def _start_send(self) -> bool:
        """Use grants until one send has started. False if none could."""
        for key, claim in list(self._claims.open.items()):
            if claim.grant is not None and claim.deadline is None:
                self._use_grant(key, claim, claim.grant)
                if claim.deadline is not None:
                    return True
        return False

    def _report_and_claim(self) -> None:
        """Only as much is claimed as can be sent at once. What waits unclaimed can still be cancelled."""
        busy = self._claims.open.keys() | self._attempts.keys()
        slow = [] if self._probing else self._claims.slow()
        lent = min(len(slow), _LENT_WIDTHS * self._width())
        room = self._width() - len(busy) + lent
        if len(self._claims.open) == lent and not self._probing:
            room = max(room, 1)  # Or one tenant's bulk recall would stop every other's deliveries.
        waiting = {key.tenant for key in slow}
        keys = [] if self._pause_left_s() > 0 else self._backlog.next_deliveries(room, busy, waiting)
        self._report(*self._claims.make(keys))
        for key in keys:
            self._backlog.done(key)

    def _width(self) -> int:
        return 1 if self._probing else self._config.concurrency

    def _use_grant(self, key: Key, claim: Claim, grant: DeliveryGranted) -> None:
        timeout_s, left_s = self._config.timeout_s, claim.left_s()
        if claim.withdrawn:
            self._fail(key, grant, SendError(WITHDRAWN))
        elif (pause_s := self._pause_left_s()) > 0:
            self._fail(key, grant, SendError("the provider has asked for a pause", retry_after_s=pause_s))
        elif left_s < min(timeout_s, _LEAST_LEFT_S):
            cause = "the grant was read too late: the processor is behind, or this machine's clock is ahead"
            self._fail(key, grant, SendError(cause))
        elif len(self._attempts) < self._config.concurrency or all(running.recall for running in self._attempts):
            claim.deadline = self._start(key, grant, self._provider.send, min(timeout_s, left_s))

    def _start(
        self,
        key: Key,
        outcome: DeliveryGranted | DeliveryRecall,
        call: Callable[[Any, Deadline], str | None],
        timeout_s: float,
    ) -> Deadline:
        deadline = Deadline(timeout_s)
        self._attempts[key] = attempt = _Attempt(outcome, deadline, self._threads.submit(call, outcome, deadline))
        attempt.future.add_done_callback(lambda _: deadline.is_prepared.set())
        # One is prepared at a time. Many would queue for the interpreter, and a recall would wait behind them all.
        deadline.is_prepared.wait(_PREPARING_S)
        return deadline

    def _collect(self) -> None:
        for key in [key for key, attempt in self._attempts.items() if attempt.future.done()]:
            outcome, deadline, future = self._attempts.pop(key)
            error = future.exception()
            if error is None:
                self._probing = self._pause_left_s() > 0
                if key.recall:
                    self._recall_result(key, ok=True)
                    self._backlog.done(key)
                else:
                    self._result(key, outcome.attempt, ok=True, handle=future.result())
                continue
            if not isinstance(error, SendError):
                # One message that trips a fault must not stop the others.
                log.error("sender %s: unexpected failure", self._channel, exc_info=error)
                error = SendError(
                    f"the sender failed unexpectedly: {type(error).__name__}", maybe_sent=deadline.has_left
                )
            if error.retry_after_s is not None:
                until_s = time.monotonic() + min(error.retry_after_s, _LONGEST_PAUSE_S)
                self._paused_until_s, self._probing = max(until_s, self._paused_until_s), True
            elif self._pause_left_s() <= 0:
                self._probing = False
            self._fail(key, outcome, error)

    def _fail(self, key: Key, outcome: DeliveryGranted | DeliveryRecall, error: SendError) -> None:
        what = f"sender {self._channel}: tenant {key.tenant!r}, delivery {key.delivery_id!r}"
        if not key.recall:
            log.log(logging.INFO if str(error) == WITHDRAWN else logging.WARNING, "%s was not sent: %s", what, error)
            wait = None if error.retry_after_s is None else timedelta(seconds=error.retry_after_s)
            self._result(
                key,
                outcome.attempt,
                ok=False,
                error=str(error),
                permanent=error.permanent,
                retry_after=wait,
                maybe_sent=error.maybe_sent,
            )
        elif error.permanent or datetime.now(UTC) - outcome.at > RECALL_FOR:
            log.error("%s could not be recalled, and will not be tried again: %s", what, error)
            self._recall_result(key, ok=False, error=str(error), permanent=True)
            self._backlog.done(key)
        else:
            wait_s = error.wait_s(self._backlog.failed(key), first_s=2, longest_s=_LONGEST_RECALL_WAIT_S)
            log.warning("%s could not be recalled, and will be tried again in %.0f s: %s", what, wait_s, error)
            self._recall_result(key, ok=False, error=str(error))
            self._backlog.put_off(key, wait_s)

    def _result(self, key: Key, attempt: int, **fields: Any) -> None:
        del self._claims.open[key]
        self._results.append(DeliveryResult(tenant=key.tenant, delivery_id=key.delivery_id, attempt=attempt, **fields))

    def _recall_result(self, key: Key, **fields: Any) -> None:
        recall: dict[str, Any] = {"delivery_id": key.delivery_id, "attempt": key.attempt, "maybe_sent": key.maybe_sent}
        self._results.append(RecallResult(tenant=key.tenant, **recall, **fields))

    def _report(self, *claims: DeliveryClaim) -> None:
        """Claims go in the same append, since each append is waited for."""
        if self._results or claims:
            self._client.send(*self._results, *claims)
            self._results.clear()
            self._reported_s = time.monotonic()

    def _pause_left_s(self) -> float:
        return self._paused_until_s - time.monotonic()
