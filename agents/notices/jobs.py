"""Work on many rows. A job holds only ids and a cursor, never wording or recipients."""

from ..context import Job
from .state import Bar, PartialKind


class Dispatch(Job, tag="dispatch"):
    tenant: str
    request_id: str


class PerNotice(Job):
    """Something to do to each notice that a request showed or joined."""

    tenant: str
    request_id: str
    after: str | None = None
    """The last recipient that is done."""


class QueueDeliveries(PerNotice, tag="queue"):
    """The request's `send_after` has passed."""


class CloseNotices(PerNotice, tag="leave"):
    """The request was withdrawn, or has settled."""


class RedactNotices(PerNotice, tag="blank"):
    """The request was redacted."""


class ForgetNotices(PerNotice, tag="forget"):
    """The request's history has ended."""


class MentionRecipients(Job, tag="mention"):
    """The request has arrived and is not shown at once, or a tombstone may name some of its recipients."""

    tenant: str
    request_id: str
    done: int = 0


class CancelRecipients(Job, tag="take_back"):
    """A cancellation names recipients, who are in the table `cancelling`."""

    tenant: str
    kind: PartialKind
    name: str
    bar: Bar
    request_id: str | None
    """The open request that it affects, if any."""
    done: int = 0
    removed: int = 0
    told: int = 0
    repeated: bool = False


class ForgetRecipients(Job, tag="unmention"):
    """The request's history has ended, and it had recipients with no share in a notice."""

    tenant: str
    request_id: str
    position: int
    done: int = 0
    """Of those in `audiences`."""
    after: str = ""
    """The last of those in `removals` that is done."""


class ForgetBars(Job, tag="unbar"):
    """A tombstone that names recipients has expired."""

    tenant: str
    kind: str
    name: str
    after: str = ""


class RetireRequests(Job, tag="retirement"):
    tenant: str
    definition: str
    current: CloseNotices | None = None
    """For the last request that was settled."""


AnyJob = (
    Dispatch
    | QueueDeliveries
    | CloseNotices
    | RedactNotices
    | ForgetNotices
    | RetireRequests
    | MentionRecipients
    | CancelRecipients
    | ForgetRecipients
    | ForgetBars
)
