"""The scopes of the rules that share a table, kept in its database, since the rules may be in different files."""

from collections.abc import Container
from functools import cache
from typing import Any, Final

import sqlalchemy as sa

from ...runtime.errors import ConnectorError
from ..config import SqlTargetConfig
from ..target import rebuild_command
from .layout import split_name, table_exists
from .position import POSITIONS
from .scopes import may_overlap

SCOPES: Final = "holdback_scopes"


@cache
def _scopes_table(schema: str | None) -> sa.Table:
    return sa.Table(
        SCOPES,
        sa.MetaData(schema=schema),
        sa.Column("rule", sa.Text, primary_key=True),
        sa.Column("target", sa.Text, primary_key=True),
        sa.Column("scope", sa.JSON, nullable=False),
    )


def record_scope(connection: sa.Connection, rule: str, config: SqlTargetConfig) -> None:
    """A rule with no row here has the whole table. So the first scope creates this table."""
    schema, target = split_name(config)
    scopes = _scopes_table(schema)
    if not table_exists(connection, schema, SCOPES, to_create=bool(config.scope)):
        if not config.scope:
            return
        scopes.create(connection)
    ours = (scopes.c.rule == rule) & (scopes.c.target == target)
    if (connection.scalar(sa.select(scopes.c.scope).where(ours)) or {}) != config.scope:
        connection.execute(scopes.delete().where(ours))
        if config.scope:
            connection.execute(scopes.insert().values(rule=rule, target=target, scope=config.scope))


def check_may_adopt(connection: sa.Connection, rule: str, config: SqlTargetConfig, gone: Container[str] = ()) -> None:
    """Raises `ConnectorError` if another rule, in this file or with a position in the table, could own a row."""
    schema, target = split_name(config)
    if not table_exists(connection, schema, POSITIONS):
        return

    def read(name: str, *columns: sa.ColumnClause[Any]) -> list[Any]:
        table = sa.table(name, sa.column("rule"), sa.column("target"), schema=schema)
        is_target = table.c.target == target
        if connection.dialect.name == "sqlite":
            is_target = table.c.target.collate("NOCASE") == target
        return list(connection.execute(sa.select(table.c.rule, *columns).where(is_target, table.c.rule != rule)))

    has_scopes = table_exists(connection, schema, SCOPES)
    scopes = dict(read(SCOPES, sa.column("scope", sa.JSON))) if has_scopes else {}
    others = {other: scopes.get(other, {}) for (other,) in read(POSITIONS) if other not in gone}
    for other, scope in (config.scopes | others).items():
        if other != rule and may_overlap(config.scope, scope):
            raise ConnectorError(
                f"rule {other} also writes to {config.table}, so adopting the table would withdraw its rows: give "
                f"each a scope of its own and run {other} first, or remove adopt. If it is this rule's old name, run "
                f"{rebuild_command(rule, adopt=True)}. If it is gone with its ledger, delete its row from {POSITIONS}"
            )
