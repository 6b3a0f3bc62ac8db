"""How a command reaches Holdback: through a worker, on Kafka, or in a data folder that no worker has open."""

import functools
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from ...client.client import Client
from ..config import DEFAULT_PORT, Config, load_config
from ..errors import SetupError
from ..web.access import read_local_token
from ..worker.endpoint_file import worker_url

if TYPE_CHECKING:
    from ...streams.embedded.runtime import EmbeddedRuntime

DEFAULT_URL = f"http://127.0.0.1:{DEFAULT_PORT}"
FOLDER = click.Path(file_okay=False, path_type=Path)

config_option = click.option(
    "--config", type=click.Path(path_type=Path), envvar="HOLDBACK_CONFIG", metavar="FILE", help="A holdback.toml."
)

_OPTIONS = (
    click.option("--url", envvar="HOLDBACK_URL", metavar="URL", help=f"A running worker.  [default: {DEFAULT_URL}]"),
    click.option("--token", envvar="HOLDBACK_TOKEN", help="The token for --url. Prefer to set HOLDBACK_TOKEN."),
    click.option("--brokers", metavar="HOST:PORT", help="Use the topics on Kafka, with [kafka] from --config."),
    click.option("--prefix", help="The topics' prefix on Kafka.  [default: holdback]"),
    click.option(
        "--data", type=FOLDER, metavar="DIR", help="A data folder: through its worker, or directly if none runs."
    ),
    config_option,
)


@dataclass(frozen=True)
class Session:
    client: Client
    runtime: "EmbeddedRuntime | None" = None
    """With `--data`, the tasks that run in this process for as long as the session lasts."""


@dataclass(frozen=True)
class Connection:
    """Exactly one of `url`, `brokers` and `data` is set."""

    config: Config
    url: str | None = None
    token: str | None = None
    brokers: str | None = None
    prefix: str | None = None
    data: Path | None = None

    @contextmanager
    def open(self, *, create: bool = False) -> Iterator[Session]:
        """Without `create`, a data folder must already hold a log: a mistyped path is then an error, not emptiness."""
        if self.data is not None:
            from ...streams.embedded.log import holds_log
            from ...streams.embedded.runtime import running

            if not create and not holds_log(self.data):
                raise SetupError(
                    f"{self.data} holds no embedded log: give --data the folder that `holdback serve` used"
                )
            with running(self.data, partitions=self.config.server.partitions, configured=self.config.configured) as run:
                yield Session(Client(run.bus), run)
        elif self.brokers is not None:
            kafka = self.config.kafka
            with Client.kafka(self.brokers, prefix=self.prefix or kafka.prefix, options=kafka.options()) as client:
                yield Session(client)
        else:
            try:
                client = Client.http(self.url or DEFAULT_URL, token=self.token)
            except ValueError as error:
                raise SetupError(str(error)) from None
            with client:
                yield Session(client)


def connection_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command the shared options, and pass it one `connection` in their place."""

    @functools.wraps(command)
    def connected(
        *args: Any,
        url: str | None,
        token: str | None,
        brokers: str | None,
        prefix: str | None,
        data: Path | None,
        config: Path | None,
        **kwargs: Any,
    ) -> Any:
        if (brokers or data) and click.get_current_context().get_parameter_source("url") is ParameterSource.ENVIRONMENT:
            url = None
        if sum(way is not None for way in (url, brokers, data)) > 1:
            raise click.UsageError("give only one of --url, --brokers and --data")
        loaded = load_config(config)
        if brokers is None:
            url, token = _worker_at(loaded, url, token, data)
            data = None if url else data
        if prefix is not None and brokers is None:
            raise click.UsageError("--prefix needs --brokers")
        return command(*args, connection=Connection(loaded, url, token, brokers, prefix, data), **kwargs)

    for option in reversed(_OPTIONS):
        connected = option(connected)
    return connected


def _worker_at(config: Config, url: str | None, token: str | None, data: Path | None) -> tuple[str | None, str | None]:
    """The URL and token to use. There is no URL only for a data folder that no worker has open."""
    folder = data or config.server.data
    url = url or worker_url(folder)
    if url is None and data is None:
        url = f"http://127.0.0.1:{config.server.port or DEFAULT_PORT}"
    return url, token or (read_local_token(folder) if url and _is_loopback(url) else None)


def _is_loopback(url: str) -> bool:
    """The token that a local worker made for itself is never sent to another machine."""
    return re.fullmatch(r"https?://(127\.0\.0\.1|localhost|\[::1\])(:\d+)?/?", url) is not None
