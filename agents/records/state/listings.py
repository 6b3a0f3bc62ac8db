"""Listings, what they were found to lack, and the repair that waits for one."""

from ....tables.table import Stored


class Listing(Stored):
    number: int
    name: str
    watermark: str
    predicate: str
    as_of_ms: int
    as_of_listing: int
    """The number of the listing whose start `as_of_ms` refers to."""
    started_ms: int
    known: int
    adopt: bool = False
    received: int = 0
    cleared: int = 0
    ended_ms: int = 0
    rows_before: int = 0
    """Rows from this number on are new since the last accepted listing."""
    first_seen_ms: int = 0
    """The earliest time that is known of this watermark."""


class Sampled(Stored):
    """A count, with a few of the things counted."""

    count: int
    sample: list[str]
    among: int | None = None


class MissingField(Stored):
    path: tuple[str, ...]
    records: int = 0
    """How many entries lacked it, though their records had it."""


class OpenRepair(Stored):
    number: int
    opened_ms: int
    after_listing: int
    expected_count: int | None = None
    left: int = 0
    restored: int = 0
    absent: int = 0
    first_evidence_ms: int = 0
    last_evidence_ms: int = 0
    known_before: int = 0
    predicate: str | None = None
    """Set once a healthy listing has come, and the source is being asked."""
