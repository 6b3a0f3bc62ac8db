"""`holdback serve`."""

import atexit
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import click
from pydantic import ValidationError

from ...schemas.fields import explain
from ...streams.process_urls import split_process_url
from ..config import DEFAULT_PORT, Config, load_config
from ..worker.logs import start_logging
from ..worker.processes import ChildProcesses, exit_with_parent
from .main import EXIT_UNUSABLE
from .options import FOLDER, config_option

logger = logging.getLogger(__name__)

_STOP_S = 9
_KAFKA_FLAGS = ("brokers", "prefix")


@click.command()
@click.option("--brokers", metavar="HOST:PORT", help="Run on Kafka. Without it, run alone on an embedded log.")
@click.option("--data", type=FOLDER, metavar="DIR", help="This worker's state.  [default: holdback-data]")
@click.option("--port", type=int, metavar="N", help=f"The HTTP port; 0 for any.  [default: {DEFAULT_PORT}]")
@click.option("--host", help="The address to listen on. Any but loopback needs [tokens].  [default: 127.0.0.1]")
@click.option("--advertise-url", metavar="URL", help="Where other workers reach this one.")
@click.option("--prefix", metavar="P", help="The topics' prefix on Kafka.  [default: holdback]")
@click.option(
    "--partitions", type=int, metavar="N", help="For new topics. Only a backup and a load change it.  [default: 4]"
)
@click.option("--processes", type=int, metavar="N", help="On Kafka, run N workers behind the one port.  [default: 1]")
@click.option("--parent-pipe", type=int, hidden=True)
@click.option("--log-format", type=click.Choice(["text", "json"]), help="Of the log on stderr.  [default: text]")
@config_option
def serve(config: Path | None, parent_pipe: int | None, **flags: Any) -> None:
    """Run a worker with its HTTP API and the connectors in --config, until SIGTERM or Ctrl-C.

    An option overrides the same key in the file. SIGHUP reloads the file.
    """

    def read() -> Config:
        return _with_flags(load_config(config), {name: value for name, value in flags.items() if value is not None})

    loaded = read()
    if parent_pipe is not None:
        exit_with_parent(parent_pipe)
    is_one_of_several = parent_pipe is not None or loaded.server.processes > 1
    _, number = split_process_url(loaded.server.advertise_url or "")
    start_logging(loaded.server.log_format, number if is_one_of_several else None)
    children = ChildProcesses(loaded, config)
    with _without_teardown(children), _stoppable_while_starting() as hangups:
        from ..worker.worker import Worker

        with (
            closing(Worker(loaded, read if config else None, children)) as worker,
            _bounded_exit(worker.stopping, children),
        ):
            if parent_pipe is None:
                click.echo(f"Holdback is listening on {worker.url}")
                if link := worker.access.sign_in_link(worker.url):
                    click.echo(f"Sign in at {link}")
            signal.signal(signal.SIGHUP, lambda *_: worker.reload())
            if hangups:
                worker.reload()
            worker.run()
    if children.exit_code:
        sys.exit(children.exit_code)


@contextmanager
def _without_teardown(children: ChildProcesses) -> Iterator[None]:
    """After a clean stop, skip the interpreter's teardown. Exit handlers registered inside the block still run.

    A thread that is still inside RocksDB or librdkafka would abort the process during the teardown.
    """
    stopped = False

    def exit_now() -> None:
        if stopped:
            os._exit(children.exit_code)

    atexit.register(exit_now)
    yield
    stopped = True


@contextmanager
def _stoppable_while_starting() -> Iterator[list[int]]:
    """Exit at once on SIGTERM or SIGINT until `Worker.run` installs its handlers: no work has begun yet.

    A SIGHUP is noted in the list.
    """
    hangups: list[int] = []
    before = {number: signal.signal(number, lambda *_: sys.exit(0)) for number in (signal.SIGTERM, signal.SIGINT)}
    before[signal.SIGHUP] = signal.signal(signal.SIGHUP, lambda number, _: hangups.append(number))
    try:
        yield hangups
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def _bounded_exit(stopping: threading.Event, children: ChildProcesses) -> Iterator[None]:
    """Force the exit `_STOP_S` after `stopping`: Python joins its threads at exit, and a connector's may hang."""
    exit_code = 0

    def enforce() -> None:
        stopping.wait()
        time.sleep(_STOP_S)
        logger.warning("Exiting without waiting further. Nothing that was acknowledged or committed is lost.")
        os._exit(exit_code or children.exit_code)

    threading.Thread(target=enforce, name="exit", daemon=True).start()
    try:
        yield
    except Exception:
        exit_code = EXIT_UNUSABLE
        raise


def _with_flags(config: Config, flags: dict[str, Any]) -> Config:
    for name, value in flags.items():
        table = "kafka" if name in _KAFKA_FLAGS else "server"
        section = getattr(config, table)
        try:
            checked = getattr(type(section).model_validate({name: value}), name)
        except ValidationError as error:
            raise click.UsageError(f"--{name.replace('_', '-')}{explain(error).removeprefix(name)}") from None
        config = config.model_copy(update={table: section.model_copy(update={name: checked})})
    return config
