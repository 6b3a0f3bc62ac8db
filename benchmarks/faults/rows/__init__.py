"""The rows of the suite. Each plays one kind of fault, and notes what shows that it really happened."""

from . import brokers, group, kills, logs, senders, targets
from .soak import SOAK

# The longest come first, so that they overlap the rest when several run at once.
SUITE = (*brokers.ROWS, *senders.ROWS, *targets.ROWS, *kills.ROWS, *group.ROWS, *logs.ROWS)
BY_NAME = {row.name: row for row in (*SUITE, SOAK)}
