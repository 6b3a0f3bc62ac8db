"""How a command reaches Holdback: through a worker, on Kafka, or in a data folder that no worker has open."""

import functools
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from ...client.client import Client
from ..config import DEFAULT_PORT, load_config
from ..errors import SetupError
from ..web.access import read_local_token
from ..worker.endpoint_file import worker_url

if TYPE_CHECKING:
    from ...streams.embedded.runtime import EmbeddedRuntime

Command = Callable[..., Any]

_LOOPBACK_URL = re.compile(r"https?://(127\.0\.0\.1|localhost|\[::1\])(:\d+)?/?")
DEFAULT_URL = f"http://127.0.0.1:{DEFAULT_PORT}"
FOLDER = click.Path(file_okay=False, path_type=Path)

config_option = click.option(
    "--config", type=click.Path(path_type=Path), envvar="HOLDBACK_CONFIG", metavar="FILE", help="A holdback.toml."
)


@contextmanager
def as_setup_error(kind: type[Exception]) -> Iterator[None]:
    """Report an error of this kind as a `SetupError`, with exit code 2 and no traceback."""
    try:
        yield
    except kind as error:
        raise SetupError(str(error)) from None


class Connection:
    """What `connection_options` chose. Exactly one of `url`, `brokers` and `data` is set."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        """Removes its options from a command's `arguments`."""
        url, token, brokers, prefix, data = map(arguments.pop, ("url", "token", "brokers", "prefix", "data"))
        if (brokers or data) and click.get_current_context().get_parameter_source("url") is ParameterSource.ENVIRONMENT:
            url = None
        if sum(way is not None for way in (url, brokers, data)) > 1:
            raise click.UsageError("give only one of --url, --brokers and --data")
        self.config = load_config(arguments.pop("config"))
        if brokers is None:
            folder = data or self.config.server.data
            url = url or worker_url(folder)
            if url is None and data is None:
                url = f"http://127.0.0.1:{self.config.server.port or DEFAULT_PORT}"
            # The token that a local worker made for itself is never sent to another machine.
            token = token or (read_local_token(folder) if url and _LOOPBACK_URL.fullmatch(url) else None)
            if prefix is not None:
                raise click.UsageError("--prefix needs --brokers")
        self.url, self.token, self.brokers, self.prefix = url, token, brokers, prefix
        self.data: Path | None = None if url else data

    @contextmanager
    def open(self, *, create: bool = False) -> Iterator[tuple[Client, "EmbeddedRuntime | None"]]:
        """A client, and for a data folder also the runtime that processes its log until the block ends.

        Without `create`, the folder must already hold a log, so that a mistyped path is an error.
        """
        if self.data is not None:
            from ...streams.embedded.runtime import running

            folder = self.data if create else self.existing_folder()
            with running(folder, partitions=self.config.server.partitions, configured=self.config.configured) as run:
                yield Client(run.bus), run
            return
        if self.brokers is not None:
            kafka = self.config.kafka
            client = Client.kafka(self.brokers, prefix=self.prefix or kafka.prefix, options=kafka.options())
        else:
            with as_setup_error(ValueError):
                client = Client.http(self.url or DEFAULT_URL, token=self.token)
        with client:
            yield client, None

    def existing_folder(self) -> Path:
        from ...streams.embedded.log import holds_log

        if self.data is None or not holds_log(self.data):
            raise SetupError(f"{self.data} holds no embedded log: give --data the folder that `holdback serve` used")
        return self.data


def connection_options(command: Command, kind: type[Connection] = Connection) -> Command:
    """Add the options that say where Holdback is, and pass the command one `connection` in their place."""

    @click.option("--url", envvar="HOLDBACK_URL", metavar="URL", help=f"A running worker.  [default: {DEFAULT_URL}]")
    @click.option("--token", envvar="HOLDBACK_TOKEN", help="The token for --url. Prefer to set HOLDBACK_TOKEN.")
    @click.option("--brokers", metavar="HOST:PORT", help="Use the topics on Kafka, with [kafka] from --config.")
    @click.option("--prefix", help="The topics' prefix on Kafka.  [default: holdback]")
    @click.option(
        "--data", type=FOLDER, metavar="DIR", help="A data folder: through its worker, or directly if none runs."
    )
    @config_option
    @functools.wraps(command)
    def connected(**arguments: Any) -> Any:
        connection = kind(arguments)
        return command(connection=connection, **arguments)

    return connected
