"""`holdback simulate`."""

from collections.abc import Iterator
from dataclasses import asdict
from io import BufferedIOBase
from pathlib import Path
from typing import Any, cast

import click
from pydantic import ValidationError

from ....connectors.sources.config import FileConfig
from ....connectors.sources.listing import open_source
from ....schemas.fields import explain
from ....schemas.jsontext import dumps
from ....schemas.rejections import InputError
from ....schemas.settings import Settings, SettingsPatch
from ....streams.loop import tune_interpreter
from ...config import Config, RuleConfig, load_config
from ...errors import SetupError
from ..durations import Duration
from ..options import Command, as_setup_error, config_option
from ..progress import Progress, progress_bar
from ..terminal import plain, print_json
from . import history
from .baselines import usual_guards
from .printing import print_text, recommended_toml
from .simulation import run_simulation

_UNNAMED_RULE = "NAME"
_SHOW_EVERY_EVENTS = 2000
_SETTING_FLAGS: dict[str, tuple[Any, str]] = {
    "max_fraction": (float, "SHARE"),
    "min_count": (int, "N"),
    "max_count": (int, "N"),
    "assume_known": (int, "N"),
    **dict.fromkeys(("window", "deletion_delay", "refresh", "grace", "flap_grace"), (Duration(), "DURATION")),
}


def _setting_options(command: Command) -> Command:
    for name, (kind, metavar) in reversed(_SETTING_FLAGS.items()):
        text = (SettingsPatch.model_fields[name].description or "").removesuffix(" Null lifts the cap.")
        command = click.option(f"--{name.replace('_', '-')}", type=kind, metavar=metavar, help=text)(command)
    return command


@click.command()
@click.argument("path", required=False, type=click.Path(exists=True, allow_dash=True, path_type=Path))
@click.option("--rule", help="Take this rule's settings and source from --config, and only its events from a file.")
@config_option
@click.option(
    "--id", "ids", multiple=True, metavar="COLUMN", help="The exports' id column. May be repeated.  [default: id]"
)
@click.option("--fold-case/--no-fold-case", default=None, help="Whether ids that differ only in case are one.")
@click.option("--topic", help="Replay this Debezium topic in place of PATH.")
@click.option("--brokers", metavar="HOST:PORT", help="Where the topic is, with [kafka] from --config.")
@_setting_options
@click.option(
    "--guard-field", "guard_fields", multiple=True, metavar="NAME", help="One of `guard_fields`. May be repeated."
)
@click.option(
    "--count-guard", type=click.IntRange(0), default=500, metavar="N", help="To compare with.  [default: 500]"
)
@click.option(
    "--percent-guard", type=click.FloatRange(0, 100), default=10, metavar="P", help="To compare with.  [default: 10]"
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def simulate(
    path: Path | None,
    rule: str | None,
    config: Path | None,
    ids: tuple[str, ...],
    fold_case: bool | None,
    topic: str | None,
    brokers: str | None,
    guard_fields: tuple[str, ...],
    count_guard: int,
    percent_guard: float,
    as_json: bool,
    **flags: Any,
) -> None:
    """Replay the past, and show what Holdback would have withdrawn beside a plain mirror and two simple guards.

    PATH is a folder of exports, each timed by the date in its name or else by when it was written; or a file of
    events (- for standard input). Without PATH it reads --topic, or the sink's topic of a rule with a Debezium gate.
    It then tries other settings, and prints those that it recommends. It changes nothing.
    """
    loaded = load_config(config)
    rule, declared = _rule_config(loaded, config, rule)
    settings = _settings(declared, flags | {"guard_fields": list(guard_fields) or None}, from_debezium=path is None)
    is_folder = path is not None and path.is_dir()
    if path is not None and (topic or brokers):
        raise click.UsageError("give PATH or a topic, not both")
    if not is_folder and (ids or fold_case is not None):
        raise click.UsageError("--id and --fold-case apply only to a folder of exports")
    tune_interpreter()
    problems = history.Problems()
    guards = usual_guards(count_guard, percent_guard, settings.get("assume_known", 0))
    with progress_bar() as show:
        if path is None:
            past = _topic_events(loaded, declared, rule or _UNNAMED_RULE, topic, brokers, problems, show)
            events = history.timed(past, rule, problems)
        elif is_folder:
            options = {"id": list(ids) or None, "fold_case": fold_case}
            exports = history.find_exports(path, problems)
            source = (declared.source or FileConfig(path=path)).model_copy(update=_given(options))
            events = history.from_exports(exports, open_source(source, rule or _UNNAMED_RULE), problems, show)
        else:
            file = click.get_current_context().with_resource(click.open_file(str(path), "rb"))
            size_bytes = path.stat().st_size if str(path) != "-" and path.is_file() else 0
            events = history.timed(history.from_file(cast(BufferedIOBase, file), size_bytes, show), rule, problems)
        simulation = run_simulation(events, rule, settings, guards, problems, show, exports=is_folder)
    warnings = problems.warnings
    if problems.count:
        warnings += problems.first
        warnings.append(f"{problems.count:,} of the {'exports' if is_folder else 'events'} could not be used")
    if simulation.strangers and not simulation.settings.assume_known:
        warnings.append(
            f"{simulation.strangers:,} deletions were of records that the history never showed, so the target holds "
            "more than was counted: give its size with --assume-known"
        )
    toml = recommended_toml(settings, simulation)
    if as_json:
        print_json(
            asdict(simulation) | {"settings": simulation.settings.model_dump(), "toml": toml, "warnings": warnings}
        )
        return
    print_text(simulation, toml)
    for warning in warnings:
        click.echo(f"Warning: {plain(warning)}", err=True)


def _rule_config(config: Config, path: Path | None, rule: str | None) -> tuple[str | None, RuleConfig]:
    if path is None or not config.rules:
        return rule, RuleConfig()
    if rule is None and len(config.rules) == 1:
        (rule,) = config.rules
    if rule is None or rule not in config.rules:
        raise SetupError(f"give --rule one of the rules in {path}: {', '.join(config.rules)}")
    return rule, config.rules[rule]


def _settings(declared: RuleConfig, flags: dict[str, Any], *, from_debezium: bool) -> dict[str, Any]:
    stated = declared.patch().model_dump(exclude_unset=True)
    try:
        settings = Settings.model_validate(({"allow_moves": True} if from_debezium else {}) | stated | _given(flags))
    except ValidationError as error:
        raise click.UsageError(explain(error)) from None
    return settings.model_dump(exclude_unset=True)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _topic_events(
    config: Config,
    declared: RuleConfig,
    rule: str,
    topic: str | None,
    brokers: str | None,
    problems: history.Problems,
    show: Progress,
) -> Iterator[history.PastEvent]:
    from ....connectors.debezium.errors import GateError
    from ....connectors.debezium.history import history as read_topic

    gate = declared.debezium
    if not (topic := topic or (gate.to if gate else None)):
        raise click.UsageError("give PATH, --topic, or a --rule that has a Debezium gate")
    if not (brokers := brokers or config.kafka.brokers):
        raise click.UsageError("a topic needs --brokers, or [kafka] in --config")
    with as_setup_error(GateError):
        for count, event in enumerate(read_topic(brokers, topic, rule, settings=gate, options=config.kafka.options())):
            if count % _SHOW_EVERY_EVENTS == 0:
                show(f"Reading the topic: {count:,} events")
            if isinstance(event, InputError):
                problems.add(str(event))
            else:
                yield event["at"], dumps(event)
