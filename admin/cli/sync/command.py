"""`holdback sync`."""

import logging
import sys
from contextlib import ExitStack
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path

import click

from ....agents.context import IN_ORDER
from ....connectors import registry
from ....connectors.runtime.sink import Sink
from ....connectors.sources.config import SourceConfig
from ....connectors.sources.listing import open_source
from ....connectors.targets.config import SqlTargetConfig, TargetConfig
from ....connectors.text import rule_command
from ....schemas.field_names import loose_name
from ....streams.bus import DeliveryError
from ....streams.embedded.log import holds_log
from ....streams.embedded.runtime import EmbeddedRuntime
from ...config import Config, load_config
from ...errors import SetupError
from ...web.effects import going
from ..durations import Duration
from ..local_rule import rule_config
from ..options import FOLDER, config_option
from ..progress import progress_bar
from ..terminal import plain, print_facts, print_json, say
from . import wording
from .folder import Busy, open_folder
from .job import Sync
from .reader import open_reader
from .report import Report

_DEFAULT_CONFIG = Path("holdback.toml")
_LONGEST_QUEUEING_S = 10
_STEP_TITLES = {
    "see": "See them",
    "keep": "Keep them",
    "resume": "Resume the rule",
    "rebuild": "Put the table right",
    "reset_versions": "Accept the lower versions",
    "reset_clock": "Set the clock back",
    "retry": "Try the records again",
}


@click.command()
@click.argument("rule")
@config_option
@click.option("--data", type=FOLDER, metavar="DIR", help="The ledger's folder.  [default: as for `holdback serve`]")
@click.option("--dry-run", is_flag=True, help="Say what would happen, and change nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as one JSON object.")
@click.option(
    "--wait",
    type=Duration(),
    default="90s",
    show_default=True,
    help="The longest wait for a deletion delay to end, or for a target to come back.",
)
def sync(rule: str, config: Path | None, data: Path | None, dry_run: bool, as_json: bool, wait: timedelta) -> None:
    """Read RULE's source once, and bring its target up to date. It needs no broker, and is made for cron.

    The rule is declared in --config, by default ./holdback.toml, or was added from one of its templates.

    \b
    Exit codes:
      0  clean
      1  the source, a check, the target or a record failed, or the table is not as the ledger says
      2  the command line, the configuration or the folder cannot be used
      3  busy: another process has the folder
      4  deletions are held, or the rule is stopped
      5  the listing is suspicious
    """
    path = config or _DEFAULT_CONFIG
    loaded = load_config(path)
    folder, wait_s = data or loaded.server.data, wait.total_seconds()
    if rule in loaded.rules or loaded.kafka.brokers or not (loaded.templates and holds_log(folder)):
        _connectors(loaded, path, rule, None)  # A mistake that the file alone shows must not create the folder.
    report = Report(rule, dry_run, lambda field: _is_stored(target_config, field))

    def alerters(partition: int) -> dict[str, Sink]:
        if not loaded.alerts:
            return {}
        from ....connectors.alerts.alerter import Alerter  # Its HTTP client takes long to import.

        panel_url = loaded.server.public_url or f"http://127.0.0.1:{loaded.server.port}"
        return {name: Alerter(name, each, partition, panel_url, once=True) for name, each in loaded.alerts.items()}

    # What a target would log is in the report.
    logging.getLogger("holdback.connectors.targets").setLevel(logging.ERROR)
    with ExitStack() as stack:
        try:
            with progress_bar() as show:
                show("Opening the data folder")
                opening = open_folder(
                    folder,
                    dry_run=dry_run,
                    patience_s=min(wait_s, _LONGEST_QUEUEING_S),
                    partitions=loaded.server.partitions,
                    retention=loaded.server.retention,
                    configured=loaded.configured,
                    budget=IN_ORDER,
                )
                runtime = stack.enter_context(opening)
                source_config, target_config = _connectors(loaded, path, rule, runtime)
                source = open_source(source_config, rule)
                parts = stack.enter_context(open_reader(source, dry_run=dry_run))
                target = registry.target(rule, target_config)
                stack.enter_context(Sync(runtime, source, parts, target, report, alerters, show, wait_s).run())
        except Busy as busy:
            report.busy = True
            report.problems.append(str(busy))
        except (DeliveryError, TimeoutError) as error:
            report.problems.append(str(error))
        commands = {
            name: rule_command(
                verb, rule, *options, "--data", folder.absolute(), *["--config", path.absolute()] * (name == "rebuild")
            )
            for name, (verb, *options) in wording.next_steps(report).items()
        }
        (_print_json if as_json else _print_text)(report, commands)
        sys.stdout.flush()
    sys.exit(report.status)


def _connectors(
    config: Config, path: Path, name: str, runtime: EmbeddedRuntime | None
) -> tuple[SourceConfig, TargetConfig]:
    if config.kafka.brokers is not None:
        raise SetupError(f"{path} names Kafka brokers, and sync keeps its own log: let `holdback serve` run the rule")
    rule = rule_config(config, path, name, runtime)
    if rule.source is None or rule.target is None:
        raise SetupError(f"{path}: sync needs both [rules.{name}.source] and [rules.{name}.target]")
    return rule.source, rule.target


def _is_stored(target: TargetConfig, field: str) -> bool:
    """Whether a column is filled from this field, from one inside it, or from the object that holds it."""
    if not isinstance(target, SqlTargetConfig) or not target.columns:
        return True
    path, stored = f"{loose_name(field)}.", (f"{loose_name(name)}." for name in target.columns.values())
    return any(path.startswith(other) or other.startswith(path) for other in stored)


def _print_json(report: Report, commands: dict[str, str]) -> None:
    print_json(
        {
            "rule": report.rule,
            "status": report.status.name.lower(),
            "dry_run": report.dry_run,
            "adopted": report.adopted,
            "read": report.read and asdict(report.read),
            "checks": dict(report.checks),
            "applied": dict(report.applied),
            "counts": report.counts and report.counts.model_dump(),
            "stops": [stop.model_dump() for stop in report.stops],
            "target": report.target and report.target.model_dump(),
            "outcomes": report.rule_outcomes,
            "failures": report.failures,
            "listing_warnings": [warning.model_dump() for warning in report.listing_warnings],
            "problems": report.problems,
            "warnings": report.warnings,
            "commands": commands,
        }
    )


def _print_text(report: Report, commands: dict[str, str]) -> None:
    say(wording.headline(report))
    if report.counts is not None:
        print_facts(wording.facts(report, report.counts))
    if remarks := list(wording.remarks(report)):
        say()
    for remark in remarks:
        say(remark)
    if commands:
        go = going(report.counts.waiting, report.counts.blankings) if report.counts else "Withdraw"
        titles = _STEP_TITLES | {"release": f"{go} them"}
        titled = {titles[name]: command for name, command in commands.items()}
        print_facts(titled, "Next:" if "rebuild" in commands else "Choose, and the next run applies it:")
    for level, messages in (("Warning", report.warnings), ("Error", report.problems)):
        for message in messages:
            click.echo(f"{level}: {plain(message)}", err=True)
