"""An outcome or a reminder, worded and linked for sending."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from ...client.segments import segment
from ...schemas.rule_outcomes import StopEnded, StopOpened
from ...schemas.times import format_time, to_ms
from ..transport.signing import message_id
from .reminders import Reminder
from .wording import Reportable, Wording, word_outcome, word_reminder


@dataclass(frozen=True)
class Report:
    id: str
    """The same whenever this report is sent again."""
    wording: Wording
    link: str
    fields: Mapping[str, Any]
    """For programs: at least `type`, `at` and `rule`."""


def report_outcome(name: str, panel_url: str, outcome: Reportable) -> Report:
    stop_id = outcome.stop_id if isinstance(outcome, StopOpened | StopEnded) else None
    return Report(
        message_id("alert", name, outcome.rule, outcome.seq, to_ms(outcome.at)),
        word_outcome(outcome),
        _link(panel_url, outcome.rule, stop_id),
        outcome.model_dump(),
    )


def report_reminder(name: str, panel_url: str, reminder: Reminder, now: datetime) -> Report:
    state, stop, number = reminder
    fields = {"type": "stop.reminder", "at": format_time(to_ms(now)), "rule": state.rule, "state": state.state}
    return Report(
        message_id("reminder", name, state.rule, stop.stop_id, to_ms(stop.opened_at), number),
        word_reminder(state, stop, now - stop.opened_at),
        _link(panel_url, state.rule, stop.stop_id),
        fields | stop.model_dump(),
    )


def _link(panel_url: str, rule: str, stop_id: int | None) -> str:
    page = f"{panel_url.rstrip('/')}/rules/{segment(rule)}"
    return page if stop_id is None else f"{page}/stops/{stop_id}"
