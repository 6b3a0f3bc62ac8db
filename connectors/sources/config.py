"""`[rules.NAME.source]`: where a rule's listings come from."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from ...schemas.fields import Duration, Name
from ...schemas.limits import MAX_NAME_BYTES
from ..config import ONE_OR_MANY, LocalPath, Secret, Section


def _positive(duration: timedelta) -> timedelta:
    if not duration:
        raise ValueError("must be longer than 0")
    return duration


def _web_address(url: SecretStr) -> SecretStr:
    if not url.get_secret_value().lower().startswith(("http://", "https://")):
        raise ValueError("must begin with https:// or http://")
    return url


Normalization = Literal["unicode", "quotes", "spaces", "dashes", "guid", "number"]
Names = Annotated[list[Name], ONE_OR_MANY]
Values = Annotated[list[bool | int | str], ONE_OR_MANY, Field(min_length=1)]
Interval = Annotated[Duration, AfterValidator(_positive)]
Url = Annotated[Secret, AfterValidator(_web_address)]


class SourceOptions(Section):
    """What every kind of source can be told."""

    id: Names = Field(default=["id"], min_length=1)
    """The field that identifies a record, or several that do so together."""
    fold_case: bool = False
    """Ids that differ only in case are one id, written in lower case."""
    normalize_id: Annotated[list[Normalization], ONE_OR_MANY] = []
    """Other differences of spelling that mean nothing in an id."""
    pad_id: int | None = Field(default=None, ge=1, le=MAX_NAME_BYTES)
    """An id that is all digits gets leading zeros up to this length, such as those that a spreadsheet has dropped."""
    on_duplicate: Literal["error", "first", "last"] = "error"
    """Which row stands when an id repeats with different data. `error` makes the read incomplete."""
    version: Name | None = None
    """A field that holds a whole number or a time, and that grows with each change to a record."""
    required: Names = []
    """Fields that every row must have. Without one, the read fails."""
    fields: Names | None = None
    """The fields to pass on as `data`, under these spellings. By default, all."""
    dropped_fields: Names = []
    """Fields that the export may lack. Without this, a field that it has lost keeps its stored values."""
    deleted_when: dict[Name, Values] = {}
    """A row counts as deleted if one of these fields has one of its values. `"*"` is any value that is not empty."""
    predicate: Name | None = None
    """Names the listing's scope. By default, a digest of the options that decide the scope."""
    every: Interval | None = None
    """How often `holdback serve` reads the source. By default, the rule's `refresh`."""


class FileConfig(SourceOptions):
    """A CSV, TSV, JSON or Excel file."""

    kind: Literal["file"] = "file"
    path: LocalPath
    """The file to read."""
    format: Literal["csv", "jsonl", "excel"] | None = None
    """By default, found from the file's name and first bytes. `csv` is any delimiter, and `jsonl` an array too."""
    delimiter: str | None = Field(default=None, pattern=r'^[^"\r\n]$')
    """By default, found from the file."""
    encoding: str | None = None
    """Needed for anything but UTF-8, UTF-16, UTF-32 and Windows-1252."""
    sheet: str | None = None
    """By default, the only visible sheet that has the id column."""
    new_export: Literal["written", "changed"] = "written"
    """Whether the file is a new export each time that it is written, or only when its content has changed."""
    require_line_end: bool = False
    """Take a last row with no line end for a torn one, even if it has all its columns."""

    @field_validator("encoding")
    @classmethod
    def _known(cls, encoding: str | None) -> str | None:
        try:
            "".encode(encoding or "ascii")
        except (LookupError, ValueError):
            raise ValueError("is not the name of a text encoding") from None
        return encoding


class SqlConfig(SourceOptions):
    """The rows of one query."""

    kind: Literal["sql"] = "sql"
    url: Secret
    """An SQLAlchemy URL."""
    query: str = Field(min_length=1)
    """Gives every record, one to a row."""
    parameters: dict[Name, str | int] = {}
    """Values to bind to `:name` in the queries. With any, write another colon before a word as `\\:`."""
    as_of_query: str | None = None
    """Gives the time at which the rows were loaded, for a table that is a copy of something else."""
    check_query: str | None = None
    """Looks one record up, by `:id` or by the names of the id's columns. By default, `query` is run again."""
    check_predicate: Literal["listing", "exists"] = "exists"
    """`listing` if `check_query` finds only what `query` should list."""
    timeout: Interval = timedelta(minutes=10)
    """For each statement or fetch on PostgreSQL, and for the whole read on SQLite."""
    folder: LocalPath = Field(default=Path(), validate_default=True)
    """What the path of an SQLite file is relative to."""


class WebOptions(SourceOptions):
    url: Url
    """The first page, or the base of a SCIM service."""
    token: Secret | None = None
    """Sent as a bearer token."""
    headers: dict[str, Secret] = {}
    """Sent with each request."""
    timeout: Interval = timedelta(seconds=30)
    """For each request, its body included."""
    retries: int = Field(default=4, ge=0, le=20)
    """For each request, after a temporary failure."""
    max_pages: int = Field(default=100_000, ge=1)
    """A read that needs more fails."""


class HttpConfig(WebOptions):
    """JSON over HTTP, in pages."""

    kind: Literal["http"] = "http"
    records: Name | None = None
    """The path of the list in each response. By default, the response is the list."""
    next: Name | None = None
    """The path of the next page's URL, or of its cursor. By default, the `Link` header is followed."""
    cursor_param: Name | None = None
    """The query parameter that carries the cursor found at `next`."""
    page_param: Name | None = None
    """The query parameter that carries the page number."""
    first_page: int = Field(default=1, ge=0)
    """The number of the first page."""
    offset_param: Name | None = None
    """The query parameter that carries how many records have been read."""
    total: Name | None = None
    """Where the first response states how many records there are: a path, or `header:NAME`."""
    ignore_signs: Names = []
    """Paths, or `header:NAME`, that only seem to say that there are more records. `"*"` is all of them."""
    as_of: Name | None = None
    """Where the first response states when the export was made: a path, or `header:NAME`."""
    check_url: Url | None = None
    """The URL of one record, with `{id}` or the names of the id's fields in braces."""
    check_record: Name | None = None
    """The path of the record in the response from `check_url`. By default, the response is the record."""
    check_predicate: Literal["listing", "exists"] = "exists"
    """`listing` if `check_url` finds only what `url` should list."""

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if sum(way is not None for way in (self.next, self.page_param, self.offset_param)) > 1:
            raise ValueError("next, page_param and offset_param are different ways to page: set only one")
        if self.cursor_param and not self.next:
            raise ValueError("cursor_param: requires next, the path of the cursor in each response")
        if self.check_url:
            template = self.check_url.get_secret_value()
            if "{id}" not in template and not all(f"{{{name}}}" in template for name in self.id):
                raise ValueError("check_url: must hold {id}, or the name of each of the id's fields in braces")
        return self


class ScimConfig(WebOptions):
    """The users of a SCIM 2.0 service, or the members of one of its groups."""

    kind: Literal["scim"] = "scim"
    filter: str | None = None
    """A SCIM filter on users, such as `active eq true`."""
    group: Name | None = None
    """The id of the group whose members are listed."""
    page_size: int = Field(default=200, ge=1, le=10_000)
    """How many users each request asks for."""
    assume_whole: bool = False
    """Believe a single full page of users, or a group with no members, although the server cannot confirm it."""

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.group and self.filter:
            raise ValueError("filter selects users and group lists members: set only one")
        if self.group and self.id != ["id"]:
            raise ValueError("id: a group's members are identified by their SCIM id")
        return self


class SingerConfig(SourceOptions):
    """One stream of a Singer tap."""

    kind: Literal["singer"] = "singer"
    command: list[Secret] = Field(min_length=1)
    """The tap and its arguments. No shell reads them."""
    stream: Name
    """The stream whose records are read."""
    incremental: bool | None = None
    """The tap gives only what changed, which proves no absence. By default: if it has a state or a bookmark."""
    state: LocalPath | None = None
    """Where an incremental tap's state is kept between reads."""
    timeout: Interval = timedelta(hours=1)
    """How long the tap may be silent."""
    folder: LocalPath = Field(default=Path(), validate_default=True)
    """Where the tap runs."""

    @property
    def resumes(self) -> bool:
        options = (word.get_secret_value().partition("=")[0] for word in self.command)
        return self.state is not None or any(option in ("--state", "-s") for option in options)

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.on_duplicate == "first":
            raise ValueError("on_duplicate: a tap's later record always stands")
        if self.incremental is False and self.resumes:
            raise ValueError("incremental: a tap that resumes from a state does not list everything")
        return self


SourceConfig = Annotated[FileConfig | SqlConfig | HttpConfig | ScimConfig | SingerConfig, Field(discriminator="kind")]
