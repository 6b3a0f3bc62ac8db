"""What a client can send: record events, notice events and commands."""

from typing import TYPE_CHECKING

from .schemas.commands import Discard as Discard
from .schemas.commands import Expect as Expect
from .schemas.commands import Keep as Keep
from .schemas.commands import Merge as Merge
from .schemas.commands import Rebuild as Rebuild
from .schemas.commands import Release as Release
from .schemas.commands import Repair as Repair
from .schemas.commands import ResetClock as ResetClock
from .schemas.commands import ResetVersions as ResetVersions
from .schemas.commands import Restore as Restore
from .schemas.commands import Resume as Resume
from .schemas.commands import Retry as Retry
from .schemas.commands import RuleAdd as RuleAdd
from .schemas.commands import RuleDelete as RuleDelete
from .schemas.commands import RulePut as RulePut
from .schemas.commands import Stop as Stop
from .schemas.commands import Verify as Verify
from .schemas.commands import Withdraw as Withdraw
from .schemas.notice_events import Cancellation as Cancellation
from .schemas.notice_events import DeliveryClaim as DeliveryClaim
from .schemas.notice_events import DeliveryResult as DeliveryResult
from .schemas.notice_events import Notification as Notification
from .schemas.notice_events import Read as Read
from .schemas.notice_events import RecallResult as RecallResult
from .schemas.notice_events import Recipient as Recipient
from .schemas.notice_events import Redact as Redact
from .schemas.notice_events import Retire as Retire
from .schemas.record_events import Adopt as Adopt
from .schemas.record_events import Change as Change
from .schemas.record_events import CheckResult as CheckResult
from .schemas.record_events import ConnectorStatus as ConnectorStatus
from .schemas.record_events import Deletion as Deletion
from .schemas.record_events import Entry as Entry
from .schemas.record_events import ListingEnd as ListingEnd
from .schemas.record_events import ListingPage as ListingPage
from .schemas.record_events import ListingStart as ListingStart
from .schemas.record_events import Receipt as Receipt
from .schemas.record_events import Truncate as Truncate
from .schemas.settings import SettingsPatch as SettingsPatch

# Type checkers take `X as X` for an export, and cannot read a computed `__all__`.
if not TYPE_CHECKING:
    __all__ = sorted(name for name, value in globals().items() if isinstance(value, type))
