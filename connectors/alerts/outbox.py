"""Tells one destination when this worker's notices tasks have been waiting for the outbox, and when that ends."""

from collections import deque
from collections.abc import Collection
from datetime import timedelta
from functools import cached_property
from typing import Literal, get_args

from ...schemas.times import format_time, to_seconds
from ...streams.clock import wall_ms
from ...streams.outbox_wait import outbox_waits
from ...tables.header import OutboxWait
from ..runtime.connector import Connector
from ..runtime.context import Context
from ..text import span
from ..transport.deadline import Deadline
from ..transport.signing import message_id
from .alerter import RecipientsDeferred, send_report
from .config import AlertConfig
from .destinations import Destination, open_destination
from .reports import Report
from .wording import Wording

_ALERT_AFTER_MS = 30_000
_POLL_S = 1

Stage = Literal["outbox.waiting", "outbox.ran_out", "outbox.recovered"]


class OutboxAlerter(Connector):
    """It goes by the tasks' state and not by a relay's errors, since a relay that is dead or frozen has none."""

    pool = "alerts"

    def __init__(self, name: str, config: AlertConfig, panel_url: str) -> None:
        self._name, self._config, self._panel_url = name, config, panel_url
        self._stage: Stage = "outbox.recovered"
        self._heard_ms = 0
        """When a relay was last heard before the wait that has been reported."""
        self._unsent: deque[Report] = deque(maxlen=len(get_args(Stage)))

    @cached_property
    def _destination(self) -> Destination:
        return open_destination(self._config)

    def open(self, context: Context) -> None:
        self._context = context

    def poll(self) -> float:
        context, deferred = self._context, None
        if context.query is not None and (waits := outbox_waits(context.query, range(context.bus.partitions))):
            self._follow(waits.values())
        for report in list(self._unsent):
            try:
                send_report(self._name, self._destination, report, Deadline(self._config.timeout_s, context.stopping))
                self._unsent.remove(report)
            except RecipientsDeferred as outage:
                deferred = outage
        if deferred is not None:
            raise deferred
        return _POLL_S

    def close(self) -> None:
        pass

    def _follow(self, waits: Collection[OutboxWait]) -> None:
        longest, heard_ms = max(waits, key=lambda wait: wait.waited_ms), max(wait.heard_ms for wait in waits)
        if self._stage != "outbox.recovered" and heard_ms > self._heard_ms and not _is_long(longest):
            self._enter("outbox.recovered", longest)
        if self._stage == "outbox.recovered" and _is_long(longest):
            self._heard_ms = heard_ms
            self._enter("outbox.waiting", longest)
        if self._stage == "outbox.waiting" and longest.ran_out:
            self._enter("outbox.ran_out", longest)

    def _enter(self, stage: Stage, wait: OutboxWait) -> None:
        self._stage, at = stage, format_time(wall_ms())
        fields = {"type": stage, "at": at, "max_wait": to_seconds(wait.max_wait_ms)}
        id = message_id("alert", self._name, stage, at)
        self._unsent.append(Report(id, _word(stage, wait), self._panel_url, fields))


def _is_long(wait: OutboxWait) -> bool:
    return wait.waited_ms >= min(_ALERT_AFTER_MS, wait.max_wait_ms / 2)


def _word(stage: Stage, wait: OutboxWait) -> Wording:
    limit = span(timedelta(milliseconds=wait.max_wait_ms))
    if stage == "outbox.waiting":
        return Wording(
            "Notifications are waiting for the outbox",
            "The outbox cannot be read, and may hold cancellations. Notifications that are due wait for it, for up to "
            f"{limit}, and then go out. The workers' logs have the cause.",
        )
    if stage == "outbox.ran_out":
        return Wording(
            "Notifications are going out without the outbox",
            f"The outbox could not be read for {limit}. Whatever it cancels will be withdrawn and recalled once it can "
            "be read again.",
        )
    return Wording("The outbox is being read again", "Its cancellations take effect before anything more goes out.")
