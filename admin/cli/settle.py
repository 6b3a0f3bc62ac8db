"""`holdback hold release`, `keep` and `discard`."""

import functools
import sys
from typing import Any, get_args

import click

from ...schemas.record_outcomes import Cause
from ..web import effects
from ..web.problems import not_found
from .api_client import Answer
from .decisions import Decision, at_most_option, audited_command, dry_run_option, effect_of, expected
from .operator_options import (
    hold_id,
    id_options,
    rule_and_stop,
)
from .options import Command
from .terminal import plain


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


@click.command()
@rule_and_stop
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
    fields: Answer = {"stop_id": hold_id(decision.api, rule, stop_id), "ids": ids}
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


@click.command()
@rule_and_stop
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
    fields: Answer = {"stop_id": stop_id if ids else hold_id(decision.api, rule, stop_id), "ids": ids}
    if wheres:
        return _send_where(decision, rule, "keep", fields, wheres, count)
    return decision.send(rule, "keep", count=count, **fields)


@click.command()
@rule_and_stop
@at_most_option
@dry_run_option
@audited_command
def discard(decision: Decision, rule: str, stop_id: int | None) -> Answer:
    """Close a hold and count afresh, which can withdraw its records.

    If what is waiting is now within the limit, it is withdrawn. Otherwise a new hold opens.
    """
    return decision.ask_and_send(rule, "discard", stop_id=hold_id(decision.api, rule, stop_id))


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


def _prompt_for_count(effect: str, count: int) -> int:
    if not sys.stdin.isatty():
        raise click.UsageError(f"{plain(effect)} To confirm, add --count {count}.")
    click.echo(plain(effect), err=True)
    typed: int = click.prompt(f"To confirm, type {count}", type=click.IntRange(0), err=True)
    return typed
