"""The records side alone, in memory, taking many events to a commit."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator

from ....agents.context import IN_ORDER
from ....agents.records.state import RecordTables, Rule
from ....schemas.catalog import Tick
from ....schemas.codec import encode
from ....schemas.topics import Side, Topic
from ....streams.messages import Message
from ....streams.task import Task
from ....tables import keys
from ....tables.store import MemoryStore
from ....tables.table import Transaction

TICK = encode(Tick())
_ROWS = b"r"


class NarrowedStore(MemoryStore):
    """While it is narrowed, a scan of the ledger's rows finds only those that were named."""

    def __init__(self) -> None:
        super().__init__()
        self._only: list[bytes] | None = None

    def narrow(self, rule: str, ids: Iterable[str] | None) -> None:
        key_of = keys.encoder(_ROWS, (str, str))
        self._only = None if ids is None else sorted(key_of((rule, record_id)) for record_id in ids)

    def scan(self, start: bytes, end: bytes, limit: int) -> list[tuple[bytes, bytes]]:
        if self._only is None or not start.startswith(_ROWS):
            return super().scan(start, end, limit)
        found: list[tuple[bytes, bytes]] = []
        for index in range(bisect_left(self._only, start), len(self._only)):
            if len(found) == limit:
                break
            if (value := self.get(self._only[index])) is not None:
                found.append((self._only[index], value))
        return found


class ReplayLog:
    def __init__(self) -> None:
        self.store = NarrowedStore()
        self.task = Task(Side.RECORDS, self.store, budget=IN_ORDER)
        self._commands = 0

    def append(self, value: bytes, at_ms: int) -> None:
        self.task.events.append(Message(Topic.RECORDS, 0, 0, at_ms, None, value))

    def command(self, value: bytes, at_ms: int) -> Iterator[bytes]:
        """Apply it after all that was appended. Yields the outcomes of both."""
        self.append(TICK, at_ms)
        yield from self.outcomes()
        self.task.commands.append(Message(Topic.COMMANDS, 0, self._commands, at_ms, None, value))
        self._commands += 1
        self.append(encode(Tick(commands=self._commands)), at_ms)
        yield from self.outcomes()

    def count_in(self, rule: str, records: int) -> None:
        """As if the open listing had created so many more. All that was appended must have been applied."""
        txn = Transaction(self.store)
        stored = RecordTables(txn).rules.edit((rule,), Rule)
        stored.rows, stored.known, stored.unvouched = (
            n + records for n in (stored.rows, stored.known, stored.unvouched)
        )
        self.store.write(txn.drain())
        self.task = Task(Side.RECORDS, self.store, budget=IN_ORDER)

    def outcomes(self) -> Iterator[bytes]:
        """Apply all that was appended."""
        while self.task.busy:
            self.task.decide()
            if batch := self.task.take_batch():
                self.store.write(batch.writes)
                yield from (value for topic, _, value in batch.outputs if topic is not Topic.RULE_STATES)
