"""The tables whose rows a topic has carried, which decide whether a truncate may empty the ledger."""

from functools import lru_cache
from hashlib import sha256

from ...schemas.rejections import InputError
from .meaning import Meaning

# Saved, they must fit in the broker's `offset.metadata.max.bytes`, which is 4096 by default.
_MAX_TABLES = 300
_MORE = "more"


class Tables:
    """The ledger does not know a row's table, so a truncate can take all of its rows or none."""

    def __init__(self, saved: str = "") -> None:
        self._filled = set(saved.split())
        """The tables of which the ledger may have rows that the source has too."""

    def saved(self) -> str:
        return " ".join(sorted(self._filled))

    def admit(self, meaning: Meaning) -> Meaning | InputError:
        """Call for each record in order. Gives an error for a truncate that would delete another table's rows."""
        if meaning.kind == "change" and meaning.table:
            if (table := _digest(meaning.table)) not in self._filled:
                self._filled.add(table if len(self._filled) < _MAX_TABLES else _MORE)
        elif meaning.kind == "truncate":
            truncated = {_digest(meaning.table)} if meaning.table else set()
            self._filled -= truncated
            if self._filled:
                return InputError(
                    "invalid",
                    f"the truncate of {meaning.table or 'an unnamed table'} deleted nothing, because this topic also "
                    "carries rows of other tables. Delete that table's rows in the sink yourself, and give each table "
                    "its own topic and rule",
                )
            # An operator may keep these rows, and then another table's truncate must not take them.
            self._filled = truncated
        return meaning


@lru_cache(maxsize=1024)
def _digest(table: str) -> str:
    return sha256(table.encode()).hexdigest()[:12]
