"""A rule's outcomes applied to a table exactly once."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, replace
from typing import Any

from ....agents.records.state import OpenRebuild, Rule, TargetReport
from ....schemas.record_events import Receipt
from ....streams.clock import wall_ms
from ...runtime.context import Context
from ...runtime.errors import ConnectorError
from ...runtime.sink import Batch
from ...transport.database import database_quota
from ..config import SqlTargetConfig
from ..outcomes import FOR_TARGETS, Outcome
from ..target import Target
from .adoption import Entry, adopt, is_adopted, live_entries, pages_of
from .comparison import TableComparison
from .database import connect
from .layout import TableLayout, create_table, read_layout, split_name, table_exists
from .position import Position, Positions, digest_of
from .sharing import check_may_adopt, claim_rows
from .writer import Writer


class SqlTarget(Target):
    """It holds a connection only for the length of a transaction."""

    kind, commits_at_once = "sql", False

    def __init__(self, rule: str, config: SqlTargetConfig) -> None:
        super().__init__(rule)
        self.quota = database_quota(config.url.get_secret_value(), config.folder, "targets")
        self.must_adopt = config.adopt
        self._config, self._held, self._started_at_rebuild = config, ExitStack(), 0
        self._doubts_values = False
        self._positions = Positions(rule, *split_name(config))

    def open(self, context: Context) -> int:
        """Starts at the last outcome that was applied, which shows whether this is the log that the table followed."""
        config, dry_run = self._config, context.dry_run
        super().open(context)
        rule = self.stored_rule()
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
                replaced = claim_rows(connection, self.rule, config, self._is_deleted, is_new=self._positions.is_new)
                self._positions.forget(connection, replaced)
            # None on a dry run that would have created the table.
            self._layout = read_layout(connection, config) if exists or not dry_run else None
        if rule is not None and rule.former is not None and self._position.seq <= self.former_seq:
            self._save(seq=self.former_seq, log_offset=0, digest="", receipts=[])
        if rule is not None and rule.rebuild is not None:
            self._start_at_rebuild(rule.rebuild)
        self._comparing: TableComparison | None = None
        self._compare_at_seq: int | None = None
        loaded_seq = None if rule is None else rule.loaded_seq
        # After a load, the last outcome is found by its `seq`, and retention may have taken it before the backup.
        self._was_loaded = self._has_gap = loaded_seq is not None and self._position.seq <= loaded_seq
        self._awaits_last_outcome = bool(self._position.digest) and not self._was_loaded
        return 0 if self._was_loaded else self._position.log_offset

    def on_position_lost(self, offset: int, first: int) -> None:
        """Retention is a fault only if it took outcomes that were never applied, and their `seq` will show that."""
        self._awaits_last_outcome &= offset >= first
        self._has_gap = True

    def on_end_reached(self, seq: int) -> None:
        if self._has_gap and self._position.seq < seq:
            self._accept_gap_before(seq + 1)
            self.seq = seq

    def prepare(self, batch: Batch) -> bool:
        if self._awaits_last_outcome:
            if not (batch.messages or batch.caught_up):
                return False
            if not batch.messages or digest_of(batch.messages[0].value) != self._position.digest:
                raise self._positions.broken(self._position, None)
            batch.acknowledge(batch.messages[0].offset + 1)
        if (rule := self.stored_rule()) is not None and self._position.seq > rule.record_seq:
            raise self._positions.broken(self._position, None)
        self.seq = self._position.seq
        wanted = self._config.adopt and (self.must_adopt or not self.context.dry_run)
        if wanted and self._layout and not self._is_adopted(rule):
            if self.is_rebuilding():
                self.begin_rebuild(adopt=True)
            else:
                self.tally.adopted = adopt(self.context, self.rule, self._entries_to_adopt(self._layout))
                self._save(adopted=True)
        self._send_receipts()
        self.must_adopt = False
        return True

    def deliver(self, batch: Batch) -> None:
        outcomes = self.outcomes(batch)
        if self._was_loaded or not self._position.digest:  # The position's outcome is still to be found.
            outcomes = self._after_position(outcomes)
        if outcomes:
            self._check_order(outcomes)
            if not self.drop_undone(outcomes):
                return
            if self.context.dry_run or self._layout is None:
                self._position = replace(self._position, seq=outcomes[-1].seq)
                self.count(self._relevant(outcomes), [])
            else:
                self._commit(self._layout, outcomes)
                self._send_receipts()
            self.seq = self._position.seq
        batch.acknowledge(batch.end)

    def begin_rebuild(self, *, adopt: bool) -> None:
        if not adopt or self._layout is None:
            return
        # A rule that this ledger knows, and that no longer writes to the table, was renamed or removed.
        states = self.context.states
        gone = {name for name, entry in states.current().items() if not entry.fields.template} | states.deleted
        gone -= self._config.scopes.keys()
        with self._database.transaction(read_only=True) as connection:
            try:
                check_may_adopt(connection, self.rule, self._config, gone)
            except ConnectorError as refusal:
                self.warn(f"the rebuild adopted no row: {refusal}")
                return
            for page in pages_of(live_entries(connection, self._layout, self.warn)):
                self.context.client.send({"type": "adopt", "rule": self.rule, "records": page})
        with self._database.transaction() as connection:
            self._positions.forget(connection, gone - {self.rule})
        self._save(adopted=True)

    def compare(self, rule: Rule) -> bool:
        known, seq = rule.target, self.seq or 0
        if known is None or self._layout is None or rule.rebuild is not None:
            self._comparing = self._compare_at_seq = None
            return False
        if self._comparing is None and self._compare_at_seq is None and self._is_comparison_due(rule, known):
            self._compare_at_seq = rule.record_seq
        # The ledger has the receipts of all that it knows to be applied, so only then can it tell refused from lost.
        if self._compare_at_seq is not None and min(seq, known.seq) >= self._compare_at_seq:
            differed = "differing" in (known.comparison or {}).get("counts", {})
            of_values = known.verified < rule.verifies or self._doubts_values or differed
            self._comparing = TableComparison(self.context, rule, of_values=of_values)
            self._compare_at_seq, self.wants_comparison, self._doubts_values = None, False, False
        if self._comparing is None:
            return False
        with self._database.transaction(read_only=True) as connection:
            filled = set(self._position.filled)
            found = self._comparing.advance(connection, self._layout, filled, min(seq, known.seq))
        if found.finished or found.request > known.verified:
            self.comparison = found
        self.compared_share = None if found.finished else found.examined / max(1, found.total)
        if found.finished:
            self._comparing = None
        return not found.finished

    def close(self) -> None:
        self._held.close()

    def _is_deleted(self, rule: str) -> bool:
        return rule not in self.context.states.current() and rule in self.context.states.deleted

    def _is_adopted(self, rule: Rule | None) -> bool:
        if rule is not None and rule.former is not None and self._position.seq <= self.former_seq:
            return rule.accepted is not None  # What the position says, it may say of the deleted rule.
        if self._was_loaded:
            return self._position.adopted
        return is_adopted(self.context, self.rule, self._position)

    def _is_comparison_due(self, rule: Rule, known: TargetReport) -> bool:
        if self.comparison and self.comparison.finished and self.comparison.model_dump() != known.comparison:
            return False  # The ledger has yet to hear of the last one.
        is_unfinished = known.comparison is not None and not known.comparison["finished"]
        is_old = wall_ms() >= known.compared_ms + rule.policy.refresh_ms
        asked = self.wants_comparison or self._doubts_values
        return asked or known.verified < rule.verifies or is_unfinished or is_old

    def _start_at_rebuild(self, rebuild: OpenRebuild) -> None:
        """Whatever the table has followed, the rebuild's outcomes and those after them put it right."""
        if rebuild.number != self._started_at_rebuild:
            self._save(seq=rebuild.first_seq - 1, log_offset=0, digest="", receipts=[])
            self._started_at_rebuild = rebuild.number

    def _entries_to_adopt(self, layout: TableLayout) -> Iterator[Entry]:
        with self._database.transaction(read_only=True) as connection:
            check_may_adopt(connection, self.rule, self._config)
            yield from live_entries(connection, layout, self.warn)

    def _after_position(self, outcomes: list[Outcome]) -> list[Outcome]:
        position = self._position
        if position.digest and any(o.seq == position.seq and digest_of(o.value) != position.digest for o in outcomes):
            raise self._positions.broken(position, None)
        return [outcome for outcome in outcomes if outcome.seq > position.seq]

    def _check_order(self, outcomes: list[Outcome]) -> None:
        """A rule's `seq` has no gaps, so one here means that outcomes would be skipped or repeated."""
        if outcomes[0].seq != self._position.seq + 1:
            self._accept_gap_before(outcomes[0].seq)

    def _accept_gap_before(self, seq: int) -> None:
        """Only a table with no position may begin late, and its values are then compared."""
        if self._position.seq > self.former_seq:
            raise self._positions.broken(self._position, seq)
        lost = seq - 1 - self.former_seq
        self.warn(f"retention has removed the rule's first {lost} outcomes, so the table may lack their changes")
        self._doubts_values = True

    def _relevant(self, outcomes: list[Outcome]) -> list[Outcome]:
        wanted = FOR_TARGETS if self._config.purge else FOR_TARGETS - {"purged"}
        return [outcome for outcome in outcomes if outcome.type in wanted or outcome.erased]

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
            self.context.client.send_all(Receipt.model_validate(receipt) for receipt in self._position.receipts)
            self._save(receipts=[])

    def _save(self, **changes: Any) -> None:
        if not self.context.dry_run:
            with self._database.transaction() as connection:
                self._positions.move(connection, self._position, **changes)
        self._position = replace(self._position, **changes)
