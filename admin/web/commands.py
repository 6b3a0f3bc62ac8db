"""Issuing a command in a caller's name."""

import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Final

from ...agents.records.views import RuleView
from ...agents.records.views.preview import Preview
from ...client.client import Client
from ...connectors.runtime.rule_states import RuleStateTable
from ...schemas.catalog import MODELS
from ...schemas.codec import decode, encode
from ...schemas.commands import Command, RuleAdd, RuleDelete
from ...schemas.jsontext import dumps
from ...schemas.rejections import InputError
from ...schemas.rule_outcomes import Applied, Refused
from ...schemas.topics import Topic
from ...streams.bus import DeliveryError
from .access import Caller
from .problems import Problem, invalid, not_found, refused
from .queries.router import QueryRouter
from .queries.state_queries import CommandQuery, PreviewQuery, RuleQuery
from .rule_templates import Templates

WAIT_S: Final = 30
_TOMBSTONE_WAIT_S = 2


class Commands:
    def __init__(self, router: QueryRouter, states: RuleStateTable, client: Client, templates: Templates) -> None:
        self.templates = templates
        self._router, self._states, self._client = router, states, client

    def issue(
        self, caller: Caller, rule: str, action: str, fields: Mapping[str, Any], *, wait_s: float = WAIT_S
    ) -> Applied:
        """`action` is the command's `type`, and `fields` are its own. A refusal is a `Problem` with its reason.

        The answer has its `result` unless the work takes more than a few seconds.
        """
        caller.require_command(rule, action)
        caller.require_rule(rule)
        command = _command(caller, rule, action, fields)
        if isinstance(command, RuleAdd):
            self.templates.check(caller, command)
        try:
            answer = self._client.command(command, timeout_s=wait_s)
        except TimeoutError as error:
            raise Problem(504, "unanswered", str(error), command_id=command.command_id) from None
        if isinstance(answer, Refused):
            raise refused(answer.reason, answer.message, answer.command_id)
        if isinstance(command, RuleDelete):
            self._await_unlisted(rule)
            return answer
        if answer.result_follows and answer.result is None and answer.command_id is not None:
            query = CommandQuery(key=rule, command_id=answer.command_id)
            if (done := self._router.await_effect(caller, query, lambda view: view.result is not None)) is None:
                return answer
            answer.result = done.result
        self._router.await_effect(caller, RuleQuery(key=rule), lambda view: self._shows(view, answer))
        return answer

    def preview(self, caller: Caller, rule: str, action: str, fields: Mapping[str, Any]) -> Preview:
        """What `issue` would do now, or the refusal that it would get. Each query counts a bounded part."""
        query = PreviewQuery(key=rule, command=encode(_command(caller, rule, action, fields)).decode())
        while (found := self._router.ask(caller, query)).next is not None:
            query.cursor = found.next
        return found

    def _await_unlisted(self, rule: str) -> None:
        """The tombstone is in the answer's commit, but Kafka shows a commit on one topic before another."""
        deadline = time.monotonic() + _TOMBSTONE_WAIT_S
        with suppress(DeliveryError):
            while rule in self._states.current() and time.monotonic() < deadline:
                time.sleep(0.02)

    def _shows(self, view: RuleView, answer: Applied) -> bool:
        """Whether the store and `rule-states` have caught up with the answer. Until then a settled hold looks open."""
        entry = self._states.current().get(view.rule)
        if entry is None and answer.action == "rule.add":
            return False
        listed = {stop.stop_id for stop in entry.fields.stops} if entry else set()
        return view.seq >= answer.seq and listed == {stop.stop_id for stop in view.stops}


def _command(caller: Caller, rule: str, action: str, fields: Mapping[str, Any]) -> Command:
    if action not in MODELS[Topic.COMMANDS]:
        raise not_found(f"there is no command {action!r}")
    fixed = {"type": action, "rule": rule, "actor": caller.name}
    for name, value in fixed.items():
        if fields.get(name, value) != value:
            raise invalid(f"{name}: comes from the {'token' if name == 'actor' else 'path'}, so leave it out")
    if fields.get("command_id") is None:
        fixed["command_id"] = uuid.uuid4().hex
    try:
        command = decode(dumps({**fields, **fixed}), Topic.COMMANDS)
    except InputError as error:
        raise Problem(413 if error.reason == "too_large" else 400, error.reason, str(error)) from None
    assert isinstance(command, Command)
    return command
