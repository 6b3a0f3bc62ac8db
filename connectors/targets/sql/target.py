"""A rule's outcomes applied to a table exactly once."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, replace
from typing import Any

from ....schemas.record_events import Receipt
from ...runtime.context import Context
from ...runtime.sink import Batch
from ...transport.database import database_lane
from ..config import SqlTargetConfig
from ..outcomes import FOR_TARGETS, Outcome
from ..target import Target
from .adoption import Entry, adopt, is_adopted, live_entries
from .database import connect
from .layout import TableLayout, create_table, read_layout, split_name, table_exists
from .position import Position, Positions, digest_of
from .sharing import check_may_adopt, record_scope
from .writer import Writer


class SqlTarget(Target):
    """It holds a connection only for the length of a transaction."""

    commits_at_once = False

    def __init__(self, rule: str, config: SqlTargetConfig) -> None:
        super().__init__(rule)
        self.lane = database_lane(config.url.get_secret_value(), config.folder, "targets")
        self.must_adopt = config.adopt
        self._config, self._held = config, ExitStack()
        self._positions = Positions(rule, *split_name(config))

    def open(self, context: Context) -> int:
        """Starts at the last outcome that was applied, which shows whether this is the log that the table followed."""
        config, dry_run = self._config, context.dry_run
        self._context = context
        self._database = self._held.enter_context(
            connect(config.url.get_secret_value(), config.folder, read_only=dry_run)
        )
        with self._database.transaction() as connection:
            exists = table_exists(connection, *split_name(config), to_create=not dry_run)
            if dry_run:
                self._position = self._positions.load(connection) if exists else Position()
            else:
                if not exists:
                    create_table(connection, config)
                self._position = self._positions.create(connection, afresh=not exists)
                record_scope(connection, self.rule, config)
            # None on a dry run that would have created the table.
            self._layout = read_layout(connection, config) if exists or not dry_run else None
        self._awaits_last_outcome = self._position.seq > 0
        return self._position.log_offset

    def on_position_lost(self, offset: int, first: int) -> None:
        """Retention is a fault only if it took outcomes that were never applied, and their `seq` will show that."""
        self._awaits_last_outcome &= offset >= first

    def apply(self, batch: Batch) -> None:
        if not self.ready:
            if batch.messages or batch.caught_up or not self._awaits_last_outcome:
                self._prepare(batch)
        elif outcomes := self.outcomes(batch):
            self._check_order(outcomes)
            if self._context.dry_run or self._layout is None:
                self._position = replace(self._position, seq=outcomes[-1].seq)
                self.count(self._relevant(outcomes), [])
            else:
                self._commit(self._layout, outcomes)
                self._send_receipts()
            batch.acknowledge(batch.end)

    def close(self) -> None:
        self.ready = False
        self._held.close()

    def _prepare(self, batch: Batch) -> None:
        if self._awaits_last_outcome:
            if not batch.messages or digest_of(batch.messages[0].value) != self._position.digest:
                raise self._positions.broken(self._position, None)
            batch.acknowledge(batch.messages[0].offset + 1)
        wanted = self._config.adopt and (self.must_adopt or not self._context.dry_run)
        if wanted and self._layout and not is_adopted(self._context, self.rule, self._position):
            self.tally.adopted = adopt(self._context, self.rule, self._entries_to_adopt(self._layout))
            self._save(adopted=True)
        self._send_receipts()
        self.ready, self.must_adopt = True, False

    def _entries_to_adopt(self, layout: TableLayout) -> Iterator[Entry]:
        with self._database.transaction(read_only=True) as connection:
            check_may_adopt(connection, self.rule, self._config)
            yield from live_entries(connection, layout, self.warn)

    def _check_order(self, outcomes: list[Outcome]) -> None:
        """A rule's `seq` has no gaps, so one here means that outcomes would be skipped or repeated."""
        seq = outcomes[0].seq
        if not self._position.seq and seq > 1:
            self.warn(f"retention has removed the rule's first {seq - 1} outcomes, so the table may lack their changes")
        elif seq != self._position.seq + 1:
            raise self._positions.broken(self._position, seq)

    def _relevant(self, outcomes: list[Outcome]) -> list[Outcome]:
        wanted = FOR_TARGETS if self._config.purge else FOR_TARGETS - {"purged"}
        return [outcome for outcome in outcomes if outcome.type in wanted]

    def _commit(self, layout: TableLayout, outcomes: list[Outcome]) -> None:
        last, relevant, filled = outcomes[-1], self._relevant(outcomes), set(self._position.filled)
        moved = replace(self._position, seq=last.seq, log_offset=last.offset, digest=digest_of(last.value))
        with self._database.transaction() as connection:
            # 1. Claim the batch. An owner that was overtaken stops here, having changed nothing.
            self._positions.move(connection, self._position, seq=moved.seq, digest=moved.digest)
            # 2. Change the rows.
            writer = Writer(connection, layout, self.rule, filled)
            writer.write(relevant)
            # 3. Keep the receipts with them: after a crash, whoever opens the table next sends these.
            receipts = [receipt.model_dump(exclude_none=True) for receipt in writer.receipts]
            moved = replace(moved, filled=sorted(filled), receipts=receipts)
            self._positions.move(connection, moved, **asdict(moved))
        self._position = moved
        self.count(relevant, writer.receipts)
        if writer.wrote_fields:
            for column, field in layout.fields.items():
                if column.name not in filled:
                    self.warn(f"no record has had the field {field!r}, so column {column.name!r} is left as it is")

    def _send_receipts(self) -> None:
        if self._position.receipts:
            self._context.client.send_all(Receipt.model_validate(receipt) for receipt in self._position.receipts)
            self._save(receipts=[])

    def _save(self, **changes: Any) -> None:
        if not self._context.dry_run:
            with self._database.transaction() as connection:
                self._positions.move(connection, self._position, **changes)
        self._position = replace(self._position, **changes)
