"""What a connector is: a class that opens, does a bounded piece of work each time that it is called, and closes."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Literal, NamedTuple

from .context import Context

PoolName = Literal["sources", "checks", "targets", "alerts", "notices"]


class Quota(NamedTuple):
    """Connectors that use the same system, and how many of them may do so at once."""

    key: Hashable
    width: int


class Connector(ABC):
    """Its calls never overlap, but may come from different threads. The constructor must do no I/O.

    After an exception the runtime closes it, waits, and opens it again, so `open` starts from what was durably saved.
    """

    pool: PoolName
    quota: Quota | None = None
    progress = 0
    """Changes when work gets done. A failure after that starts the back-off afresh."""

    @abstractmethod
    def open(self, context: Context) -> None: ...

    @abstractmethod
    def poll(self) -> float | None:
        """Returns the seconds until the next call, or None to wait for `Context.wake`."""

    def on_failure(self, error: Exception) -> None:  # noqa: B027
        """Called before `close`, if `open` or `poll` has raised."""

    @abstractmethod
    def close(self) -> None:
        """Also called after an `open` that failed."""
