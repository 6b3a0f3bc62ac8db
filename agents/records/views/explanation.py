"""What a hold's records have in common, against those that stay."""

from collections.abc import Iterable, Iterator
from hashlib import blake2b
from itertools import islice, takewhile

from ....schemas.fields import Model
from ....tables.store import Store
from ..state import Row
from .snapshot import RuleSnapshot
from .traits import Example, Trait, find_traits

_READ_WHOLE = 2000
"""A rule with no more rows than this is not sampled."""
_SAMPLED = 300
_PROBES = 2 * _SAMPLED
_BYTES_EACH_SIDE = 1024 * 1024


class Explanation(Model):
    """Where fewer were examined than there are, those are a uniform sample."""

    held: int
    held_examined: int
    staying: int
    staying_examined: int
    traits: list[Trait]
    """The most telling first. Empty where nothing stands out."""


def explain(store: Store, name: str, stop_id: int) -> Explanation:
    """Raises `Missing` unless the stop is an open hold. The same state always gives the same answer."""
    return explain_hold(RuleSnapshot(store, name), stop_id)


def explain_hold(snapshot: RuleSnapshot, stop_id: int) -> Explanation:
    rule, counted = snapshot.rule, snapshot.hold(stop_id).counted
    assert counted is not None
    # Just after a trip, the deletions that the finding counted are not all marked as held yet.
    through, held_total = max(rule.held_through, counted.through), max(rule.held, counted.waiting)
    staying_total = rule.known - rule.waiting
    held: list[Example] = []
    staying: list[Example] = []
    if held_total and staying_total:
        held, staying = _whole(snapshot, through) or (
            _examples(snapshot, _held_at_random(snapshot, through, held_total)),
            _examples(snapshot, _sampled_ids(snapshot), only_staying=True),
        )
    return Explanation(
        held=held_total,
        held_examined=len(held),
        staying=staying_total,
        staying_examined=len(staying),
        traits=find_traits(held, staying),
    )


def _stays(row: Row) -> bool:
    return row.in_target and not (row.waiting or row.blanking)


def _whole(snapshot: RuleSnapshot, through: int) -> tuple[list[Example], list[Example]] | None:
    """None if the rule is too large. Rows come in the order of their ids, so some of them would be no sample."""
    rule = snapshot.rule
    if rule.known + rule.withdrawn > _READ_WHOLE:
        return None
    held, staying, last_byte = [], [], snapshot.txn.read_bytes + 2 * _BYTES_EACH_SIDE
    for (_, record_id), row in snapshot.tables.rows.scan(rule.name):
        if snapshot.txn.read_bytes > last_byte:
            return None
        if _stays(row):
            staying.append(Example(record_id, row.data))
        elif 0 < (row.waiting or row.blanking) <= through:
            held.append(Example(record_id, row.data))
    return held, staying


def _held_at_random(snapshot: RuleSnapshot, through: int, total: int) -> Iterator[str]:
    """All of a small hold. From a large one it draws numbers, of which those that no longer wait are drawn in vain."""
    name, after, waiting = snapshot.rule.name, snapshot.rule.waiting_after, snapshot.tables.waiting
    if total <= _READ_WHOLE // 2:
        scan = takewhile(lambda _: not snapshot.is_full(), waiting.scan(name, after=(name, after)))
        ids = [deletion.id for _, deletion in islice(scan, total)]
        if len(ids) == total:
            return iter(sorted(ids, key=_scramble))
    numbers = (after + 1 + _scramble(str(draw)) % (through - after) for draw in range(4 * _PROBES))
    return islice(_distinct_ids(snapshot, numbers), _SAMPLED)


def _distinct_ids(snapshot: RuleSnapshot, numbers: Iterable[int]) -> Iterator[str]:
    seen = set()
    for number in numbers:
        if number not in seen and (deletion := snapshot.tables.waiting.get((snapshot.rule.name, number))):
            seen.add(number)
            yield deletion.id


def _scramble(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest())


def _sampled_ids(snapshot: RuleSnapshot) -> Iterator[str]:
    """They are in the order of their hashes, so the first few are a uniform sample too."""
    if snapshot.rule.sample_bits is not None:
        yield from (key[2] for key, _ in islice(snapshot.tables.sample.scan(snapshot.rule.name), _PROBES))


def _examples(snapshot: RuleSnapshot, ids: Iterable[str], *, only_staying: bool = False) -> list[Example]:
    found, last_byte = [], snapshot.txn.read_bytes + _BYTES_EACH_SIDE
    for record_id in ids:
        row = snapshot.tables.rows[snapshot.rule.name, record_id]
        if not only_staying or _stays(row):
            found.append(Example(record_id, row.data))
        if snapshot.txn.read_bytes > last_byte or (only_staying and len(found) == _SAMPLED):
            break
    return found
