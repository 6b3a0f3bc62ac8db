"""`holdback run`."""

import sys
from collections.abc import Iterable
from contextlib import closing
from io import BufferedIOBase
from pathlib import Path

import click

from ...client.event_files import layout_hint, read_lines
from ...schemas.topics import Topic
from ...streams.driver import ManualLog, Output
from .main import EXIT_REFUSED


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option(
    "--state",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Keep the tables and the clock in this folder, and carry on from them.",
)
def run(file: BufferedIOBase, state: Path | None) -> None:
    """Apply the events and commands in FILE (or - for standard input), and print every outcome, one to a line.

    It needs no broker. The field `at` sets the clock, and {"type": "tick", "at": ...} only moves it.
    The exit code is 1 if any line was rejected.
    """
    with closing(ManualLog(state)) as log:
        rejected, hint = _print(log.finish()), None
        for lines in read_lines(file):
            hint = layout_hint(lines[0][1]) if hint is None else hint
            rejected += _print(output for number, line in lines for output in log.feed(line, number))
    if rejected:
        click.echo(f"{rejected} {'line was' if rejected == 1 else 'lines were'} rejected.{hint or ''}", err=True)
        sys.exit(EXIT_REFUSED)


def _print(outputs: Iterable[Output]) -> int:
    """Returns the number of rejections among them."""
    rejected, write = 0, sys.stdout.buffer.write
    for topic, value in outputs:
        if topic is not Topic.RULE_STATES:
            write(value + b"\n")
            rejected += topic is Topic.REJECTED
    sys.stdout.buffer.flush()
    return rejected
