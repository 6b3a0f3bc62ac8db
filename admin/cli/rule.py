"""`holdback rule`: a rule's state, settings and past, and the commands that act on a whole rule."""

from datetime import timedelta
from typing import Any

import click
import msgspec

from ...connectors.alerts.listing_wording import unmatched_guard_sentence, word_warning
from ...connectors.alerts.wording import finding_sentence
from ...schemas.rule_outcomes import Finding
from ...schemas.rule_states import ListingWarning
from ...schemas.times import format_time, to_ms
from ...streams.clock import wall_ms
from ..web import delivery, effects
from ..web.problems import Problem, not_found
from ..web.settings import read_percent, setting_text
from . import rule_lifecycle
from .api_client import Answer, Api
from .decisions import Decision, at_most_option, audited_command, confirm, dry_run_option, effect_of, expected
from .durations import Duration
from .operator_options import delivery_of, paged_command, print_comparison, search_option
from .remote import operator_command
from .terminal import age, plain, print_facts, print_table, say, when

_COUNTS = ("known", "waiting", "held", "marked", "failed", "recent", "limit")


@click.group()
def rule() -> None:
    """See, add, change and delete rules, and stop, resume or repair one."""


for _command in (rule_lifecycle.add, rule_lifecycle.delete, rule_lifecycle.templates):
    rule.add_command(_command)


def _show_rules(page: Answer) -> None:
    rows = (
        (each["rule"], each["state"], *(each["counts"][name] for name in _COUNTS), _labels(each))
        for each in page["rules"]
    )
    print_table(("rule", "state", *_COUNTS, "delivery"), rows, "No rules.")


def _labels(view: Answer) -> list[str]:
    labels = [label.lower() for _, label in delivery.labels(delivery_of(view))]
    flags = {"export in doubt": view.get("warned"), "unprotected": view.get("unprotected")}
    return [*labels, *(flag for flag, is_so in flags.items() if is_so)]


@rule.command("list")
@click.option("--state", type=click.Choice(["active", "withdrawals_held", "stopped"]), help="Only rules in this state.")
@search_option
@paged_command(_show_rules)
def list_rules(api: Api, **query: Any) -> Answer:
    """List the rules with their states, counts and delivery."""
    return api.pages("rules", "rules", **query)


def _show_rule(view: Answer) -> None:
    observing = ", and unprotected: it only observes" if view["settings"].get("mode") == "observe" else ""
    say(f"{view['rule']}: {view['state']}{observing}")
    if template := view.get("template"):
        print_facts(template["variables"], f"From the template {plain(template['name'])}")
    if announced := view.get("expectation"):
        print_facts(announced | {"until": when(announced["until"])}, "Announced clear-out")
    for stop in view["stops"]:
        facts = {"open for": age(stop["opened_at"]), "by": stop["actor"], "note": stop["note"]}
        print_facts(facts, f"Stop {stop['stop_id']} ({stop['kind']})")
    for warning in view.get("warnings", ()):
        say(f"Warning: {word_warning(view['rule'], ListingWarning(**warning))[1]}")
    for name in view.get("unmatched_guard_fields", ()):
        say(f"Warning: {unmatched_guard_sentence(name)}")
    _show_delivery(view)
    print_facts(view["counts"], "Counts")
    print_facts({name: setting_text(name, value) for name, value in view["settings"].items()}, "Settings")
    for title, name in (("Open listing", "open_listing"), ("Last listing", "last_listing"), ("Repair", "repair")):
        if view[name] is not None:
            timed = {key: when(value) for key, value in view[name].items() if key.endswith(("_at", "as_of"))}
            print_facts(view[name] | timed, title)


def _show_delivery(view: Answer) -> None:
    state = delivery_of(view)
    facts: dict[str, object] = {"status": _labels(view)}
    facts |= {delivery.TROUBLES[trouble].lower(): text for trouble, text in delivery.troubles(state).items()}
    for name, activity in (("release", delivery.releasing(state)), ("under way", delivery.repairing(state.target))):
        facts[name] = activity and activity.text
    if target := view.get("target"):
        facts |= {"target": target["kind"], "behind": target["behind"]}
        facts |= {name: when(target[name]) for name in ("behind_since", "failing_since")}
    print_facts(facts, "Delivery")
    if state.target is not None:
        print_comparison(state.target)


@rule.command()
@click.argument("rule")
@operator_command(_show_rule)
def show(api: Api, rule: str) -> Answer:
    """Show a rule's stops, delivery, counts, settings, listings and repair."""
    return api.get("rules", rule)


def _show_listings(page: Answer) -> None:
    numbers = ("count", "marked", "confirmed", "cleared")
    rows = (
        (when(each["at"]), each["listing"], *map(each.get, numbers), each.get("reason", "accepted"))
        for each in page["entries"]
    )
    print_table(("at", "listing", *numbers, "result"), rows, "No listings.")
    if page["clear_rate"] is not None:
        say(f"Clear rate: {page['clear_rate']:.0%} ({page['cleared']:,} cleared, {page['marked']:,} marked).")


@rule.command()
@click.argument("rule")
@paged_command(_show_listings)
def listings(api: Api, rule: str, **query: Any) -> Answer:
    """List recent listings with their marks and clears."""
    page = api.pages("entries", "rules", rule, "listings", **query)
    marked, cleared = (sum(each.get(name, 0) for each in page["entries"]) for name in ("marked", "cleared"))
    return page | {"marked": marked, "cleared": cleared, "clear_rate": cleared / marked if marked else None}


def _show_history(page: Answer) -> None:
    def details(entry: Answer) -> str:
        shown = {name: value for name, value in entry.items() if name not in ("at", "seq", "rule", "type", "finding")}
        text = " ".join(
            f"{name}={value}" for name, value in shown.items() if value not in (None, []) and value is not False
        )
        if entry.get("kind") == "would_hold":
            text += f" {finding_sentence(Finding.model_validate(entry['finding'], strict=False))}"
        return text

    rows = ((when(entry["at"]), entry["type"], details(entry)) for entry in page["entries"])
    print_table(("at", "what", "details"), rows, "No stops, alerts or repairs.")


@rule.command()
@click.argument("rule")
@paged_command(_show_history)
def history(api: Api, rule: str, **query: Any) -> Answer:
    """List past stops, alerts and repairs."""
    return api.pages("entries", "rules", rule, "history", **query)


@rule.command("set")
@click.argument("rule")
@click.argument("settings", nargs=-1, required=True, metavar="NAME=VALUE...")
@at_most_option
@dry_run_option
@audited_command
def set_settings(decision: Decision, rule: str, settings: tuple[str, ...]) -> Answer:
    """Change the settings named, creating the rule if need be.

    A change that would withdraw or purge records asks first. Away from a terminal, it needs --at-most.

    \b
    holdback rule set products max_fraction=5% window=12h max_count=null natural_key=sku,region
    """
    changes, shown = dict(map(_setting, settings)), None
    if decision.at_most is None and not decision.dry_run:
        try:
            shown = decision.preview(rule, "rule.put", settings=changes)
        except Problem as problem:
            # A new rule has nothing to lose, and the command itself is to report a bad setting.
            if problem.status not in (400, 404):
                raise
    if shown is not None and (most := max(effects.promise(effect_of(shown)).values())):
        if not decision.can_ask:
            raise click.UsageError(f"{expected(shown)} To confirm, add --at-most {most}.")
        confirm(shown)
    return decision.send(rule, "rule.put", shown, settings=changes)


def _setting(pair: str) -> tuple[str, Any]:
    name, equals, text = pair.partition("=")
    if not equals:
        raise click.UsageError(f"{pair!r} is not NAME=VALUE")
    if name == "max_fraction" and (share := read_percent(text)) is not None:
        return name, share
    if name in ("natural_key", "guard_fields") and not text.startswith("["):
        return name, [field.strip() for field in text.split(",") if field.strip()]
    try:
        return name, msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return name, text


@rule.command()
@click.argument("rule")
@audited_command
def stop(decision: Decision, rule: str) -> Answer:
    """Pause everything that a rule sends to its target."""
    # Check that the rule exists, or a mistyped name would create and stop a new rule while the real one ran on.
    # A stop is urgent, so it is sent unchecked if the partition is unavailable.
    try:
        decision.api.without_retries().get("rules", rule)
    except Problem as problem:
        if problem.status < 500:
            raise
    return decision.send(rule, "stop")


@rule.command()
@click.argument("rule")
@click.option("--stop", "stop_id", type=click.IntRange(0), metavar="N", help="Needed only if two stops could be meant.")
@at_most_option
@dry_run_option
@audited_command
def resume(decision: Decision, rule: str, stop_id: int | None) -> Answer:
    """End a manual stop or a clear burst's stop."""
    if stop_id is None:
        stops = [each for each in decision.api.get("rules", rule)["stops"] if each["kind"] != "breaker"]
        if not stops:
            raise not_found(f"the rule {rule!r} has no stop to resume. A hold is settled with `holdback hold`")
        if len(stops) > 1:
            choices = " or ".join(f"--stop {each['stop_id']} ({each['kind']})" for each in stops)
            raise click.UsageError(f"two stops are open: give {choices}")
        stop_id = stops[0]["stop_id"]
    return decision.ask_and_send(rule, "resume", stop_id=stop_id)


@rule.command()
@click.argument("rule")
@click.option("--listing", "listings", multiple=True, metavar="NAME", help="A suspect listing. May be repeated.")
@click.option("--batch", "batches", multiple=True, metavar="NAME", help="A suspect batch. May be repeated.")
@click.option("--expected-count", type=click.IntRange(0), metavar="N", help="The fewest records in a healthy listing.")
@dry_run_option
@audited_command
def repair(decision: Decision, rule: str, **fields: Any) -> Answer:
    """Re-examine what was withdrawn on suspect evidence, once a healthy listing comes."""
    if not (fields["listings"] or fields["batches"]):
        raise click.UsageError("give --listing or --batch")
    return decision.ask_and_send(rule, "repair", **fields)


@rule.command("reset-versions")
@click.argument("rule")
@audited_command
def reset_versions(decision: Decision, rule: str, **fields: Any) -> Answer:
    """Apply the next listing even where its versions are lower, as after the source was restored from a backup."""
    return decision.send(rule, "reset_versions", **fields)


@rule.command("reset-clock")
@click.argument("rule")
@audited_command
def reset_clock(decision: Decision, rule: str, **fields: Any) -> Answer:
    """Set a clock that has jumped ahead back to the present, for all the rules that share it."""
    return decision.send(rule, "reset_clock", **fields)


@rule.command()
@click.argument("rule")
@click.option("--count", type=click.IntRange(1), metavar="N", help="How many deletions may pass on top of the limit.")
@click.option("--until", metavar="TIME", help="When that ends, such as 2026-03-01T18:00:00Z.")
@click.option("--within", type=Duration(), help="Or how long from now, such as 2h.")
@click.option("--call-off", is_flag=True, help="End what was announced.")
@audited_command
def expect(
    decision: Decision, rule: str, count: int | None, until: str | None, within: timedelta | None, call_off: bool
) -> Answer:
    """Announce a clear-out, so that it is not held."""
    if call_off and (count, until, within) == (None, None, None):
        return decision.send(rule, "expect", count=0)
    if call_off or count is None or (until is None) == (within is None):
        raise click.UsageError("give --count with one of --until and --within, or --call-off alone")
    return decision.send(
        rule, "expect", count=count, until=until or format_time(wall_ms() + to_ms(within or timedelta()))
    )
