"""`holdback record`: the ledger, and the commands that act on chosen records."""

from typing import Any

import click

from ..web.delivery import in_target
from .api_client import Answer, Api
from .decisions import Decision, at_most_option, audited_command, dry_run_option
from .operator_options import (
    evidence_text,
    id_options,
    paged_command,
    search_option,
    show_records,
    status_text,
)
from .remote import operator_command
from .terminal import print_facts, say, when


@click.group()
def record() -> None:
    """See records, and withdraw, restore, retry or merge them."""


@record.command("list")
@click.argument("rule")
@click.option(
    "--only", type=click.Choice(["waiting", "held", "withdrawn", "marked", "failed", "duplicate"]), help="Just these."
)
@search_option
@paged_command(show_records)
def list_records(api: Api, rule: str, **query: Any) -> Answer:
    """List a rule's records with their last data."""
    return api.pages("records", "rules", rule, "records", **query)


def _show_record(view: Answer) -> None:
    say(f"{view['id']}: {status_text(view)}")
    deletion, withdrawal, mark = view["deletion"], view["withdrawal"], view["mark"]
    print_facts(
        {
            "In the target": in_target(view["in_target"], view.get("delivery")),
            "Remote id": view["remote_id"],
            "Version": None if view["version"] is None else str(view["version"]),
            "Error": view["error"],
            "Duplicate of": view["duplicate_of"],
            "Merged into": view["merged_into"],
            "Marked": mark and f"{when(mark['observation']['at'])}, missing from {mark['observation']['listing']}",
            "Grace ends": mark and when(mark["grace_ends_at"]),
            "Confirmed": mark and bool(mark["confirmations"]),
            "Blanked" if deletion and deletion["blanked"] else "Deleted": deletion
            and f"{when(deletion['at'])}, {evidence_text(deletion)}",
            "Withdrawn": withdrawal and when(withdrawal["at"]),
            "From hold": withdrawal and withdrawal["stop_id"],
            "Approved by": withdrawal and withdrawal["approved_by"],
            "Their note": withdrawal and withdrawal["note"],
            "Blocked": True if withdrawal and withdrawal["blocked"] else None,
            "Restorable until": withdrawal and when(withdrawal["restorable_until"]),
            "Data": view["data"],
        }
    )


@record.command()
@click.argument("rule")
@click.argument("record_id", metavar="ID")
@operator_command(_show_record)
def show(api: Api, rule: str, record_id: str) -> Answer:
    """Show one record: its status, evidence and last data."""
    return api.get("rules", rule, "records", record_id)


@record.command()
@click.argument("rule")
@click.option("--batch", "batches", multiple=True, metavar="NAME", help="Those of this batch. May be repeated.")
@click.option("--stop", "stop_id", type=click.IntRange(0), metavar="N", help="Those released from this hold.")
@id_options
@dry_run_option
@audited_command
def restore(
    decision: Decision, rule: str, batches: tuple[str, ...], stop_id: int | None, ids: tuple[str, ...] | None
) -> Answer:
    """Bring back withdrawn records, without asking the source.

    With --stop or --batch, it also calls off what a release has not yet withdrawn. With --id, it lifts a block.
    """
    if bool(ids) + bool(batches) + (stop_id is not None) != 1:
        raise click.UsageError("give exactly one of --id (or --ids-from), --batch and --stop")
    return decision.ask_and_send(rule, "restore", ids=ids, batches=batches or None, stop_id=stop_id)


@record.command()
@click.argument("rule")
@id_options
@audited_command
def retry(decision: Decision, rule: str, **fields: Any) -> Answer:
    """Send failed records to the target again: all of them, or those chosen."""
    return decision.send(rule, "retry", **fields)


@record.command()
@click.argument("rule")
@click.option("--survivor", required=True, metavar="ID", help="The record that stays.")
@click.option("--duplicate", required=True, metavar="ID", help="The record that is folded into it.")
@audited_command
def merge(decision: Decision, rule: str, **fields: Any) -> Answer:
    """Fold a duplicate into the record that has the same natural key."""
    return decision.send(rule, "merge", **fields)


@record.command()
@click.argument("rule")
@id_options
@click.option("--block", is_flag=True, help="The source cannot bring them back, until `record restore` names them.")
@click.option("--erase", is_flag=True, help="Also purge them from the ledger and the target. It cannot be undone.")
@at_most_option
@dry_run_option
@audited_command
def withdraw(decision: Decision, rule: str, **fields: Any) -> Answer:
    """Withdraw up to 100 records now, with no delay, even during a hold."""
    if not fields["ids"]:
        raise click.UsageError("give --id or --ids-from")
    return decision.ask_and_send(rule, "withdraw", **fields)
