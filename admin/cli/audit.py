"""`holdback audit` and `holdback rejected`: the commands that were issued, and the input that could not be used."""

from typing import Any

import click

from .api_client import Answer, Api
from .operator_options import paged_command
from .terminal import print_table, when


def _show_audit(page: Answer) -> None:
    rows = (
        (when(each["at"]), each["rule"], each["actor"], each["action"], each.get("reason", "applied"), _about(each))
        for each in page["entries"]
    )
    print_table(("at", "rule", "actor", "command", "result", "about"), rows, "No commands.")


def _about(answer: Answer) -> list[Any]:
    return [answer[name] for name in ("note", "message", "details") if answer.get(name)]


@click.command()
@click.option("--rule", help="Only this rule's.")
@paged_command(_show_audit)
def audit(api: Api, **query: Any) -> Answer:
    """List who issued which command and how it was answered, the newest first."""
    return api.pages("entries", "audit", **query)


def _show_rejected(page: Answer) -> None:
    rows = (
        (
            when(each["at"]),
            f"{each['topic']}/{each['partition']}@{each['offset']}",
            each["reason"],
            each["message"],
            each["input"][:200],
        )
        for each in page["entries"]
    )
    print_table(("at", "from", "reason", "message", "input"), rows, "Nothing was rejected.")


@click.command()
@paged_command(_show_rejected)
def rejected(api: Api, **query: Any) -> Answer:
    """List input on the topics that could not be used, the newest first."""
    return api.pages("entries", "rejected", **query)
