"""The scopes of the rules that share a table, kept in its database, since the rules may be in different files."""

from collections.abc import Callable, Container
from functools import cache
from typing import Any, Final

import sqlalchemy as sa

from ...runtime.errors import ConnectorError
from ..config import SqlTargetConfig
from ..target import rebuild_command
from .dialects import DIALECTS
from .layout import split_name, table_exists
from .position import POSITIONS, names_target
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


def claim_rows(
    connection: sa.Connection, rule: str, config: SqlTargetConfig, is_deleted: Callable[[str], bool], *, is_new: bool
) -> list[str]:
    """Record the rule's scope. A rule with no row here has the whole table, so the first scope creates this table.

    For a rule from a template, raises `ConnectorError` if the rows are another's, and returns the deleted rules whose
    rows it takes over. Only a new or changed scope is checked, so that a newcomer cannot stop the rule that was there.
    """
    schema, target = split_name(config)
    scopes, is_needed = _scopes_table(schema), bool(config.scope) or config.claims_rows
    if not table_exists(connection, schema, SCOPES, to_create=is_needed):
        if not is_needed:
            return []
        scopes.create(connection)
    ours = (scopes.c.rule == rule) & names_target(connection, scopes.c.target, target)
    recorded = connection.scalar(sa.select(scopes.c.scope).where(ours))
    if recorded == (config.scope if is_needed else None) and not (is_new and config.claims_rows):
        return []
    rivals = _rivals(connection, rule, config, is_new=is_new) if config.claims_rows else []
    if rival := next((other for other in rivals if not is_deleted(other)), None):
        raise ConnectorError(
            f"rule {rival} already writes to these rows of {config.table}, so this rule writes nothing: delete one of "
            f"the two, or give each a scope of its own. If {rival} is gone, delete its row from {POSITIONS}"
        )
    connection.execute(scopes.delete().where(ours))
    if is_needed:
        connection.execute(scopes.insert().values(rule=rule, target=target, scope=config.scope))
    return rivals


def _rivals(connection: sa.Connection, rule: str, config: SqlTargetConfig, *, is_new: bool) -> list[str]:
    """When a template's scope gets other columns, its rules' old scopes must not stand in each other's way."""
    DIALECTS[connection.dialect.name].lock_name(connection, f"{SCOPES}.{split_name(config)[1]}")
    return [
        other
        for other, scope in (config.scopes | _scopes_of_writers(connection, config)).items()
        if other != rule and (is_new or scope.keys() == config.scope.keys()) and may_overlap(config.scope, scope)
    ]


def _scopes_of_writers(connection: sa.Connection, config: SqlTargetConfig) -> dict[str, Any]:
    """Of every rule that has a position in the table."""
    schema, target = split_name(config)

    def read(name: str, *columns: sa.ColumnClause[Any]) -> list[Any]:
        if not table_exists(connection, schema, name):
            return []
        table = sa.table(name, sa.column("rule"), sa.column("target"), schema=schema)
        query = sa.select(table.c.rule, *columns).where(names_target(connection, table.c.target, target))
        return list(connection.execute(query))

    scopes = dict(read(SCOPES, sa.column("scope", sa.JSON)))
    return {other: scopes.get(other, {}) for (other,) in read(POSITIONS)}


def check_may_adopt(connection: sa.Connection, rule: str, config: SqlTargetConfig, gone: Container[str] = ()) -> None:
    """Raises `ConnectorError` if another rule, in this file or with a position in the table, could own a row."""
    others = {other: scope for other, scope in _scopes_of_writers(connection, config).items() if other not in gone}
    for other, scope in (config.scopes | others).items():
        if other != rule and may_overlap(config.scope, scope):
            raise ConnectorError(
                f"rule {other} also writes to {config.table}, so adopting the table would withdraw its rows: give "
                f"each a scope of its own and run {other} first, or remove adopt. If it is this rule's old name, run "
                f"{rebuild_command(rule, adopt=True)}. If it is gone with its ledger, delete its row from {POSITIONS}"
            )
