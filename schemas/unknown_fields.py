"""Finding the fields of a valid event that Holdback does not know, and so ignores."""

import codecs
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any, Final, get_args

import msgspec
from msgspec import Raw

from .catalog import MODELS
from .fields import Model
from .jsontext import NULL
from .topics import Topic

_Known = Mapping[str, "_Known | None"]
"""A model's fields, each with the fields of the objects in it if those are models too."""

_EVENTS: Final = {**MODELS[Topic.RECORDS], **MODELS[Topic.NOTICES]}
_read_objects = msgspec.json.Decoder(dict[str, Raw] | list[dict[str, Raw] | str | int] | None).decode


def unknown_fields(kind: str, value: bytes) -> list[str]:
    """Their names, each once. One in a listing's entries, for example, is named as `records.name`."""
    known, read_strictly = _reader(kind)
    try:
        read_strictly(value)
    except msgspec.DecodeError:
        return list(dict.fromkeys(_names(known, value.removeprefix(codecs.BOM_UTF8))))
    return []


def _names(known: _Known, text: bytes | Raw) -> Iterator[str]:
    found = _read_objects(text)
    for fields in found if isinstance(found, list) else [found]:
        for name, inner in fields.items() if isinstance(fields, dict) else ():
            if name not in known:
                yield name
            elif nested := known[name]:
                yield from (f"{name}.{unknown}" for unknown in _names(nested, inner))


@cache
def _reader(kind: str) -> tuple[_Known, Callable[[bytes], object]]:
    """The reader raises at the first unknown field, so an event that has none takes one quick pass."""
    # A line of an event file may state its time in `at`.
    known = {**(_fields_in(_EVENTS[kind]) or {}), "at": None}
    return known, msgspec.json.Decoder(_strict(known)).decode


def _fields_in(annotation: Any) -> _Known | None:
    if isinstance(annotation, type) and issubclass(annotation, Model):
        return {name: _fields_in(field.annotation) for name, field in annotation.model_fields.items()}
    return next(filter(None, map(_fields_in, get_args(annotation))), None)


def _strict(known: _Known) -> Any:
    fields: list[Any] = [(name, Raw, NULL) for name, nested in known.items() if nested is None]
    for name, nested in known.items():
        if nested is not None:
            one = _strict(nested)
            fields.append((name, one | list[one | str | int] | None, None))  # type: ignore[valid-type]
    return msgspec.defstruct("Strict", fields, forbid_unknown_fields=True, gc=False)
