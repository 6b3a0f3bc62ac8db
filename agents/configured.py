"""What the configuration file tells the agents."""

from collections.abc import Mapping
from typing import Protocol, TypeVar

from ..schemas.settings import SettingsPatch

T = TypeVar("T")


class Template(Protocol):
    def patch(self) -> SettingsPatch:
        """The settings that it gives its rules."""

    def fill(self, variables: Mapping[str, str]) -> object:
        """Raises `ValueError`, with no secret in it, if they do not fit."""


class Configured(dict[str, SettingsPatch]):
    """The settings of each rule that the file declares, and the file's templates."""

    def __init__(self, rules: Mapping[str, SettingsPatch], templates: Mapping[str, Template] | None = None) -> None:
        super().__init__(rules)
        self.templates = templates or {}
        self.reloaded: Configured | None = None
        """Set from another thread when the file has been read again. Each task moves on to it between two commits."""

    def replace_with(self, newer: "Configured") -> None:
        """This one is made to point straight at it, so that those between can be freed."""
        Configured.of(self).reloaded = self.reloaded = newer

    @staticmethod
    def of(given: Mapping[str, SettingsPatch] | None) -> "Configured":
        """As it was last read. A plain mapping stands for a file with no templates."""
        latest = given if isinstance(given, Configured) else Configured(given or {})
        while latest.reloaded is not None:
            latest = latest.reloaded
        return latest


def find_template(templates: Mapping[str, T], name: str) -> T:
    """Raises `ValueError`."""
    if name not in templates:
        raise ValueError(f"there is no template {name!r}. The file has: {', '.join(templates) or 'none'}")
    return templates[name]
