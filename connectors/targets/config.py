"""`[rules.NAME.target]` in `holdback.toml`."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PrivateAttr, field_validator, model_validator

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
    id_column: Name | Annotated[list[Name], Field(min_length=1)] = "id"
    """The column that holds the record's id, or a list with a column for each of the source's `id` fields."""
    scope: dict[Name, bool | int | str] = {}
    """Columns with the values that mark this rule's rows in a shared table. No other row is read or changed."""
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
    date_order: Literal["dmy", "mdy"] | None = None
    """How to read a date such as `03/04/2021`. Unset, one that could be read both ways is refused."""
    decimal_mark: Literal[".", ","] | None = None
    """Of numbers that come as text. Unset, one that could be read both ways, such as `1,234`, is refused."""
    empty_as_null: bool = False
    """Store empty text as null in text columns too, if they allow null."""

    _fold_case: bool = PrivateAttr(default=False)
    _claims_rows: bool = PrivateAttr(default=False)
    _scopes: dict[str, dict[str, bool | int | str]] = PrivateAttr(default_factory=dict)

    @field_validator("id_column", mode="before")
    @classmethod
    def _names(cls, value: object) -> object:
        if not isinstance(value, str | list) or not value:
            raise ValueError("must be a column's name, or a list of them")
        return value

    @field_validator("scope", mode="before")
    @classmethod
    def _single_values(cls, scope: object) -> object:
        for name, value in scope.items() if isinstance(scope, dict) else ():
            if not isinstance(value, int | str) or "\0" in str(value):
                raise ValueError(f"the value of {name!r} must be text in quotes, a whole number, true or false")
        return scope

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.active_column and "deleted_column" in self.model_fields_set:
            raise ValueError("takes deleted_column or active_column, not both")
        names = [*self.id_columns, *self.scope, self.status_column, *(self.columns or ["data"])]
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"the column {repeated!r} is given two jobs")
        return self

    def follow_source(self, *, fold_case: bool) -> None:
        self._fold_case = fold_case

    def share_table(self, scopes: dict[str, dict[str, bool | int | str]]) -> None:
        self._scopes = scopes

    def claim_rows(self) -> None:
        self._claims_rows = True

    @property
    def claims_rows(self) -> bool:
        """It comes from a template, so nobody has checked it against the table's other rules. It must not overlap."""
        return self._claims_rows

    @property
    def scopes(self) -> dict[str, dict[str, bool | int | str]]:
        """Of all the rules in the same file that write to this table, by rule."""
        return self._scopes

    @property
    def fold_case(self) -> bool:
        """The rule's source gives ids in lower case, and means every spelling of them."""
        return self._fold_case

    @property
    def id_columns(self) -> list[str]:
        return [self.id_column] if isinstance(self.id_column, str) else self.id_column

    @property
    def status_column(self) -> str:
        return self.active_column or self.deleted_column


class WebhookTargetConfig(WebhookSection):
    """A URL that is sent each outcome as a signed POST."""

    skip_lost_from: int | None = Field(default=None, ge=0, strict=True)
    """Go on although retention has removed outcomes that were never posted. The target's error gives the number."""


TargetConfig = Annotated[SqlTargetConfig | WebhookTargetConfig, Field(discriminator="kind")]
