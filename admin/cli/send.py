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
            for _ in _batches(file):
                pass
        except InputError as error:
            raise InputError(error.reason, f"{error} (nothing was sent)") from None
        file.seek(start)
    sent = 0
    with connection.open(create=True) as (client, runtime):
        try:
            for batch in _batches(file):
                _send(client, batch)
                sent += len(batch)
        except InputError as error:
            raise InputError(error.reason, f"{error} (stopped after {counted(sent, 'event')})") from None
        except DeliveryError as error:
            raise DeliveryError(f"{error} ({counted(sent, 'event')} had been acknowledged)") from error
        if runtime is not None:
            runtime.drain()
    click.echo(f"Sent {counted(sent, 'event')}.")


def _batches(file: BufferedIOBase) -> Iterator[list[tuple[int, Admitted]]]:
    """Valid lines with their numbers: consecutive events together, and each command alone.

    All the lines before a bad one are yielded before it raises, so what is sent does not depend on how reads fell.
    """
    for lines in read_lines(file):
        valid, failure = [], None
        for number, line in lines:
            try:
                valid.append((number, admit(line, f"line {number}")))
            except InputError as error:
                failure = InputError(error.reason, f"{error}.{hint}") if (hint := layout_hint(line)) else error
                break
        for _, batch in groupby(valid, key=lambda line: line[0] if line[1].topic is Topic.COMMANDS else None):
            yield list(batch)
        if failure is not None:
            raise failure


def _send(client: Client, batch: list[tuple[int, Admitted]]) -> None:
    number, first = batch[0]
    if not isinstance(first.event, Command):
        publish(client.bus, [admitted for _, admitted in batch])
    elif isinstance(answer := client.command(first.event), Refused):
        raise InputError("invalid", f"line {number}: {answer.action} was refused as {answer.reason}: {answer.message}")
