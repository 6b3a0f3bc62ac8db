"""`holdback backup` and `holdback load`."""

import functools
import signal
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ...connectors.text import counted
from ...schemas.times import format_time
from ...schemas.topics import Side
from ...streams.clock import wall_ms
from ..backup.embedded import EmbeddedDestination, EmbeddedSource
from ..backup.homes import Keep
from ..backup.loading import load as load_file
from ..backup.loading import verify
from ..backup.saving import back_up
from ..config import load_config
from ..config.sections import MAX_PARTITIONS
from ..errors import SetupError
from .options import FOLDER, Command, config_option
from .progress import progress_bar
from .terminal import plain, say

if TYPE_CHECKING:
    from ...streams.kafka.cluster import Cluster

_FILE = click.Path(dir_okay=False, path_type=Path)


class _Deployment:
    """The one that the options name, or else the one that `serve` would run with the same configuration."""

    def __init__(self, config: Path | None, brokers: str | None, prefix: str | None, data: Path | None) -> None:
        if brokers and data:
            raise click.UsageError("give only one of --brokers and --data")
        self.config = load_config(config)
        kafka, self.data = self.config.kafka, data or self.config.server.data
        self.cluster: Cluster | None = None
        self.name = str(self.data)
        if data is None and (brokers := brokers or kafka.brokers):
            from ...streams.kafka import cluster

            self.cluster = cluster.Cluster(brokers, prefix or kafka.prefix, kafka.options(), kafka.replication_factor)
            self.name = f"{self.cluster.prefix} on {brokers}"
        elif prefix is not None:
            raise click.UsageError("--prefix needs --brokers")


def _deployment_options(command: Command) -> Command:
    @click.option("--brokers", metavar="HOST:PORT", help="Use the topics on Kafka, with [kafka] from --config.")
    @click.option("--prefix", help="The topics' prefix on Kafka.  [default: holdback]")
    @click.option("--data", type=FOLDER, metavar="DIR", help="Use this embedded log.  [default: holdback-data]")
    @config_option
    @functools.wraps(command)
    def chosen(**arguments: Any) -> None:
        # An exception, so that the working folder is removed.
        before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        click.get_current_context().call_on_close(lambda: signal.signal(signal.SIGTERM, before))
        command(deployment=_Deployment(*map(arguments.pop, ("config", "brokers", "prefix", "data"))), **arguments)

    return chosen


@click.command()
@click.argument("file", type=_FILE)
@click.option("--group", "groups", multiple=True, metavar="NAME", help="Also carry this consumer group of yours.")
@click.option(
    "--keep",
    type=click.Choice(["older", "newer"]),
    help="Which state to take of a rule or tenant that has two, since a worker ran after partitions were added.",
)
@_deployment_options
def backup(deployment: _Deployment, file: Path, groups: tuple[str, ...], keep: Keep | None) -> None:
    """Write all state, the outcomes and the connectors' positions to FILE, for `holdback load`.

    Stop every worker first, and for a move the producers too. Give --config the workers' file. The deployment is
    not changed.
    """
    if not file.parent.is_dir():
        raise SetupError(f"there is no folder {file.parent}")
    if (cluster := deployment.cluster) is not None:
        from ..backup.kafka import KafkaSource

        source: KafkaSource | EmbeddedSource = KafkaSource(cluster, groups)
    elif groups:
        raise click.UsageError("--group needs --brokers: every group of an embedded log is carried")
    else:
        source = EmbeddedSource(deployment.data)
    with closing(source), progress_bar() as progress:
        saved = back_up(source, file, deployment.config, keep, wall_ms(), progress)
    say(f"Backed up {_owners(saved.owners)} from {deployment.name} to {file}.")
    if saved.backlog:
        say(f"It includes the effect of {counted(saved.backlog, 'message')} that no worker had processed.")
    if saved.arrived:
        _warn(
            "input arrived meanwhile, or waits behind a producer's open transaction, and is not in the backup. "
            "For a move, stop the producers and back up again"
        )
    for name in saved.lost_groups:
        _warn(f"retention had removed outcomes that the group {name} had not read, so the backup lacks them")


@click.command()
@click.argument("file", type=_FILE)
@click.option("--partitions", type=click.IntRange(1, MAX_PARTITIONS), metavar="N", help="Any number.  [default: 4]")
@click.option("--reset-gates", is_flag=True, help="Have each Debezium gate read its topic from the beginning.")
@_deployment_options
def load(deployment: _Deployment, file: Path, partitions: int | None, reset_gates: bool) -> None:
    """Put the backup in FILE into a new data folder, or into new topics on Kafka.

    The whole file is checked before anything is written. Start the workers only when this has ended.
    """
    cluster, partitions = deployment.cluster, partitions or deployment.config.server.partitions
    if file.exists() and not file.is_file():
        raise SetupError(f"{file} is read twice, so it must be a plain file")
    with file.open("rb") as opened, progress_bar() as progress:
        preamble, end = verify(opened, progress)
        if reset_gates:
            preamble.gates = []
        if preamble.gates and (cluster is None or cluster.contact()[0] != preamble.cluster_id):
            raise SetupError(
                f"the backup has a Debezium gate's position in {preamble.gates[0].topic}, which holds only on the "
                "Kafka cluster where it was made: load it there, or give --reset-gates"
            )
        if cluster is not None:
            from ..backup.kafka import KafkaDestination

            destination: KafkaDestination | EmbeddedDestination = KafkaDestination(cluster, partitions, preamble.groups)
        else:
            destination = EmbeddedDestination(deployment.data, partitions)
        with closing(destination):
            load_file(opened, preamble, destination, wall_ms(), progress)
    say(
        f"Loaded {_owners(end.owners)}, as of {format_time(preamble.made_ms)}, into {deployment.name} "
        f"with {counted(destination.partitions, 'partition')}."
    )


def _owners(counts: dict[Side, int]) -> str:
    return f"{counted(counts[Side.RECORDS], 'rule')} and {counted(counts[Side.NOTICES], 'tenant')}"


def _warn(text: str) -> None:
    click.echo(f"Warning: {plain(text)}.", err=True)
