"""A target's table, written and compared with no log in between, which keeps tests of many cases quick."""

from contextlib import contextmanager
from pathlib import Path

from holdback.connectors.targets.config import SqlTargetConfig
from holdback.connectors.targets.outcomes import Outcome
from holdback.connectors.targets.sql.compare import compare, count_live, live_ids
from holdback.connectors.targets.sql.database import connect
from holdback.connectors.targets.sql.layout import read_layout
from holdback.connectors.targets.sql.writer import Writer
from holdback.schemas.jsontext import as_raw


class Table:
    def __init__(self, database, fold_case=False, **options):
        self.config = SqlTargetConfig(kind="sql", url=database.url, **{"table": "staff", **options})
        self.config.follow_source(fold_case=fold_case)
        self.filled = set()

    @contextmanager
    def opened(self, read_only=False):
        with connect(self.config.url.get_secret_value(), Path(), read_only=read_only) as database:  # noqa: SIM117
            with database.transaction() as connection:
                yield connection, read_layout(connection, self.config)

    def write(self, records):
        """One batch. Each id has its data, or the type of another outcome. Returns the errors by id."""
        outcomes = [
            Outcome(data, seq, "2026-01-01T00:00:00Z", id)
            if isinstance(data, str)
            else Outcome("updated", seq, "2026-01-01T00:00:00Z", id, as_raw(data))
            for seq, (id, data) in enumerate(records.items(), 1)
        ]
        with self.opened() as (connection, layout):
            writer = Writer(connection, layout, "staff", self.filled)
            writer.write(outcomes)
        return {receipt.id: receipt.error for receipt in writer.receipts if not receipt.ok}

    def compare(self, records):
        page = [
            (id, as_raw(None if data == "withdrawn" else data), data != "withdrawn") for id, data in records.items()
        ]
        with self.opened(read_only=True) as (connection, layout):
            return compare(connection, layout, self.filled, page)

    def live_ids(self):
        """Read in pages of two, and checked against the count."""
        ids = []
        with self.opened(read_only=True) as (connection, layout):
            count = count_live(connection, layout)
            while len(ids) <= count and (page := live_ids(connection, layout, ids[-1] if ids else None, 2)):
                ids += page
        assert len(ids) == count
        return ids
