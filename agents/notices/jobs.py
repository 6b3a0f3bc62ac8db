"""Work on many rows. A job holds only ids and a cursor, never wording or recipients."""

from ..context import Job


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


class RetireRequests(Job, tag="retirement"):
    tenant: str
    definition: str
    current: CloseNotices | None = None
    """For the last request that was settled."""


AnyJob = Dispatch | QueueDeliveries | CloseNotices | RedactNotices | ForgetNotices | RetireRequests
