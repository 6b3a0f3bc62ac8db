"""What counts against a rule's limits, and the sizes that they are worked out from."""

from ....tables.table import Stored


class DeletionRange(Stored):
    """The deletions numbered up to `through`, and how many of them are still waiting."""

    stop_id: int
    """0 for those that `observe` lets through in place of a hold."""
    through: int
    waiting: int
    spiked: int
    total: int = 0
    """How many were waiting at the release."""
    blankings: int = 0
    fields: dict[str, int] = {}


Buckets = list[tuple[int, int, int]]
"""Counted withdrawals in buckets: the first one's time, the last one's, and how many."""


class Tally(Stored):
    """What counts against one limit."""

    waiting: int = 0
    recent: Buckets = []


class Size(Stored):
    at_ms: int
    known: int
    rows: int


class Burst(Stored):
    """The rule doubled. This counts the records that it had before, which have a `seniority` below `rows`."""

    at_ms: int
    rows: int
    through: int
    """The deletions up to this number are taken to be of those records."""
    known: int
    deletions: Tally
    fields: dict[str, Tally]


class Day(Stored):
    number: int
    """Days since 1970, in UTC."""
    deletions: int = 0
    withdrawn: int = 0
    size: int = 0
    """At its end."""
