"""A rule's settings, as a form."""

import re
from datetime import timedelta
from typing import Final, Literal, NamedTuple

from fastapi import Request, Response

from ....schemas.times import format_duration, to_ms
from ..access.guards import Support
from ..api.common import Name, Reads, Writes
from ..paths import path
from ..problems import Problem, invalid
from .answers import Answered
from .forms import Posted, lines, text, whole_number, with_note_and_id
from .rendering import render, see_other, with_query
from .routing import router


class Setting(NamedTuple):
    name: str
    kind: Literal["fraction", "rate", "count", "duration", "flag", "policy", "lines"]
    label: str
    hint: str


GROUPS: Final = {
    "The limit": (
        Setting("max_fraction", "fraction", "Share of the target", "That may go in one window. 0.1 is 10%."),
        Setting("window", "duration", "Window", "How long a withdrawal counts, such as 90m, 24h or 7d."),
        Setting("min_count", "count", "Lowest limit", "However small the target is."),
        Setting("max_count", "count", "Highest limit", "Leave it empty for no cap."),
        Setting("assume_known", "count", "Assumed size", "For a target that was full before Holdback saw it."),
    ),
    "Deletions": (
        Setting("deletion_delay", "duration", "Delay", "How long each deletion waits before it may go."),
        Setting("withdraw_rate", "rate", "Pace", "The most to withdraw in a second. Leave it empty for no pacing."),
        Setting("retention", "duration", "Retention", "How long a withdrawn record can be restored."),
        Setting("delete_policy", "policy", "Deletions are", "Ignoring them also calls off those that wait now."),
        Setting("guard_fields", "lines", "Guarded fields", "Blanking one counts as a deletion. One to a line, or *."),
        Setting("allow_moves", "flag", "Let moves pass", "A deletion flagged as a move is then not counted."),
    ),
    "Listings": (
        Setting("refresh", "duration", "Refresh", "How often the source makes a new export."),
        Setting("grace", "duration", "Grace", "From a mark to its deletion. Empty means twice the refresh."),
        Setting("checks", "flag", "Check each mark", "Reads the source about a record before deleting it."),
        Setting("reversible", "flag", "The target can undo", "If it cannot, a mark needs two listings and a check."),
    ),
    "Duplicates": (
        Setting("natural_key", "lines", "Natural key", "The data fields that identify the real thing, one to a line."),
    ),
}
_SETTINGS = [setting for group in GROUPS.values() for setting in group]
_RATE = re.compile(r"(\d{1,18}|[1-9]\d{0,2}(,\d{3}){1,5})(\.\d+)?|\.\d+", re.ASCII)


@router.get("/rules/{rule:name}/settings")
def settings(request: Request, caller: Support, reads: Reads, rule: Name, answer: Answered) -> Response:
    view = reads.rules.rule(caller, rule)
    now = {name: _shown(value) for name, value in view.settings}
    return render(
        request, caller, "settings", rule=view, groups=GROUPS, was=now, typed=now, answer=answer, mistake=None
    )


@router.post("/rules/{rule:name}/settings")
def change_settings(
    request: Request, caller: Support, reads: Reads, writes: Writes, rule: Name, form: Posted
) -> Response:
    """Sends only what was edited, so that a page left open does not undo what someone else has changed since."""
    view = reads.rules.rule(caller, rule)
    was = {setting.name: text(form, f"was_{setting.name}") for setting in _SETTINGS}
    typed = {setting.name: text(form, setting.name) for setting in _SETTINGS}
    try:
        changes = {each.name: _read(each, typed[each.name]) for each in _SETTINGS if typed[each.name] != was[each.name]}
        if not changes:
            raise invalid("no setting was changed")
        answer = writes.issue(caller, rule, "rule.put", with_note_and_id(form, "rule.put", {"settings": changes}))
    except Problem as problem:
        if problem.status != 400:
            raise
        mistake = problem.body.message.replace("settings.", "")
        return render(request, caller, "settings", 400, rule=view, groups=GROUPS, was=was, typed=typed, mistake=mistake)
    return see_other(with_query(path("rules", rule, "settings"), answer=answer.command_id))


def _shown(value: object) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float() if value > 1 and value.is_integer():
            return f"{value:,.0f}"
        case timedelta():
            return format_duration(to_ms(value))
        case list():
            return "\n".join(value)
    return str(value)


def _read(setting: Setting, typed: str) -> object:
    if setting.kind == "lines":
        return lines(typed)
    if not typed and setting.name in ("max_count", "grace", "withdraw_rate"):
        return None
    if setting.kind == "count":
        return whole_number(setting.name, typed)
    if setting.kind == "flag":
        return {"yes": True, "no": False}.get(typed, typed)
    if setting.kind == "rate":
        if not _RATE.fullmatch(typed):
            raise invalid(f"{setting.name}: must be a number such as 50 or 0.5")
        return float(typed.replace(",", ""))
    if setting.kind == "fraction":
        try:
            return float(typed[:-1]) / 100 if typed.endswith("%") else float(typed)
        except ValueError:
            raise invalid(f"{setting.name}: must be a number such as 0.1, or 10%") from None
    return typed
