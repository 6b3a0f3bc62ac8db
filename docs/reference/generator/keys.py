"""Every key of holdback.toml."""

import json
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, SecretStr
from pydantic.fields import FieldInfo

from holdback.admin.config import Config, RuleConfig
from holdback.admin.config.templates import TemplateConfig
from holdback.schemas.times import format_duration, to_ms

from .markdown import table

_GUIDES = {
    "server": "configuration.md#server",
    "kafka": "configuration.md#kafka",
    "rules.NAME": "records.md#settings",
    "rules.NAME.source": "sources.md",
    "rules.NAME.target": "targets.md",
    "rules.NAME.debezium": "debezium.md",
    "senders.NAME": "senders.md",
    "outbox": "outbox.md",
    "alerts.NAME": "alerts.md",
    "tokens.NAME": "access.md",
}
_WORDS = {
    str: "text",
    int: "integer",
    float: "number",
    bool: "boolean",
    Path: "path",
    timedelta: "duration",
    SecretStr: "secret",
}
_BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}
_NO_REAL_BOUND = 2**63

Model = type[BaseModel]


def blocks() -> list[str]:
    return [
        "# Keys of holdback.toml",
        "[Configuration](../configuration.md) explains the file. The keys of `[rules.NAME]` are the rule settings, "
        "which the command `rule.put` also takes. A *secret* is text that is never printed, and in which `${NAME}` "
        'stands for an environment variable. A *duration* is seconds, or text such as `"10m"`. TOML has no null, so '
        'write `max_count = "none"`.',
        *_tables_in(Config, ""),
    ]


def _members(annotation: Any) -> list[Any]:
    """The types that a value may have, without None and without pydantic's markers."""
    if get_origin(annotation) is Annotated:
        return _members(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [member for choice in get_args(annotation) for member in _members(choice)]
    return [] if annotation is NoneType else [annotation]


def _nested(field: FieldInfo) -> tuple[str, list[Model]]:
    """If the key is a table: what follows it in the header, and each kind of table that it may be."""
    members, suffix = _members(field.annotation), ""
    if get_origin(members[0]) is dict:
        members, suffix = _members(get_args(members[0])[1]), ".NAME"
    return suffix, [member for member in members if isinstance(member, type) and issubclass(member, BaseModel)]


def _tables_in(model: Model, above: str) -> Iterator[str]:
    for name, field in model.model_fields.items():
        suffix, kinds = _nested(field)
        if kinds == [TemplateConfig]:
            yield "## `[templates.NAME]`"
            yield "See [templates.md](../templates.md). It takes a rule's settings, `source` and `target`, and:"
            yield _table([row for row in _rows(TemplateConfig) if row not in _rows(RuleConfig)])
        elif kinds:
            yield from _section(f"{above}{name}{suffix}", kinds)


def _section(header: str, kinds: list[Model]) -> Iterator[str]:
    rows = [_rows(kind) for kind in kinds]
    common = [row for row in rows[0] if all(row in others for others in rows)]
    names = [_type(kind.model_fields["kind"].annotation) for kind in kinds] if len(kinds) > 1 else []
    chooser = [("`kind`", " or ".join(names), "required", "Decides which further keys apply.")] if names else []
    yield f"## `[{header}]`"
    yield f"See [{_GUIDES[header].partition('#')[0]}](../{_GUIDES[header]})."
    yield _table(chooser + common)
    for name, own in zip(names, rows, strict=False):
        yield f"With `kind = {name.strip('`')}`:"
        yield _table([row for row in own if row not in common])
    yield from _tables_in(kinds[0], f"{header}.")


def _table(rows: list[tuple[str, ...]]) -> str:
    return table(("Key", "Type", "Default", "Meaning"), rows)


def _rows(model: Model) -> list[tuple[str, ...]]:
    return [
        (f"`{field.alias or name}`", _type(field.annotation) + _bounds(field), _default(field), field.description or "")
        for name, field in model.model_fields.items()
        if name != "kind" and not _nested(field)[1]
    ]


def _type(annotation: Any) -> str:
    def one(member: Any) -> str:
        origin, arguments = get_origin(member), get_args(member)
        if origin is Literal:
            return " or ".join(f"`{json.dumps(choice)}`" for choice in arguments)
        if origin in (list, dict):
            return f"{'list' if origin is list else 'table'} of {_type(arguments[-1])}"
        return _WORDS[member]

    return " or ".join(map(one, _members(annotation)))


def _bounds(field: FieldInfo) -> str:
    limits = [(sign, getattr(marker, name, None)) for marker in field.metadata for name, sign in _BOUNDS.items()]
    return "".join(f", {sign} {limit}" for sign, limit in limits if limit not in (None, _NO_REAL_BOUND))


def _default(field: FieldInfo) -> str:
    value = field.get_default(call_default_factory=True)
    if field.is_required():
        return "required"
    if value in (None, [], {}):
        return ""
    if isinstance(value, timedelta):
        value = format_duration(to_ms(value))
    return f"`{json.dumps(value.get_secret_value() if isinstance(value, SecretStr) else value, default=str)}`"
