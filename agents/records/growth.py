"""How a rule's size changes. The limit is a share of that size, so junk can raise it and a slow loss stays under it."""

from copy import deepcopy

from .state import Burst, Row, Rule, Size, Tally

DAY_MS = 86_400_000
DAYS_KEPT = 30
_STOOD_MS = 3_600_000
_SIZES_PER_WINDOW = 24


def note_size(rule: Rule, now_ms: int, unchanged_since_ms: int) -> None:
    """Keep the smallest sizes that the rule has had within its window. A size counts once it has stood for an hour."""
    window_ms = rule.policy.window_ms
    if rule.bursts:
        rule.bursts = bursts(rule, now_ms)
    if rule.steady is None:
        rule.steady = (0 if rule.known else now_ms, rule.known)  # An older release did not note for how long it stood.
    elif _has_grown(rule.steady[1], rule.known):
        rule.steady = (unchanged_since_ms, rule.known)
    elif rule.known < rule.steady[1]:
        rule.steady = (rule.steady[0], rule.known)
    if rule.deferred:
        return  # Rows that a manual stop keeps from the target are numbered, but not yet in `known`.
    sizes = [size for size in rule.sizes if size.at_ms > now_ms - window_ms]
    is_due = not sizes or rule.known < sizes[-1].known or (now_ms - sizes[-1].at_ms) * _SIZES_PER_WINDOW >= window_ms
    if is_due and rule.known and now_ms - rule.steady[0] >= _STOOD_MS:
        sizes = [*(size for size in sizes if size.known < rule.known), Size(now_ms, rule.known, rule.rows)]
    _set_sizes(rule, sizes)


def begin_burst(rule: Rule, now_ms: int) -> None:
    """The rule has doubled, so the records that it had before get a limit of their own.

    What waits or was lately withdrawn is all counted against that limit, which spares a scan and errs towards a hold.
    """
    before = rule.sizes[0]
    gone = sum(count for first_ms, _, count in rule.recent if first_ms >= before.at_ms)
    known = max(0, before.known - gone, rule.known - (rule.rows - before.rows))
    deletions = Tally(rule.waiting - rule.blankings, list(rule.recent))
    rule.bursts.append(Burst(now_ms, before.rows, rule.deletions, known, deletions, deepcopy(rule.fields)))
    _set_sizes(rule, [size for size in rule.sizes if _has_grown(before.known, size.known)])


def note_comeback(rule: Rule, row: Row, left_ms: int) -> None:
    """Junk that was withdrawn and comes again is as new as any, unless a burst already protects it."""
    if not any(row.seniority < burst.rows and burst.at_ms <= left_ms for burst in rule.bursts):
        row.rejoined, rule.rows = rule.rows, rule.rows + 1


def bursts(rule: Rule, now_ms: int) -> list[Burst]:
    return [burst for burst in rule.bursts if burst.at_ms + rule.policy.retention_ms > now_ms]


def accept_size(rule: Rule, now_ms: int) -> None:
    """A release shows that a person has looked, so growth is measured from here."""
    rule.bursts = []
    _set_sizes(rule, [Size(now_ms, rule.known, rule.rows)] if rule.sizes else [])


def note_peak(rule: Rule, now_ms: int) -> None:
    """Call before a withdrawal that nobody approved. Each of the peaks is the largest size since its day."""
    day, peaks = now_ms // DAY_MS, rule.peaks
    if not peaks or peaks[-1][0] != day or peaks[-1][1] < rule.known:
        larger = [peak for peak in peaks if peak[0] >= day - DAYS_KEPT and peak[1] > rule.known]
        rule.peaks = [*larger, (day, rule.known)]


def halved_from(rule: Rule) -> int | None:
    """The peak of the last 30 days, if half of it has gone. A target so small that `min_count` covers it has none."""
    peak = rule.peaks[0][1] if rule.peaks else 0
    lost = peak - rule.known
    return peak if lost > rule.policy.min_count and 2 * lost >= max(peak, rule.policy.assume_known) else None


def _has_grown(before: int, after: int) -> bool:
    return 10 * after > 11 * before


def _set_sizes(rule: Rule, sizes: list[Size]) -> None:
    rule.sizes, rule.doubles_at = sizes, 2 * sizes[0].known if sizes else 0
