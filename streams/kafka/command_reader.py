"""Commands, read on a thread of their own so that neither a backlog of events nor a wait for them delays a command."""

import queue
import threading
from collections.abc import Callable
from contextlib import suppress

from ..messages import Message
from .reader import KafkaReader

_WAIT_S = 0.2
_BATCH_COMMANDS = 200
_QUEUED_BATCHES = 2


class CommandReader:
    def __init__(self, reader: KafkaReader, partition: int, on_commands: Callable[[int], None]) -> None:
        """It owns the reader. `on_commands` gets the end offset of each batch, once `poll` can return it."""
        self._reader, self._partition, self._on_commands = reader, partition, on_commands
        self.position = reader.positions()[partition]
        """The offset after all that `poll` has returned."""
        self.end = self.position
        """The offset after all that has been read."""
        self._batches: queue.Queue[tuple[list[Message], int]] = queue.Queue(_QUEUED_BATCHES)
        self._failure: Exception | None = None
        self._closing = False
        self._thread = threading.Thread(target=self._run, name=f"commands-{partition}", daemon=True)
        self._thread.start()

    def poll(self, timeout_s: float = 0) -> list[Message]:
        if self._failure is not None:
            raise self._failure
        messages: list[Message] = []
        if timeout_s or not self._batches.empty():
            with suppress(queue.Empty):
                messages, self.position = self._batches.get(timeout=timeout_s)
        return messages

    def stop(self) -> None:
        self._closing = True

    def join(self) -> None:
        self._thread.join()

    def _run(self) -> None:
        try:
            while not self._closing:
                messages = self._reader.fetch(_WAIT_S, _BATCH_COMMANDS)
                if (end := self._reader.positions()[self._partition]) > self.end:
                    self.end = end
                    self._offer(messages, end)
        except Exception as error:
            self._failure = error
        finally:
            self._reader.close()

    def _offer(self, messages: list[Message], end: int) -> None:
        while not self._closing:
            with suppress(queue.Full):
                self._batches.put((messages, end), timeout=_WAIT_S)
                if messages:
                    self._on_commands(messages[-1].offset + 1)
                return
