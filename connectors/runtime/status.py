"""Connectors' statuses on their way to the ledger, where the rule's state and its alerts are made from them."""

import logging
import threading

from ...client.client import Client
from ...schemas.record_events import ConnectorStatus
from ...streams.bus import DeliveryError
from ..text import one_line, printable

logger = logging.getLogger(__name__)

_FLUSH_S = 0.5
_ERROR_CHARS = 1000


def status_error(text: str) -> str:
    """Fit for an event, whatever bytes a source or a driver has put into it."""
    return printable(one_line(text, _ERROR_CHARS))


class StatusReporter:
    """Sends the latest status of each connector, those of all rules in one append."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._latest: dict[tuple[str, str], ConnectorStatus] = {}
        self._sending, self._closed = threading.Lock(), threading.Event()
        threading.Thread(target=self._keep_sending, name="statuses", daemon=True).start()

    def report(self, status: ConnectorStatus) -> None:
        self._latest[status.rule, status.connector] = status

    def flush(self) -> None:
        with self._sending:
            try:
                self._client.send_all([self._latest.pop(key) for key in list(self._latest)])
            except DeliveryError as error:
                # A connector reports again for as long as the ledger has another status than its own.
                logger.warning("The connectors' statuses were not sent: %s", error)

    def close(self) -> None:
        self._closed.set()
        self.flush()

    def _keep_sending(self) -> None:
        while not self._closed.wait(_FLUSH_S):
            self.flush()
