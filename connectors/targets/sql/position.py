"""How far a table has followed its rule, kept in the same database so that both change in one transaction."""

import hashlib
from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from functools import cache
from typing import Any, Final

import sqlalchemy as sa

from ...runtime.errors import ConnectorError, Outage
from ..target import rebuild_command
from .layout import table_exists

POSITIONS: Final = "holdback_positions"


@dataclass(frozen=True)
class Position:
    seq: int = 0
    """Of the last outcome that was dealt with."""
    log_offset: int = 0
    digest: str = ""
    """Of that outcome, whose time and content tell its log from any other."""
    adopted: bool = False
    filled: list[str] = field(default_factory=list)
    """The columns whose field some record has had."""
    receipts: list[dict[str, Any]] = field(default_factory=list)
    """Those of the last transaction, until the log is known to have them."""


def digest_of(value: bytes) -> str:
    return hashlib.sha256(value).hexdigest()[:32]


def names_target(connection: sa.Connection, column: sa.ColumnElement[str], target: str) -> sa.ColumnElement[bool]:
    """As the database compares the names of tables: SQLite ignores their case."""
    return (column.collate("NOCASE") if connection.dialect.name == "sqlite" else column) == target


@cache
def _positions_table(schema: str | None) -> sa.Table:
    """One object for all rules, so that SQLAlchemy compiles each statement once."""
    return sa.Table(
        POSITIONS,
        sa.MetaData(schema=schema),
        sa.Column("rule", sa.Text, primary_key=True),
        sa.Column("target", sa.Text, primary_key=True),
        sa.Column("seq", sa.BigInteger, nullable=False),
        sa.Column("log_offset", sa.BigInteger, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("adopted", sa.Boolean, nullable=False),
        sa.Column("filled", sa.JSON, nullable=False),
        sa.Column("receipts", sa.JSON, nullable=False),
    )


class Positions:
    """One rule's row for one table."""

    def __init__(self, rule: str, schema: str | None, target: str) -> None:
        self._rule, self._target = rule, target
        self._table = _positions_table(schema)
        self._stored_as = target
        """How the row spells the table's name."""
        self.is_new = False
        """The last `create` found no row."""

    def create(self, connection: sa.Connection, *, afresh: bool) -> Position:
        """`afresh` is for a table that is new: it has nothing to adopt, and nothing of an earlier one's progress."""
        if not table_exists(connection, self._table.schema, POSITIONS, to_create=True):
            self._table.create(connection)
        if afresh:
            connection.execute(self._table.delete().where(self._is_here(connection)))
        position = self._select(connection)
        self.is_new = position is None
        if position is None:
            position, self._stored_as = Position(adopted=afresh), self._target
            connection.execute(self._table.insert().values(rule=self._rule, target=self._target, **asdict(position)))
        return position

    def load(self, connection: sa.Connection) -> Position:
        return (table_exists(connection, self._table.schema, POSITIONS) and self._select(connection)) or Position()

    def forget(self, connection: sa.Connection, rules: Collection[str]) -> None:
        """Drop these rules' positions in the same table."""
        if not rules:
            return
        query = sa.select(self._table.c.rule).where(here := self._is_here(connection))
        gone = [rule for rule in connection.scalars(query) if rule in rules]
        connection.execute(self._table.delete().where(here, self._table.c.rule.in_(gone)))

    def move(self, connection: sa.Connection, old: Position, **changes: Any) -> None:
        """Compare and set. It also locks the row, so that a second owner waits here and then loses."""
        ours = (self._table.c.rule == self._rule) & (self._table.c.target == self._stored_as)
        unmoved = ours & (self._table.c.seq == old.seq) & (self._table.c.digest == old.digest)
        if connection.execute(self._table.update().where(unmoved).values(changes)).rowcount != 1:
            raise Outage(f"another process has applied outcomes to {self._target}; going on from where it got to")

    def broken(self, position: Position, next_seq: int | None) -> ConnectorError:
        """The error for a log that does not continue from the position."""
        if next_seq is not None and next_seq > position.seq:
            cause = f"retention has removed its outcomes {position.seq + 1} to {next_seq - 1}, which were never applied"
            remedy = rebuild_command(self._rule)
        else:
            cause = "this is not the log that it followed: the data folder or the topics were replaced or restored"
            remedy = f"{rebuild_command(self._rule, adopt=True)}, which also adopts the rows that this ledger lacks"
        return ConnectorError(
            f"table {self._target} has followed rule {self._rule} up to outcome {position.seq}, but {cause}. "
            f"To put the table right from the ledger, run {remedy}"
        )

    def _select(self, connection: sa.Connection) -> Position | None:
        """An older release kept a row for each spelling of the name, and used the one that the file has."""
        columns = self._table.c
        query = sa.select(columns.target, *(columns[name] for name in asdict(Position())))
        rows = connection.execute(query.where(columns.rule == self._rule, self._is_here(connection))).all()
        if not rows:
            return None
        self._stored_as, *fields = max(rows, key=lambda row: (row.target == self._target, row.seq))
        return Position(*fields)

    def _is_here(self, connection: sa.Connection) -> sa.ColumnElement[bool]:
        return names_target(connection, self._table.c.target, self._target)
