"""Commands that change records: saying first what one would do, and afterwards what it did."""

import functools
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import click

from ...connectors.text import rule_command
from ...schemas.rule_outcomes import Consequence, Effect
from ..web import effects
from ..web.problems import Problem
from .api_client import Answer, Api
from .operator_options import audit_options
from .options import Command
from .remote import operator_command
from .terminal import command_line, plain, say

_POLL_S = 0.5


@dataclass(frozen=True)
class Decision:
    """The options with which a command is sent."""

    api: Api
    note: str | None
    command_id: str | None
    at_most: int | None = None
    dry_run: bool = False

    @property
    def can_ask(self) -> bool:
        return self.at_most is None and not self.dry_run and sys.stdin.isatty()

    def preview(self, rule: str, action: str, **fields: Any) -> Answer:
        given = {name: value for name, value in fields.items() if value is not None}
        return self.api.post("rules", rule, "previews", action, **given)

    def send(self, rule: str, action: str, shown: Answer | None = None, **fields: Any) -> Answer:
        """`shown` is the preview that the person has seen, whose figures the command then carries."""
        if self.dry_run:
            return self.preview(rule, action, **fields)
        if self.at_most is not None:
            fields["at_most"] = dict.fromkeys(effects.DESTRUCTIVE, self.at_most)
        elif shown is not None:
            fields["at_most"] = effects.promise(effect_of(shown))
        deadline = time.monotonic() + self.api.timeout_s
        answer = self.api.command(rule, action, note=self.note, command_id=self.command_id, **fields)
        while answer.get("result_follows") and answer["result"] is None and time.monotonic() < deadline:
            time.sleep(_POLL_S)
            answer["result"] = self._result(rule, answer["command_id"])
        return answer

    def ask_and_send(self, rule: str, action: str, **fields: Any) -> Answer:
        """At a terminal, it first shows what would happen. A resume that would destroy nothing is not asked about."""
        shown = self.preview(rule, action, **fields) if self.can_ask else None
        if shown is not None and (action != "resume" or effects.destroys(effect_of(shown))):
            confirm(shown)
        return self.send(rule, action, shown, **fields)

    def _result(self, rule: str, command_id: str) -> Answer | None:
        try:
            result: Answer | None = self.api.get("rules", rule, "results", command_id)["result"]
        except Problem:
            return None  # The command has been applied, so a failed query must not be reported as its failure.
        return result


def effect_of(preview: Answer) -> Effect:
    return Effect.model_validate(preview["effect"])


def expected(preview: Answer) -> str:
    return " ".join(effects.expected(effect_of(preview), trips=preview["trips"]))


def confirm(preview: Answer) -> None:
    click.confirm(f"{plain(expected(preview))} Go on?", abort=True, err=True)


def happened(result: Answer) -> str:
    return " ".join(effects.happened(Consequence.model_validate(result)))


def audited_command(command: Callable[..., Answer]) -> Command:
    """`operator_command` for one that takes a `Decision` in place of the `api`, and returns what its `send` gave."""

    @functools.wraps(command)
    def run(api: Api, note: str | None, command_id: str | None, **arguments: Any) -> Answer:
        options = {name: arguments.pop(name) for name in ("at_most", "dry_run") if name in arguments}
        return command(Decision(api, note, command_id, **options), **arguments)

    return audit_options(operator_command(_show)(run))


dry_run_option = click.option("--dry-run", is_flag=True, help="Only say what it would do.")
at_most_option = click.option(
    "--at-most",
    type=click.IntRange(0),
    metavar="N",
    help="Ask nothing, and refuse if it would withdraw, blank or purge more records than this.",
)


def _show(answer: Answer) -> None:
    if "trips" in answer:
        say(f"A dry run, so nothing was changed. {expected(answer)}")
        return
    rule, result = answer["rule"], answer.get("result")
    if answer["repeated"]:
        say(f"Already applied, so nothing was done again: {answer['action']} on {rule}.")
    else:
        say(f"Applied: {answer['action']} on {rule} (command {answer['command_id']}).")
    if result is not None:
        say(happened(result))
        if result["effect"]["already_withdrawn"]:
            say(f"To restore, give the same ids to: {rule_command('record restore', rule)}")
    elif answer.get("result_follows"):
        later = command_line("audit", "--rule", rule, "--command-id", answer["command_id"])
        say(f"It is still under way. For what it did, run: {later}")
