"""How a connector fails, and how long the runtime then waits."""

from ...streams.backoff import backoff_s

FIRST_RETRY_S = 0.5
LONGEST_RETRY_S = 60


class ConnectorError(Exception):
    """The connector cannot go on. The message says why and what to do, and holds no secret."""


class Outage(ConnectorError):
    """The other system is unavailable just now. Nothing has been refused, so the same work is tried again."""

    def __init__(self, message: str, retry_after_s: float | None = None) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


class LedgerUnavailable(Outage):
    """The rule's partition is moving, which is no fault of the connector's."""


def retry_wait_s(failures: int, error: Exception) -> float:
    asked_s = error.retry_after_s if isinstance(error, Outage) else None
    return max(backoff_s(failures, FIRST_RETRY_S, LONGEST_RETRY_S), asked_s or 0)
