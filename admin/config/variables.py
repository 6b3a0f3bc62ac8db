"""Where a template's variables may stand, and how a value is kept a value in each such place."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any, Final, NamedTuple
from urllib.parse import quote

from pydantic import SecretStr

from ...connectors.config import expand_environment

VARIABLE: Final = re.compile(r"\{\{\s*([A-Za-z_]\w*)\s*\}\}", re.ASCII)

_MAX_IDENTIFIER_BYTES = 63
_ROUTING_HEADERS = ("host", "forwarded", "x-forwarded-host")

Key = tuple[str | int, ...]
"""From `source` or `target` down to one text."""


class Place(NamedTuple):
    allows: str = r".+"
    """What a value must match here, whatever its variable's pattern."""
    in_words: str = ""
    escape: Callable[[str], str] = str
    follows: str = r".*"
    """What the text before each variable must match."""
    otherwise: str = ""
    is_secret: bool = False


_FILE_NAME = Place(r"\w[\w.@+ -]*(?<![. ])", "a plain file name: a letter or digit, then those and . @ + - _ or spaces")
_WORD = Place(r"(?a)\w[\w.@+-]*", "one word in ASCII: a letter or digit, then those and . @ + - _", is_secret=True)
_PATH = _FILE_NAME._replace(follows=r"(?!~[^/]*$).*", otherwise="a variable cannot name a user's home folder")
_SQLITE_URL = _FILE_NAME._replace(
    follows=r"sqlite[^:]*:///(?!~[^/]*$)[^?]*",
    otherwise="a variable may stand in a database's URL only in the path of an SQLite file",
    is_secret=True,
)
_WEB_URL = Place(
    r"(?!\.+$).+",
    "more than dots",
    lambda value: quote(value, safe=""),
    r"(?i)\s*https?://[^/?#]+[/?][^#]*",
    "a variable may stand only in the path or the query, after the host and its /",
    is_secret=True,
)
_TABLE = Place(
    r"[a-z0-9_]+",
    "small letters, digits and _",
    follows=r".*[^.]",
    otherwise="fixed text must come before a variable, as in shop_{{customer}}, or its value could name any table",
)
_SCIM_FILTER = Place(
    escape=lambda value: json.dumps(value, ensure_ascii=False)[1:-1],
    follows=r'(?:[^"]|"(?:[^"\\]|\\.)*")*"(?:[^"\\]|\\.)*',
    otherwise="a variable must stand between double quotes",
)
_TEXT = Place()

_PLACES: Final[Mapping[tuple[str, str], Place]] = {
    ("file", "path"): _PATH,
    ("file", "sheet"): _TEXT,
    ("sql", "url"): _SQLITE_URL,
    ("sql", "parameters"): _TEXT,
    ("sql", "table"): _TABLE,
    ("sql", "scope"): _TEXT,
    ("http", "url"): _WEB_URL,
    ("http", "check_url"): _WEB_URL,
    ("http", "headers"): _WORD,
    ("scim", "url"): _WEB_URL,
    ("scim", "headers"): _WORD,
    ("scim", "filter"): _SCIM_FILTER,
    ("scim", "group"): _TEXT,
    ("singer", "command"): _WORD,
    ("singer", "stream"): _TEXT,
    ("singer", "state"): _PATH,
    ("webhook", "url"): _WEB_URL,
}
"""By the connector's kind and the key."""


def fill(tables: Mapping[str, Any], values: Mapping[str, str]) -> dict[str, Any]:
    """The `source` and `target` tables with values for their variables. Raises `ValueError`, naming the key."""

    def walk(item: Any, key: Key) -> Any:
        if isinstance(item, dict):
            if any(map(VARIABLE.search, item)):
                raise ValueError(f"{_dotted(key)}: a variable cannot stand in the name of a key")
            return {name: walk(each, (*key, name)) for name, each in item.items()}
        if isinstance(item, list):
            return [walk(each, (*key, index)) for index, each in enumerate(item)]
        if not isinstance(item, str) or not VARIABLE.search(item):
            return item
        try:
            return _fill_text(item, _place(tables[str(key[0])], key), values)
        except ValueError as error:
            raise ValueError(f"{_dotted(key)}: {error}") from None

    return {name: walk(table, (name,)) for name, table in tables.items()}


def _place(table: Any, key: Key) -> Place:
    kind, name = (str(table.get("kind")), str(key[1])) if isinstance(table, dict) else ("", "")
    if name.endswith("query"):
        raise ValueError('a variable cannot stand in SQL: write :name there, and parameters = { name = "{{name}}" }')
    if (place := _PLACES.get((kind, name))) is None:
        allowed = ", ".join(name for of_kind, name in _PLACES if of_kind == kind)
        raise ValueError(f"a variable cannot stand here, only in {allowed}" if allowed else "needs a known kind")
    if name == "headers" and str(key[-1]).lower() in _ROUTING_HEADERS:
        raise ValueError("a variable here would choose the host")
    if name == "command" and not _is_option_value(table[name], key[-1]):
        raise ValueError("a variable may stand only in the value of a long option, with no spaces, as in --shop={{id}}")
    return place


def _is_option_value(command: Any, index: str | int) -> bool:
    """Anywhere else it could name the program, or be a script for a shell to run."""
    if not isinstance(index, int) or not index or re.search(r"\s", word := VARIABLE.sub("\0", command[index])):
        return False
    if word.startswith("-"):
        return bool(re.match(r"--[\w-]+=", word))
    return bool(re.fullmatch(r"--[\w-]+", str(command[index - 1])))


def _fill_text(text: str, place: Place, values: Mapping[str, str]) -> str | SecretStr:
    """The environment is expanded only in the file's own text, and a `SecretStr` is not expanded again."""
    filled, parts = "", VARIABLE.split(text)
    if place in (_PATH, _SQLITE_URL) and re.fullmatch(r"(.*:///)?[./~]*\0+(/.*)?", VARIABLE.sub("\0", text)):
        raise ValueError("a fixed folder must come first, as in exports/{{customer}}, or a value could name any")
    for index, part in enumerate(parts):
        if not index % 2:
            if index < len(parts) - 1 and re.search(r"\$(\{\w*)?$", part):
                raise ValueError("a variable cannot choose an environment variable")
            filled += expand_environment(part) if place.is_secret else part
        elif part not in values:
            raise ValueError(f"the variable {part} is not declared in variables")
        elif not re.fullmatch(place.follows, filled, re.DOTALL):
            raise ValueError(place.otherwise)
        elif not re.fullmatch(place.allows, values[part]):
            raise ValueError(f"the value of {part} must be {place.in_words}")
        else:
            filled += place.escape(values[part])
    # PostgreSQL would cut a longer name short, and so give two rules one table.
    if place is _TABLE and any(len(name.encode()) > _MAX_IDENTIFIER_BYTES for name in filled.split(".")):
        raise ValueError(f"would be longer than {_MAX_IDENTIFIER_BYTES} bytes")
    return SecretStr(filled) if place.is_secret else filled


def _dotted(key: Key) -> str:
    return ".".join(map(str, key))
