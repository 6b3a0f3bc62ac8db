"""Each folder imports only from those above it, and the agents from nothing that could make them impure."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LAYERS = ["schemas", "tables", "agents", "streams", "client", "connectors", "admin"]
ADMIN_PARTS = ["config", "web", "worker", "backup", "cli"]
# Small modules of constants and pure validators, which a `config.py` in connectors/ may import.
CONFIG_HELPERS = ["client/outbox/__init__.py", "connectors/text.py", "connectors/transport/addresses.py"]
PURE = {"collections", "copy", "dataclasses", "datetime", "enum", "fractions", "functools", "hashlib", "itertools"}
PURE |= {
    "typing",
    "urllib.parse",
    "msgspec",
    "pydantic",
    "__future__",
    "collections.abc",
    "base64",
    "re",
    "math",
    "zlib",
}
PURE |= {"contextlib", "decimal", "heapq", "html", "operator", "unicodedata"}


def imports(layer):
    """Each file's imports as dotted names, the project's own behind a dot."""
    paths = sorted((ROOT / layer).rglob("*.py"))
    assert paths
    for path in paths:
        package = path.relative_to(ROOT).parts[:-1]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level:
                yield path, "." + ".".join([*package[: len(package) + 1 - node.level], node.module or ""])
            elif isinstance(node, ast.ImportFrom):
                yield path, node.module


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_from_those_above_it(layer):
    below = LAYERS[LAYERS.index(layer) + 1 :]
    forbidden = ("holdback", *(f".{name}" for name in below))
    assert [(path.name, name) for path, name in imports(layer) if name.startswith(forbidden)] == []


def test_the_agents_import_no_clock_disk_network_or_randomness():
    outside = [(path.name, name) for path, name in imports("agents") if name == ".tables.rocks" or name[0] != "."]
    assert [(file, name) for file, name in outside if name not in PURE] == []
    for path in (ROOT / "agents").rglob("*.py"):
        assert not any(word in path.read_text().lower() for word in ("datetime.now", "debezium")), path


@pytest.mark.parametrize("part", ADMIN_PARTS[:-1])
def test_a_part_of_admin_imports_only_from_those_before_it(part):
    later = tuple(f".admin.{name}." for name in ADMIN_PARTS[ADMIN_PARTS.index(part) + 1 :])
    assert [(path.name, name) for path, name in imports(f"admin/{part}") if f"{name}.".startswith(later)] == []


def import_graph():
    """Each source file and the source files that it imports, also inside functions and under `TYPE_CHECKING`."""
    files = {}
    for layer in LAYERS:
        for path in (ROOT / layer).rglob("*.py"):
            file = path.relative_to(ROOT)
            files[file.parent if file.stem == "__init__" else file.with_suffix("")] = file
    graph = {file: set() for file in files.values()}
    for file, imported in graph.items():
        for node in ast.walk(ast.parse((ROOT / file).read_text())):
            if isinstance(node, ast.ImportFrom) and node.level:
                module = file.parents[node.level - 1].joinpath(*(node.module or "").split("."))
                imported |= {files.get(module / alias.name) or files.get(module) for alias in node.names} - {None}
    return graph


def test_no_source_files_import_each_other_in_a_cycle():
    TopologicalSorter(import_graph()).prepare()  # Raises `CycleError`, which lists the files.


def test_a_connectors_configuration_imports_no_implementation():
    graph = import_graph()
    configs = {file for file in graph if file.parts[0] == "connectors" and file.name == "config.py"}
    assert configs
    allowed = configs | {file for file in graph if file.parts[0] == "schemas"} | set(map(Path, CONFIG_HELPERS))
    checked = configs | set(map(Path, CONFIG_HELPERS))
    assert sorted((str(file), str(other)) for file in checked for other in graph[file] - allowed) == []
