"""Keeping a task's commits apart, since a transaction costs much the same for one event as for a hundred."""

import time
from collections.abc import Callable
from typing import Final

from ...schemas.topics import Side
from ..messages import Message

APART_S: Final = 0.025

Fetch = Callable[[float, int], list[Message]]
"""Given a time-out and a limit."""


class CommitSpacing:
    """A cancellation ends the wait unless the last input had one too, so a stream of them is spaced like any other."""

    def __init__(self, side: Side) -> None:
        self._has_cancellations = side is Side.NOTICES
        self._may_hurry, self._began_at = False, float("-inf")

    def begin_commit(self) -> None:
        self._began_at = time.monotonic()

    def gather(self, fetch: Fetch, timeout_s: float, limit: int) -> list[Message]:
        """The input of the next commit, once that may begin."""
        messages: list[Message] = []
        while len(messages) < limit and (left_s := self._began_at + APART_S - time.monotonic()) > 0:
            if not self._may_hurry:
                time.sleep(left_s)
                break
            messages += (more := fetch(left_s, limit - len(messages)))
            if _may_cancel(more):
                break
        if messages := messages or fetch(timeout_s, limit):
            self._may_hurry = self._has_cancellations and not _may_cancel(messages)
        return messages


def _may_cancel(messages: list[Message]) -> bool:
    """They are not decoded yet, and a wrong guess only moves a commit."""
    return any(b'"cancellation"' in message.value for message in messages)
