"""A PostgreSQL server of the row's own, in which a trigger notes each change to a rule's table."""

import subprocess
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import psycopg

from ...postgres import find_initdb, local_postgres
from ..checker.records import Json
from ..checker.targets import Arrival, Findings, Promises, check_table

_HISTORY = """
CREATE TABLE history (
    n bigserial, rule text, request text, at_s float8, id text, data jsonb, deleted_at timestamptz
);
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO history VALUES (
        DEFAULT, TG_TABLE_NAME, txid_current(), extract(epoch FROM clock_timestamp()), NEW.id, NEW.data, NEW.deleted_at
    );
    RETURN NULL;
END $$
"""
_TABLE = """
CREATE TABLE "{0}" (id text PRIMARY KEY, data jsonb, deleted_at timestamptz);
CREATE TRIGGER note AFTER INSERT OR UPDATE ON "{0}" FOR EACH ROW EXECUTE FUNCTION note()
"""


class Database:
    def __init__(self, held: ExitStack) -> None:
        self.url = held.enter_context(local_postgres("-c fsync=off")).replace("+psycopg", "")
        self._folder = Path(self._run("SHOW data_directory")[0][0])
        self._locks: dict[str, psycopg.Connection[Any]] = {}
        self._away = False
        held.callback(self.come_back)  # `local_postgres` expects to find it running.
        self._run(_HISTORY)

    def add(self, rule: str) -> str:
        """Returns the keys of the rule's target."""
        self._run(_TABLE.format(rule))
        return f'kind = "sql"\nurl = "{self.url}"\ntable = "{rule}"\n'

    def go_away(self) -> None:
        """As in a crash: open transactions are lost."""
        self._control("stop", "-m", "immediate")
        self._away = True
        while self._locks:
            self._locks.popitem()[1].close()

    def come_back(self) -> None:
        if self._away:
            # Unlike `start`, this uses the options of the last start.
            self._control("restart", "-w", "-l", str(self._folder.with_name("log")))
            self._away = False

    def stall(self, rule: str) -> None:
        """The next batch stays in flight."""
        self._locks[rule] = psycopg.connect(self.url)
        self._locks[rule].execute(f'LOCK "{rule}" IN SHARE MODE')

    def is_stalled(self, rule: str) -> bool:
        return bool(self._run("SELECT 1 FROM pg_locks WHERE relation = %s::regclass AND NOT granted", f'"{rule}"'))

    def unstall(self, rule: str) -> None:
        """Returns when the batch in flight has ended."""
        if lock := self._locks.pop(rule, None):
            lock.commit()
            lock.close()
            self._run(f'LOCK "{rule}" IN SHARE MODE')

    def arrivals(self, rule: str) -> list[Arrival]:
        query = "SELECT request, at_s, id, data, deleted_at FROM history WHERE rule = %s ORDER BY n"
        return [Arrival(*row) for row in self._run(query, rule)]

    def check(self, rule: str, outcomes: list[Json], promises: Promises) -> Findings:
        found = self._run(f'SELECT id, data, deleted_at IS NULL FROM "{rule}"')
        rows = {id_: (data, live) for id_, data, live in found}
        return check_table(outcomes, self.arrivals(rule), rows, promises)

    def _run(self, statement: str, *values: str) -> list[Any]:
        with psycopg.connect(self.url, options="-c statement_timeout=60s") as connection:
            cursor = connection.execute(statement, values or None)
            return cursor.fetchall() if cursor.description else []

    def _control(self, *arguments: str) -> None:
        initdb, owner = find_initdb(), self._folder.stat().st_uid
        assert initdb is not None
        command = [str(initdb.with_name("pg_ctl")), "-D", str(self._folder), *arguments]
        subprocess.run(command, user=owner, cwd=self._folder, check=True, capture_output=True)
