"""A command's answer and what it did, which are kept by its id for 30 days."""

from ....tables.store import Store
from .models import CommandView
from .snapshot import Missing, RuleSnapshot


def command(store: Store, name: str, command_id: str) -> CommandView:
    answer = RuleSnapshot(store, name).tables.answers.get((name, command_id))
    if answer is None:
        raise Missing(f"the rule {name!r} has answered no command {command_id!r} in the last 30 days")
    return CommandView.model_validate(answer, strict=False, extra="ignore")
