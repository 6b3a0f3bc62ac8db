"""What a command would do and what it did, in words that the panel and the commands share. All is unescaped."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Final

import msgspec

from ...agents.records.views.models import DecisionView, Settlement
from ...connectors.alerts.explanation import field_is
from ...connectors.text import counted
from ...schemas.jsontext import dumps, loads
from ...schemas.rule_outcomes import Consequence, Effect

DESTRUCTIVE: Final = ("withdrawn", "blanked", "purged")
"""The figures of `at_most`."""

_FATES = {
    "withdrawn": "withdrawn",
    "blanked": "blanked",
    "kept": "kept",
    "came_back": "came back",
    "replaced": "overtaken by a later event",
    "carried_over": "passed to the next hold",
    "still_to_go": "still waiting",
    "untold": "settled under an earlier version",
}


def promise(effect: Effect) -> dict[str, int]:
    """The `at_most` of someone who has been shown this."""
    return {name: getattr(effect, name) for name in DESTRUCTIVE}


def destroys(effect: Effect) -> bool:
    return any(promise(effect).values())


def going(records: int, blankings: int) -> str:
    """The verb for letting these records go."""
    return "Withdraw" if not blankings else "Blank" if blankings >= records else "Withdraw or blank"


def chosen_count(effect: Effect) -> int:
    """The `count` of a release or a keep by `where`."""
    return effect.withdrawn + effect.blanked + effect.kept


def matches_nothing(effect: Effect) -> bool:
    return not any(count for name, count in effect if name not in ("unaffected", "already_withdrawn"))


def expected(effect: Effect, *, trips: bool) -> list[str]:
    sentences = list(_sentences(effect, future=True))
    if trips:
        sentences.append(
            "What waits needs approval, so nothing will be withdrawn: a new hold will open over all of it."
        )
    return sentences or ["No record will be affected."]


def happened(result: Consequence) -> list[str]:
    effect = result.effect
    sentences = list(_sentences(effect, future=False))
    if effect.still_to_go:
        when = "once the rule is resumed" if result.state == "stopped" else "as the rule's delay and pace allow"
        so_far = "" if destroys(effect) else "Nothing has been withdrawn yet. "
        sentences.append(f"{so_far}{_records_are(effect.still_to_go)} still to go {when}, unless a new hold opens.")
    if result.new_hold is not None:
        none = "" if effect.withdrawn else "Nothing was withdrawn. "
        sentences.append(f"{none}What waits needs approval, so hold {result.new_hold} opened over all of it.")
    return sentences or ["No record was affected."]


def _sentences(effect: Effect, *, future: bool) -> Iterator[str]:
    def records(count: int, noun: str = "record") -> str:
        return f"{counted(count, noun)} {'will be' if future else 'was' if count == 1 else 'were'}"

    if effect.withdrawn:
        yield f"{records(effect.withdrawn)} withdrawn."
    if effect.blanked:
        yield f"{records(effect.blanked)} blanked in a guarded field, which cannot be undone."
    if effect.unapproved:
        passes = "passed" if not future else "passes" if effect.unapproved == 1 else "pass"
        yield f"That includes {effect.unapproved:,} that nobody approved, which {passes} within the limit."
    if effect.unknown:
        yield f"The ledger had never seen {effect.unknown:,} of those ids, so check their spelling."
    if effect.blocked:
        yield f"{records(effect.blocked, 'id')} blocked."
    if effect.unblocked:
        yield f"{records(effect.unblocked, 'id')} unblocked."
    if effect.purged:
        yield f"{records(effect.purged, 'withdrawn record')} purged, and can never be restored."
    if effect.restored:
        yield f"{records(effect.restored)} restored."
    if effect.kept:
        yield f"{records(effect.kept)} kept."
    if effect.voided:
        yield f"{records(effect.voided, 'mark')} voided."
    if effect.candidates:
        yield f"{counted(effect.candidates, 'withdrawn record')} will be checked against the source."
    if effect.published:
        yield f"{records(effect.published)} sent to the target."
    if effect.already_withdrawn and not (effect.blocked or effect.purged):
        stays, are = "stays" if effect.already_withdrawn == 1 else "stay", _records_are(effect.already_withdrawn)
        yield f"{are} already withdrawn, and {stays} deleted unless restored."
    if effect.unaffected:
        yield f"It {'does' if future else 'did'} not apply to {effect.unaffected:,} of the chosen ids."


def fates(settled: Settlement | DecisionView) -> str:
    """Such as "60 withdrawn, 3 kept, 2 came back". Empty if nothing has become of any record."""
    return ", ".join(f"{count:,} {words}" for name, words in _FATES.items() if (count := getattr(settled, name, 0)))


def chosen(where: Mapping[str, Any]) -> str:
    """A command's `where`, to follow "the held records whose"."""
    parts = [f"{name} is “{where[name]}”" for name in ("batch", "listing") if where.get(name)]
    if where.get("cause") and not parts:
        unnamed = where.get("batch") == "" and where["cause"] in ("deletion", "move")
        parts.append(f"cause is {where['cause']}{', with no batch' if unnamed else ''}")
    if where.get("field"):
        parts.append(field_is(where["field"], dumps(where.get("value")).decode()))
    return " and ".join(parts) or "batch or listing is not named"


def readings(typed: str) -> list[Any]:
    """What a typed value may mean, the likeliest first. A page shows the text "7" and the number 7 alike."""
    with suppress(msgspec.DecodeError, ArithmeticError, RecursionError):
        return [typed, loads(typed or "null")]
    return [typed]


def _records_are(count: int) -> str:
    return f"{counted(count, 'record')} {'is' if count == 1 else 'are'}"
