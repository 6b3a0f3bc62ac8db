"""`[rules.NAME.target]` in `holdback.toml`."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ...schemas.fields import Name
from ..config import PlacedSection, Secret
from ..transport.config import WebhookSection


def _same_names(value: object) -> object:
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        return {name: name for name in value}
    return value


class SqlTargetConfig(PlacedSection):
    """A table in PostgreSQL or SQLite. It is created if it does not exist."""

    kind: Literal["sql"]
    url: Secret
    """`postgresql://…` or `sqlite:///…`."""
    table: Name
    """Its name, or `schema.name`."""
    id_column: Name = "id"
    """The column that holds the record's id."""
    columns: Annotated[dict[Name, Name], BeforeValidator(_same_names), Field(min_length=1)] | None = None
    """Each column with the field that fills it, or a list if the names agree. Unset, `data` gets the whole record."""
    deleted_column: Name = "deleted_at"
    """Where a withdrawal is recorded: as true in a boolean or integer column, else as its time."""
    active_column: Name | None = None
    """In place of `deleted_column`, a flag that a withdrawal sets to false."""
    purge: bool = False
    """Delete a withdrawn row for good when the rule's retention ends."""
    adopt: bool = False
    """Put the table's live rows into the ledger before the source is first read."""

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.active_column and "deleted_column" in self.model_fields_set:
            raise ValueError("takes deleted_column or active_column, not both")
        names = [self.id_column, self.status_column, *(self.columns or ["data"])]
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"the column {repeated!r} is given two jobs")
        return self

    @property
    def status_column(self) -> str:
        return self.active_column or self.deleted_column


class WebhookTargetConfig(WebhookSection):
    """A URL that is sent each outcome as a signed POST."""

    skip_lost_from: int | None = Field(default=None, ge=0, strict=True)
    """Go on although retention has removed outcomes that were never posted. The target's error gives the number."""


TargetConfig = Annotated[SqlTargetConfig | WebhookTargetConfig, Field(discriminator="kind")]
