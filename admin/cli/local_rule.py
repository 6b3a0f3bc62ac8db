"""A rule's configuration, for the commands that run its connectors in their own process."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ...agents.records.views import Missing
from ...agents.records.views.delivery import stored_rule
from ...schemas.topics import Side, partition_for
from ..config import Config, RuleConfig
from ..errors import SetupError

if TYPE_CHECKING:
    from ...streams.embedded.runtime import EmbeddedRuntime


def rule_config(config: Config, path: Path, name: str, runtime: "EmbeddedRuntime | None") -> RuleConfig:
    """As the file declares it, or else from the template that the ledger names. Raises `SetupError`."""
    if name in config.rules:
        return config.rules[name]
    made_from = None
    if runtime is not None:
        runtime.drain()
        partition = partition_for(name, runtime.bus.partitions)
        with suppress(Missing):
            made_from = runtime.query(Side.RECORDS, partition, lambda store: stored_rule(store, name).template)
    if made_from is None:
        added = ", and none was added from a template" if config.templates else ""
        raise SetupError(f"{path} has no rule {name!r}{added}. Its rules: {', '.join(config.rules) or 'none'}")
    try:
        return config.from_template(made_from.template, made_from.variables)
    except ValueError as error:
        raise SetupError(f"{path}: the rule {name!r} does not fit its template: {error}") from None
