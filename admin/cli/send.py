"""`holdback send`."""

from collections.abc import Iterator
from io import BufferedIOBase
from itertools import groupby

import click

from ...client.client import Client
from ...client.event_files import layout_hint, read_lines
from ...client.intake import Admitted, admit, publish
from ...connectors.text import counted
from ...schemas.commands import Command
from ...schemas.rejections import InputError
from ...schemas.rule_outcomes import Refused
from ...schemas.topics import Topic
from ...streams.bus import DeliveryError
from .options import Connection, connection_options


@click.command()
@click.argument("file", type=click.File("rb"))
@connection_options
def send(file: BufferedIOBase, connection: Connection) -> None:
    """Publish the events and commands in FILE (or - for standard input), one to a line.

    A file is checked whole before anything is sent. A pipe is sent as it arrives, up to its first bad line.
    Each command is answered before the next line goes, and a refusal ends the sending.
    """
    if file.seekable():
        start = file.tell()
        try:
            for _ in _runs(file):
                pass
        except InputError as error:
            raise InputError(error.reason, f"{error} (nothing was sent)") from None
        file.seek(start)
    sent = 0
    with connection.open(create=True) as session:
        try:
            for run in _runs(file):
                for step in _steps(run):
                    _send(session.client, step)
                    sent += len(step)
        except InputError as error:
            raise InputError(error.reason, f"{error} (stopped after {counted(sent, 'event')})") from None
        except DeliveryError as error:
            raise DeliveryError(f"{error} ({counted(sent, 'event')} had been acknowledged)") from error
        if session.runtime is not None:
            session.runtime.drain()
    click.echo(f"Sent {counted(sent, 'event')}.")


def _runs(file: BufferedIOBase) -> Iterator[list[tuple[int, Admitted]]]:
    """A bad line is raised only after all that precedes it, so where a read happened to end changes nothing."""
    for lines in read_lines(file):
        run = []
        for number, line in lines:
            try:
                run.append((number, admit(line, f"line {number}")))
            except InputError as error:
                yield run
                hint = layout_hint(line)
                raise InputError(error.reason, f"{error}.{hint}") if hint else error from None
        yield run


def _steps(run: list[tuple[int, Admitted]]) -> Iterator[list[tuple[int, Admitted]]]:
    """Neighbouring events together, and each command alone."""
    for _, step in groupby(run, key=lambda line: line[0] if line[1].topic is Topic.COMMANDS else None):
        yield list(step)


def _send(client: Client, step: list[tuple[int, Admitted]]) -> None:
    number, first = step[0]
    if not isinstance(first.event, Command):
        publish(client.bus, [admitted for _, admitted in step])
    elif isinstance(answer := client.command(first.event), Refused):
        raise InputError("invalid", f"line {number}: {answer.action} was refused as {answer.reason}: {answer.message}")
