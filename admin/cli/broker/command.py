"""`holdback broker`."""

import contextlib
import signal
import tempfile
from pathlib import Path

import click

from ..options import FOLDER
from .local_kafka import KAFKA_VERSION, BrokerFailed, LocalKafka
from .maven import FetchFailed, MissingTool


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), default=9092, show_default=True, help="The port on 127.0.0.1.")
@click.option("--data", type=FOLDER, help="Keep the topics in this folder. Without it they are deleted on exit.")
def broker(port: int, data: Path | None) -> None:
    """Run Apache Kafka on this machine, to try things out.

    It needs Java 17 or later, and Maven, which fetches Kafka the first time.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    click.echo(f"Starting Apache Kafka {KAFKA_VERSION}. The first start downloads it.", err=True)
    try:
        with (
            contextlib.suppress(KeyboardInterrupt),
            tempfile.TemporaryDirectory(prefix="holdback-kafka-") as scratch,
            LocalKafka(data or Path(scratch), port=port) as kafka,
        ):
            click.echo(f"Kafka is ready. In another terminal, run: holdback serve --brokers {kafka.brokers}")
            node = kafka.nodes[0]
            assert node.process is not None
            node.process.wait()
            raise node.failure()
    except (BrokerFailed, FetchFailed, MissingTool, OSError) as error:
        raise click.ClickException(str(error)) from None
