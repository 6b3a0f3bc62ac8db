"""What operators see of the tables. Each view only reads, and reads a bounded number of rows however large the rule."""

from .answers import command
from .models import CommandView, Record, RecordPage, RuleView, Selection, StopView
from .records import record, records
from .rules import rule, stop
from .snapshot import BadCursor, Missing

__all__ = [
    "BadCursor",
    "CommandView",
    "Missing",
    "Record",
    "RecordPage",
    "RuleView",
    "Selection",
    "StopView",
    "command",
    "record",
    "records",
    "rule",
    "stop",
]
