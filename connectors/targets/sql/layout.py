"""The target's table as it really is, checked against what the configuration says of it."""

from dataclasses import dataclass, replace

import sqlalchemy as sa

from ...runtime.errors import ConnectorError
from ..config import SqlTargetConfig
from .dialects import DIALECTS, Column, Dialect, Kind, kind_of

_DATA_COLUMN = "data"
_MERGED_COLUMN = "merged_into"


@dataclass(frozen=True)
class TableLayout:
    dialect: Dialect
    table: str
    """Quoted."""
    id: Column
    status: Column
    inverted: bool
    """The status column says that a row is active, not that it is deleted."""
    fields: dict[Column, str]
    data: Column | None
    """It takes the whole record, when no field is mapped."""
    merged: Column | None
    remote_id: Column | None
    """The table's own key, if that is not the id column."""

    @property
    def flagged(self) -> bool:
        return self.status.kind in ("boolean", "integer")

    @property
    def live(self) -> str:
        """The condition that the row `t` is not withdrawn."""
        if not self.flagged:
            return f"t.{self.status.quoted} IS NULL"
        flag = f"CAST(t.{self.status.quoted} AS integer)"
        return f"COALESCE({flag}, 1) <> 0" if self.inverted else f"COALESCE({flag}, 0) = 0"


def split_name(config: SqlTargetConfig) -> tuple[str | None, str]:
    schema, _, name = config.table.rpartition(".")
    return schema or None, name


def table_exists(connection: sa.Connection, schema: str | None, name: str, *, to_create: bool = False) -> bool:
    """With `to_create`, a table that does not exist is this transaction's to create, and others wait for it."""
    if (exists := sa.inspect(connection).has_table(name, schema)) or not to_create:
        return exists
    DIALECTS[connection.dialect.name].lock_name(connection, name)
    return table_exists(connection, schema, name)


def create_table(connection: sa.Connection, config: SqlTargetConfig) -> None:
    types, quote = (
        DIALECTS[connection.dialect.name].created_types,
        connection.dialect.identifier_preparer.quote_identifier,
    )
    columns = {config.id_column: f"{types['text']} NOT NULL PRIMARY KEY"}
    columns |= dict.fromkeys(config.columns, types["text"]) if config.columns else {_DATA_COLUMN: types["json"]}
    columns[config.status_column] = "boolean" if config.active_column else types["time"]
    columns.setdefault(_MERGED_COLUMN, types["text"])
    definitions = ", ".join(f"{quote(name)} {declared}" for name, declared in columns.items())
    connection.exec_driver_sql(f"CREATE TABLE {_quoted_table(connection, config)} ({definitions})", ())


def read_layout(connection: sa.Connection, config: SqlTargetConfig) -> TableLayout:
    dialect, table, inspector = (
        DIALECTS[connection.dialect.name],
        _quoted_table(connection, config),
        sa.inspect(connection),
    )
    schema, name = split_name(config)
    quote, declared = connection.dialect.identifier_preparer.quote_identifier, dialect.declared_types(connection, table)
    columns = {
        found["name"]: Column(
            found["name"], quote(found["name"]), kind_of(found["type"]), declared.get(found["name"], "")
        )
        for found in inspector.get_columns(name, schema)
    }

    def column(wanted: str, remedy: str, *kinds: Kind) -> Column:
        if wanted not in columns:
            raise ConnectorError(f"table {config.table} has no column {wanted!r}, only {', '.join(columns)}: {remedy}")
        if kinds and columns[wanted].kind not in kinds:
            raise ConnectorError(
                f"column {wanted!r} of {config.table} must be of a {' or '.join(kinds)} type: {remedy}"
            )
        return columns[wanted]

    id_column = column(config.id_column, "set id_column")
    key = inspector.get_pk_constraint(name, schema)["constrained_columns"]
    if key != [id_column.name] and not _is_unique(inspector, schema, name, id_column.name):
        raise ConnectorError(
            f"column {id_column.name!r} of {config.table} must be unique, so that an id names one row: "
            "give it a unique index"
        )
    status_kinds: tuple[Kind, ...] = ("boolean", "integer")
    if not config.active_column:
        # An integer that is named as a time counts seconds, and 0 or 1 in it would be misread.
        status_kinds = ("time", "text") if config.deleted_column.endswith("_at") else ("time", "text", *status_kinds)
    status = column(
        config.status_column, "add one for soft deletes, or set deleted_column or active_column", *status_kinds
    )
    fields = {column(target, "correct `columns`"): field for target, field in (config.columns or {}).items()}
    data = None if fields else column(_DATA_COLUMN, "map the fields with `columns`", "json", "text")
    taken = {id_column.name, status.name, *(config.columns or ())}
    return TableLayout(
        dialect=dialect,
        table=table,
        id=id_column,
        status=status,
        inverted=bool(config.active_column),
        fields=fields,
        data=data and replace(data, kind="json"),
        merged=None if _MERGED_COLUMN in taken else columns.get(_MERGED_COLUMN),
        remote_id=columns[key[0]] if len(key) == 1 and key != [id_column.name] else None,
    )


def _is_unique(inspector: sa.Inspector, schema: str | None, table: str, column: str) -> bool:
    options = {"include_auto_indexes": True} if inspector.dialect.name == "sqlite" else {}
    return any(
        index["unique"]
        and index["column_names"] == [column]
        and not any(option.endswith("_where") for option in index.get("dialect_options", ()))
        for index in inspector.get_indexes(table, schema, **options)
    )


def _quoted_table(connection: sa.Connection, config: SqlTargetConfig) -> str:
    return ".".join(
        connection.dialect.identifier_preparer.quote_identifier(part) for part in split_name(config) if part
    )
