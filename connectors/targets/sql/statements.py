"""Changes as SQL, many to a statement. Values travel only as parameters."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from ...sources.errors import quoted
from .changes import Change
from .columns import Column
from .database import savepoint
from .dialects import Refusal, Values
from .layout import TableLayout
from .spellings import Unfit


class _NotAllNew(Exception):
    pass


class Statements:
    """The changes given to a method are `alike`, and for different records."""

    def __init__(self, connection: sa.Connection, layout: TableLayout) -> None:
        self.connection, self.layout = connection, layout
        self._key, self._dialect = layout.key, layout.dialect

    def attempt(self, apply: Callable[[], object]) -> Refusal | None:
        """Undoes all that `apply` did if a row is refused."""
        try:
            with savepoint(self.connection):
                apply()
        except Unfit as error:
            return Refusal(str(error), "value")
        except sa.exc.DBAPIError as error:
            if (refusal := self._dialect.refusal(error.orig)) is None:
                raise
            return refusal
        return None

    def apply(self, changes: Sequence[Change]) -> None:
        layout, action, rows = self.layout, changes[0].action, [change.cells for change in changes]
        if action == "withdraw":
            self.update(changes[0].columns, rows, layout.live)
        elif action == "purge":
            self._delete(rows, f"NOT ({layout.live})")
        elif action == "erase":
            self._delete(rows, "true")
            if self.select_by_key([], f"JOIN {layout.table} AS t ON {self._key.same}", changes):
                raise Unfit("a trigger or a policy of the table kept the row from being deleted")
        elif not self._insert_if_all_new(changes):
            # Not ON CONFLICT, which refuses to update a row if it could not also have inserted it.
            columns = changes[0].columns
            places = enumerate(columns[1:], len(self._key.columns) + 1)
            differences = [self._dialect.differs(column, f"r.c{place}") for place, column in places]
            if self.update(columns, rows, " OR ".join([f"NOT ({layout.live})", *differences])) < len(rows):
                self.insert(changes)

    def update(self, columns: Sequence[Column], rows: Sequence[Values], condition: str = "true") -> int:
        places = enumerate(columns, len(self._key.columns))
        assignments = ", ".join(f"{column.quoted} = r.c{place}" for place, column in places)
        statement = (
            f"{self._dialect.update} {self.layout.table} AS t SET {assignments} FROM {self._relation(columns)} "
            f"WHERE {self._key.same} AND ({condition})"
        )
        return self._execute(statement, columns, rows)

    def insert(self, changes: Sequence[Change]) -> None:
        """The rows that are not there yet. Raises `Unfit` if a record is left without a row of its own."""
        columns, rows = changes[0].columns, [change.cells for change in changes]
        into, select = self._insertion(columns)
        absent = f"NOT EXISTS (SELECT 1 FROM {self.layout.table} AS t WHERE {self._key.occupied})"
        self._execute(f"{into} {select} FROM {self._relation(columns)} WHERE {absent}", columns, rows)
        if self._key.inexact:
            self._check_spelling(changes)

    def select(self, what: Iterable[str], rest: str, changes: Sequence[Change]) -> list[Any]:
        """Each row starts with the index of its change."""
        columns, rows = [*self._key.columns, *changes[0].columns], [change.cells for change in changes]
        return self._dialect.select(self.connection, ", ".join(["r.n", *what]), rest, columns, rows)

    def select_by_key(self, what: Iterable[str], rest: str, changes: Sequence[Change]) -> list[Any]:
        """As `select`, with only the key in `r`."""
        rows = [change.cells[: len(self._key.columns)] for change in changes]
        return self._dialect.select(self.connection, ", ".join(["r.n", *what]), rest, self._key.columns, rows)

    def _delete(self, rows: Sequence[Values], condition: str) -> None:
        table, stored = self.layout.table, ", ".join(f"t.{column.quoted}" for column in self._key.stored)
        doomed = f"SELECT {stored} FROM {self._relation(())} JOIN {table} AS t ON {self._key.same}"
        self._execute(f"DELETE FROM {table} AS t WHERE ({stored}) IN ({doomed} AND {condition})", (), rows)

    def _insert_if_all_new(self, changes: Sequence[Change]) -> bool:
        """A shortcut past the update, for a first load. If any has a row already, it changes nothing."""
        key, columns = self._key, changes[0].columns
        if key.inexact or any(change.outcome.type != "created" for change in changes):
            return False
        into, select = self._insertion(columns)
        # The condition is on all of the rows, since inserting some and undoing that would use up a sequence's numbers.
        present = f"SELECT count(*) FROM holdback_rows AS r JOIN {self.layout.table} AS t ON {key.occupied}"
        query, rows = f"{select} FROM holdback_rows AS r WHERE ({present}) = 0", [each.cells for each in changes]
        try:
            with savepoint(self.connection):
                if self._dialect.insert_from(self.connection, into, query, [*key.columns, *columns], rows) < len(rows):
                    raise _NotAllNew
        except _NotAllNew:
            return False
        return True

    def _insertion(self, columns: Sequence[Column]) -> tuple[str, str]:
        """The INSERT clause, and the SELECT clause that takes its values from `r`."""
        places = {**dict(enumerate(self._key.stored)), **dict(enumerate(columns, len(self._key.columns)))}
        names, values = ", ".join(each.quoted for each in places.values()), ", ".join(f"r.c{each}" for each in places)
        return f"{self._dialect.insert} INTO {self.layout.table} ({names})", f"SELECT {values}"

    def _check_spelling(self, changes: Sequence[Change]) -> None:
        key, table = self._key, self.layout.table
        rest = f"JOIN {table} AS t ON {key.equal} WHERE NOT EXISTS (SELECT 1 FROM {table} AS t WHERE {key.same})"
        for index, *parts in self.select_by_key(key.spellings, rest, changes):
            given, held = changes[index].outcome.id, key.join(parts)
            names = " and ".join(repr(key.ids[place].name) for place in key.inexact)
            hint = ": if they are one record, set the source's fold_case" if given.lower() == held.lower() else ""
            raise Unfit(f"column {names} cannot tell the id {quoted(given)} from {quoted(held)}{hint}")

    def _relation(self, columns: Sequence[Column]) -> str:
        return self._dialect.rows([*self._key.columns, *columns])

    def _execute(self, statement: str, columns: Sequence[Column], rows: Sequence[Values]) -> int:
        parameters = self._dialect.parameters([*self._key.columns, *columns], rows)
        return self.connection.exec_driver_sql(statement, parameters).rowcount
