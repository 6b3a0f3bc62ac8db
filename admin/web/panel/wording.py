"""States, stops and commands in words for someone who has not read the manual. All of it is unescaped text."""

from collections.abc import Sequence
from typing import Any, Final

from ....agents.records.views import CommandView, Selection
from ....agents.records.views.models import DeletionView, Evidence, Settlement
from ....agents.records.views.preview import Preview
from ....connectors.alerts.wording import word_outcome
from ....connectors.text import counted
from ....schemas.audit import TaskAction, TenantAction
from ....schemas.rule_outcomes import Answer, RepairFinished, RepairWaiting, State, StopKind, StopReason
from ..effects import chosen
from ..queries.models import QUOTED_ITEMS, HistoryEntry
from ..settings import setting_text

STATES: Final[dict[State, str]] = {"active": "Active", "withdrawals_held": "Withdrawals held", "stopped": "Stopped"}
STOPS: Final[dict[StopKind, str]] = {
    "breaker": "Withdrawals held",
    "manual": "Stopped by hand",
    "clear_burst": "Listings in doubt",
}
ENDINGS: Final[dict[StopReason, str]] = {
    "released": "Released",
    "discarded": "Recounted",
    "kept": "Kept",
    "self_healed": "Ended by itself",
    "resumed": "Resumed",
}
SELECTIONS: Final[dict[Selection, tuple[str, str]]] = {
    "all": ("All", "Every record that this rule knows of."),
    "waiting": ("Waiting", "Their deletions, or blanked values, have not reached the target yet."),
    "held": ("Held", "Their deletions, or blanked values, wait for a hold to be settled."),
    "marked": ("Marked", "A listing left them out. Nothing happens to them until that is confirmed."),
    "withdrawn": ("Withdrawn", "The target was told to soft-delete them. They are still restorable."),
    "failed": ("Failed", "The target could not apply their latest change."),
    "duplicate": ("Duplicates", "Each has the same natural key as an older record."),
}
REFUSALS: Final = {
    "stale_stop": "That page was out of date: the stop that it showed has ended, or is not the one that is open now.",
    "count_mismatch": "That page was out of date: what is held is no longer what it showed.",
    "stopped": "The rule is stopped, so nothing can reach its target.",
    "release_under_way": "The records that were last chosen are still being withdrawn, at the rule's pace.",
    "no_listings": "A repair compares with listings, and this rule has had none.",
    "no_natural_key": "These two records cannot be merged.",
    "survivor_leaving": "The record that would survive is itself about to be deleted.",
    "no_table": "Only a target that is an SQL table can be verified.",
}
TARGETS: Final = {"sql": "An SQL table", "webhook": "A webhook", "debezium": "The output of a Debezium gate"}
ACTIONS: Final = {
    "release": "Release",
    "keep": "Keep",
    "discard": "Recount (discard)",
    "restore": "Restore",
    "repair": "Repair",
    "stop": "Stop",
    "resume": "Resume",
    "rule.put": "Change settings",
    "rule.add": "Add the rule",
    "rule.delete": "Delete the rule",
    "retry": "Retry",
    "merge": "Merge",
    "verify": "Verify",
    "rebuild": "Rebuild",
    "reset_versions": "Reset versions",
    "reset_clock": "Reset the clock",
    "expect": "Announce a clear-out",
    "withdraw": "Withdraw now",
    "take_back": "Take back",
    "mark_read": "Mark as read",
    "set_aside": "Set an event aside",
}
APPROVALS: Final = {"expect": ", in an announced clear-out", "withdraw": ", who withdrew it by its id"}
_CONFIRMATIONS = {
    "expect": "Announce it",
    "repair": "Start the repair",
    "merge": "Merge the two records",
    "verify": "Verify the table",
    "rebuild": "Rebuild the target",
    "reset_versions": "Accept the lower versions",
}


def stop_name(kind: StopKind, stop_id: int) -> str:
    return f"{'Hold' if kind == 'breaker' else 'Stop'} {stop_id}"


def ending(reason: StopReason, settled: Settlement | None) -> str:
    """A hold that was settled piece by piece is not named for its last piece."""
    if settled and (settled.withdrawn or settled.blanked):
        if reason == "discarded":
            return "Recounted and withdrawn"
        if settled.kept or reason != "released":
            return "Settled"
    return "Settled" if settled and settled.kept and reason != "kept" else ENDINGS[reason]


def why_deleted(deletion: DeletionView) -> str:
    if deletion.cause == "absence":
        listings = sum(seen.source == "listing" for seen in deletion.observations)
        checked = ", and a check agreed" if listings < len(deletion.observations) else ""
        return f"Missing from {counted(listings, 'listing')}{checked}"
    return why_held(deletion)


def why_held(group: Evidence | DeletionView) -> str:
    if group.cause == "absence":
        return f"Missing from listing “{group.listing}”"
    what = {"move": "Moved", "blanking": "Blanked"}.get(group.cause, "Deleted")
    if group.listing is not None:
        return f"{what} by listing “{group.listing}”"
    return f"{what} by the source" if group.batch is None else f"{what} in batch “{group.batch}”"


def confirming(action: str, preview: Preview) -> str:
    """A confirmation's button, named for what it will do."""
    effect = preview.effect
    harms = (("withdraw", effect.withdrawn), ("blank", effect.blanked), ("purge", effect.purged))
    harm = " and ".join(f"{verb} {counted(count, 'record')}" for verb, count in harms if count)
    match action:
        case "withdraw" if effect.purged:
            return f"Erase {counted(effect.purged, 'record')}"
        case "withdraw" if not harm:
            return f"Block {counted(effect.blocked, 'id')}"
        case "release" | "withdraw" if harm:
            return harm.capitalize()
        case "release" | "discard" if not harm:
            return (
                f"{'Release' if action == 'release' else 'Recount'} into a new hold"
                if preview.trips
                else "Close the hold"
            )
        case "discard" | "resume" | "rule.put":
            first = {"discard": "Recount", "resume": "Resume", "rule.put": "Save"}[action]
            return f"{first} and {harm}" if harm else first
        case "keep":
            return f"Keep {counted(effect.kept, 'record')}"
        case "restore" if effect.unblocked and not effect.restored:
            return f"Unblock {counted(effect.unblocked, 'id')}"
        case "restore" if effect.kept:
            return f"Restore {effect.restored:,} and keep {effect.kept:,}"
        case "restore":
            return f"Restore {counted(effect.restored, 'record')}"
    return _CONFIRMATIONS[action]


def asked(answer: Answer | CommandView | TenantAction | TaskAction) -> str:
    """What a command asked for, whether or not it was applied."""
    given = answer.details
    stop_id, ids = given.get("stop_id"), given.get("ids")
    match answer.action:
        case "release" | "keep" if given.get("where"):
            return f"{answer.action.capitalize()} the records of hold {stop_id} whose {chosen(given['where'])}"
        case "release" if ids:
            return f"Release {counted(given['count'], 'chosen record')} of hold {stop_id}"
        case "release" if given:
            return f"Release hold {stop_id}, quoting a count of {given['count']:,}"
        case "keep" if given:
            return f"Keep {_some(ids, 'chosen record') if ids else f'the records of hold {stop_id}'}"
        case "discard" if given:
            return f"Recount hold {stop_id}"
        case "rule.add" if given:
            values = "".join(f", {name} = {value}" for name, value in given.get("variables", {}).items())
            return f"Add the rule from the template {given['template']}{values}"
        case "rule.delete":
            return "Delete the rule"
        case "stop":
            return "Stop the rule"
        case "resume" if given:
            return f"Resume the rule after stop {stop_id}"
        case "retry":
            return f"Retry {_some(ids, 'chosen record') if ids else 'every failed record'}"
        case "restore" if ids:
            return f"Restore {_some(ids, 'chosen record')}"
        case "restore" if given:
            return f"Restore what was withdrawn {_citing(given) or f'from hold {stop_id}'}"
        case "repair" if given:
            return f"Re-examine what was withdrawn {_citing(given)}"
        case "reset_versions":
            return "Accept the next listing whatever its versions"
        case "reset_clock":
            return "Set the partition's clock back to the present"
        case "expect" if given.get("count"):
            return f"Announce a clear-out of {counted(given['count'], 'record')}, until {given['until']}"
        case "expect" if given:
            return "Call off the announced clear-out"
        case "withdraw" if given:
            what = _some(ids, "chosen record") if ids else counted(given.get("count", 0), "record")
            return f"{'Erase' if given.get('erase') else 'Withdraw'}{' and block' if given.get('block') else ''} {what}"
        case "set_aside" if given:
            return f"Set aside offset {given['offset']} of partition {given['partition']} of {given['topic']}"
        case "verify":
            return "Verify the target"
        case "rebuild":
            return f"Rebuild the target{', and adopt its unknown rows' if given.get('adopt') else ''}"
        case "merge" if given:
            return f"Merge {given['duplicate']} into {given['survivor']}"
        case "rule.put" if given:
            return f"Change {', '.join(given['settings']) or 'no setting'}"
        case "take_back" if given:
            whom = f" from {counted(len(given['recipients']), 'chosen recipient')}" if "recipients" in given else ""
            return f"Take back request {given['request_id']}{whom}"
        case "mark_read" if given:
            return f"Mark notice {given['notice_id']} as read"
    return answer.action or "A command that could not be read"


def settings_text(settings: dict[str, Any]) -> str:
    return ", ".join(f"{name} = {setting_text(name, value)}" for name, value in settings.items())


def happened(entry: HistoryEntry) -> tuple[str, str]:
    """A headline, and a sentence or two."""
    if isinstance(entry, RepairFinished):
        return "A repair finished", f"It restored {counted(entry.restored, 'record')} and found {entry.absent:,} gone."
    if isinstance(entry, RepairWaiting):
        sizes = f"has {counted(entry.count, 'record')}, and {entry.expected_count:,} are expected"
        return "A repair is still waiting", f"Listing {entry.listing} could not settle it. It {sizes}."
    headline, text = word_outcome(entry)
    headline = headline.removeprefix(f"{entry.rule}: ")
    return headline[0].upper() + headline[1:], text


def _some(items: Sequence[Any], noun: str) -> str:
    return counted(len(items), noun) if len(items) != QUOTED_ITEMS else f"{QUOTED_ITEMS} or more {noun}s"


def _citing(given: dict[str, Any]) -> str:
    cited = [f"listing {name}" for name in given.get("listings") or ()]
    cited += [f"batch {name}" for name in given.get("batches") or ()]
    return f"because of {', '.join(cited)}" if cited else ""
