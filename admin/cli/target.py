"""`holdback target`: compare a rule's target with the ledger, or put it right, and follow that to its end."""

import time
from datetime import datetime
from typing import Any

import click

from ...connectors.runtime.errors import LONGEST_RETRY_S
from ...connectors.text import counted, rule_command
from ...schemas.rule_states import TargetStatus
from ..web import delivery
from ..web.problems import Problem
from .api_client import Answer, Api
from .local_target import TargetConnection
from .operator_options import audit_options, delivery_of, print_comparison
from .options import Command
from .progress import progress_bar
from .remote import operator_command
from .terminal import print_facts, print_table, say

_POLL_S = 0.2
_LONGEST_SILENCE_S = 600
_REFUSED_SHOWN = 5
_REMEDIES = {
    "rebuild": "Put the table right",
    "adopt": "Adopt the unknown rows",
    "see": "See the refused records",
    "retry": "Offer them again now",
}


@click.group()
def target() -> None:
    """Compare a rule's target with the ledger, or put it right.

    With no worker running, the target runs in this process, from --config or ./holdback.toml.

    \b
    Exit codes:
      0  the target is as the ledger says, apart from any unknown rows
      1  rows are missing or wrong, records are refused, or the command was refused
      2  the command line, the configuration or the folder cannot be used
      3  the target keeps failing, the worker cannot be reached, or the folder is busy
    """


def _show_report(report: Answer) -> None:
    status, refused = TargetStatus.model_validate(report["target"], strict=False), report["refused"]
    say(f"{report['rule']}: {_verdict(report, status)}")
    if status.behind:
        say(f"It has {counted(status.behind, 'newer outcome')} still to apply.")
    if status.kind == "sql":
        print_comparison(status)
    if refused["count"]:
        say()
        say(f"The target refused {counted(refused['count'], 'record')}:")
        print_table(("id", "error"), refused["errors"].items())
    if report["commands"]:
        print_facts({_REMEDIES[name]: command for name, command in report["commands"].items()}, "Next")
    if "adopt" in report["commands"]:
        click.echo("Warning: the table has live rows that the ledger does not know. They are left alone.", err=True)


def _verdict(report: Answer, status: TargetStatus) -> str:
    if "rebuild" in report["commands"]:
        return "the table differs from the ledger"
    if not report["ok"]:
        return "the target refuses records"
    return "the table is as the ledger says" if status.kind == "sql" else "the target has taken every record again"


def _target_command(command: Command) -> Command:
    followed = operator_command(_show_report, kind=TargetConnection, succeeded=lambda report: report["ok"])
    return click.argument("rule")(audit_options(followed(command)))


@target.command()
@_target_command
def verify(api: Api, connection: TargetConnection, rule: str, **fields: Any) -> Answer:
    """Compare every row of an SQL table with the ledger."""
    return _issue_and_follow(api, connection, rule, "verify", fields)


@target.command()
@click.option("--adopt", is_flag=True, help="Put the table's unknown rows into the ledger, from which they can leave.")
@_target_command
def rebuild(api: Api, connection: TargetConnection, rule: str, **fields: Any) -> Answer:
    """Apply every record again as the ledger has it. A webhook is sent them all, and a table is then verified."""
    return _issue_and_follow(api, connection, rule, "rebuild", fields)


def _issue_and_follow(api: Api, connection: TargetConnection, rule: str, action: str, fields: Answer) -> Answer:
    before = delivery_of(api.get("rules", rule)).target
    if before is None:
        raise Problem(409, "no_target", f"the rule {rule!r} has no target that reports: see [rules.{rule}.target]")
    if before.kind != "sql" and (action == "verify" or fields["adopt"]):
        doing = "verified" if action == "verify" else "adopted"
        raise Problem(409, "no_table", f"only an SQL table can be {doing}, and this target is of kind {before.kind}")
    api.command(rule, action, **fields)
    # A worker's target that was failing already may be waiting out its back-off, and see the command only after that.
    backing_off_since = None if connection.url is None else before.failing_since
    return _report(api, connection, _follow(api, connection, rule, action, backing_off_since))


def _follow(
    api: Api, connection: TargetConnection, rule: str, action: str, backing_off_since: datetime | None
) -> Answer:
    """The rule once its target has finished. Giving up leaves the command in force."""
    seen, changed_s = None, time.monotonic()
    with progress_bar() as show:
        while True:
            view = api.get("rules", rule)
            status = delivery_of(view).target
            if status is None:
                raise Problem(409, "no_target", f"the rule's target was removed during the {action}")
            if not (status.verifying or status.rebuild):
                return view
            if view["state"] == "stopped":
                raise Problem(409, "stopped", f"the rule was stopped: the {action} goes on when it is resumed")
            activity = delivery.repairing(status)
            assert activity is not None
            show("The target is failing, and is tried again" if status.error else activity.text, activity.fraction)
            # `behind_since` begins again whenever the target moves, also through a backlog from before a rebuild.
            progress = status.behind_since, status.comparison, status.failing_since
            if progress != seen:
                seen, changed_s = progress, time.monotonic()
            elif time.monotonic() - changed_s > _patience_s(api, status, backing_off_since):
                why = f"keeps failing: {status.error}" if status.error else "reports no progress"
                raise Problem(502, "target_failing", f"the {action} has not finished, because the target {why}")
            connection.wake_target()
            time.sleep(_POLL_S)


def _patience_s(api: Api, status: TargetStatus, backing_off_since: datetime | None) -> float:
    if status.error is None:
        return _LONGEST_SILENCE_S
    return api.timeout_s + (LONGEST_RETRY_S if status.failing_since == backing_off_since else 0)


def _report(api: Api, connection: TargetConnection, view: Answer) -> Answer:
    state, rule = delivery_of(view), view["rule"]
    assert state.target is not None
    comparison = state.target.comparison if state.target.kind == "sql" else None
    refused = api.get("rules", rule, "records", only="failed", limit=_REFUSED_SHOWN)
    count = max(state.counts.failed, refused["total"])
    commands: dict[str, tuple[str, ...]] = {}
    if comparison and comparison.faults:
        commands["rebuild"] = ("target rebuild",)
    if comparison and comparison.counts.get("unknown"):
        commands["adopt"] = ("target rebuild", "--adopt")
    if count:
        commands |= {"see": ("record list", "--only", "failed"), "retry": ("record retry",)}
    return {
        "rule": rule,
        "ok": not (count or "rebuild" in commands),
        "target": view["target"],
        "refused": {"count": count, "errors": {record["id"]: record["error"] for record in refused["records"]}},
        "commands": {
            name: rule_command(verb, rule, *options, *connection.flags) for name, (verb, *options) in commands.items()
        },
    }
