"""A table's columns and constraints, in terms that hold for both databases."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["text", "json", "integer", "decimal", "real", "boolean", "date", "timestamp", "time", "uuid", "other"]


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    quoted: str
    kind: Kind
    declared: str
    """Its type, as the database spells it."""
    nullable: bool = True
    length: int | None = None
    """The most characters that it holds."""
    scale: int | None = None
    """The digits that it keeps after the point, of a number or of the seconds."""
    float_bits: int | None = None
    """It holds a fraction as a binary floating-point number of this size."""
    zoned: bool = False
    """It heeds a time's offset from UTC."""
    affinity: Literal["text", "numeric", "real", "none"] | None = None
    """What SQLite turns a value into. None in PostgreSQL."""
    exact: bool = False
    """Two values are equal in it only if they are spelled alike."""
    element: "Column | None" = None
    """Of an array."""


@dataclass(frozen=True)
class UniqueIndex:
    columns: tuple[str, ...]
    plain: bool
    """It has no expression and no WHERE. Otherwise `columns` has every column that it mentions."""


@dataclass(frozen=True)
class ForeignKey:
    columns: tuple[str, ...]
    referenced: tuple[str, ...]
    outgoing: bool
    """`columns` are this table's."""
    incoming: bool
    """`referenced` are this table's. A key from the table to itself is both."""


@dataclass(frozen=True)
class Catalog:
    columns: dict[str, Column]
    primary_key: tuple[str, ...]
    unique: list[UniqueIndex]
    """With the primary key."""
    foreign_keys: list[ForeignKey]
    """Those that are enforced."""
