"""`holdback outbox`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
from sqlalchemy import Engine

from ...client.outbox import DEFAULT_TABLE
from ...client.outbox.table import OutboxError, table_sql
from ...client.outbox.writer import Outbox
from ...connectors.outbox import rows
from ...connectors.outbox.database import existing_table, opened
from ..config import load_config
from .options import Command, as_setup_error, config_option


@click.group()
def outbox() -> None:
    """Work with the table in which producers write events inside their own transactions."""


def _database_options(command: Command) -> Command:
    database = click.option("--database", metavar="URL", help="The database, in place of [outbox] in --config.")
    table = click.option("--table", help=f"The table's name.  [default: as in --config, else {DEFAULT_TABLE}]")
    return database(table(config_option(command)))


@contextmanager
def _open(database: str | None, table: str | None, config: Path | None, create: bool) -> Iterator[tuple[Engine, str]]:
    """The database that `_database_options` chose, and the table's name."""
    if database is not None:
        url, folder, name = database, Path(), table or DEFAULT_TABLE
    elif (section := load_config(config).outbox) is not None:
        url, folder, name = section.url.get_secret_value(), section.folder, table or section.table
    else:
        raise click.UsageError("give --database, or --config with a file that has [outbox]")
    with as_setup_error(OutboxError), opened(url, folder, create=create) as engine:
        yield engine, name


@outbox.command()
@click.argument("dialect", type=click.Choice(["postgresql", "sqlite"]))
@click.option("--table", default=DEFAULT_TABLE, show_default=True, help="The table's name.")
def sql(dialect: str, table: str) -> None:
    """Print the statements that create the table, for your own migrations."""
    with as_setup_error(OutboxError):
        click.echo(table_sql(dialect, table))


@outbox.command()
@_database_options
def create(database: str | None, table: str | None, config: Path | None) -> None:
    """Create the table, unless it exists."""
    with _open(database, table, config, create=True) as (engine, name), engine.begin() as connection:
        Outbox(name).create(connection)
    click.echo(f"The table {name} is ready.")


@outbox.command("set-aside")
@_database_options
def set_aside(database: str | None, table: str | None, config: Path | None) -> None:
    """Print the id, time and error of each row that could not be published, as JSON lines.

    To have a row tried again, correct its `event` and set its `error` to NULL.
    """
    with _open(database, table, config, create=False) as (engine, name), engine.connect() as connection:
        for row in rows.set_aside(connection, existing_table(engine, name)):
            click.echo(json.dumps(row._asdict()))
