"""The command, and the file that it writes."""

import json
import os
import re
import unicodedata
from pathlib import Path

import click

from ....connectors.sources.config import FileConfig
from ....connectors.sources.errors import SourceError
from ....connectors.sources.listing import open_source
from ....connectors.sources.shape import list_names
from ....connectors.text import counted
from ...errors import SetupError
from ..progress import progress_bar
from ..terminal import command_line, say
from .identity import Proposal, propose, read_columns

_PROBLEMS_SHOWN = 5
_CONFIG = """\
[server]
data = "holdback-data"  # the ledger; back it up

[rules.{key}]
refresh = "24h"         # how often the export is made; a missing record goes after twice this
max_fraction = 0.1      # more than this share in a day is held until a person decides
max_age = "3d"          # alert if the export stops being made
flap_grace = "174h"     # wait a week for a record that has gone missing and come back before
guard_fields = ["*"]    # hold a mass blanking of any column, as if it were a deletion
# mode = "observe"      # hold nothing, and only report what would have been held

[rules.{key}.source]
kind = "file"
path = {path}
{sheet}# What identifies a record. It must never change.{doubt}
id = {id}
# on_duplicate = "last" # if an id may repeat with different data

[rules.{key}.target]
kind = "sql"
url = {url}
# url = "${{DATABASE_URL}}" # or PostgreSQL, from the environment
table = {table}
# The table is created, with each record in one JSON column. To fill a table of your own, list its columns:
# columns = ["name", "team"]
"""


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--id", "id_names", multiple=True, metavar="COLUMN", help="Use this as the id. Repeat it for several columns."
)
@click.option("--sheet", metavar="NAME", help="The sheet to read, if the workbook has several.")
@click.option("--rule", metavar="NAME", help="The rule's name. By default it comes from the file's.")
@click.option(
    "--output",
    type=click.Path(path_type=Path),
    default="holdback.toml",
    show_default=True,
    help="It must not exist yet.",
)
def init(file: Path, id_names: tuple[str, ...], sheet: str | None, rule: str | None, output: Path) -> None:
    """Look at an export, propose its id column, and write a configuration with the recommended guards.

    FILE is a CSV, TSV, JSON or Excel file. The rule's target is a table in a new SQLite file.
    """
    if output.exists():
        raise SetupError(f"{output} exists already: move it, or give another --output")
    name = _plain_name(file.stem if rule is None else rule)
    config = FileConfig(path=file.absolute(), sheet=sheet)
    proposal = Proposal(list(id_names), None) if id_names else _propose(config)
    reading = open_source(config.model_copy(update={"id": proposal.names}), name).read()
    with progress_bar() as show:
        for _ in reading:
            show(f"Reading the export: {reading.summary.count:,} records", reading.summary.fraction)
    count, problems = reading.summary.count, reading.summary.problems
    if problems and not count:
        raise SetupError(problems[0])
    path = os.path.relpath(file, output.parent)
    values = {
        "key": _toml(rule) if rule not in (None, name) else name,
        "path": _toml(str(file.absolute()) if path.startswith("~") else path),
        "sheet": "" if sheet is None else f"sheet = {_toml(sheet)}\n",
        "doubt": "" if proposal.doubt is None else f"\n# {proposal.doubt}.",
        "id": _toml(proposal.names if len(proposal.names) > 1 else proposal.names[0]),
        "url": _toml(f"sqlite:///{name}-target.db"),
        "table": _toml(name),
    }
    with output.open("x", encoding="utf-8") as written:
        written.write(_CONFIG.format_map(values))
    say(f"Wrote {output}. The export has {counted(count, 'record')}, identified by {list_names(proposal.names)}.")
    if proposal.doubt is not None:
        say(f"Check that id. {proposal.doubt}.")
    if problems:
        say("Until these are put right, a run fails and nothing counts as missing:")
        for problem in problems[:_PROBLEMS_SHOWN]:
            say(f"  {problem}")
    elsewhere = [] if output == Path("holdback.toml") else ["--config", output]
    say(f"Try it, changing nothing: {command_line('sync', rule or name, '--dry-run', *elsewhere)}")


def _propose(config: FileConfig) -> Proposal:
    try:
        columns = read_columns(config)
    except SourceError as error:
        raise SetupError(f"{config.path}: {error}") from None
    if not columns:
        raise SetupError(f"{config.path} has no rows from which to propose an id: give --id")
    if (proposal := propose(columns)) is None:
        raise SetupError(
            f"no column, and no two together, are filled and different in every row: give --id. "
            f"The columns are {list_names(columns)}"
        )
    return proposal


def _plain_name(text: str) -> str:
    """Fit for a table and a file, and without the date that an export's name often ends in."""
    letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    words = re.sub(r"[\W_]\d[\d\W_]*$", "", letters)
    return re.sub(r"[\W_]+", "_", words).strip("_")[:50] or "records"


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
