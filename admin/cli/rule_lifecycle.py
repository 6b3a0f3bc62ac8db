"""`holdback rule add`, `delete` and `templates`."""

import sys
from contextlib import AbstractContextManager
from typing import Any

import click

from ...connectors.text import counted
from .api_client import Answer, Api
from .operator_options import audit_options
from .options import Connection
from .remote import operator_command
from .terminal import plain, print_table, say


class _FirstConnection(Connection):
    """Adding a rule may be the first thing that is done with a data folder."""

    def open(self, *, create: bool = False) -> AbstractContextManager[Any]:  # type: ignore[override]
        return super().open(create=bool(self.config.templates))


def _show_added(answer: Answer) -> None:
    say(f"Added the rule {answer['rule']} from the template {answer['details']['template']}.")


@click.command()
@click.argument("rule")
@click.argument("values", nargs=-1, metavar="[VARIABLE=VALUE]...")
@click.option("--template", required=True, metavar="NAME", help="A [templates.NAME] of the workers' file.")
@click.option("--existing", is_flag=True, help="The rule exists with no template, and is to keep its ledger.")
@audit_options
@operator_command(_show_added, kind=_FirstConnection)
def add(api: Api, connection: Connection, rule: str, values: tuple[str, ...], **fields: Any) -> Answer:
    """Make a rule from a template, and start its connectors.

    \b
    holdback rule add c42 --template shop customer=42
    """
    variables: dict[str, str] = {}
    for pair in values:
        name, equals, value = pair.partition("=")
        if not equals or name in variables:
            raise click.UsageError(f"{name!r} is given twice" if equals else f"{pair!r} is not VARIABLE=VALUE")
        variables[name] = value
    return api.command(rule, "rule.add", variables=variables, **fields)


def _show_deleted(answer: Answer) -> None:
    say(f"Deleted the rule {answer['rule']}. Its target is as it was.")


@click.command()
@click.argument("rule")
@click.option("--yes", is_flag=True, help="Do not ask. Needed away from a terminal.")
@audit_options
@operator_command(_show_deleted)
def delete(api: Api, rule: str, yes: bool, **fields: Any) -> Answer:
    """Stop a rule's connectors and drop its state for good. It withdraws nothing, and asks first."""
    if not yes:
        counts = api.get("rules", rule)["counts"]
        loss = (
            f"This drops the ledger of {plain(rule)} for good: {counted(counts['known'], 'live record')}, "
            f"{counts['waiting']:,} waiting, {counts['withdrawn']:,} restorable and {counts['blocked']:,} blocked. "
            "Its target keeps what it has."
        )
        if not sys.stdin.isatty():
            raise click.UsageError(f"{loss} To confirm, add --yes.")
        click.confirm(f"{loss}\nDelete the rule?", abort=True, err=True)
    return api.command(rule, "rule.delete", **fields)


def _show_templates(answer: Answer) -> None:
    rows = (
        (each["name"], each["rules"], " ".join(f"{name}={pattern}" for name, pattern in each["variables"].items()))
        for each in answer["templates"]
    )
    print_table(("template", "rules", "variables"), rows, "No templates.")


@click.command()
@operator_command(_show_templates)
def templates(api: Api) -> Answer:
    """List the templates, with the patterns of their variables."""
    return api.get("templates")
