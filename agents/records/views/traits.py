"""Finding the values, and ranges of values, that set one group of records apart from another.

A trait must pass two tests. It is much commoner in the first group, so that it matters. And chance explains it less
than once in `_ODDS` comparisons, allowing for every field, value and range that was tried.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from msgspec import Raw

from ....schemas.fields import Model
from ....schemas.jsontext import NULL, canonical, dumps, read_fields

_ODDS = 10_000
_LEAST_LEAD_OF_VALUE = 0.25
_LEAST_LEAD_OF_RANGE = 0.5
_MOST_TRAITS = 4
_MOST_FIELDS = 200
_LONGEST_VALUE = 200

_NUMBER = re.compile(rb'"?-?\d{1,15}(\.\d{1,15})?"?')
_DATE = re.compile(rb'"\d{4}-\d\d-\d\d.*')

_Tally = Counter[bytes]
"""How many records have each value, as JSON."""


class Trait(Model):
    """A value, or a range of values, that is much commoner among the held records than among those that stay."""

    field: str | None
    """Null for the record's id."""
    value: str | None = None
    """As JSON, in which `null` also stands for a missing field. Null for a range."""
    low: str | None = None
    high: str | None = None
    """A range's bounds as JSON, both included. Null for an open end."""
    held: int
    staying: int
    """Of those that were examined."""


class Example(NamedTuple):
    id: str
    data: Raw


class _Groups(NamedTuple):
    """The sizes of the two groups."""

    held: int
    staying: int

    def lead(self, trait: Trait) -> float:
        return trait.held / self.held - trait.staying / self.staying

    def chance(self, trait: Trait) -> float:
        """Of as many held records having it or more, had they been picked at random: Fisher's exact test."""
        having, ways = trait.held + trait.staying, _log_choose(self.held + self.staying, trait.held + trait.staying)
        return sum(
            math.exp(_log_choose(self.held, count) + _log_choose(self.staying, having - count) - ways)
            for count in range(trait.held, min(self.held, having) + 1)
        )


def find_traits(held: Sequence[Example], staying: Sequence[Example]) -> list[Trait]:
    """The most telling first. A missing field counts as null."""
    if not (held and staying):
        return []
    groups, ours, theirs = _Groups(len(held), len(staying)), _columns(held), _columns(staying)
    names = sorted(ours.keys() | theirs.keys(), key=lambda name: (-len(ours[name]) - len(theirs[name]), name))
    tallies: dict[str | None, tuple[_Tally, _Tally]] = {
        name: (_tally(ours[name], groups.held), _tally(theirs[name], groups.staying)) for name in names[:_MOST_FIELDS]
    }
    tallies[None] = Counter(dumps(each.id) for each in held), Counter(dumps(each.id) for each in staying)
    bar = 1 / _ODDS / (2 * len(tallies))
    found: list[Trait] = []
    for name, (inside, outside) in tallies.items():
        values, spread = list(_values(name, inside, outside, groups, bar)), _range(name, inside, outside, groups, bar)
        # Values are exact, and can be acted on, so a range stands in for them only if it says clearly more.
        is_better = spread is not None and groups.lead(spread) > sum(map(groups.lead, values)) + 0.1
        found += [spread] if spread and is_better else values
    # A field that repeats the id would say the same twice.
    ranges = {(trait.held, trait.staying) for trait in found if trait.field is not None}
    found = [trait for trait in found if trait.field is not None or (trait.held, trait.staying) not in ranges]
    return sorted(found, key=lambda trait: (-groups.lead(trait), trait.value is None))[:_MOST_TRAITS]


def _columns(examples: Sequence[Example]) -> dict[str, list[bytes]]:
    columns: dict[str, list[bytes]] = defaultdict(list)
    for example in examples:
        if example.data != NULL:
            for name, value in read_fields(example.data).items():
                columns[name].append(bytes(value))
    return columns


def _tally(values: list[bytes], records: int) -> _Tally:
    tally = Counter(values)
    for text in [text for text in tally if len(text) <= _LONGEST_VALUE and (text[0] in b"[{" or b"\\" in text)]:
        count = tally.pop(text)
        tally[canonical(Raw(text))] += count
    if missing := records - len(values):
        tally[b"null"] += missing
    return tally


def _values(name: str | None, inside: _Tally, outside: _Tally, groups: _Groups, bar: float) -> Iterator[Trait]:
    tried = len(inside.keys() | outside.keys())
    for text, count in inside.most_common(int(1 / _LEAST_LEAD_OF_VALUE)):
        if name is not None and len(text) <= _LONGEST_VALUE:
            trait = Trait(field=name, value=text.decode(), held=count, staying=outside[text])
            if groups.lead(trait) >= _LEAST_LEAD_OF_VALUE and groups.chance(trait) * tried < bar:
                yield trait


def _range(name: str | None, inside: _Tally, outside: _Tally, groups: _Groups, bar: float) -> Trait | None:
    """The run of values in which the held records lead most, if the values are numbers, dates or ids."""
    values = list((inside.keys() | outside.keys()) - {b"null"})
    if (order := _order(values, is_id=name is None)) is None:
        return None
    values.sort(key=order)
    best, lead, start = (0, 0, 0), 0, 0
    for at, text in enumerate(values):
        if lead <= 0:
            lead, start = 0, at
        lead += inside.get(text, 0) * groups.staying - outside.get(text, 0) * groups.held
        if lead > best[0]:
            best = lead, start, at
    run = values[best[1] : best[2] + 1]
    if best[0] < _LEAST_LEAD_OF_RANGE * groups.held * groups.staying or len({order(run[0]), order(run[-1])}) == 1:
        return None
    # Values that are spelled apart can be equal, as 1 and 1.0 are, and the counts must cover all that the bounds do.
    run = [text for text in values if order(run[0]) <= order(text) <= order(run[-1])]
    if len(run) == len(values):
        return None
    trait = Trait(
        field=name,
        low=None if run[0] == values[0] else run[0].decode(),
        high=None if run[-1] == values[-1] else run[-1].decode(),
        held=sum(inside[text] for text in run),
        staying=sum(outside[text] for text in run),
    )
    return trait if groups.chance(trait) * len(values) ** 2 / 2 < bar else None


def _order(values: list[bytes], *, is_id: bool) -> Callable[[bytes], Any] | None:
    if len(values) < 3:
        return None
    if all(map(_NUMBER.fullmatch, values)):
        return lambda text: float(text.strip(b'"'))
    if is_id:
        return _natural
    return bytes if all(len(text) <= _LONGEST_VALUE and _DATE.fullmatch(text) for text in values) else None


def _natural(text: bytes) -> tuple[bytes, int, bytes]:
    """By the number that ends it, so that item-9 comes before item-10."""
    stem = text[:-1].rstrip(b"0123456789")
    return stem, len(text), text


def _log_choose(of: int, chosen: int) -> float:
    return math.lgamma(of + 1) - math.lgamma(chosen + 1) - math.lgamma(of - chosen + 1)
