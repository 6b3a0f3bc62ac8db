"""The agents with no broker and a manual clock, for `holdback run` and for tests."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from os import PathLike
from pathlib import Path
from typing import Any, Self

from ..agents.context import IN_ORDER, Budget
from ..schemas.catalog import Event
from ..schemas.codec import encode, peek
from ..schemas.jsontext import dumps, loads_outcome
from ..schemas.rejections import InputError, rejection
from ..schemas.times import from_ms, parse_duration, parse_time, to_ms
from ..schemas.topics import Side, Topic
from ..tables.rocks import RocksStore
from ..tables.store import MemoryStore, Store
from .messages import Message
from .task import Task

START_MS = to_ms(parse_time("2026-01-01T00:00:00Z"))
_TICK = b'{"type":"tick"}'

Output = tuple[Topic, bytes]


class ManualLog:
    """Both sides' tasks on one clock. Each method yields what was published, as it is committed."""

    def __init__(self, state: Path | None = None, budget: Budget = IN_ORDER) -> None:
        self.stores: dict[Side, Store] = {}
        self._budget = budget
        try:
            for side in Side:
                self.stores[side] = RocksStore(state / side) if state else MemoryStore()
            self.restart()
        except BaseException:
            self.close()
            raise

    @property
    def clock_ms(self) -> int:
        return max(task.clock_ms for task in self._tasks.values()) or START_MS

    def restart(self) -> None:
        """Drop all that is in memory, as a crash would."""
        self._tasks = {side: Task(side, store, budget=self._budget) for side, store in self.stores.items()}

    def feed(self, value: bytes, line: int | None = None) -> Iterator[Output]:
        """Apply one event or command at its `at`, or at the clock if it has none."""
        clock_ms = self.clock_ms
        started = any(task.clock_ms for task in self._tasks.values())
        try:
            topic, at_ms = peek(value, clock_ms, started=started)
        except InputError as error:
            origin = {} if line is None else {"line": line}
            yield Topic.REJECTED, dumps(rejection(error, value, clock_ms, **origin))
            return
        yield from self._fire_timers(at_ms)
        if topic is None or topic is Topic.COMMANDS:
            yield from self._apply(Topic.RECORDS, _TICK, at_ms)
        if topic is not None:
            yield from self._apply(topic, value, at_ms)
        if topic is Topic.COMMANDS and (tick := self._tasks[Side.RECORDS].wanted_tick(at_ms)):
            yield from self._apply(Topic.RECORDS, tick, at_ms)

    def finish(self) -> Iterator[Output]:
        """Do what an earlier run left half done."""
        for side in Side:
            yield from self._commit(side)

    def close(self) -> None:
        for store in self.stores.values():
            store.close()

    def _fire_timers(self, until_ms: int) -> Iterator[Output]:
        """The two sides take turns, so that their outcomes come out in order of time."""
        while True:
            dues = sorted(
                (due, side is Side.NOTICES, side)
                for side, task in self._tasks.items()
                if (due := task.next_due_ms) is not None and due <= until_ms
            )
            if not dues:
                return
            reach_ms = dues[1][0] if len(dues) > 1 else until_ms
            yield from self._apply(dues[0][2].inputs[0], _TICK, reach_ms)

    def _apply(self, topic: Topic, value: bytes, at_ms: int) -> Iterator[Output]:
        side = Side.NOTICES if topic is Topic.NOTICES else Side.RECORDS
        task = self._tasks[side]
        message = Message(topic, 0, task.positions.get(topic, 0), at_ms, None, value)
        (task.commands if topic is Topic.COMMANDS else task.events).append(message)
        return self._commit(side)

    def _commit(self, side: Side) -> Iterator[Output]:
        task = self._tasks[side]
        while task.busy:
            task.decide()
            if batch := task.take_batch():
                self.stores[side].write(batch.writes)
                yield from ((topic, value) for topic, _, value in batch.outputs)


class Driver:
    """Holdback for your own tests: send events, move the clock, and assert on the outcomes that each call returns."""

    def __init__(self, state: str | PathLike[str] | None = None) -> None:
        """With `state`, the tables and the clock are kept in that folder; without, in memory."""
        self._log = ManualLog(Path(state) if state else None)

    @property
    def now(self) -> datetime:
        return from_ms(self._log.clock_ms)

    def send(self, *events: Event | Mapping[str, Any] | bytes) -> list[dict[str, Any]]:
        """Apply events and commands in order. A mapping's `at` moves the clock first."""
        outputs = [*self._log.finish(), *(output for event in events for output in self._log.feed(encode(event)))]
        return [loads_outcome(value) for topic, value in outputs if topic is not Topic.RULE_STATES]

    def advance(self, duration: timedelta | float | str) -> list[dict[str, Any]]:
        """Let time pass: seconds, or text such as `10m`."""
        return self.send({"type": "tick", "at": (self.now + parse_duration(duration)).isoformat()})

    def close(self) -> None:
        self._log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
