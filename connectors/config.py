"""The types from which connectors build their tables of `holdback.toml`."""

import os
import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PrivateAttr,
    SecretStr,
    ValidationInfo,
    model_validator,
)

_VARIABLE = re.compile(r"\$\{(\w+)\}")


class Section(BaseModel):
    """A table of `holdback.toml`. A key that it does not know is a mistake."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, hide_input_in_errors=True, defer_build=True
    )


def expand_environment(text: str) -> str:
    def look_up(match: re.Match[str]) -> str:
        if not os.environ.get(match[1]):
            raise ValueError(f"the environment variable {match[1]} is not set")
        return os.environ[match[1]]

    return _VARIABLE.sub(look_up, text)


def _from_environment(value: object) -> object:
    return expand_environment(value) if isinstance(value, str) else value


Secret = Annotated[SecretStr, BeforeValidator(_from_environment)]
"""Text that is never printed, in which `${NAME}` stands for an environment variable."""


ONE_OR_MANY = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    """`load_config` gives the file's folder as pydantic's context."""
    try:
        return Path((info.context or {}).get("folder", ""), path.expanduser())
    except RuntimeError:
        raise ValueError("begins with ~ and a user who has no home folder here") from None


LocalPath = Annotated[Path, AfterValidator(_beside_the_file)]


class PlacedSection(Section):
    """For a table whose path is inside another value, such as an SQLite URL."""

    _folder: Path = PrivateAttr(default_factory=Path)

    @model_validator(mode="after")
    def _remember_folder(self, info: ValidationInfo) -> Self:
        if info.context:
            self._folder = info.context["folder"]
        return self

    @property
    def folder(self) -> Path:
        return self._folder
