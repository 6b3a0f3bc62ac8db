"""The events that the benchmarks send, and the check of what comes out."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import zip_longest

from .peers.ledger import Json, apply


class WrongOutput(Exception):
    pass


@dataclass(frozen=True)
class Load:
    """Changes and deletions, nine to one, of records drawn at random."""

    events: int
    rules: int = 8
    records: int = 62_500
    """Per rule."""
    created_first: bool = False
    """Begin with one change of every record."""

    @property
    def rule_names(self) -> list[str]:
        return [f"rule-{number}" for number in range(self.rules)]

    def __iter__(self) -> Iterator[Json]:
        draw, names = random.Random(8).random, self.rule_names
        opening = self.rules * self.records if self.created_first else 0
        for version in range(self.events):
            place = version if version < opening else int(draw() * self.rules * self.records)
            event: Json = {"rule": names[place % self.rules], "id": f"sku-{place // self.rules}", "version": version}
            if version >= opening and draw() < 0.1:
                yield event | {"type": "deletion"}
            else:
                yield event | {"type": "change", "data": {"title": "Enamel mug, 350 ml", "cents": version, "stock": 12}}


def digest(outcome: Json) -> int:
    fields = (outcome["type"], outcome["id"], outcome["seq"], outcome.get("version"))
    return hash((*fields, *outcome.get("data", {}).items()))


class Expected:
    """What a load must give, rule by rule and in order."""

    def __init__(self, events: Iterable[Json]) -> None:
        rows: dict[tuple[str, str], Json] = {}
        self._by_rule: defaultdict[str, list[int]] = defaultdict(list)
        for event in events:
            key, outcomes = (event["rule"], event["id"]), self._by_rule[event["rule"]]
            rows[key], outcome = apply(event, rows.get(key), len(outcomes))
            if outcome:
                outcomes.append(digest(outcome))
        self.count = sum(map(len, self._by_rule.values()))

    def check(self, engine: str, outcomes: Iterable[Json]) -> None:
        found = defaultdict(list)
        for outcome in outcomes:
            found[outcome["rule"]].append(digest(outcome))
        pairs = (pair for rule in {*found, *self._by_rule} for pair in zip_longest(found[rule], self._by_rule[rule]))
        if wrong := Counter(given == due for given, due in pairs)[False]:
            raise WrongOutput(f"{engine} gave {wrong:,} outcomes that are wrong, missing or extra, of {self.count:,}")


def require(what: str, found: object, due: object) -> None:
    if found != due:
        raise WrongOutput(f"{what}: {found}, where {due} was due")
