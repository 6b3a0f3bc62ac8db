"""`holdback inbox` and `holdback request`: what a recipient was told, and what became of a notification."""

from typing import Any

import click

from .api_client import Answer, Api
from .operator_options import paged_command
from .remote import operator_command
from .terminal import print_facts, print_table, say, when


@click.group()
def inbox() -> None:
    """See a recipient's notices, and mark them read."""


def _labels(notice: Answer) -> list[str]:
    if "withdrawn" in notice["labels"] and not notice["read"]:
        return list(notice["labels"])
    return ["read" if notice["read"] else "unread", *notice["labels"]]


def _show_inbox(page: Answer) -> None:
    say(f"{page['recipient']} at {page['tenant']}: {page['unread']:,} unread")
    rows = (
        (each["notice_id"], when(each["shown_at"]), _labels(each), each["count"], each["title"] or each["definition"])
        for each in page["notices"]
    )
    print_table(("notice", "shown", "state", "count", "title"), rows, "No notices.")


@inbox.command("show")
@click.argument("tenant")
@click.argument("recipient")
@paged_command(_show_inbox)
def show_inbox(api: Api, tenant: str, recipient: str, **query: Any) -> Answer:
    """List a recipient's notices, the newest first."""
    return api.pages("notices", "tenants", tenant, "inboxes", recipient, **query)


@inbox.command()
@click.argument("tenant")
@click.argument("notice_id")
@operator_command(lambda notice: say(f"{'Marked read' if notice['read'] else 'Queued'}: {notice['notice_id']}"))
def read(api: Api, tenant: str, notice_id: str) -> Answer:
    """Mark a notice read."""
    return api.post("tenants", tenant, "notices", notice_id, "read")


@click.group()
def request() -> None:
    """See what became of a notification."""


def _show_request(history: Answer) -> None:
    say(f"{history['request_id']} at {history['tenant']}: {history['state']}")
    print_facts(
        {
            "Told": f"{history['told']:,} of {history['recipients']:,}",
            "Why nobody": history["explanation"],
            "Closed by": history["reason"],
            "Superseded by": history["superseded_by"],
            "Note": history["note"],
            "Definition": history["definition"],
            "Title": "(redacted)" if history["redacted"] else history["title"],
            **{name.title(): when(history[f"{name}_at"]) for name in ("arrived", "expires", "tombstoned", "closed")},
        }
    )
    if history["notices"]:
        say()
        rows = (
            (each["recipient"], each["notice_id"], _labels(each), [_delivery(sent) for sent in each["deliveries"]])
            for each in history["notices"]
        )
        print_table(("recipient", "notice", "state", "deliveries"), rows)


def _delivery(delivery: Answer) -> str:
    return f"{delivery['channel']}: {delivery['state']}" + (f" ({delivery['error']})" if delivery["error"] else "")


@request.command("show")
@click.argument("tenant")
@click.argument("request_id")
@paged_command(_show_request)
def show_request(api: Api, tenant: str, request_id: str, **query: Any) -> Answer:
    """Show who was told and how, or why nobody was."""
    return api.pages("notices", "tenants", tenant, "requests", request_id, **query)
