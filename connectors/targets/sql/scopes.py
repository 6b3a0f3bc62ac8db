"""Which rules could meet the same rows of a table. One that adopts would withdraw the other's."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from urllib.parse import parse_qs, unquote
from uuid import UUID

from ..config import SqlTargetConfig
from .spellings import BOOLEANS, Unfit, read_moment, read_number

Scope = Mapping[str, bool | int | str]

# Not SQLAlchemy's parser, which every command would then have to import.
_URL = re.compile(
    r"(?P<scheme>\w+)[^:]*://(?:[^/@:]*(?::[^@]*)?@)?"
    r"(?P<host>\[.*?\]|[^/?:]*):?(?P<port>\d*)/?(?P<name>[^?]*)\??(?P<query>.*)"
)
_SEARCH_PATH = re.compile(r"search_path=\"?([^\s,\"]+)")
_LOOPBACK = ("", "localhost", "127.0.0.1", "[::1]")


def may_overlap(one: Scope, other: Scope) -> bool:
    """Only a column for which both name a value, and which no type could take for the same, keeps them apart."""
    return all(_meanings(one[name]) & _meanings(other[name]) for name in one.keys() & other.keys())


def check_adoptions(targets: Mapping[str, SqlTargetConfig]) -> None:
    """Of the targets of one configuration, by rule. Raises `ValueError`."""
    by_table = defaultdict(list)
    for rule, target in targets.items():
        by_table[table_of(target)].append(rule)
    for rules in by_table.values():
        scopes = {rule: targets[rule].scope for rule in rules}
        for rule in rules:
            targets[rule].share_table(scopes)
        for rule in (rule for rule in rules if targets[rule].adopt):
            for other in rules:
                if other != rule and may_overlap(targets[rule].scope, targets[other].scope):
                    raise ValueError(
                        f"{rule} and {other} both write to the table {targets[rule].table}, so {rule} would adopt the "
                        f"rows of {other} and then withdraw them: give each target a scope with its own value of one "
                        "column, or remove adopt"
                    )


@lru_cache(maxsize=4096, typed=True)
def _meanings(value: bool | int | str) -> frozenset[Hashable]:
    """A column may ignore case, accents and padding, or read the text as a number, a date, a boolean or a UUID."""
    text = "".join(char for char in unicodedata.normalize("NFKD", str(value)) if not unicodedata.combining(char))
    text = text.strip().casefold()
    meanings: set[Hashable] = {text, BOOLEANS.get(text, text)}
    with suppress(Unfit):
        meanings.add(read_number(text, None, whole=False))
    with suppress(Unfit):
        meanings.add(read_moment(text, None))
    with suppress(ValueError):
        meanings.add(UUID(text))
    return frozenset(meanings)


def table_of(target: SqlTargetConfig) -> Hashable:
    """The same for the usual ways to spell one table. Any other way is caught when the target opens."""
    address, (schema, _, table) = target.url.get_secret_value(), target.table.rpartition(".")
    if (url := _URL.fullmatch(address)) is None:
        return address, target.table
    if url["scheme"] == "sqlite":
        path = os.path.realpath(Path(target.folder, os.path.expanduser(url["name"].replace("\0", ""))))
        return path, table.lower()
    options = {name: values[-1] for name, values in parse_qs(url["query"]).items()}
    host = options.get("host", url["host"]).lower()
    search_path = _SEARCH_PATH.search(options.get("options", ""))
    return (
        "" if host in _LOOPBACK or host.startswith("/") else host,
        options.get("port", url["port"]) or "5432",
        options.get("dbname", unquote(url["name"])),
        schema or (search_path[1] if search_path else "public"),
        table,
    )
