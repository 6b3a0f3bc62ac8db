"""States, stops and commands in words for someone who has not read the manual. All of it is unescaped text."""

from collections.abc import Sequence
from typing import Any, Final

from ....agents.records.views import Selection
from ....agents.records.views.models import DeletionView, Evidence
from ....connectors.alerts.wording import word_outcome
from ....connectors.text import counted
from ....schemas.audit import TenantAction
from ....schemas.rule_outcomes import Answer, ListingFault, RepairFinished, RepairWaiting, State, StopKind, StopReason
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
    "discarded": "Discarded",
    "kept": "Kept",
    "self_healed": "Ended by itself",
    "resumed": "Resumed",
}
FAULTS: Final[dict[ListingFault, str]] = {
    "incomplete": "The source did not finish it.",
    "count_mismatch": "It did not hold as many records as it said.",
    "abandoned": "It never ended.",
    "outdated": "It is older than the last accepted listing.",
}
SELECTIONS: Final[dict[Selection, tuple[str, str]]] = {
    "all": ("All", "Every record that this rule knows of."),
    "waiting": ("Waiting", "Their deletions have not reached the target yet."),
    "held": ("Held", "Their deletions wait for a hold to be settled."),
    "marked": ("Marked", "A listing left them out. Nothing happens to them until that is confirmed."),
    "withdrawn": ("Withdrawn", "The target was told to soft-delete them. They are still restorable."),
    "failed": ("Failed", "The target could not apply their latest change."),
    "duplicate": ("Duplicates", "Each has the same natural key as an older record."),
}
REFUSALS: Final = {
    "stale_stop": "That page was out of date: the stop that it showed has ended, or is not the one that is open now.",
    "count_mismatch": "That page was out of date: what is held is no longer what it showed.",
    "stopped": "The rule is stopped, so nothing can reach its target.",
    "no_listings": "A repair compares with listings, and this rule has had none.",
    "no_natural_key": "These two records cannot be merged.",
    "survivor_leaving": "The record that would survive is itself about to be deleted.",
    "no_table": "Only a target that is an SQL table can be verified.",
}
TARGETS: Final = {"sql": "An SQL table", "webhook": "A webhook", "debezium": "The output of a Debezium gate"}
ACTIONS: Final = {
    "release": "Release",
    "keep": "Keep",
    "discard": "Discard",
    "restore": "Restore",
    "repair": "Repair",
    "stop": "Stop",
    "resume": "Resume",
    "rule.put": "Change settings",
    "retry": "Retry",
    "merge": "Merge",
    "verify": "Verify",
    "rebuild": "Rebuild",
    "take_back": "Take back",
    "mark_read": "Mark as read",
}


def stop_name(kind: StopKind, stop_id: int) -> str:
    return f"{'Hold' if kind == 'breaker' else 'Stop'} {stop_id}"


def why_deleted(deletion: DeletionView | Evidence) -> str:
    if deletion.cause == "absence":
        listings = sum(seen.source == "listing" for seen in deletion.observations)
        checked = ", and a check agreed" if listings < len(deletion.observations) else ""
        return f"Missing from {counted(listings, 'listing')}{checked}"
    what = "Moved" if deletion.cause == "move" else "Deleted"
    return f"{what} by the source" if deletion.batch is None else f"{what} in batch “{deletion.batch}”"


def asked(answer: Answer | TenantAction) -> str:
    """What a command asked for, whether or not it was applied."""
    given = answer.details
    stop_id, ids = given.get("stop_id"), given.get("ids")
    match answer.action:
        case "release" if ids:
            return f"Withdraw {counted(given['count'], 'chosen record')} of hold {stop_id}"
        case "release" if given:
            return f"Release hold {stop_id}, which counted {counted(given['count'], 'deletion')}"
        case "keep" if given:
            return f"Keep {_some(ids, 'chosen record') if ids else f'the records of hold {stop_id}'}"
        case "discard" if given:
            return f"Discard hold {stop_id} and recount"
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
