"""How a send fails, and when to try it again."""

from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from ...streams.backoff import backoff_s

_SHORTEST_WAIT_S = 1
_LONGEST_WAIT_S = 86_400


class SendError(Exception):
    """The provider did not confirm that it took a message. The text holds no secret.

    A failure is `permanent` when the provider refused this message itself. Trouble with the network, the provider or
    our credentials is temporary, since it can be put right while the message waits. It is `maybe_sent` if
    the message left and no answer says what became of it.
    """

    def __init__(
        self, message: str, *, permanent: bool = False, retry_after_s: float | None = None, maybe_sent: bool = False
    ) -> None:
        super().__init__(message)
        self.permanent = permanent
        self.retry_after_s = retry_after_s
        self.maybe_sent = maybe_sent

    def wait_s(self, failures: int, *, first_s: float = 1, longest_s: float = 60) -> float:
        """What the provider asked for, or else a wait that doubles with each failure in a row."""
        return self.retry_after_s or backoff_s(failures, first_s, longest_s)


def parse_retry_after(header: str | None) -> float | None:
    """The seconds that a `Retry-After` header asks for, as a number or as a date, kept between a second and a day."""
    text = (header or "").strip()
    if text.isascii() and text.replace(".", "", 1).isdigit():
        wait_s = float(text)
    else:
        try:
            until = parsedate_to_datetime(text)
        except (ValueError, OverflowError):
            return None
        wait_s = (until.replace(tzinfo=until.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
    return min(max(wait_s, _SHORTEST_WAIT_S), _LONGEST_WAIT_S)
