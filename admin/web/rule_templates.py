"""The worker's templates, as the API and the panel offer them."""

from collections import Counter
from collections.abc import Callable

from ...connectors.runtime.rule_states import RuleStateTable, TemplateFields
from ...schemas.commands import RuleAdd
from ...schemas.fields import Model
from ..config import Config
from .access import Caller
from .problems import Problem, invalid


class TemplateView(Model):
    name: str
    variables: dict[str, str]
    """The regular expression that each one's whole value must match."""
    rules: int
    """How many were made from it."""


class TemplateList(Model):
    templates: list[TemplateView]


class Templates:
    def __init__(self, config: Callable[[], Config], states: RuleStateTable) -> None:
        """`config` gives the one that is in force."""
        self._config, self._states = config, states

    def all(self, caller: Caller) -> TemplateList:
        seen = (entry.fields for name, entry in self._states.current().items() if caller.sees_rule(name))
        uses = Counter(fields.template.name for fields in seen if fields.template)
        declared = self._config().templates.items()
        return TemplateList(
            templates=[TemplateView(name=name, variables=each.variables, rules=uses[name]) for name, each in declared]
        )

    def check(self, caller: Caller, command: RuleAdd) -> None:
        """Before anything is published. The rule's own worker checks the values again."""
        try:
            self._config().from_template(command.template, command.variables)
        except ValueError as error:
            raise invalid(str(error)) from None
        wanted = TemplateFields(command.template, command.variables)
        for name, entry in self._states.current().items():
            if entry.fields.template == wanted and name != command.rule:
                twin = f"the rule {name!r}" if caller.sees_rule(name) else "another rule"
                raise Problem(409, "rule_exists", f"{twin} was made from this template with the same values")
