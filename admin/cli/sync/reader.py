"""Reading a run's source. A large file is read by a second process, while the ledger decides in this one."""

import os
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from typing import NamedTuple

from ....client.intake import prepare
from ....connectors.sources.config import FileConfig
from ....connectors.sources.errors import SourceError
from ....connectors.sources.listing import Source, open_source
from ....connectors.sources.reading import Event, Summary
from ....schemas.rejections import InputError

_GATHER_S = 0.1
_LARGE_FILE_BYTES = 2 * 1024 * 1024
"""A smaller one is read before a second process has started."""
# Imports and rows make many objects and no cycles, so it collects garbage as seldom as this process does.
_PROGRAM = f"import gc; gc.set_threshold(100_000, 10, 10); from {__name__} import serve_parent; serve_parent()"
# Without -P, a file in the current folder could be imported in a module's place.
_READER = (sys.executable, "-P", "-c", _PROGRAM)


class Part(NamedTuple):
    values: list[bytes]
    """Valid events. They must be durable before the next part is asked for."""
    summary: Summary


@contextmanager
def open_reader(source: Source, *, dry_run: bool) -> Iterator[Iterator[Part]]:
    """The source is not opened until the first part is asked for. The last has the final summary."""
    if not _is_large_file(source):
        yield _read(source, dry_run)
        return
    ours, theirs = Pipe()
    # Its standard input carries both ways, so that nothing that it may print is taken for an answer.
    # In a group of its own it gets no Ctrl-C. If this process is killed, it ends at its next use of the connection.
    with theirs:
        child = subprocess.Popen(
            _READER,
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            process_group=0,
        )
    with ours, child:
        try:
            yield _read_through(child, ours, source, dry_run)
        finally:
            child.kill()


def serve_parent() -> None:
    """The second process."""
    with Connection(sys.stdin.fileno()) as parent, suppress(EOFError, ConnectionError):
        config, rule, dry_run = parent.recv()
        try:
            for part in _read(open_source(config, rule), dry_run):
                parent.send(part)
        except InputError as error:
            parent.send((error.reason, str(error)))
        else:
            parent.send(None)


def _read_through(
    child: "subprocess.Popen[bytes]", connection: Connection, source: Source, dry_run: bool
) -> Iterator[Part]:
    try:
        connection.send((source.config, source.rule, dry_run))
        while isinstance(answer := connection.recv(), Part):
            yield answer
    except (EOFError, OSError):
        raise SourceError(f"{source.name}: the process that read it ended early, with status {child.wait()}") from None
    if answer is not None:
        raise InputError(*answer)


def _is_large_file(source: Source) -> bool:
    with suppress(OSError):
        return isinstance(source.config, FileConfig) and source.config.path.stat().st_size >= _LARGE_FILE_BYTES
    return False


def _read(source: Source, dry_run: bool) -> Iterator[Part]:
    reading = source.read()
    for events in _gathered(reading):
        yield Part([prepare(event).value for event in events], reading.summary)
    try:
        if not dry_run:
            reading.acknowledge()
    except SourceError as error:
        reading.summary.problems.append(str(error))
    yield Part([], reading.summary)


def _gathered(events: Iterable[Event]) -> Iterator[list[Event]]:
    """Those that come quickly go together, since each append syncs the disk. A listing's start goes at once."""
    gathered, until_s = list[Event](), 0.0
    for event in events:
        gathered.append(event)
        if time.monotonic() >= until_s:
            yield gathered
            gathered, until_s = [], time.monotonic() + _GATHER_S
    yield gathered
