"""`holdback hold`: see what is stopped, and settle a hold."""

import codecs
import os
import sys
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

import click

from ...agents.records.views.explanation import Explanation
from ...agents.records.views.models import Settlement
from ...connectors.alerts.explanation import in_brief
from ...connectors.text import rule_command
from ..web import effects
from . import settle
from .api_client import Answer, Api
from .durations import Duration
from .operator_options import (
    evidence_text,
    hold_id,
    paged_command,
    rule_and_stop,
    search_option,
    show_records,
)
from .remote import operator_command
from .terminal import age, plain, print_facts, print_table, say, when

_GROUPS_SHOWN = 20


@click.group(commands=[settle.release, settle.keep, settle.discard])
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
    ended, detail = stop["ended"], stop["hold"]
    explanation = detail and detail["explanation"] and Explanation.model_validate(detail["explanation"])
    if explanation and explanation.traits:
        say(in_brief(explanation))
    print_facts(
        {
            "Opened": f"{when(stop['opened_at'])}, {age(stop['opened_at'])} ago",
            "Note": stop["note"],
            "Ended": ended and f"{when(ended['at'])}, {ended['reason']} by {ended['actor'] or 'Holdback'}",
            "Rule": stop["state"],
        }
    )
    if stop["settlement"] is not None:
        _show_settlement(stop, Settlement.model_validate(stop["settlement"], strict=False))
    if detail is not None:
        _show_open_hold(stop, detail)


def _show_settlement(stop: Answer, settled: Settlement) -> None:
    if not effects.fates(settled):
        return
    undo = rule_command("record restore", stop["rule"], "--stop", stop["stop_id"])
    facts: dict[str, object] = {"Records": effects.fates(settled), "Approved by nobody": settled.unapproved or None}
    facts |= {
        "Since restored": settled.restored or None,
        f"To restore {settled.restorable:,}": undo if settled.restorable else None,
    }
    print_facts(facts, "Settled")
    if settled.decisions:
        say()
        rows = (
            (when(each.at.isoformat()), each.actor, each.action, effects.fates(each) or None, each.note)
            for each in settled.decisions
        )
        print_table(("at", "by", "command", "records", "note"), rows)


def _show_open_hold(stop: Answer, detail: Answer) -> None:
    counts = stop["counts"]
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
    rows = [(group["records"], evidence_text(group)) for group in detail["evidence"][:_GROUPS_SHOWN]]
    if detail["exact"] and (others := detail["held"] - sum(records for records, _ in rows)):
        rows.append((others, "in other batches or listings"))
    scope = f"all {detail['held']:,} held" if detail["exact"] else f"the oldest {detail['sampled']:,}"
    print_table(("records", f"evidence, from {scope}"), rows, "No record is held.")
    which = (stop["rule"], "--stop", stop["stop_id"])
    go = effects.going(detail["still_waiting"], detail["blankings"])
    recount = f"Recount, which withdraws {counts['waiting']:,}" if detail["fits"] else "Recount into a new hold"
    print_facts(
        {
            "See them": rule_command("hold records", *which),
            f"{go} them": rule_command("hold release", *which, "--count", stop["finding"]["waiting"]),
            "Keep them": rule_command("hold keep", *which),
            recount: rule_command("hold discard", *which),
        },
        "Waiting deletes nothing.",
    )


@hold.command()
@rule_and_stop
@operator_command(_show_stop)
def show(api: Api, rule: str, stop_id: int | None) -> Answer:
    """Show a hold's finding and explanation, and how it stands now or how it was settled."""
    return api.get("rules", rule, "stops", hold_id(api, rule, stop_id))


@hold.command()
@rule_and_stop
@search_option
@paged_command(show_records)
def records(api: Api, rule: str, stop_id: int | None, **query: Any) -> Answer:
    """List the held records with their last data."""
    return api.pages("records", "rules", rule, "stops", hold_id(api, rule, stop_id), "records", **query)


@hold.command()
@rule_and_stop
@search_option
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write to this file.")
@operator_command(lambda answer: say(f"Wrote {answer['file']}."))
def export(api: Api, rule: str, stop_id: int | None, search: str | None, output: Path | None) -> Answer | None:
    """Write all the held records as CSV."""
    chunks = api.download("rules", rule, "stops", hold_id(api, rule, stop_id), "records.csv", search=search)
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
