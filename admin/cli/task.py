"""`holdback task`: which tasks fail, and setting aside an event that is the cause."""

import click

from .api_client import Answer, Api
from .remote import operator_command
from .terminal import print_table, say


@click.group()
def task() -> None:
    """See which tasks fail, and set aside an event that is the cause."""


def _show_tasks(answer: Answer) -> None:
    named = {f"{each['side']}-{each['partition']}": each for each in answer["tasks"]}
    print_table(
        ("task", "state", "failures"), ((name, each["state"], each["failures"]) for name, each in named.items())
    )
    for name, each in named.items():
        if each["message"]:
            say()
            say(f"{name}: {each['message']}")


@task.command("list")
@operator_command(_show_tasks)
def list_tasks(api: Api) -> Answer:
    """List the tasks of all workers, and say why any of them fails."""
    return api.get("tasks")


def _show_entry(entry: Answer) -> None:
    event = entry["details"]
    say(
        f"Offset {event['offset']} of partition {event['partition']} of {event['topic']} was set aside by "
        f"{entry['actor']}, and was not applied. `holdback rejected --whole` prints it."
    )


@task.command("set-aside")
@click.argument("topic", type=click.Choice(["records", "commands", "notices"]))
@click.argument("partition", type=click.IntRange(0))
@click.argument("offset", type=click.IntRange(0))
@click.option("--note", metavar="TEXT", help="Why, for the audit trail.")
@operator_command(_show_entry)
def set_aside(api: Api, **fields: str | int | None) -> Answer:
    """Move the event that makes a task fail to the rejected topic.

    `holdback task list` and the worker's log give the three arguments. Any other event is refused.
    """
    return api.post_and_wait("tasks", "set-aside", **fields)
