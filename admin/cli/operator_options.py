"""The options and printing that several operator commands share."""

import functools
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ...schemas.limits import MAX_EVENT_BYTES
from ...schemas.rule_states import TargetStatus
from ..web import delivery
from ..web.problems import not_found
from .api_client import Answer, Api
from .options import Command
from .remote import operator_command
from .terminal import plain, print_table, say, when

search_option = click.option("--search", metavar="TEXT", help="Only those that hold this text, in any case.")


def paged_command(show: Callable[[Answer], None]) -> Callable[[Command], Command]:
    """`operator_command` for one that returns a page. Adds `limit` and `cursor`, and says how to get the next page."""

    def show_page(page: Answer) -> None:
        show(page)
        if page["next"] is not None:
            cursor = plain(shlex.quote(str(page["next"])))
            click.echo(f"There is more: raise --limit, or add --cursor={cursor}", err=True)

    limit = click.option("--limit", type=click.IntRange(1), default=50, show_default=True, help="At most this many.")
    cursor = click.option("--cursor", help="Go on from where an earlier answer stopped.")
    return lambda command: limit(cursor(operator_command(show_page)(command)))


def audit_options(command: Command) -> Command:
    """Adds `note` and `command_id`."""
    command = click.option("--command-id", metavar="ID", help="The same id acts once, so a script can retry.")(command)
    return click.option("--note", metavar="TEXT", help="Why, for the audit trail.")(command)


def rule_and_stop(command: Command) -> Command:
    text = "The stop's number.  [default: the open hold]"
    stop = click.option("--stop", "stop_id", type=click.IntRange(0), metavar="N", help=text)
    return click.argument("rule")(stop(command))


def hold_id(api: Api, rule: str, stop_id: int | None) -> int:
    """The one given with --stop, or else that of the rule's open hold."""
    if stop_id is not None:
        return stop_id
    for stop in api.get("rules", rule)["stops"]:
        if stop["kind"] == "breaker":
            return int(stop["stop_id"])
    raise not_found(f"the rule {rule!r} has no open hold")


def id_options(command: Command) -> Command:
    """Adds `ids`, None if neither option is given. An empty --ids-from file is an error, as None can mean all."""

    @click.option("--id", "ids", multiple=True, metavar="ID", help="Just this record. May be repeated.")
    @click.option(
        "--ids-from",
        type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
        metavar="FILE",
        help="Just the records in this file, one id a line; - for standard input.",
    )
    @functools.wraps(command)
    def selected(ids: tuple[str, ...], ids_from: Path | None, **arguments: Any) -> Any:
        listed = () if ids_from is None else _read_ids(ids_from)
        return command(ids=tuple(dict.fromkeys(ids + listed)) or None, **arguments)

    return selected


def _read_ids(file: Path) -> tuple[str, ...]:
    with click.open_file(str(file), "rb") as stream:
        content = stream.read(MAX_EVENT_BYTES + 1)
    if len(content) > MAX_EVENT_BYTES:
        raise click.UsageError(f"{file} is larger than the {MAX_EVENT_BYTES} bytes of one command: split it")
    try:
        text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        raise click.UsageError(f"{file} is not UTF-8") from None
    ids = tuple(line for line in text.replace("\r", "\n").split("\n") if line.strip())
    if not ids:
        raise click.UsageError(f"{file} holds no ids")
    return ids


def show_records(page: Answer) -> None:
    rows = ((record["id"], status_text(record), _why(record), record["data"]) for record in page["records"])
    print_table(("id", "status", "why", "data"), rows, "No records.")


def status_text(record: Answer) -> str:
    return delivery.record_status(record["status"], record.get("delivery"))


def delivery_of(rule: Answer) -> delivery.RuleDelivery:
    return delivery.RuleDelivery.model_validate(rule, strict=False, extra="ignore")


def print_comparison(target: TargetStatus) -> None:
    if (comparison := target.comparison) is None:
        return
    at = f" at {when(target.compared_at.isoformat())}" if target.compared_at and comparison.finished else ""
    say()
    say(f"Comparison with the ledger{at}. {delivery.compared(comparison)}")
    rows = (
        (label.lower(), comparison.counts.get(difference, 0), comparison.samples.get(difference))
        for difference, (label, _) in delivery.DIFFERENCES.items()
        if comparison.of_values or difference != "differing"
    )
    print_table(("rows", "count", "for example"), rows)


def _why(record: Answer) -> str | None:
    if record["error"]:
        return f"error: {record['error'][:60]}"
    if deletion := record["deletion"]:
        return evidence_text(deletion)
    if mark := record["mark"]:
        return f"missing from {mark['observation']['listing']}"
    if record["merged_into"]:
        return f"merged into {record['merged_into']}"
    return record["duplicate_of"] and f"duplicate of {record['duplicate_of']}"


def evidence_text(deletion: Answer) -> str:
    cited = [f"listing {seen['listing']}" if seen["listing"] else "a check" for seen in deletion["observations"]]
    if deletion.get("listing") and not cited:
        cited.append(f"listing {deletion['listing']}")
    if deletion["batch"] is not None:
        cited.append(f"batch {deletion['batch']}")
    cited += [f"{each['field']}: {each['old']} -> {each['new'] or 'absent'}" for each in deletion.get("blanked", ())]
    return f"{deletion['cause']} ({', '.join(cited)})" if cited else str(deletion["cause"])
