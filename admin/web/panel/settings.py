"""A rule's settings, as a form."""

import re
from types import NoneType
from typing import Any, Final, Literal, NamedTuple, get_args

from fastapi import Request, Response
from pydantic import ValidationError

from ....schemas.fields import explain
from ....schemas.settings import Settings, SettingsPatch
from ..access.guards import Support
from ..api.common import Name, Reads
from ..problems import invalid
from ..settings import setting_text
from .answers import Answered
from .commands import Submitted
from .forms import Mistakes, duration, lines, percentage, text, whole_number
from .rendering import render
from .routing import router


class Setting(NamedTuple):
    name: str
    kind: Literal["fraction", "rate", "count", "duration", "flag", "policy", "mode", "lines"]
    label: str
    hint: str


GROUPS: Final = {
    "The limit": (
        Setting("mode", "mode", "Mode", "Observing only alerts where a hold would open, and lets the deletions go."),
        Setting("max_fraction", "fraction", "Share of the target", "That may go in one window, such as 10%."),
        Setting("window", "duration", "Window", "How long a withdrawal counts, such as 90m, 24h or 7d."),
        Setting("min_count", "count", "Lowest limit", "However small the target is."),
        Setting("max_count", "count", "Highest limit", "Leave it empty for no cap."),
        Setting("assume_known", "count", "Assumed size", "For a target that was full before Holdback saw it."),
    ),
    "Deletions": (
        Setting("deletion_delay", "duration", "Delay", "How long each deletion waits, such as 60s or 10m."),
        Setting("withdraw_rate", "rate", "Pace", "The most to withdraw in a second. Leave it empty for no pacing."),
        Setting("retention", "duration", "Retention", "How long a withdrawn record can be restored, such as 30d."),
        Setting("delete_policy", "policy", "Deletions are", "Ignoring them also calls off those that wait now."),
        Setting("guard_fields", "lines", "Guarded fields", "Blanking one counts as a deletion. One to a line, or *."),
        Setting("allow_moves", "flag", "Let moves pass", "A deletion flagged as a move is then not counted."),
    ),
    "Listings": (
        Setting("refresh", "duration", "Refresh", "How often the source makes a new export."),
        Setting("grace", "duration", "Grace", "From a mark to its deletion. Empty means twice the refresh."),
        Setting("flap_grace", "duration", "Longer grace", "For a record that came back within 30 days, such as 174h."),
        Setting("max_age", "duration", "Oldest export", "Alert when the newest export is older. Empty means never."),
        Setting("checks", "flag", "Check each mark", "Reads the source about a record before deleting it."),
        Setting("reversible", "flag", "The target can undo", "If it cannot, a mark needs two listings and a check."),
    ),
    "Duplicates": (
        Setting("natural_key", "lines", "Natural key", "The data fields that identify the real thing, one to a line."),
    ),
}
_SETTINGS = [setting for group in GROUPS.values() for setting in group]
_KINDS = {setting.name: setting.kind for setting in _SETTINGS}
_LABELS = {setting.name: setting.label for setting in _SETTINGS} | {"note": "Note"}
_RATE = re.compile(r"(\d{1,18}|[1-9]\d{0,2}(,\d{3}){1,5})(\.\d+)?|\.\d+", re.ASCII)


@router.get("/rules/{rule:name}/settings")
def settings(request: Request, caller: Support, reads: Reads, rule: Name, answer: Answered) -> Response:
    view = reads.rules.rule(caller, rule)
    now = {name: _shown(name, value) for name, value in view.settings.model_dump().items()}
    return render(request, caller, "settings", rule=view, groups=GROUPS, was=now, typed=now, answer=answer)


@router.post("/rules/{rule:name}/settings")
def change_settings(sent: Submitted) -> Response:
    """Sends only what was edited, so that a page left open does not undo what someone else has changed since."""
    view, mistakes = sent.reads.rules.rule(sent.caller, sent.rule), Mistakes(_LABELS)
    was = {setting.name: text(sent.form, f"was_{setting.name}") for setting in _SETTINGS}
    typed = {name: text(sent.form, name) for name in _LABELS}
    edited = [setting for setting in _SETTINGS if typed[setting.name] != was[setting.name]]
    changes = _checked(view.settings, edited, typed, mistakes)
    if not mistakes:
        with mistakes.noting():
            return sent.issue("rule.put", {"settings": changes})
    shown = {"rule": view, "groups": GROUPS, "was": was, "typed": typed, "mistakes": mistakes}
    return render(sent.request, sent.caller, "settings", 400, **shown)


def _checked(now: Settings, edited: list[Setting], typed: dict[str, str], mistakes: Mistakes) -> dict[str, Any]:
    """The changes. Each field is checked alone and then with the others, so that all mistakes are found at once."""
    changes: dict[str, Any] = {}
    for setting in edited:
        with mistakes.noting():
            change = {setting.name: _read(setting, typed[setting.name])}
            changes |= _valid(SettingsPatch, change).model_dump(exclude_unset=True)
    with mistakes.noting():
        if not edited:
            raise invalid("no setting was changed")
        merged = now.model_dump() | changes
        if not (merged["reversible"] or merged["checks"]):
            raise invalid(f"reversible: can be No only if “{_LABELS['checks']}” is Yes")
        _valid(Settings, merged)
    return changes


def _valid(model: type[SettingsPatch], values: dict[str, Any]) -> SettingsPatch:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise invalid(explain(error)) from None


def _shown(name: str, value: object) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case list():
            return "\n".join(value)
        case int() | float() if _KINDS[name] in ("count", "rate") and value == int(value):
            return f"{int(value):,}"
    return setting_text(name, value)


def _read(setting: Setting, typed: str) -> object:
    if setting.kind == "lines":
        return lines(typed)
    if not typed and NoneType in get_args(SettingsPatch.model_fields[setting.name].annotation):
        return None
    if setting.kind == "rate":
        if not _RATE.fullmatch(typed):
            raise invalid(f"{setting.name}: must be a number such as 50 or 0.5")
        return float(typed.replace(",", ""))
    if setting.kind == "flag":
        return {"yes": True, "no": False}.get(typed, typed)
    read = {"count": whole_number, "fraction": percentage, "duration": duration}.get(setting.kind)
    return typed if read is None else read(setting.name, typed)
