"""`holdback tail`."""

import sys
from contextlib import closing

import click
import msgspec

from ...schemas.jsontext import dumps
from ...schemas.topics import INPUTS, Topic, partition_for
from ...streams.messages import Message
from .options import Connection, connection_options


@click.command()
@click.argument(
    "topic", type=click.Choice([topic.value for topic in Topic]), default="record-outcomes", metavar="[TOPIC]"
)
@click.option("--key", metavar="NAME", help="Only this rule or tenant.")
@click.option("-f", "--follow", is_flag=True, help="Keep printing messages as they are committed.")
@click.option("--new", is_flag=True, help="Skip what the topic already holds. Implies --follow.")
@connection_options
def tail(topic: str, key: str | None, follow: bool, new: bool, connection: Connection) -> None:
    """Print the committed messages on TOPIC, one to a line, in order within each rule or tenant.

    TOPIC is record-outcomes (the default), rule-outcomes, rule-states, notice-outcomes, rejected, records, commands
    or notices.
    """
    wanted_key = None if key is None else key.encode(errors="replace")
    with connection.open() as (client, runtime):
        if runtime is not None:
            runtime.drain()
        bus = client.bus
        offsets = bus.watermark_offsets(Topic(topic))
        # A rejection stays on the partition that its input was sent to, whatever its key.
        if wanted_key is not None and topic != Topic.REJECTED:
            owner = partition_for(wanted_key.decode(), bus.partitions)
            offsets = {owner: offsets[owner]}
        start = {partition: end for partition, (_, end) in offsets.items()} if new else None
        with closing(bus.read(Topic(topic), partitions=list(offsets), start=start)) as reader:
            while follow or new or any(reader.positions().get(at, first) < end for at, (first, end) in offsets.items()):
                for message in reader.poll(0.5):
                    if wanted_key in (None, message.key):
                        sys.stdout.buffer.write(_one_line(message) + b"\n")
                sys.stdout.buffer.flush()


def _one_line(message: Message) -> bytes:
    """An input topic can hold any bytes. What is not JSON is printed as a JSON string, to escape its controls."""
    if message.topic not in INPUTS:
        return message.text()
    try:
        return msgspec.json.format(message.value.decode(), indent=-1).encode()
    except (ValueError, RecursionError):
        return dumps(message.value.decode(errors="replace"))
