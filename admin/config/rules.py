"""`[rules.NAME]` in `holdback.toml`."""

from typing import Any, Self

from pydantic import ValidationError, field_validator, model_validator

from ...connectors.config import Section
from ...connectors.debezium.config import DebeziumConfig
from ...connectors.sources.config import SourceConfig
from ...connectors.targets.config import SqlTargetConfig, TargetConfig
from ...schemas.fields import explain
from ...schemas.settings import Settings, SettingsPatch


class RuleConfig(SettingsPatch):
    """A rule's settings, and its connectors."""

    model_config = Section.model_config

    source: SourceConfig | None = None
    target: TargetConfig | None = None
    debezium: DebeziumConfig | None = None

    @field_validator("max_count", mode="before")
    @classmethod
    def _lifted(cls, value: object) -> object:
        """TOML has no null."""
        if value != "none" and type(value) is not int:
            raise ValueError('must be a whole number, or "none" for no cap')
        return None if value == "none" else value

    @model_validator(mode="after")
    def _agree(self) -> Self:
        try:
            self.settings()
        except ValidationError as error:
            raise ValueError(explain(error)) from None
        if self.source and isinstance(self.target, SqlTargetConfig):
            fields, columns = len(self.source.id), len(self.target.id_columns)
            if "id" in self.source.model_fields_set and columns not in (1, fields):
                raise ValueError(f"target: id_column names {columns} columns, but the source's id names {fields}")
            self.target.follow_source(fold_case=self.source.fold_case)
        return self

    def patch(self) -> SettingsPatch:
        """Only the settings that the file states or implies."""
        return SettingsPatch.model_validate(self._stated())

    def settings(self) -> Settings:
        return Settings.model_validate(self._stated())

    def _stated(self) -> dict[str, Any]:
        stated = {name: getattr(self, name) for name in self.model_fields_set & SettingsPatch.model_fields.keys()}
        return stated if self.debezium is None else self.debezium.settings() | stated
