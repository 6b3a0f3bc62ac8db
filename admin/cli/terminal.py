"""Prints text and JSON with control characters escaped, so that users' data cannot send commands to a terminal."""

import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import click
from msgspec import Raw
from rich.cells import cell_len, set_cell_size

from ...connectors.text import printable
from ...schemas.jsontext import canonical, dumps

_MIN_LAST_COLUMN_WIDTH = 40
# JSON leaves DEL and the C1 control characters unescaped, but terminals act on them.
_HIGH_CONTROLS = re.compile("[\x7f-\x9f]")


def plain(value: object) -> str:
    """One line, in which every control character is spelled out."""
    if value is None or value == []:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, list):
        return ", ".join(map(plain, value))
    if isinstance(value, Raw) and b"\\u" in bytes(value):
        value = canonical(value).decode()
    elif isinstance(value, Raw | dict):
        value = dumps(value).decode()
    return printable(str(value))


def when(time: str | None) -> str | None:
    return time and f"{datetime.fromisoformat(time):%Y-%m-%d %H:%M:%S}Z"


def age(time: str) -> str:
    seconds = max(0, int((datetime.now(UTC) - datetime.fromisoformat(time)).total_seconds()))
    for unit, size_s in (("d", 86_400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size_s:
            return f"{seconds // size_s}{unit}"
    return f"{seconds}s"


def say(text: str = "") -> None:
    click.echo(plain(text))


def command_line(*words: object) -> str:
    return shlex.join(["holdback", *map(str, words)])


def print_json(answer: Mapping[str, Any]) -> None:
    text = _HIGH_CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", dumps(answer).decode())
    click.echo(text.encode())


def print_facts(facts: Mapping[str, object], title: str | None = None) -> None:
    """Leaves out the facts whose value is None."""
    shown = {plain(name): plain(value) for name, value in facts.items() if value is not None}
    if title is not None:
        click.echo(f"\n{plain(title)}")
    width = max(map(len, shown), default=0)
    for name, value in shown.items():
        click.echo(f"  {name:<{width}}  {value}")


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "None.") -> None:
    """Only the last column is ever cut, and only on a terminal, so an id can always be copied whole."""
    values = list(rows)
    if not values:
        say(empty)
        return
    lines = [[heading.upper() for heading in headings], *([plain(value) for value in row] for row in values)]
    widths = [max(cell_len(line[column]) for line in lines) for column in range(len(headings))]
    numeric = [any(type(row[column]) is int for row in values) for column in range(len(headings))]
    room = max(_MIN_LAST_COLUMN_WIDTH, shutil.get_terminal_size().columns - sum(widths[:-1]) - 2 * len(widths))
    for line in lines:
        if sys.stdout.isatty() and cell_len(line[-1]) > room:
            line[-1] = set_cell_size(line[-1], room - 1) + "…"
        pads = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = (pad + cell if right else cell + pad for cell, pad, right in zip(line, pads, numeric, strict=True))
        click.echo("  ".join(cells).rstrip())
