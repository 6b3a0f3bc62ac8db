"""A transaction that sees one moment of a database, and cannot write.

PostgreSQL takes a transaction's snapshot before its first query has any lock. If a table is truncated, rewritten or
swapped for another in between, the query reads the new table with the old snapshot, and finds it empty. READ COMMITTED
has the same gap behind a view, a partition or a function. So the catalog is asked afterwards whether that happened.
"""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import timedelta
from typing import Any, Final, TypeVar

import sqlalchemy as sa

from ...schemas.times import to_ms
from .errors import SourceError, check_running, quoted

ATTEMPTS: Final = 4

T = TypeVar("T")

# Each relation that this transaction has locked, and whether it is newer than the snapshot: its catalog row is not
# visible, or a transaction has since committed a change to that row, its schema's or its list of partitions.
# The last column says whether it stands for other tables, as a view or a partitioned table does.
# `xmax` has 32 bits, and `txid_status` takes 64. Ids below 16384 are the system's own.
_LOCKED_RELATIONS = """
SELECT l.relation::regclass::text, c.oid IS NULL OR EXISTS (
    SELECT FROM (
        SELECT c.xmax
        UNION ALL SELECT xmax FROM pg_catalog.pg_namespace WHERE oid = c.relnamespace
        UNION ALL SELECT xmax FROM pg_catalog.pg_inherits WHERE inhparent = c.oid
    ) AS changes (changer), LATERAL (SELECT (changer::text::bigint - oldest) & 4294967295) AS ages (ahead)
    WHERE CASE WHEN changer::text <> '0' AND ahead < 2147483648 THEN txid_status(oldest + ahead) = 'committed' END
), l.relation, c.relkind IN ('v', 'p')
FROM pg_catalog.pg_locks l
LEFT JOIN pg_catalog.pg_class c ON c.oid = l.relation
CROSS JOIN txid_snapshot_xmin(txid_current_snapshot()) AS oldest
WHERE l.pid = pg_backend_pid() AND l.locktype = 'relation' AND l.relation >= 16384
"""


class Snapshot:
    """Guards PostgreSQL and SQLite. On other databases it only runs the queries."""

    def __init__(self, connection: sa.Connection, timeout: timedelta, stopping: threading.Event) -> None:
        self._connection, self._timeout, self._stopping = connection, timeout, stopping
        self._sound: set[int] = set()
        self._views: list[str] = []
        self.results = ExitStack()
        """Closes the results that were opened in the snapshot."""

    def take(self, run_queries: Callable[[], T]) -> T:
        """Run the queries, and again in a new snapshot if one of their tables was newer than it."""
        replaced: list[str] = []
        for _ in range(ATTEMPTS):
            check_running(self._stopping)
            self._begin(lock_first=replaced)
            value = run_queries()
            if not (newer := self._newer_tables()):
                return value
            replaced += [name for name in self._views + newer if name not in replaced]
            self.results.close()
            self._connection.rollback()
        raise _replaced_error(newer[0])

    def verify(self) -> None:
        """Call after the last row, since a function in the query may have reached more tables by then."""
        if newer := self._newer_tables():
            raise _replaced_error(newer[0])

    def _begin(self, lock_first: list[str]) -> None:
        connection, run = self._connection, self._connection.exec_driver_sql
        self._sound.clear()
        if connection.dialect.name == "postgresql":
            run("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            run(f"SET LOCAL statement_timeout = {to_ms(self._timeout)}")
            run("SET LOCAL TIME ZONE 'UTC'")
            # LOCK takes no snapshot, so even a table that is reloaded without pause can be read. It is refused for an
            # index, a materialized view, and a table that the role may read only through a view, but locking
            # the view locks its tables.
            for name in lock_first:
                with suppress(sa.exc.ProgrammingError), connection.begin_nested():
                    run(f"LOCK TABLE {name} IN ACCESS SHARE MODE")
        elif connection.dialect.name == "sqlite":
            deadline = time.monotonic() + self._timeout.total_seconds()
            driver: Any = connection.connection.driver_connection
            driver.set_progress_handler(lambda: self._stopping.is_set() or time.monotonic() > deadline, 100_000)
            run("PRAGMA query_only = ON")
            run("BEGIN")

    def _newer_tables(self) -> list[str]:
        """Their names, quoted for SQL. A table that was sound once stays so, because its lock is kept."""
        if self._connection.dialect.name != "postgresql":
            return []
        relations = self._connection.exec_driver_sql(_LOCKED_RELATIONS).all()
        relations = sorted(relations, key=lambda relation: relation[2])
        self._sound.update(oid for _, is_newer, oid, _ in relations if not is_newer)
        self._views = [name for name, _, _, is_view in relations if is_view]
        return [name for name, _, oid, _ in relations if oid not in self._sound]


def _replaced_error(name: str) -> SourceError:
    return SourceError(f"{quoted(name)} was truncated, rewritten or replaced during the read, so rows may be missing")
