"""A rule's outcomes applied to a table exactly once."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import asdict, dataclass, replace

import sqlalchemy as sa

from ....client.client import Client
from ....schemas.record_events import Receipt
from ...runtime.connector import Connector
from ..config import SqlTargetConfig
from ..feed import FOR_TARGETS, Feed, Outcome, TargetError, open_feed
from ..target import Session, Target
from .adoption import adopt, is_adopted, live_entries
from .database import connect
from .layout import Layout, create_table, read_layout, split_name, table_exists
from .position import Position, Positions, digest_of
from .writer import Writer

_ADOPTION_POLL_S = 1


class SqlTarget(Target):
    def __init__(self, rule: str, config: SqlTargetConfig) -> None:
        super().__init__(rule)
        self._config = config
        self._positions = Positions(rule, *split_name(config))
        self._position = Position()

    def ahead_of(self, source: Connector) -> Connector:
        return _After(self._has_adopted, source) if self._config.adopt else source

    @contextmanager
    def open(self, client: Client, stopping: threading.Event, *, dry_run: bool) -> Iterator[Session]:
        with self._connect(read_only=dry_run) as connection:
            layout = self._load(connection, dry_run)
            start = self._positions.resume_offset(client.bus, self._position)
            if layout and self._config.adopt and not (dry_run and self.tally.adopted is not None):
                self._adopt(connection, layout, client, stopping, dry_run)
            self._send_receipts(None if dry_run else connection, client)
            with open_feed(client.bus, self.rule, self.group, start=start) as feed:

                def apply(outcomes: list[Outcome]) -> None:
                    self._check_order(outcomes)
                    if dry_run or layout is None:
                        self._position = replace(self._position, seq=outcomes[-1].seq)
                        self.count(self._relevant(outcomes), [])
                    else:
                        self._commit(connection, layout, outcomes)
                        self._acknowledge(connection, client, feed)

                yield Session(feed, apply, dry_run)

    def _has_adopted(self, client: Client) -> bool:
        """Asked of the database, since another thread or worker adopts. That one also reports what is wrong."""
        with suppress(TargetError), self._connect(read_only=True) as connection:
            position = self._positions.load(connection) or Position()
            self._positions.resume_offset(client.bus, position)
            return is_adopted(client, self.rule, position)
        return False

    def _connect(self, *, read_only: bool) -> AbstractContextManager[sa.Connection]:
        return connect(self._config.url.get_secret_value(), self._config.folder, read_only=read_only)

    def _load(self, connection: sa.Connection, dry_run: bool) -> Layout | None:
        """None on a dry run that would have created the table."""
        with connection.begin():
            exists = table_exists(connection, self._config)
            if not dry_run:
                if not exists:
                    create_table(connection, self._config)
                self._positions.create(connection, afresh=not exists)
            elif not exists:
                self._position = Position()
                return None
            self._position = self._positions.load(connection) or Position()
            return read_layout(connection, self._config)

    def _adopt(
        self, connection: sa.Connection, layout: Layout, client: Client, stopping: threading.Event, dry_run: bool
    ) -> None:
        if not is_adopted(client, self.rule, self._position):
            with connection.begin():
                if other := self._positions.other_rule(connection):
                    raise TargetError(
                        f"rule {other} also writes to {self._config.table}, so adopting the table would withdraw its "
                        "rows: remove adopt, or if that rule is gone, delete its row from holdback_positions"
                    )
                self.tally.adopted = adopt(client, self.rule, live_entries(connection, layout, self.warn), stopping)
            if not dry_run:
                with connection.begin():
                    self._positions.move(connection, self._position, adopted=True)
            self._position = replace(self._position, adopted=True)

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

    def _commit(self, connection: sa.Connection, layout: Layout, outcomes: list[Outcome]) -> None:
        last, relevant, filled = outcomes[-1], self._relevant(outcomes), set(self._position.filled)
        moved = replace(self._position, seq=last.seq, log_offset=last.offset, digest=digest_of(last.value))
        with connection.begin():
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

    def _acknowledge(self, connection: sa.Connection, client: Client, feed: Feed) -> None:
        self._send_receipts(connection, client)
        # Never read back: it is for lag monitors, and for the embedded log's retention.
        feed.save()

    def _send_receipts(self, connection: sa.Connection | None, client: Client) -> None:
        if self._position.receipts:
            client.send_all(Receipt.model_validate(receipt) for receipt in self._position.receipts)
            if connection:
                with connection.begin():
                    self._positions.move(connection, self._position, receipts=[])
            self._position = replace(self._position, receipts=[])


@dataclass(frozen=True)
class _After:
    """A listing that began during the adoption would abandon it, and one that was accepted first would outdate it."""

    has_adopted: Callable[[Client], bool]
    source: Connector

    def run(self, client: Client, stopping: threading.Event) -> None:
        while not self.has_adopted(client):
            if stopping.wait(_ADOPTION_POLL_S):
                return
        self.source.run(client, stopping)
