"""`holdback hold`: see what is stopped, and settle a hold."""

import codecs
import functools
import os
import sys
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any, get_args

import click

from ...agents.records.views.explanation import Explanation
from ...agents.records.views.models import Settlement
from ...connectors.alerts.explanation import in_brief
from ...schemas.record_outcomes import Cause
from ..web import effects
from ..web.problems import not_found
from .api_client import Answer, Api
from .decisions import Decision, at_most_option, audited_command, dry_run_option, effect_of, expected
from .durations import Duration
from .operator_options import evidence_text, id_options, paged_command, search_option, show_records
from .options import Command
from .remote import operator_command
from .terminal import age, command_line, plain, print_facts, print_table, say, when

_GROUPS_SHOWN = 20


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
    undo = command_line("record", "restore", stop["rule"], "--stop", stop["stop_id"])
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
    recount = f"Recount, which withdraws {counts['waiting']:,}" if detail["fits"] else "Recount into a new hold"
    print_facts(
        {
            "See them": command_line("hold", "records", *which),
            "Withdraw them": command_line("hold", "release", *which, "--count", stop["finding"]["waiting"]),
            "Keep them": command_line("hold", "keep", *which),
            recount: command_line("hold", "discard", *which),
        },
        "Waiting deletes nothing.",
    )


@hold.command()
@_rule_and_stop
@operator_command(_show_stop)
def show(api: Api, rule: str, stop_id: int | None) -> Answer:
    """Show a hold's finding and explanation, and how it stands now or how it was settled."""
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


def _where_options(command: Command) -> Command:
    """Adds `wheres`: what the options may mean, the likeliest first. Empty if none is given."""

    @click.option("--batch", metavar="NAME", help="Just the held records of this batch.")
    @click.option("--listing", metavar="NAME", help="Just those that this listing first lacked.")
    @click.option("--cause", type=click.Choice(get_args(Cause)), help="Just those with this cause.")
    @click.option("--where", "pair", metavar="FIELD=VALUE", help="Just those whose data has this value.")
    @functools.wraps(command)
    def chosen(decision: Decision, pair: str | None, **arguments: Any) -> Any:
        where = {name: value for name in ("batch", "listing", "cause") if (value := arguments.pop(name)) is not None}
        wheres = [where] if where else []
        if pair is not None:
            field, equals, text = pair.partition("=")
            if not (field and equals):
                raise click.UsageError(f"{pair!r} is not FIELD=VALUE")
            wheres = [where | {"field": field, "value": value} for value in effects.readings(text)]
        if wheres and arguments["ids"]:
            raise click.UsageError("choose records either by id or by --batch, --listing, --cause and --where")
        return command(decision, wheres=wheres, **arguments)

    return chosen


@hold.command()
@_rule_and_stop
@click.option("--count", type=click.IntRange(0), metavar="N", help="The finding's count, or the number chosen.")
@id_options
@at_most_option
@dry_run_option
@audited_command
@_where_options
def release(
    decision: Decision,
    rule: str,
    stop_id: int | None,
    count: int | None,
    ids: tuple[str, ...] | None,
    wheres: list[Answer],
) -> Answer:
    """Withdraw the records that a hold counted, or those chosen.

    You must state how many, so that you approve only what you have seen. Without --count, you are asked.
    """
    fields: Answer = {"stop_id": _stop_id(decision.api, rule, stop_id), "ids": ids}
    if wheres:
        return _send_where(decision, rule, "release", fields, wheres, count)
    shown = None
    if count is None:
        stop = decision.api.get("rules", rule, "stops", fields["stop_id"])
        if stop["hold"] is None:
            raise not_found(f"stop {stop['stop_id']} of the rule {rule!r} is not an open hold")
        count = len(ids) if ids else stop["finding"]["waiting"]
        if not decision.dry_run:
            shown = decision.preview(rule, "release", count=count, **fields)
            count = _prompt_for_count(f"{stop['summary']} {expected(shown)}", count)
    return decision.send(rule, "release", shown, count=count, **fields)


@hold.command()
@_rule_and_stop
@click.option("--count", type=click.IntRange(0), metavar="N", help="Refuse unless it would keep this many.")
@id_options
@dry_run_option
@audited_command
@_where_options
def keep(
    decision: Decision,
    rule: str,
    stop_id: int | None,
    count: int | None,
    ids: tuple[str, ...] | None,
    wheres: list[Answer],
) -> Answer:
    """Call off the deletions that a hold counted, or those chosen.

    With --id it needs no hold, and works on any waiting record.
    """
    fields: Answer = {"stop_id": stop_id if ids else _stop_id(decision.api, rule, stop_id), "ids": ids}
    if wheres:
        return _send_where(decision, rule, "keep", fields, wheres, count)
    return decision.send(rule, "keep", count=count, **fields)


@hold.command()
@_rule_and_stop
@at_most_option
@dry_run_option
@audited_command
def discard(decision: Decision, rule: str, stop_id: int | None) -> Answer:
    """Close a hold and count afresh, which can withdraw its records.

    If what is waiting is now within the limit, it is withdrawn. Otherwise a new hold opens.
    """
    return decision.ask_and_send(rule, "discard", stop_id=_stop_id(decision.api, rule, stop_id))


def _send_where(
    decision: Decision, rule: str, action: str, fields: Answer, wheres: list[Answer], count: int | None
) -> Answer:
    for where in wheres:
        shown = decision.preview(rule, action, where=where, count=0, **fields)
        if matching := effects.chosen_count(effect_of(shown)):
            break
    if decision.dry_run:
        return shown
    if count is None:
        if not matching:
            raise not_found(f"there is no held record whose {effects.chosen(wheres[0])}")
        count = _prompt_for_count(expected(shown), matching)
    return decision.send(rule, action, where=where, count=count, **fields)


def _stop_id(api: Api, rule: str, stop_id: int | None) -> int:
    """The one given with --stop, or else that of the rule's open hold."""
    if stop_id is not None:
        return stop_id
    for stop in api.get("rules", rule)["stops"]:
        if stop["kind"] == "breaker":
            return int(stop["stop_id"])
    raise not_found(f"the rule {rule!r} has no open hold")


def _prompt_for_count(effect: str, count: int) -> int:
    if not sys.stdin.isatty():
        raise click.UsageError(f"{plain(effect)} To confirm, add --count {count}.")
    click.echo(plain(effect), err=True)
    typed: int = click.prompt(f"To confirm, type {count}", type=click.IntRange(0), err=True)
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
