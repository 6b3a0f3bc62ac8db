"""`[templates.NAME]` in `holdback.toml`."""

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import SchemaError, SchemaValidator, core_schema

from ...connectors.targets.config import SqlTargetConfig
from ...schemas.limits import MAX_VARIABLES
from . import variables
from .mistakes import describe
from .rules import RuleConfig

_CONNECTORS = ("source", "target")
_STAND_IN = "x1"


@cache
def _matcher(pattern: str) -> SchemaValidator:
    """pydantic's engine takes linear time. A task checks values, and `re` could keep it backtracking for hours."""
    SchemaValidator(core_schema.str_schema(pattern=pattern))  # Alone first, or `a)|(b` would escape its anchors.
    return SchemaValidator(core_schema.str_schema(pattern=f"^(?:{pattern})$"))


def _pattern(pattern: str) -> str:
    try:
        _matcher(pattern)
    except SchemaError:
        raise ValueError("must be a regular expression, with no look-around or backreference") from None
    return pattern


def _variable_name(name: str) -> str:
    if not (name.isascii() and name.isidentifier()):
        raise ValueError("must be letters, digits and _, and not begin with a digit")
    return name


_VariableName = Annotated[str, AfterValidator(_variable_name)]
_Pattern = Annotated[str, AfterValidator(_pattern)]


class TemplateConfig(RuleConfig):
    """A rule with variables. Its own `source` and `target` hold a stand-in for each, and serve only to check it."""

    variables: dict[_VariableName, _Pattern] = Field(default={}, max_length=MAX_VARIABLES)
    """Each variable, with the regular expression that its whole value must match."""

    _tables: dict[str, Any] = PrivateAttr()
    _context: Any = PrivateAttr()

    @model_validator(mode="wrap")
    @classmethod
    def _try_out(cls, given: Any, validate: ModelWrapValidatorHandler[Self], info: ValidationInfo) -> Self:
        if not isinstance(given, dict) or not isinstance(declared := given.get("variables", {}), dict):
            return validate(given)
        if "debezium" in given:
            raise ValueError("debezium: a template cannot have a gate")
        tables = {name: given[name] for name in _CONNECTORS if name in given}
        template = validate(given | variables.fill(tables, dict.fromkeys(declared, _STAND_IN)))
        if isinstance(template.target, SqlTargetConfig) and not variables.VARIABLE.search(str(tables["target"])):
            raise ValueError("target: every rule would write to the same rows: put a variable in scope, table or url")
        template._tables, template._context = tables, info.context
        return template

    def fill(self, values: Mapping[str, str]) -> RuleConfig:
        """The rule that these values make. Raises `ValueError`, with no secret in it, if they do not fit."""
        if unknown := sorted(values.keys() - self.variables.keys()):
            raise ValueError(
                f"the template has no variable {unknown[0]!r}, only: {', '.join(self.variables) or 'none'}"
            )
        for name, pattern in self.variables.items():
            if name not in values:
                raise ValueError(f"the variable {name} needs a value")
            if not values[name].isprintable():
                raise ValueError(f"the value of {name} has a character that is not printable")
            if not _matcher(pattern).isinstance_python(values[name]):
                raise ValueError(f"the value of {name} must match {pattern}")
        settings = {name: "none" if value is None else value for name, value in self._stated().items()}
        try:
            rule = RuleConfig.model_validate(settings | variables.fill(self._tables, values), context=self._context)
        except ValidationError as error:
            raise ValueError("; ".join(describe(error, RuleConfig))) from None
        if isinstance(rule.target, SqlTargetConfig):
            rule.target.claim_rows()
        return rule
