"""The target's table as it really is, checked against what the configuration says of it."""

from dataclasses import dataclass, replace

import sqlalchemy as sa
from msgspec import Raw

from ....schemas.jsontext import NULL, dumps
from ...runtime.errors import ConnectorError
from ..config import SqlTargetConfig
from .columns import Catalog, Column, Kind
from .dialects import DIALECTS, Dialect, quoted_table
from .keys import RowKey
from .spellings import Unfit
from .values import Convert, converter

_DATA_COLUMN = "data"
_MERGED_COLUMN = "merged_into"
_HAS_TABLE = """
    SELECT 1 FROM pg_catalog.pg_class WHERE relname = CAST(%(name)s AS name) AND relnamespace = ANY (ARRAY(
        SELECT oid FROM pg_catalog.pg_namespace
        WHERE COALESCE(nspname = CAST(%(schema)s AS name), nspname = ANY (current_schemas(false)))
    ))
"""
_FAMILIES: dict[Kind, str] = {"date": "time", "timestamp": "time", "time": "time of day"}


@dataclass(frozen=True)
class TableLayout:
    dialect: Dialect
    table: str
    """Quoted."""
    catalog: Catalog
    key: RowKey
    status: Column
    inverted: bool
    """The status column says that a row is active, not that it is deleted."""
    fields: dict[Column, str]
    data: Column | None
    """It takes the whole record, when no field is mapped."""
    converters: dict[Column, Convert]
    """For each of `fields`."""
    merged: Column | None
    remote_id: Column | None
    """The table's own key, if that is one column and not the id's."""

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
    if (exists := _has_table(connection, schema, name)) or not to_create:
        return exists
    DIALECTS[connection.dialect.name].lock_name(connection, name)
    return table_exists(connection, schema, name)


def _has_table(connection: sa.Connection, schema: str | None, name: str) -> bool:
    if connection.dialect.name == "sqlite":
        return sa.inspect(connection).has_table(name, schema)
    # SQLAlchemy's query is slow, and each rule asks several times. `to_regclass` would answer from a cache, which
    # misses a table that was created while this transaction waited for the lock.
    return connection.exec_driver_sql(_HAS_TABLE, {"schema": schema, "name": name}).first() is not None


def create_table(connection: sa.Connection, config: SqlTargetConfig) -> None:
    types = DIALECTS[connection.dialect.name].created_types
    quote = connection.dialect.identifier_preparer.quote_identifier
    scope_types = {bool: "boolean", int: types["integer"], str: types["text"]}
    key = {name: scope_types[type(value)] for name, value in config.scope.items()}
    key |= dict.fromkeys(config.id_columns, types["text"])
    columns = {name: f"{declared} NOT NULL" for name, declared in key.items()}
    columns |= dict.fromkeys(config.columns, types["text"]) if config.columns else {_DATA_COLUMN: types["json"]}
    columns[config.status_column] = "boolean" if config.active_column else types["timestamp"]
    columns.setdefault(_MERGED_COLUMN, types["text"])
    definitions = [f"{quote(name)} {declared}" for name, declared in columns.items()]
    definitions.append(f"PRIMARY KEY ({', '.join(map(quote, key))})")
    table = quoted_table(connection, *split_name(config))
    connection.exec_driver_sql(f"CREATE TABLE {table} ({', '.join(definitions)})", ())


def read_layout(connection: sa.Connection, config: SqlTargetConfig) -> TableLayout:
    dialect = DIALECTS[connection.dialect.name]
    catalog = dialect.catalog(connection, *split_name(config))
    columns = catalog.columns

    def column(wanted: str, remedy: str, *families: str) -> Column:
        if wanted not in columns:
            raise ConnectorError(f"table {config.table} has no column {wanted!r}, only {', '.join(columns)}: {remedy}")
        if families and _FAMILIES.get(columns[wanted].kind, columns[wanted].kind) not in families:
            raise ConnectorError(
                f"column {wanted!r} of {config.table} must be of a {' or '.join(families)} type: {remedy}"
            )
        return columns[wanted]

    ids = [column(name, "set id_column") for name in config.id_columns]
    scope = {(each := column(name, "correct `scope`")): _scope_value(connection, config, each) for name in config.scope}
    key = RowKey(dialect, ids, scope, config.fold_case, _index_order(catalog, config))
    status_families: tuple[str, ...] = ("boolean", "integer")
    if not config.active_column:
        # An integer that is named as a time counts seconds, and 0 or 1 in it would be misread.
        status_families = ("time", "text", *(() if config.deleted_column.endswith("_at") else status_families))
    status = column(
        config.status_column, "add one for soft deletes, or set deleted_column or active_column", *status_families
    )
    fields = {column(target, "correct `columns`"): field for target, field in (config.columns or {}).items()}
    data = None if fields else column(_DATA_COLUMN, "map the fields with `columns`", "json", "text")
    key_names, primary = {*config.id_columns, *config.scope}, catalog.primary_key
    taken = {*key_names, status.name, *(config.columns or ())}
    return TableLayout(
        dialect=dialect,
        table=quoted_table(connection, *split_name(config)),
        catalog=catalog,
        key=key,
        status=status,
        inverted=bool(config.active_column),
        fields=fields,
        data=data and replace(data, kind="json"),
        converters={each: converter(each, config) for each in fields},
        merged=None if _MERGED_COLUMN in taken else columns.get(_MERGED_COLUMN),
        remote_id=columns[primary[0]] if len(primary) == 1 and primary[0] not in key_names else None,
    )


def _index_order(catalog: Catalog, config: SqlTargetConfig) -> list[Column]:
    """The id's columns, in the order of a unique index that lets an id name only one row of the scope."""
    ids, key = config.id_columns, [*config.scope, *config.id_columns]
    for index in catalog.unique:
        if index.plain and set(index.columns) <= set(key) and set(index.columns) & set(ids):
            return [catalog.columns[name] for name in dict.fromkeys([*index.columns, *ids]) if name in ids]
    wider = next((index.columns for index in catalog.unique if index.plain and set(key) < set(index.columns)), ())
    others = ", ".join(name for name in wider if name not in key)
    what = f"column {key[0]!r}" if len(key) == 1 else f"the columns ({', '.join(key)})"
    remedy = f"add {others} to id_column or scope" if others else "add a unique index"
    raise ConnectorError(f"{what} of {config.table} must be unique, so that an id names one row: {remedy}")


def _scope_value(connection: sa.Connection, config: SqlTargetConfig, column: Column) -> Raw:
    dialect = DIALECTS[connection.dialect.name]
    try:
        value = converter(column, config)(Raw(dumps(config.scope[column.name])))
        if value == NULL:
            raise Unfit(f"column {column.name!r} takes empty text for null, which marks no row")
        dialect.select(connection, "r.c0", "", [column], [[value]])
    except Unfit as error:
        raise ConnectorError(f"scope: {error}") from None
    except sa.exc.DBAPIError as error:
        if (refusal := dialect.refusal(error.orig)) is None:
            raise
        raise ConnectorError(f"scope: column {column.name!r} cannot take its value: {refusal.message}") from None
    return value
