"""The outbox table. Producers in any language insert into it, so its columns are a public format."""

from functools import cache
from typing import Final

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.schema import CreateIndex, CreateTable

_DIALECTS: Final = {"postgresql": postgresql, "sqlite": sqlite}
# `now()` is the transaction's start, and of two transactions that contend for a lock, the earlier may write last.
_NOW: Final = {"postgresql": "clock_timestamp()", "sqlite": "(strftime('%Y-%m-%dT%H:%M:%fZ', 'now'))"}


class OutboxError(Exception):
    """The outbox's database or table cannot be used. The message holds no password and no event."""


@cache
def outbox_table(dialect: str, name: str) -> sa.Table:
    if dialect not in _DIALECTS:
        raise OutboxError(f"the outbox needs PostgreSQL or SQLite, not {dialect}")
    schema, _, name = name.rpartition(".")
    if not name:
        raise OutboxError("the outbox's table needs a name")
    waiting = sa.text("error IS NULL")
    return sa.Table(
        name,
        sa.MetaData(schema=schema or None),
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), sa.Identity(), primary_key=True),
        # Text, because jsonb would respell numbers, and would refuse a bad event inside the producer's transaction.
        sa.Column("event", sa.Text, nullable=False),
        sa.Column(
            "created_at",
            sa.DateTime(timezone=True).with_variant(sa.Text, "sqlite"),
            nullable=False,
            server_default=sa.text(_NOW[dialect]),
        ),
        sa.Column("error", sa.Text),
        sa.Index(f"{name[:50]}_waiting", "id", postgresql_where=waiting, sqlite_where=waiting),
        # A relay that wakes from a long pause deletes by id, so no id may ever be used twice.
        sqlite_autoincrement=True,
    )


def statements(dialect: str, name: str) -> list[CreateTable | CreateIndex]:
    table = outbox_table(dialect, name)
    return [CreateTable(table, if_not_exists=True), *(CreateIndex(i, if_not_exists=True) for i in table.indexes)]


def as_sql(statement: sa.ClauseElement, dialect: str, *, paramstyle: str = "named") -> str:
    return str(statement.compile(dialect=_DIALECTS[dialect].dialect(paramstyle=paramstyle))).strip()


def table_sql(dialect: str, name: str) -> str:
    """The statements that create the table, for a migration."""
    text = "\n".join(f"{as_sql(statement, dialect)};" for statement in statements(dialect, name))
    return text.replace(" \n", "\n").replace("\t", "    ")
