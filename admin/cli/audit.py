"""`holdback audit` and `holdback rejected`: the commands that were issued, and the input that could not be used."""

from typing import Any

import click

from .api_client import Answer, Api
from .decisions import happened
from .operator_options import paged_command
from .terminal import plain, print_facts, print_table, say, when

_QUOTED_CHARACTERS = 200

_rule_option = click.option("--rule", help="Only this rule's.")
_tenant_option = click.option("--tenant", help="Only this tenant's.")


def _owner(entry: Answer) -> str | None:
    return entry.get("rule") or (entry.get("tenant") and f"tenant {entry['tenant']}")


def _show_audit(page: Answer) -> None:
    rows = (
        (when(each["logged_at"]), _owner(each), each["actor"], each["action"], _result(each), _about(each))
        for each in page["entries"]
    )
    print_table(("at", "rule", "actor", "command", "result", "about"), rows, "No commands.")
    for each in page["entries"]:
        if "whole" in each and (ids := each["details"].get("ids")):
            which = "All" if each["whole"] else "The log no longer has the command. The first"
            say()
            say(f"{which} {len(ids):,} ids of {each['actor']}'s {each['action']} at {when(each['logged_at'])}:")
            for record_id in ids:
                say(record_id)


def _result(entry: Answer) -> str:
    return "sent" if entry["type"] == "tenant.action" else str(entry.get("reason", "applied"))


def _about(entry: Answer) -> str | None:
    """The result's sentences, and then the note, the refusal's message and the command's fields."""
    parts = [happened(entry["result"])] if entry.get("result") else []
    parts += [plain(entry[name]) for name in ("note", "message", "details") if entry.get(name)]
    leading = [part if part.endswith(".") else f"{part}," for part in parts[:-1]]
    return " ".join(leading + parts[-1:]) or None


@click.command()
@_rule_option
@_tenant_option
@click.option("--actor", metavar="NAME", help="Only this person's.")
@click.option("--command", "action", metavar="TYPE", help="Only commands of this type, such as release.")
@click.option("--command-id", metavar="ID", help="Only this command.")
@click.option("--since", metavar="DATE", help="From this day in UTC, or this RFC 3339 time.")
@click.option("--until", metavar="DATE", help="Up to the end of this day, or this time.")
@click.option("--all-ids", is_flag=True, help="Name every id of each command, and not only the first 20.")
@paged_command(_show_audit)
def audit(api: Api, all_ids: bool, **query: Any) -> Answer:
    """List who issued which command and how it was answered, the newest first."""
    page = api.pages("entries", "audit", **query)
    for entry in page["entries"] if all_ids else ():
        if any(isinstance(value, list) for value in entry["details"].values()):
            detail = api.get("audit", entry["ref"])
            entry |= detail["entry"] | {"whole": detail["whole"]}
    return page


def _show_rejected(page: Answer) -> None:
    rows = (
        (
            when(each["at"]),
            _owner(each),
            f"{each['topic']}/{each['partition']}@{each['offset']}",
            each["reason"],
            each["message"],
            each["input"][:_QUOTED_CHARACTERS],
        )
        for each in page["entries"]
    )
    print_table(("at", "rule", "from", "reason", "message", "input"), rows, "Nothing on the topics was rejected.")
    if page.get("whole"):
        for each in page["entries"]:
            say()
            say(each["input"] + (" (its topic no longer has the rest)" if each["truncated"] else ""))
    if outbox := page.get("outbox"):
        say()
        say(outbox["error"] or f"Set aside in the outbox, for all rules and tenants: {outbox['total']:,}.")
        length = None if page.get("whole") else _QUOTED_CHARACTERS
        if aside := [(row["id"], _owner(row), row["error"], (row["input"] or "")[:length]) for row in outbox["rows"]]:
            print_table(("row", "rule", "error", "input"), aside)
    if (http := page.get("http")) and http["senders"]:
        senders = {
            each["token"]: f"{each['events']:,}, the last for {each['last_message']}" for each in http["senders"]
        }
        print_facts(senders, f"Events that this worker has refused over HTTP since {when(http['since'])}")


@click.command()
@_rule_option
@_tenant_option
@click.option("--whole", is_flag=True, help="Print each whole event.")
@paged_command(_show_rejected)
def rejected(api: Api, whole: bool, **query: Any) -> Answer:
    """List input that could not be used, the newest first."""
    page = api.pages("entries", "rejected", **query)
    if not whole:
        return page
    entries = [api.get("rejected", each["ref"]) if each["truncated"] else each for each in page["entries"]]
    return page | {"entries": entries, "whole": True}
