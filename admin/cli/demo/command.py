"""`holdback demo`."""

import logging
import os
import signal
import threading
from contextlib import ExitStack

import click

from ...config import DEFAULT_PORT
from ...worker.logs import start_logging


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=DEFAULT_PORT,
    show_default=True,
    metavar="N",
    help="The panel's port. If it is taken, a free one is used.",
)
@click.option("--exit", "exit_after", is_flag=True, help="Exit after the story, and do not keep the panel up.")
def demo(port: int, exit_after: bool) -> None:
    """Watch a broken export being held and a notification being recalled, then settle the hold in the panel.

    It needs no set-up, listens on loopback only, and leaves nothing behind.
    """
    click.echo("This is the real pipeline, on an embedded log. Only the clock is hurried: a day takes a second.")
    start_logging("text")
    logging.getLogger("holdback").setLevel(logging.WARNING)
    # The sender would otherwise look for the demo's own webhook through the machine's proxy.
    os.environ["no_proxy"] = "*"

    from .environment import Environment
    from .story import Story

    # Until `Worker.run` installs its handlers, these signals raise KeyboardInterrupt, so that the folder is deleted.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with ExitStack() as stack:
        environment = Environment(stack, port)
        signal.signal(signal.SIGHUP, lambda *_: environment.worker.stop())
        story = Story(environment)
        thread = threading.Thread(target=story.run, args=[exit_after], name="story", daemon=True)
        thread.start()
        environment.worker.run()
        thread.join()
    if story.failure is not None:
        raise story.failure
