"""The fields that an export has shown so far, which its listing states so that a lost heading wipes nothing."""

from collections.abc import Mapping
from typing import Any, Final

from ...schemas.field_names import loose_name
from ...schemas.jsontext import dumps
from .config import SourceOptions

_MAX_DEPTH = 4
_MAX_NESTED_NAMES = 500
MAX_STATED_BYTES: Final = 128 * 1024
_NAME_OVERHEAD_BYTES = 6


class SeenFields:
    """A tree of names. `True` in place of an object's names says that they are not followed."""

    def __init__(self, options: SourceOptions) -> None:
        self._only, self._dropped = options.fields, options.dropped_fields
        self._tree: dict[str, Any] = {}
        self._size_bytes = len(dumps(self._stated()))

    def add(self, data: Mapping[str, Any], *, may_nest: bool) -> None:
        if self._size_bytes <= MAX_STATED_BYTES and (may_nest or not data.keys() <= self._tree.keys()):
            self._add(self._tree, data, 1)

    def stated(self) -> dict[str, Any]:
        """For a page or a listing's end. An export with too many names to state is taken to lack none."""
        if self._size_bytes > MAX_STATED_BYTES:
            return {"seen": {}, "only": []}
        return self._stated()

    def _stated(self) -> dict[str, Any]:
        tree = self._tree
        for name in self._dropped:
            tree = _with_path(_with_path(tree, name.split(".")), [name])
        return {"seen": _copy(tree), "only": self._only}

    def _add(self, tree: dict[str, Any], data: Mapping[str, Any], depth: int) -> None:
        if not data.keys() <= tree.keys():
            for name in data:
                if name not in tree:
                    tree[name] = {}
                    self._size_bytes += len(dumps(name)) + _NAME_OVERHEAD_BYTES
        if dict not in map(type, data.values()):
            return
        for name, value in data.items():
            if type(value) is dict and (below := tree[name]) is not True:
                # An object with so many names is a map, whose keys come and go.
                if depth == _MAX_DEPTH or len(below) + len(value.keys() - below.keys()) > _MAX_NESTED_NAMES:
                    tree[name] = True
                else:
                    self._add(below, value, depth + 1)


def _with_path(tree: dict[str, Any], path: list[str]) -> dict[str, Any]:
    name = next((name for name in tree if loose_name(name) == loose_name(path[0])), path[0])
    below = tree.get(name, {})
    return tree | {name: _with_path(below, path[1:]) if path[1:] and below is not True else True}


def _copy(tree: dict[str, Any]) -> dict[str, Any]:
    return {name: below is True or _copy(below) for name, below in tree.items()}
