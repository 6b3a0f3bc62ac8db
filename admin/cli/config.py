"""`holdback config`."""

from pathlib import Path

import click

from ...connectors.text import printable
from ..config import load_config
from ..worker import wiring


@click.group()
def config() -> None:
    """Work with holdback.toml."""


@config.command()
@click.argument("file", type=click.Path(path_type=Path), required=False)
@click.option("--config", "named", type=click.Path(path_type=Path), envvar="HOLDBACK_CONFIG", hidden=True)
def check(file: Path | None, named: Path | None) -> None:
    """Explain each mistake in FILE (default: $HOLDBACK_CONFIG, or holdback.toml) by its key.

    It connects to nothing. The environment variables that the file names must be set.
    """
    path = file or named or Path("holdback.toml")
    loaded = load_config(path)
    of_rules = {key: plan for name, rule in loaded.rules.items() for key, plan in wiring.of_rule(name, rule).items()}
    connectors = wiring.alerts(loaded, 0, "") | of_rules | wiring.senders(loaded) | wiring.outbox(loaded, "")
    click.echo(f"{path} is valid.")
    for title, names in (("Rules", loaded.rules), ("Connectors", connectors), ("Tokens", loaded.tokens)):
        click.echo(f"{title}: {', '.join(map(printable, names)) or 'none'}")
    if loaded.templates:
        click.echo(f"Templates: {', '.join(map(printable, loaded.templates))}")
