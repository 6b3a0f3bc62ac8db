"""What a worker needs of the engine under it, be that Kafka or the embedded log."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Final, Literal, Protocol, TypeVar

from ..schemas.topics import Side
from ..tables.store import Store
from .bus import DirectBus
from .messages import Batch
from .steps import Step

T = TypeVar("T")

DEFAULT_PARTITIONS: Final = 4
STALLED_S: Final = 60


class Unavailable(Exception):
    """The partition is moving or being restored. Ask again shortly."""


class Blocked(Unavailable):
    """A task fails at the same step every time."""


class OwnedElsewhere(Exception):
    """Another worker runs this partition."""

    def __init__(self, url: str) -> None:
        super().__init__(f"this partition is run by the worker at {url}")
        self.url = url


@dataclass(frozen=True)
class TaskFailure:
    error: str
    """The exception's class. Unlike `message`, it cannot hold anybody's data."""
    message: str
    count: int
    """How many tries in a row have failed."""
    step: Step | None = None
    """The cause, once the task has found it."""

    def explain(self, side: Side, partition: int) -> str:
        failed = f"{self.error}: {self.message}"
        if (step := self.step) is None:
            return failed
        whose = f", for the {'rule' if side is Side.RECORDS else 'tenant'} {step.owner!r}" if step.owner else ""
        remedy = (
            f"To move it to the rejected topic, run `holdback task set-aside {step.topic} {partition} {step.offset}`"
            if step.topic
            else "That cannot be set aside, since it carries on from what is already committed. Nothing is lost: "
            "the partition waits until a release or a configuration that does not fail there is running"
        )
        return f"{failed}. The cause is {step.what}{whose}. {remedy}"


@dataclass(frozen=True)
class TaskStatus:
    side: Side
    partition: int
    phase: Literal["restoring", "running", "standby"]
    lag: int
    """Input offsets not yet committed; while restoring or on standby, changelog offsets not yet applied."""
    stalled: bool
    """It has work, and has made no progress for a long time."""
    failure: TaskFailure | None = None
    """Its last failure, until it has got past that."""


class Observer:
    """Told what this worker's tasks do, from the engine's own threads. It must not block."""

    def task_started(self, side: Side, partition: int) -> None:
        pass

    def task_stopped(self, side: Side, partition: int) -> None:
        pass

    def committed(self, side: Side, partition: int, batch: Batch) -> None:
        pass


class Runtime(Protocol):
    bus: DirectBus
    # A plain flag, because a signal handler that took a lock could deadlock with the thread that it interrupted.
    _stop_asked: bool = False

    @property
    def ready(self) -> bool:
        """Whether every task that this worker should run is processing."""

    @property
    def started(self) -> bool:
        """`ready`, except that it does not wait for a task that fails."""
        return self.ready or any(status.failure for status in self.statuses())

    def run(self) -> None:
        """Process until `stop`. Raises `StateError` if it cannot go on without an operator."""

    def stop(self) -> None:
        """Make `run` return soon. Safe from any thread, and from a signal handler."""
        self._stop_asked = True

    def query(self, side: Side, partition: int, read: Callable[[Store], T]) -> T:
        """Run `read` on one commit of a running task's store, or raise `OwnedElsewhere` or `Unavailable`."""

    def statuses(self) -> list[TaskStatus]: ...
