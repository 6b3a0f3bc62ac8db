"""`holdback hold`: see what is stopped, and settle a hold."""

import codecs
import os
import sys
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

import click

from ..web.problems import not_found
from .api_client import Answer, Api
from .durations import Duration
from .operator_options import audited_command, evidence_text, id_options, paged_command, search_option, show_records
from .options import Command
from .remote import operator_command
from .terminal import age, command_line, plain, print_facts, print_table, say, when


def _rule_and_stop(command: Command) -> Command:
    text = "The stop's number.  [default: the open hold]"
    stop = click.option("--stop", "stop_id", type=click.IntRange(0), metavar="N", help=text)
    return click.argument("rule")(stop(command))


@click.group()
def hold() -> None:
    """See what is stopped, and settle a hold. Waiting deletes nothing."""


def _show_stops(page: Answer) -> None:
    rows = (
        (stop["rule"], stop["stop_id"], stop["kind"], age(stop["opened_at"]), stop["counts"]["held"], stop["summary"])
        for stop in page["stops"]
    )
    none = "None of the rules that this token covers is stopped." if page.get("scoped") else "Nothing is stopped."
    print_table(
        ("rule", "stop", "kind", "open for", "held", "why"), rows, "No stop matches." if page.get("open") else none
    )


@hold.command("list")
@click.option(
    "--sort", type=click.Choice(["oldest", "newest", "size", "share"]), help="Which come first.  [default: oldest]"
)
@click.option("--kind", type=click.Choice(["breaker", "manual", "clear_burst"]), help="Only stops of this kind.")
@search_option
@click.option("--min-size", type=click.IntRange(0), metavar="N", help="Only those of at least this many records.")
@click.option("--min-share", type=click.FloatRange(0, 1), metavar="SHARE", help="Of the target, such as 0.25.")
@click.option("--min-age", type=Duration(), help="Only those that have been open this long.")
@paged_command(_show_stops)
def list_stops(api: Api, min_age: timedelta | None, **query: Any) -> Answer:
    """List every open stop."""
    return api.pages("stops", "stops", min_age=min_age.total_seconds() if min_age else None, **query)


def _show_stop(stop: Answer) -> None:
    say(f"{stop['rule']}, stop {stop['stop_id']} ({stop['kind']}): {stop['summary']}")
    ended, detail, counts = stop["ended"], stop["hold"], stop["counts"]
    print_facts(
        {
            "Opened": f"{when(stop['opened_at'])}, {age(stop['opened_at'])} ago",
            "Note": stop["note"],
            "Ended": ended and f"{when(ended['at'])}, {ended['reason']} by {ended['actor'] or 'Holdback'}",
            "Rule": stop["state"],
        }
    )
    if detail is None:
        return
    print_facts(
        {
            "Counted and still waiting": detail["still_waiting"],
            "Come back or settled": detail["no_longer_waiting"],
            "Arrived since": detail["arrived_since"],
            "Withdrawn in this window": f"{counts['recent']:,} of a limit of {counts['limit']:,}",
        },
        "Now",
    )
    say()
    rows = ((group["records"], evidence_text(group)) for group in detail["evidence"])
    print_table(("records", f"evidence, from the oldest {detail['sampled']:,}"), rows, "No record is held.")
    which = (stop["rule"], "--stop", stop["stop_id"])
    print_facts(
        {
            "See them": command_line("hold", "records", *which),
            "Withdraw them": command_line("hold", "release", *which, "--count", stop["finding"]["waiting"]),
            "Keep them": command_line("hold", "keep", *which),
            "Discard and recount": command_line("hold", "discard", *which),
        },
        "Waiting deletes nothing.",
    )


@hold.command()
@_rule_and_stop
@operator_command(_show_stop)
def show(api: Api, rule: str, stop_id: int | None) -> Answer:
    """Show a hold's finding and evidence, and how it stands now."""
    return api.get("rules", rule, "stops", _stop_id(api, rule, stop_id))


@hold.command()
@_rule_and_stop
@search_option
@paged_command(show_records)
def records(api: Api, rule: str, stop_id: int | None, **query: Any) -> Answer:
    """List the held records with their last data."""
    return api.pages("records", "rules", rule, "stops", _stop_id(api, rule, stop_id), "records", **query)


@hold.command()
@_rule_and_stop
@search_option
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file.")
@operator_command(lambda answer: say(f"Wrote {answer['file']}."))
def export(api: Api, rule: str, stop_id: int | None, search: str | None, output: Path | None) -> Answer | None:
    """Write all the held records as CSV."""
    chunks = api.download("rules", rule, "stops", _stop_id(api, rule, stop_id), "records.csv", search=search)
    if output is not None:
        _save(chunks, output)
        return {"file": str(output)}
    if sys.stdout.isatty():
        for text in codecs.iterdecode(chunks, "utf-8-sig"):
            click.echo("\n".join(plain(line.removesuffix("\r")) for line in text.split("\n")), nl=False)
    else:
        for chunk in chunks:
            click.echo(chunk, nl=False)
    return None


@hold.command()
@_rule_and_stop
@click.option("--count", type=click.IntRange(0), metavar="N", help="The finding's count, or the number of ids.")
@id_options
@audited_command
def release(
    api: Api, rule: str, stop_id: int | None, count: int | None, ids: tuple[str, ...] | None, **fields: Any
) -> Answer:
    """Withdraw the records that a hold counted.

    You must state how many, so that you approve only what you have seen. Without --count, you are asked.
    """
    stop_id = _stop_id(api, rule, stop_id)
    if count is None:
        count = _prompt_for_count(api.get("rules", rule, "stops", stop_id), ids)
    return api.command(rule, "release", stop_id=stop_id, count=count, ids=ids, **fields)


@hold.command()
@_rule_and_stop
@id_options
@audited_command
def keep(api: Api, rule: str, stop_id: int | None, ids: tuple[str, ...] | None, **fields: Any) -> Answer:
    """Call off the deletions that a hold counted.

    With --id it needs no hold, and works on any waiting record.
    """
    return api.command(rule, "keep", stop_id=stop_id if ids else _stop_id(api, rule, stop_id), ids=ids, **fields)


@hold.command()
@_rule_and_stop
@audited_command
def discard(api: Api, rule: str, stop_id: int | None, **fields: Any) -> Answer:
    """Close a hold unapproved, and count afresh.

    If what is waiting is now within the limit, it is withdrawn. Otherwise a new hold opens.
    """
    return api.command(rule, "discard", stop_id=_stop_id(api, rule, stop_id), **fields)


def _stop_id(api: Api, rule: str, stop_id: int | None) -> int:
    """The one given with --stop, or else that of the rule's open hold."""
    if stop_id is not None:
        return stop_id
    for stop in api.get("rules", rule)["stops"]:
        if stop["kind"] == "breaker":
            return int(stop["stop_id"])
    raise not_found(f"the rule {rule!r} has no open hold")


def _prompt_for_count(stop: Answer, ids: tuple[str, ...] | None) -> int:
    if stop["hold"] is None:
        raise not_found(f"stop {stop['stop_id']} of the rule {stop['rule']!r} is not an open hold")
    counted = len(ids) if ids else stop["finding"]["waiting"]
    effect = f"This withdraws {len(ids) if ids else stop['hold']['still_waiting']:,}"
    effect += " by id." if ids else f" of the {counted:,} that the hold counted."
    if not sys.stdin.isatty():
        raise click.UsageError(f"{effect} To confirm, add --count {counted}.")
    click.echo(f"{plain(stop['summary'])}\n{effect}", err=True)
    typed: int = click.prompt(f"To confirm, type {counted}", type=click.IntRange(0), err=True)
    return typed


def _save(chunks: Iterator[bytes], output: Path) -> None:
    """Write a draft and rename it, so that a failure leaves no partial file. A device or pipe is written directly."""
    direct = output.exists() and not output.is_file()
    draft = output if direct else output.with_name(f"{output.name}.{os.getpid()}.part")
    try:
        with draft.open("wb") as file:
            file.writelines(chunks)
        if not direct:
            draft.replace(output)
    except OSError as error:
        if error.filename:
            error.filename = str(output)
        raise
    finally:
        if not direct:
            draft.unlink(missing_ok=True)
