"""How a notices task waits for the outbox, which may hold a cancellation of whatever has fallen due.

The task appends a tick that is `waiting`. A relay reads it, publishes all that the outbox then holds, and answers with
a tick whose `relayed` is the first one's append time. Timers fire only up to that time, and no two clocks are compared.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from ..schemas.catalog import Tick
from ..schemas.times import to_ms
from ..schemas.topics import Side
from ..tables.header import Header, OutboxWait, read_header
from ..tables.store import Store
from .runtime import OwnedElsewhere, Unavailable

ASK_AGAIN_S = 1
_LONGEST_GAP_MS = 5000
"""A longer gap between two `waiting` ticks is time for which no worker ran, and does not use up the wait."""


def expect_relay(header: Header, max_wait_ms: int | None) -> None:
    """Call as the task starts, with its worker's `outbox.max_wait`. With None, another worker may have the outbox."""
    if max_wait_ms is not None:
        _start_afresh(header, max_wait_ms)
    elif header.outbox is not None and header.outbox.ran_out:
        header.outbox = None


def apply_tick(header: Header, tick: Tick, time_ms: int) -> None:
    """Applying a tick twice does no more than applying it once."""
    if tick.max_wait is not None:
        _start_afresh(header, to_ms(tick.max_wait))
    if (wait := header.outbox) is None:
        return
    if tick.max_wait is not None:
        wait.heard_ms = time_ms
    if tick.relayed is not None and (relayed_ms := min(to_ms(tick.relayed), time_ms)) >= wait.relayed_ms:
        wait.relayed_ms, wait.asked_ms = relayed_ms, None
    if tick.waiting:
        if wait.asked_ms is not None:
            wait.waited_ms += min(max(0, time_ms - wait.asked_ms), _LONGEST_GAP_MS)
        wait.asked_ms = time_ms


def outbox_waits(
    query: Callable[[Side, int, Callable[[Store], Any]], Any], partitions: Iterable[int]
) -> dict[int, OutboxWait]:
    """Of those partitions, each that this worker runs and that has an outbox. `query` is `Runtime.query`."""
    waits = {}
    for partition in partitions:
        with suppress(OwnedElsewhere, Unavailable):
            if wait := query(Side.NOTICES, partition, read_header).outbox:
                waits[partition] = wait
    return waits


def _start_afresh(header: Header, max_wait_ms: int) -> None:
    if not max_wait_ms:
        header.outbox = None
    elif (wait := header.outbox) is None:
        header.outbox = OutboxWait(max_wait_ms)
    else:
        wait.max_wait_ms, wait.waited_ms, wait.asked_ms = max_wait_ms, 0, None
