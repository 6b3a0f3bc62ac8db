"""Bringing copies of one side's stores to rest, at one time, so that they can be cut up by rule or tenant.

Input cannot be carried as it is: a new log would date it anew, and a wait could then end before the event that had
called it off in time. So the tasks process it here, and finish their jobs. The outcomes are published by the load.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain

import msgspec

from ...agents.configured import Configured
from ...agents.context import IN_ORDER, Context, Published
from ...schemas.catalog import Tick
from ...schemas.codec import encode
from ...schemas.jsontext import loads
from ...schemas.limits import MAX_AHEAD_MS
from ...schemas.times import format_time, to_ms
from ...schemas.topics import Side, Topic
from ...streams.command_queue import CommandQueue
from ...streams.lanes import peek_owner
from ...streams.messages import Message
from ...streams.task import Task
from ...tables.errors import StateError
from ...tables.header import read_header, write_header
from ...tables.store import Store
from ..config import Config
from ..errors import SetupError
from .file import in_blocks
from .homes import Homes

_LATE_MS = 2000


class UnfinishedWork:
    def __init__(
        self,
        side: Side,
        stores: Sequence[Store],
        homes: Homes,
        config: Config,
        publish: Callable[[int, list[Published]], None],
    ) -> None:
        """`publish` is given a partition, and outcomes of its task."""
        self._side, self._stores, self._homes, self._publish = side, stores, homes, publish
        self._has_templates = bool(config.templates)
        self._tasks: list[Task] = []
        settings = config.configured
        wait_ms = None if config.outbox is None else to_ms(config.outbox.max_wait)
        for partition, store in enumerate(stores):
            # `Homes` routes the input. A task that takes itself for the only one forwards none of it.
            store.write([write_header(msgspec.structs.replace(read_header(store), partitions=1))])
            own = Configured(
                {name: settings[name] for name in settings if homes.of(name) == partition}, config.templates
            )
            self._tasks.append(Task(side, store, configured=own, outbox_wait_ms=wait_ms, budget=IN_ORDER))
        self._next_offsets = [task.positions for task in self._tasks]

    def apply(self, messages: Iterable[Message]) -> None:
        """Give it all the commands before any event, as a worker that starts would have them."""
        for block in in_blocks(messages, lambda message: len(message.value)):
            for message in block:
                self._give(self._home(message), message)
            self._run()

    def finish(self, now_ms: int) -> int:
        """Fire what is due by the latest of the partitions' clocks and commands, and return that time.

        A clock that is ahead of `now_ms` does not count, since it would end every other partition's waits.
        """
        self._run()
        queued = (command for store in self._stores for _, command in CommandQueue(Context(store, IN_ORDER)))
        times_ms = chain((command.time_ms for command in queued), (task.clock_ms for task in self._tasks))
        clock_ms = max((time_ms for time_ms in times_ms if time_ms <= now_ms + MAX_AHEAD_MS), default=0)
        for partition, task in enumerate(self._tasks if clock_ms else ()):
            late = task.next_due_ms is not None and task.next_due_ms <= clock_ms - _LATE_MS
            tick = encode(Tick(commands=self._next_offsets[partition].get(Topic.COMMANDS, 0), late=late))
            self._give(partition, Message(self._side.inputs[0], partition, 0, clock_ms, None, tick))
        self._run()
        if self._side is Side.RECORDS and (ahead_ms := max(task.clock_ms for task in self._tasks)) > clock_ms:
            raise SetupError(
                f"a partition's clock is at {format_time(ahead_ms)}, far ahead of this machine's. If this machine is "
                "right, start a worker and run `holdback rule reset-clock` for a rule that has the alert clock_ahead"
            )
        return clock_ms

    def _home(self, message: Message) -> int:
        owner = peek_owner(message.value, self._side)
        return message.partition % len(self._tasks) if owner is None else self._homes.of(owner)

    def _give(self, partition: int, message: Message) -> None:
        """Ticks name commands by their offsets, so a message keeps its own unless it comes from another partition."""
        task, next_offsets = self._tasks[partition], self._next_offsets[partition]
        offset = max(message.offset if message.partition == partition else 0, next_offsets.get(message.topic, 0))
        next_offsets[message.topic] = offset + 1
        (task.commands if message.topic is Topic.COMMANDS else task.events).append(message._replace(offset=offset))

    def _run(self) -> None:
        for partition, (task, store) in enumerate(zip(self._tasks, self._stores, strict=True)):
            busy = True
            while busy:
                self._decide(task, partition)
                if batch := task.take_batch():
                    self._check_templates(batch.outputs)
                    store.write(batch.writes)
                    self._publish(partition, batch.outputs)
                busy = task.busy

    def _check_templates(self, outputs: list[Published]) -> None:
        """By its answer, since the command may have waited on its topic, in the task's queue or in a lane."""
        for topic, _, value in () if self._has_templates else outputs:
            answer = loads(value) if topic is Topic.RULE_OUTCOMES else {}
            if (answer.get("type"), answer.get("action")) == ("refused", "rule.add"):
                raise SetupError(
                    f"the command to add the rule {answer['rule']} has yet to be applied, and needs its template: "
                    "give --config the workers' file"
                )

    def _decide(self, task: Task, partition: int) -> None:
        try:
            task.decide()
        except StateError:
            raise
        except Exception as error:
            raise SetupError(
                f"task {self._side}-{partition} fails on the work that waits for it ({type(error).__name__}: {error}). "
                "Start a worker, whose log names the cause and says how to set it aside, and then back up again"
            ) from error
