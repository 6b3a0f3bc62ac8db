"""`holdback demo`."""

import logging
import os
import shutil
import signal
import textwrap
import threading
from typing import TYPE_CHECKING

import click

from ...config import DEFAULT_PORT
from ...worker.logs import start_logging
from ..terminal import command_line, plain

if TYPE_CHECKING:
    from .stage import Stage


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=DEFAULT_PORT,
    show_default=True,
    metavar="N",
    help="The panel's port. If it is taken, a free one is used.",
)
@click.option("--exit", "leave", is_flag=True, help="Exit after the story, and do not keep the panel up.")
def demo(port: int, leave: bool) -> None:
    """Watch a broken export being held and a notification being recalled, then settle the hold in the panel.

    It needs no set-up, listens on loopback only, and leaves nothing behind.
    """
    click.echo("This is the real pipeline, on an embedded log. Only the clock is hurried: a day takes a second.")
    start_logging("text")
    logging.getLogger("holdback").setLevel(logging.WARNING)
    # The sender would otherwise look for the demo's own webhook through the machine's proxy.
    os.environ["no_proxy"] = "*"

    from .stage import staged

    # Until the worker takes them over, these must still unwind the block that removes the folder.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    failures: list[Exception] = []
    with staged(port) as stage:
        signal.signal(signal.SIGHUP, lambda *_: stage.worker.stop())
        narrator = threading.Thread(target=_narrate, args=(stage, leave, failures), name="story", daemon=True)
        narrator.start()
        stage.worker.run()
        narrator.join()
    if failures:
        raise failures[0]


def _narrate(stage: "Stage", leave: bool, failures: list[Exception]) -> None:
    from .story import Story

    try:
        story = Story(stage, _heading, _say)
        story.play()
        if not leave:
            stage.await_listed()
            _invite(stage)
            story.follow()
    except Exception as error:
        # After Ctrl-C, whatever the story was doing is bound to fail.
        if not stage.worker.stopping.is_set():
            failures.append(error)
    finally:
        stage.worker.stop()


def _invite(stage: "Stage") -> None:
    from .stage import RULE

    worker = stage.worker
    _heading("Your turn: the hold is still open, and waiting deletes nothing. Settle it in the panel")
    click.echo(f"\n   {click.style(worker.access.sign_in_link(worker.url), underline=True)}\n")
    click.echo(f"   Or in another terminal: {command_line('hold', 'show', RULE, '--data', worker.config.server.data)}")
    _say("What you do is reported here. Ctrl-C ends the demo and removes its files.")


def _heading(text: str) -> None:
    click.secho(f"\n{plain(text)}", bold=True)


def _say(text: str) -> None:
    width = min(max(shutil.get_terminal_size().columns, 40), 110) - 1
    click.echo(textwrap.fill(plain(text), width, initial_indent="   ", subsequent_indent="   ", break_on_hyphens=False))
