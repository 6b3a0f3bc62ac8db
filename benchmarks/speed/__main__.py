"""`python -m benchmarks.speed [MEASURE...]`"""

import gc
import signal
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import click

from holdback.admin.cli.broker.local_kafka import LocalKafka

from .cron import beside_dlt, cron_sync
from .figures import Figures
from .hold_page import hold_page
from .large import large_rule, notices
from .latency import failover, latency
from .load import WrongOutput
from .neighbour import neighbour
from .rebalance import rebalance
from .recalls import recalls
from .rules import many_rules, template_rules
from .throughput import growth, throughput

MEASURES: dict[str, Callable[[str, int], Figures]] = {
    # A child's peak memory starts from its parent's, so this one comes before any load is built.
    "sync": cron_sync,
    "dlt": beside_dlt,
    "throughput": throughput,
    "latency": latency,
    "growth": growth,
    "large": large_rule,
    "neighbour": neighbour,
    "hold": hold_page,
    "rules": many_rules,
    "templates": template_rules,
    "notices": notices,
    "recalls": recalls,
    "failover": failover,
    "rebalance": rebalance,
}


@click.command()
@click.argument("chosen", metavar="[MEASURE]...", nargs=-1, type=click.Choice(list(MEASURES)))
@click.option("--size", default=1_000_000, show_default=True, help="The events, or records, in the largest loads.")
@click.option("--brokers", help="A Kafka to use, in place of one that is started on loopback.")
@click.option("--peers/--no-peers", default=True, help="Whether throughput is measured on the other engines too.")
@click.option("--against", metavar="PYTHON", help="Another installation of Holdback, to compare `sync` with.")
def main(chosen: tuple[str, ...], size: int, brokers: str | None, peers: bool, against: str | None) -> None:
    """Measure Holdback, check its output and its peers', and print Markdown tables."""
    measures = MEASURES | {"throughput": partial(throughput, peers=peers), "sync": partial(cron_sync, against=against)}
    # A collection in this process would count as the engine's latency.
    gc.disable()
    # Unwind as for Ctrl-C, which stops the servers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        if brokers is None:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="holdback-speed-"))
            brokers = stack.enter_context(LocalKafka(Path(folder))).brokers
        for name, measure in measures.items():
            if name in chosen or not chosen:
                click.echo(f"\n| `{name}` | Result | Target |\n|---|---:|---|")
                try:
                    for figure in measure(brokers, size):
                        click.echo(figure)
                except WrongOutput as error:
                    raise click.ClickException(str(error)) from None


main()
