"""Events written inside a producer's own database transaction."""

from typing import Final

DEFAULT_TABLE: Final = "holdback_outbox"
