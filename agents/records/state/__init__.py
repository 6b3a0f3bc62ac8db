"""What the records side stores. The order of each class's fields is part of the state format."""

from .connectors import Failure, OpenRebuild, Retries, TargetReport
from .decisions import Approval, Decision, Expectation, Forecast, HoldRecord, OpenStop, Releasing, Running
from .limits import Buckets, Burst, Day, DeletionRange, Size, Tally
from .listings import Listing, MissingField, OpenRepair, Sampled
from .records import (
    Deferred,
    Deletion,
    ErasureStep,
    Mark,
    Observation,
    Pending,
    RefusedErasure,
    Row,
    Sent,
    Status,
    Via,
    Withdrawal,
)
from .rule import Former, MadeFrom, Rule
from .tables import RecordTables, rules_table

__all__ = [
    "Approval",
    "Buckets",
    "Burst",
    "Day",
    "Decision",
    "Deferred",
    "Deletion",
    "DeletionRange",
    "ErasureStep",
    "Expectation",
    "Failure",
    "Forecast",
    "Former",
    "HoldRecord",
    "Listing",
    "MadeFrom",
    "Mark",
    "MissingField",
    "Observation",
    "OpenRebuild",
    "OpenRepair",
    "OpenStop",
    "Pending",
    "RecordTables",
    "RefusedErasure",
    "Releasing",
    "Retries",
    "Row",
    "Rule",
    "Running",
    "Sampled",
    "Sent",
    "Size",
    "Status",
    "Tally",
    "TargetReport",
    "Via",
    "Withdrawal",
    "rules_table",
]
