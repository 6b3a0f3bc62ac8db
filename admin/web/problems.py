"""Why a request failed, in the one shape that the API, the panel and the CLI all report."""

from functools import partial
from typing import Final

from ...schemas.fields import Model

RETRY_AFTER_S: Final = 2


class ErrorBody(Model):
    """Every failure of the API has this shape."""

    reason: str
    """For programs: a short word such as `forbidden`, `unavailable` or `stale_stop`."""
    message: str
    """For people."""
    command_id: str | None = None
    """Of a command that was refused or got no answer."""


class Problem(Exception):
    def __init__(self, status: int, reason: str, message: str, *, command_id: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.body = ErrorBody(reason=reason, message=message, command_id=command_id)

    @property
    def headers(self) -> dict[str, str]:
        if self.status == 401:
            return {"WWW-Authenticate": "Bearer"}
        return {"Retry-After": str(RETRY_AFTER_S)} if self.status == 503 else {}


invalid = partial(Problem, 400, "invalid")
unauthenticated = partial(Problem, 401, "unauthenticated")
forbidden = partial(Problem, 403, "forbidden")
not_found = partial(Problem, 404, "not_found")
unavailable = partial(Problem, 503, "unavailable")


def refused(reason: str, message: str, command_id: str | None = None) -> Problem:
    """For a command that the rule does not accept."""
    return Problem(400 if reason == "invalid" else 409, reason, message, command_id=command_id)
