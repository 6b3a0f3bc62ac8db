"""What each database says of a table. SQLAlchemy's reflection omits affinity, collation and indexed expressions."""

import re
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from .columns import Catalog, Column, ForeignKey, Kind, UniqueIndex

# A domain is followed down to its base type, and an array to its element's.
_POSTGRES_COLUMNS = """
WITH RECURSIVE typed(number, type, modifier, is_array, required, depth) AS (
    SELECT attnum, atttypid, atttypmod, false, attnotnull, 0 FROM pg_attribute
    WHERE attrelid = to_regclass(%(table)s) AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT number, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END, greatest(modifier, typtypmod),
        is_array OR typtype <> 'd', required OR (typnotnull AND NOT is_array), depth + 1
    FROM typed JOIN pg_type ON oid = type WHERE typtype = 'd' OR typcategory = 'A'
)
SELECT DISTINCT ON (number) attname, format_type(atttypid, atttypmod), typname, modifier, is_array, required,
    coalesce(collisdeterministic, true)
FROM typed JOIN pg_type ON pg_type.oid = type
JOIN pg_attribute ON attrelid = to_regclass(%(table)s) AND attnum = number
LEFT JOIN pg_collation ON pg_collation.oid = attcollation
ORDER BY number, depth DESC
"""
_POSTGRES_NAMES = """ARRAY(
    SELECT CAST(attname AS text) FROM unnest({numbers}) WITH ORDINALITY AS k(number, place)
    JOIN pg_attribute ON attrelid = {table} AND attnum = number ORDER BY place
)"""
_POSTGRES_INDEXES = f"""
SELECT {_POSTGRES_NAMES.format(numbers="indkey[0:indnkeyatts - 1]", table="indrelid")}, indisprimary,
    pg_get_expr(indexprs, indrelid), indpred IS NOT NULL OR NOT indisvalid
FROM pg_index WHERE indrelid = to_regclass(%(table)s) AND indisunique ORDER BY indisprimary DESC, indexrelid
"""
_POSTGRES_FOREIGN_KEYS = f"""
SELECT {_POSTGRES_NAMES.format(numbers="conkey", table="conrelid")},
    {_POSTGRES_NAMES.format(numbers="confkey", table="confrelid")},
    conrelid = to_regclass(%(table)s), confrelid = to_regclass(%(table)s)
FROM pg_constraint WHERE contype = 'f' AND to_regclass(%(table)s) IN (conrelid, confrelid)
"""
_POSTGRES_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("text", "varchar", "bpchar", "citext", "name", "char"), "text"),
    **dict.fromkeys(("json", "jsonb"), "json"),
    **dict.fromkeys(("int2", "int4", "int8"), "integer"),
    **dict.fromkeys(("numeric", "money"), "decimal"),
    **dict.fromkeys(("float4", "float8"), "real"),
    **dict.fromkeys(("timestamp", "timestamptz"), "timestamp"),
    **dict.fromkeys(("time", "timetz"), "time"),
    "bool": "boolean",
    "date": "date",
    "uuid": "uuid",
}
# The first that is part of the declared type decides. Down to DOUB, this is SQLite's own rule for affinity.
_SQLITE_TYPES: list[tuple[str, Kind, Any]] = [
    ("POINT|INTERVAL", "other", "numeric"),
    ("INT", "integer", "numeric"),
    ("CHAR|CLOB|TEXT", "text", "text"),
    ("BLOB|^$", "other", "none"),
    ("REAL|FLOA|DOUB", "real", "real"),
    ("BOOL", "boolean", "numeric"),
    ("DATETIME|TIMESTAMP", "timestamp", "numeric"),
    ("DATE", "date", "numeric"),
    ("JSON", "json", "numeric"),
    ("NUM|DEC|MONEY", "decimal", "numeric"),
    ("", "other", "numeric"),
]


def read_postgres(connection: sa.Connection, table: str) -> Catalog:
    def ask(query: str) -> list[Any]:
        return list(connection.exec_driver_sql(query, {"table": table.replace("%%", "%")}))

    quote = connection.dialect.identifier_preparer.quote_identifier
    columns = {name: _postgres_column(name, quote(name), *rest) for name, *rest in ask(_POSTGRES_COLUMNS)}
    indexes = ask(_POSTGRES_INDEXES)
    return Catalog(
        columns,
        primary_key=next((tuple(names) for names, is_primary, _, _ in indexes if is_primary), ()),
        unique=[
            UniqueIndex((*names, *_mentioned(columns, expression or "")), plain=not expression and not partial)
            for names, _, expression, partial in indexes
        ],
        foreign_keys=[ForeignKey(tuple(own), tuple(other), *ends) for own, other, *ends in ask(_POSTGRES_FOREIGN_KEYS)],
    )


def _postgres_column(name: str, quoted: str, *facts: Any) -> Column:
    declared, base, modifier, is_array, required, deterministic = facts
    kind = _POSTGRES_KINDS.get(base, "other")
    length, scale = {"name": 63, "char": 1}.get(base), 2 if base == "money" else None
    if base in ("varchar", "bpchar") and modifier >= 0:
        length = modifier - 4
    elif base == "numeric" and modifier >= 0:
        scale = (((modifier - 4) & 0x7FF) ^ 0x400) - 0x400  # Eleven bits, with a sign.
    elif kind in ("timestamp", "time"):
        scale = modifier if modifier >= 0 else 6
    column = Column(
        name,
        quoted,
        kind,
        declared.replace("%", "%%"),
        nullable=not required,
        length=length,
        scale=scale,
        float_bits={"float4": 32, "float8": 64}.get(base),
        zoned=base in ("timestamptz", "timetz"),
        exact=kind in ("integer", "uuid") or (base in ("text", "varchar") and deterministic),
    )
    return replace(column, kind="other", exact=False, length=None, element=column) if is_array else column


def read_sqlite(connection: sa.Connection, schema: str, table: str) -> Catalog:
    def ask(query: str, *parameters: str) -> list[Any]:
        return list(connection.exec_driver_sql(query, parameters))

    def definition(name: str) -> str:
        found = ask(f"SELECT sql FROM {quote(schema)}.sqlite_master WHERE name = ? COLLATE NOCASE", name)
        return "".join(sql or "" for (sql,) in found)

    quote = connection.dialect.identifier_preparer.quote_identifier
    # No pragma gives a column's collation, so any in the table may be this column's.
    collated = "COLLATE" in definition(table).upper()
    rows = ask('SELECT name, type, "notnull", pk FROM pragma_table_xinfo(?, ?)', table, schema)
    columns = {}
    for name, declared, required, _ in rows:
        _, kind, affinity = next(each for each in _SQLITE_TYPES if re.search(each[0], declared.upper()))
        exact = kind == "integer" or (kind == "text" and not collated)
        bits = 64 if affinity in ("numeric", "real") else None
        columns[name] = Column(
            name, quote(name), kind, declared, not required, float_bits=bits, affinity=affinity, exact=exact
        )
    key = tuple(name for name, *_, place in sorted(rows, key=lambda row: row[-1]) if place)
    unique = [UniqueIndex(key, plain=True)] if key else []
    query = """SELECT name, partial FROM pragma_index_list(?, ?) WHERE "unique" AND origin <> 'pk'"""
    for index, partial in ask(query, table, schema):
        names = [name for (name,) in ask("SELECT name FROM pragma_index_info(?, ?)", index, schema)]
        plain = not partial and None not in names
        if None in names:
            names = _mentioned(columns, definition(index).partition("(")[2])
        unique.append(UniqueIndex(tuple(names), plain))
    return Catalog(columns, key, unique, foreign_keys=[])


def _mentioned(columns: dict[str, Column], expression: str) -> list[str]:
    return [name for name in columns if re.search(rf"(?<![\w:]){re.escape(name)}(?![\w(])", expression, re.IGNORECASE)]
