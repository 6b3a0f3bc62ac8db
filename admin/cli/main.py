"""The table of commands, and the one place where an error becomes a message and an exit code."""

import atexit
import gc
import os
import sys
from difflib import get_close_matches
from importlib import import_module
from typing import Any

import click

from ...connectors.text import printable
from .ctrl_c import CtrlC

# Name: ("module:attribute", summary). A module is imported only when its command runs, to keep start-up fast.
COMMANDS = {
    "demo": ("demo.command:demo", "See it work, with no set-up, and settle a hold in the panel."),
    "init": ("init.command:init", "Write a first configuration from an export."),
    "run": ("run:run", "Apply a file of events with no broker, and print the outcomes."),
    "serve": ("serve:serve", "Run a worker and its HTTP API, on Kafka or on an embedded log."),
    "sync": ("sync.command:sync", "Read a rule's source once and bring its target up to date, as a cron job."),
    "simulate": ("simulate.command:simulate", "Replay past exports or events, and suggest a limit."),
    "broker": ("broker.command:broker", "Run Apache Kafka on this machine, to try things out."),
    "send": ("send:send", "Publish a file of events."),
    "tail": ("tail:tail", "Print the messages on a topic."),
    "hold": ("hold:hold", "See what is stopped, and settle a hold."),
    "rule": ("rule:rule", "See, add, change and delete rules, and stop, resume or repair one."),
    "record": ("record:record", "See records, and withdraw, restore, retry or merge them."),
    "target": ("target:target", "Compare a rule's target with the ledger, or put it right."),
    "inbox": ("notices:inbox", "See a recipient's notices, and mark them read."),
    "request": ("notices:request", "See what became of notifications, and take them back."),
    "task": ("task:task", "See which tasks fail, and set aside an event that is the cause."),
    "audit": ("audit:audit", "List who issued which command."),
    "rejected": ("audit:rejected", "List input that could not be used."),
    "backup": ("backup:backup", "Write a stopped deployment to a file."),
    "load": ("backup:load", "Put a backup into a new deployment, with any number of partitions."),
    "schema": ("schema:schema", "Print the JSON Schema of an event or outcome."),
    "outbox": ("outbox:outbox", "Create a producer's outbox table, or list the rows that were set aside."),
    "config": ("config:config", "Check a configuration file."),
}

EXIT_REFUSED = 1
EXIT_UNUSABLE = 2
EXIT_UNREACHABLE = 3
_EXIT_INTERRUPTED = 130
_EXIT_BROKEN_PIPE = 141


def _exit_code(error: Exception) -> int | None:
    """None for an unexpected error, which is raised again with its traceback."""
    from ...schemas.rejections import InputError
    from ...streams.bus import DeliveryError, PositionLost
    from ...streams.runtime import Unavailable
    from ...tables.errors import StateError
    from ..errors import SetupError

    if isinstance(error, InputError):
        return EXIT_REFUSED
    if isinstance(error, DeliveryError | Unavailable | TimeoutError | ConnectionError):
        return EXIT_UNREACHABLE
    if isinstance(error, SetupError | StateError | PositionLost | OSError):
        return EXIT_UNUSABLE
    return None


def _message(error: Exception) -> str:
    text = str(error)
    if isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return "\n".join(map(printable, text.split("\n")))


class _Commands(click.Group):
    _ctrl_c = CtrlC()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run as the process's program."""
        # Imports make many objects and little garbage. Walking them as they come, and again at exit, would take
        # about a third of a short command's time. A command therefore has to close whatever it writes to.
        gc.set_threshold(100_000, 10, 10)
        atexit.register(gc.freeze)
        self._ctrl_c.install()
        return super().__call__(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if not ctx.resilient_parsing and (close := get_close_matches(cmd_name, COMMANDS, n=1)):
                ctx.fail(f"there is no command {cmd_name!r}: did you mean {close[0]}?")
            return None
        module, _, attribute = COMMANDS[cmd_name][0].partition(":")
        command: click.Command = getattr(import_module(f".{module}", __package__), attribute)
        if isinstance(command, click.Group):
            # Click wraps a `short_help`, but cuts off a summary that it takes from the docstring.
            for each in command.commands.values():
                each.short_help = each.get_short_help_str(sys.maxsize)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
            return result
        except KeyboardInterrupt:
            ctx.exit(_EXIT_INTERRUPTED)
        except BrokenPipeError:
            # Python flushes stdout at exit, which would print a second BrokenPipeError.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(_EXIT_BROKEN_PIPE)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except Exception as error:
            if (code := _exit_code(error)) is None:
                # A library that was interrupted may raise an error of its own in KeyboardInterrupt's place.
                if self._ctrl_c.was_pressed:
                    ctx.exit(_EXIT_INTERRUPTED)
                raise
            click.echo(f"Error: {_message(error)}", err=True)
            ctx.exit(code)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="holdback", prog_name="holdback", message="%(prog)s %(version)s")
def main() -> None:
    """Holdback makes taking things back safe: deletions wait behind a breaker, and notifications can be cancelled."""
