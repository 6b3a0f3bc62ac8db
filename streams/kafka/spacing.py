"""Keeping a task's commits apart, since a transaction costs much the same for one event as for a hundred."""

import time
from collections.abc import Callable
from typing import Final

from ..messages import Message

APART_S: Final = 0.025

Fetch = Callable[[float, int], list[Message]]
"""Given a time-out and a limit."""


class CommitSpacing:
    """An urgent event ends the wait unless the last input had one too, so a stream of them is spaced as usual."""

    def __init__(self, urgent_text: bytes | None) -> None:
        self._urgent_text = urgent_text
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
            if self._has_urgent(more):
                break
        if messages := messages or fetch(timeout_s, limit):
            self._may_hurry = self._urgent_text is not None and not self._has_urgent(messages)
        return messages

    def _has_urgent(self, messages: list[Message]) -> bool:
        text = self._urgent_text
        return text is not None and any(text in message.value for message in messages)
