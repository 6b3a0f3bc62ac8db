"""pydantic's errors, reworded to name the keys of a TOML file. No value is repeated, since any might be a secret."""

import json
import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

_MAX_MISTAKES = 50
_CAUSES = {
    "missing": "is required",
    "dict_type": "must be a table",
    "model_type": "must be a table",
    "model_attributes_type": "must be a table",
    "path_type": "must be a path, in quotes",
    "string_type": "must be text, in quotes",
    "bool_type": "must be true or false, without quotes",
    "int_type": "must be a whole number, without quotes",
    "float_type": "must be a number, without quotes",
}


def describe(error: ValidationError, root: type[BaseModel]) -> list[str]:
    mistakes = list(dict.fromkeys(_describe(mistake, root) for mistake in error.errors(include_url=False)))
    more = len(mistakes) - _MAX_MISTAKES
    return [*mistakes[:_MAX_MISTAKES], f"and {more} more mistakes"] if more > 0 else mistakes


def _describe(mistake: ErrorDetails, root: type[BaseModel]) -> str:
    keys, known = _follow(root, mistake["loc"])
    kind, context = mistake["type"], mistake.get("ctx", {})
    cause = _CAUSES.get(kind, mistake["msg"].removeprefix("Value error, ").replace("Input should", "must", 1))
    if kind == "extra_forbidden":
        cause = "is not a known key" + (
            _suggest(mistake["loc"][-1], known) or f"; the keys here are {', '.join(known)}"
        )
    elif kind == "union_tag_not_found":
        keys, cause = [*keys, context["discriminator"].strip("'")], "is required"
    elif kind == "union_tag_invalid":
        keys.append(context["discriminator"].strip("'"))
        cause = (
            f"must be one of {context['expected_tags']}{_suggest(context['tag'], _quoted(context['expected_tags']))}"
        )
    elif kind == "literal_error":
        cause += _suggest(mistake["input"], _quoted(context["expected"]))
    elif named := re.match(r"([a-z_]+(?:\.[\w-]+)*): (.*)", cause, re.DOTALL):
        # A check of a whole table says which of its keys is at fault.
        keys, cause = [*keys, *named[1].split(".")], named[2]
    return f"{_dotted(keys)}: {cause}" if keys else cause


def _follow(annotation: Any, location: tuple[str | int, ...]) -> tuple[list[str | int], list[str]]:
    """The location without the names of union members, and the keys of the last table on the way."""
    keys: list[str | int] = []
    known: list[str] = []
    for part in location:
        members = list(_members(annotation))
        if part == "[key]":
            break
        if len(members) > 1:
            annotation = next((member for member in members if _is_named(member, part)), Any)
            continue
        keys.append(part)
        if _is_model(members[0]):
            fields = {field.alias or name: field for name, field in members[0].model_fields.items()}
            known, annotation = list(fields), fields[part].annotation if part in fields else Any
        else:
            annotation = [Any, *(inner for inner in get_args(members[0]) if inner is not ...)][-1]
    return keys, known


def _members(annotation: Any) -> Iterator[Any]:
    if get_origin(annotation) is Annotated:
        yield from _members(get_args(annotation)[0])
    elif get_origin(annotation) in (Union, UnionType):
        for member in get_args(annotation):
            if member is not type(None):
                yield from _members(member)
    else:
        yield annotation


def _is_model(annotation: Any) -> bool:
    return get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, BaseModel)


def _is_named(member: Any, tag: str | int) -> bool:
    if not _is_model(member):
        return str(tag).startswith(getattr(member, "__name__", "?"))
    kind = member.model_fields.get("kind")
    return member.__name__ in str(tag) or (kind is not None and tag in get_args(kind.annotation))


def _suggest(given: object, choices: Iterable[str]) -> str:
    by_lower = {choice.lower(): choice for choice in choices}
    close = get_close_matches(str(given)[:100].lower(), by_lower, n=1)
    return f"; did you mean {by_lower[close[0]]}?" if close else ""


def _quoted(text: str) -> list[str]:
    return re.findall("'([^']*)'", text)


def _dotted(keys: list[str | int]) -> str:
    parts = (
        f"[{key}]"
        if isinstance(key, int)
        else "." + (key if re.fullmatch(r"[\w-]+", key, re.A) else json.dumps(key))[:80]
        for key in keys
    )
    return "".join(parts).removeprefix(".")
