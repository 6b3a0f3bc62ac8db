"""What `Client.outcomes` and `Client.command` give."""

from typing import TYPE_CHECKING

from .schemas.audit import TaskAction as TaskAction
from .schemas.audit import TenantAction as TenantAction
from .schemas.notice_outcomes import Accepted as Accepted
from .schemas.notice_outcomes import Cancelled as Cancelled
from .schemas.notice_outcomes import DeliveryGranted as DeliveryGranted
from .schemas.notice_outcomes import DeliveryRecall as DeliveryRecall
from .schemas.notice_outcomes import DeliveryUpdate as DeliveryUpdate
from .schemas.notice_outcomes import NoticeIgnored as NoticeIgnored
from .schemas.notice_outcomes import NoticeUpdate as NoticeUpdate
from .schemas.notice_outcomes import RecallUpdate as RecallUpdate
from .schemas.notice_outcomes import RecipientsCancelled as RecipientsCancelled
from .schemas.notice_outcomes import Redacted as Redacted
from .schemas.notice_outcomes import Settled as Settled
from .schemas.notice_outcomes import Superseded as Superseded
from .schemas.notice_outcomes import Tombstoned as Tombstoned
from .schemas.record_outcomes import CheckRequested as CheckRequested
from .schemas.record_outcomes import Cleared as Cleared
from .schemas.record_outcomes import Duplicate as Duplicate
from .schemas.record_outcomes import Failed as Failed
from .schemas.record_outcomes import Held as Held
from .schemas.record_outcomes import Kept as Kept
from .schemas.record_outcomes import Marked as Marked
from .schemas.record_outcomes import Merged as Merged
from .schemas.record_outcomes import Purged as Purged
from .schemas.record_outcomes import RecordIgnored as RecordIgnored
from .schemas.record_outcomes import Trailer as Trailer
from .schemas.record_outcomes import Upserted as Upserted
from .schemas.record_outcomes import Withdrawn as Withdrawn
from .schemas.rejections import Rejected as Rejected
from .schemas.rule_outcomes import Alert as Alert
from .schemas.rule_outcomes import Applied as Applied
from .schemas.rule_outcomes import ListingAccepted as ListingAccepted
from .schemas.rule_outcomes import ListingRejected as ListingRejected
from .schemas.rule_outcomes import Refused as Refused
from .schemas.rule_outcomes import RepairFinished as RepairFinished
from .schemas.rule_outcomes import RepairWaiting as RepairWaiting
from .schemas.rule_outcomes import Result as Result
from .schemas.rule_outcomes import StopEnded as StopEnded
from .schemas.rule_outcomes import StopOpened as StopOpened
from .schemas.rule_states import RuleDeleted as RuleDeleted
from .schemas.rule_states import RuleState as RuleState

# Type checkers take `X as X` for an export, and cannot read a computed `__all__`.
if not TYPE_CHECKING:
    __all__ = sorted(name for name, value in globals().items() if isinstance(value, type))
