import subprocess
import sys
from importlib.metadata import version

import click
import pytest
from click.testing import CliRunner

from holdback.admin.cli.main import COMMANDS, main
from holdback.admin.errors import ConfigError
from holdback.schemas.rejections import InputError
from holdback.streams.bus import DeliveryError
from holdback.tables.errors import FolderInUse
from tests.support.workers import holdback

HEAVY = {"faust", "fastapi", "sqlalchemy", "confluent_kafka", "httpx"}


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_in_the_table_loads(name):
    result = CliRunner().invoke(main, [name, "--help"], prog_name="holdback")
    assert (result.exit_code, result.output.split()[:3]) == (0, ["Usage:", "holdback", name])


@pytest.mark.parametrize("name", COMMANDS)
def test_no_summary_of_a_command_is_cut_off(name):
    listed = CliRunner().invoke(main, [name, "--help"], terminal_width=60).output.partition("\nCommands:\n")[2]
    assert "..." not in listed


def test_the_package_runs_as_a_module():
    assert holdback("--version").stdout == f"holdback {version('holdback')}\n"


@pytest.mark.parametrize("arguments", [["--help"], ["run", "-"]])
def test_light_commands_import_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "holdback", *arguments]
    done = subprocess.run(command, input="", capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert imported & HEAVY == set()


def test_a_mistyped_command_gets_a_suggestion():
    result = CliRunner().invoke(main, ["sevre"])
    assert (result.exit_code, "did you mean serve?" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("error", "exit_code", "said"),
    [
        (InputError("invalid", "id: \x1b[2Jis bad"), 1, "Error: id: \\x1b[2Jis bad\n"),
        (ConfigError("one\ntwo"), 2, "Error: one\ntwo\n"),
        (FolderInUse("in use"), 2, "Error: in use\n"),
        (FileNotFoundError(2, "No such file", "x.csv"), 2, "Error: x.csv: No such file\n"),
        (DeliveryError("away"), 3, "Error: away\n"),
        (TimeoutError("no answer"), 3, "Error: no answer\n"),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_a_foreseen_error_is_one_message_and_an_exit_code(monkeypatch, error, exit_code, said):
    result = invoke_raising(monkeypatch, error)
    assert (result.exit_code, result.stderr) == (exit_code, said)


def test_a_bug_is_not_dressed_up(monkeypatch):
    assert isinstance(invoke_raising(monkeypatch, KeyError("bug")).exception, KeyError)


def invoke_raising(monkeypatch, error):
    @click.command()
    def failing():
        raise error

    monkeypatch.setattr("holdback.admin.cli.schema.schema", failing)
    return CliRunner().invoke(main, ["schema"])
