"""`holdback inbox` and `holdback request`: what a recipient was told, and what became of a notification."""

import sys
from typing import Any

import click

from ...agents.notices.views.models import Fate, RecipientRequests, RequestRecipients, RequestView, TakeBackPlan
from ...connectors.text import clip, counted
from ...schemas.jsontext import dumps
from ..web import notice_wording as words
from ..web.wire import from_json
from .api_client import Answer, Api
from .operator_options import paged_command
from .remote import operator_command
from .terminal import command_line, plain, print_facts, print_table, say, when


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
    if not page["notices"]:
        say(f"To see why: {command_line('request', 'list', page['tenant'], page['recipient'])}")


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
    """Mark a notice read. If support does it, that is audited."""
    return api.post("tenants", tenant, "notices", notice_id, "read")


@click.group()
def request() -> None:
    """See what became of notifications, and take them back."""


def _line(line: words.Line) -> str:
    text = " ".join(filter(None, (line.text, line.request_id)))
    at = when(line.at.isoformat()) if line.at else None
    return " ".join(filter(None, (line.label.lower(), at and line.at_is, at, text and f"({text})")))


def _fate(fate: Fate, view: RequestView) -> str:
    parts = [", ".join(map(_line, words.inbox_lines(fate, view)))]
    if fate.why_untold is None:
        parts += [f"{one.channel}: {', '.join(map(_line, words.channel_lines(one, view)))}" for one in fate.channels]
    return "; ".join(parts)


def _show_request(answer: Answer) -> None:
    page = from_json(RequestRecipients, dumps(answer["by_recipient"]))
    view, totals = page.request, page.totals
    say(f"{view.request_id} at {view.tenant}: {view.state}")
    print_facts(
        {
            "Told": f"{view.told:,} of {view.recipients:,}",
            "Why nobody": view.explanation,
            "Taken back from": view.removed or None,
            "Closed by": view.reason,
            "Superseded by": view.superseded_by,
            "Note": view.note,
            "Definition": view.definition,
            "Title": "(redacted)" if view.redacted else view.title,
            **{label: when(at.isoformat()) for label, at in words.times(view)},
            "Deliveries": _counts(totals.deliveries) if totals else None,
            "Recalls": _counts(totals.recalls) if totals else None,
            "Ids not kept": page.unlisted or None,
        }
    )
    if page.recipients:
        say()
        print_table(("recipient", "what happened"), ((one.recipient, _fate(one, view)) for one in page.recipients))


def _counts(counts: dict[Any, int]) -> list[str] | None:
    return [f"{count:,} {status.replace('_', ' ')}" for status, count in counts.items() if count] or None


@request.command("show")
@click.argument("tenant")
@click.argument("request_id")
@paged_command(_show_request)
def show_request(api: Api, tenant: str, request_id: str, **query: Any) -> Answer:
    """Show who was told and how, or why they were not."""
    address = "tenants", tenant, "requests", request_id
    history = api.pages("notices", *address, **query)
    by_recipient = api.pages("recipients", *address, "recipients", **query)
    # Both lists go on from one cursor, and that of recipients also has those who were not told.
    last = by_recipient["next"]
    notices = [notice for notice in history["notices"] if last is None or notice["recipient"] <= last]
    return history | {"notices": notices, "by_recipient": by_recipient, "next": last}


def _show_requests(answer: Answer) -> None:
    page = from_json(RecipientRequests, dumps(answer))
    rows = [
        (one.request.request_id, one.request.arrived_at, one.request.title, _fate(one, one.request))
        for one in page.requests
    ]
    rows += [(one.request_id or "", one.at, None, f"rejected ({one.message})") for one in page.rejected]
    print_table(
        ("request", "arrived", "title", "what happened"),
        ((name, at and when(at.isoformat()), title and clip(title, 40), fate) for name, at, title, fate in rows),
        "No request that is still kept names this recipient.",
    )
    if page.complete_since:
        say(f"{words.INCOMPLETE} {when(page.complete_since.isoformat())}.")


@request.command("list")
@click.argument("tenant")
@click.argument("recipient")
@paged_command(_show_requests)
def list_requests(api: Api, tenant: str, recipient: str, **query: Any) -> Answer:
    """List every request that named a recipient, with what happened and why."""
    return api.pages("requests", "tenants", tenant, "recipients", recipient, "requests", **query)


def _show_taken_back(answer: Answer) -> None:
    request_id, people = answer["request"]["request_id"], counted(answer["recipients"], "recipient")
    say(
        {
            "done": f"Taken back: {request_id}, from {people}.",
            "queued": f"Queued behind a backlog: taking {request_id} back from {people}.",
            "nothing_left": f"Already taken back, so nothing was done again: {request_id}.",
        }[answer["status"]]
    )


@request.command()
@click.argument("tenant")
@click.argument("request_id")
@click.option("--recipient", "recipients", multiple=True, metavar="ID", help="Only from this one. May be repeated.")
@click.option("--note", metavar="TEXT", help="Why, for the audit trail.")
@click.option("--yes", is_flag=True, help="Do not ask first. It asks only on a terminal.")
@operator_command(_show_taken_back)
def cancel(api: Api, tenant: str, request_id: str, recipients: tuple[str, ...], note: str | None, yes: bool) -> Answer:
    """Take a request back: stop what waits, withdraw its notices, and ask for recalls."""
    address, asked = ("tenants", tenant, "requests", request_id, "cancel"), {"recipients": recipients or None}
    if not yes and sys.stdin.isatty() and (answer := api.post(*address, **asked, dry_run=True))["is_left"]:
        plan = from_json(TakeBackPlan, dumps(answer))
        for effect in words.effects(plan):
            click.echo(effect, err=True)
        question = f"Take {plain(request_id)} back from {counted(plan.recipients, 'recipient')}?"
        click.confirm(question, abort=True, err=True)
    return api.post(*address, **asked, note=note)
