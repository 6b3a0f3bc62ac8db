"""This process's claims, from being made until their send has ended."""

import os
import socket
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...schemas.codec import decode_outcome
from ...schemas.notice_events import DeliveryClaim
from ...schemas.notice_outcomes import DeliveryGranted, NoticeUpdate
from ...schemas.times import to_ms
from ...schemas.topics import Topic
from ...streams.bus import Bus
from ...streams.clock import wall_ms
from ...streams.messages import Message
from ..transport.deadline import Deadline
from .envelope import Key, read_envelope

WITHDRAWN = "the notice was withdrawn before it was sent"

# A grant that came later than this would have expired, and the processor queues its delivery again by itself.
_ANSWER_WITHIN_S = 60
_SLOW_ANSWER_S = 1


@dataclass
class Claim:
    made_s: float
    grant: DeliveryGranted | None = None
    withdrawn: bool = False
    deadline: Deadline | None = None
    """Set while the send is under way."""

    def left_s(self) -> float:
        """Until the grant expires. Counting from the claim too covers a machine whose clock is behind the broker's."""
        assert self.grant is not None
        by_clock_s = (to_ms(self.grant.expires_at) - wall_ms()) / 1000
        length_s = (self.grant.expires_at - self.grant.at).total_seconds()
        return min(by_clock_s, self.made_s + length_s - time.monotonic())


class Claims:
    """Reads the end of every partition, apart from the group, so that no backlog or rebalance hides an answer."""

    def __init__(self, bus: Bus) -> None:
        self.name = f"{socket.gethostname()[:64]}-{os.getpid()}-{uuid.uuid4().hex[:12]}"
        self.open: dict[Key, Claim] = {}
        ends = {partition: end for partition, (_, end) in bus.watermark_offsets(Topic.NOTICE_OUTCOMES).items()}
        self._reader = bus.read(Topic.NOTICE_OUTCOMES, start=ends)

    def make(self, keys: Sequence[Key]) -> list[DeliveryClaim]:
        """Returns the events, for the caller to publish."""
        self.open |= {key: Claim(time.monotonic()) for key in keys}
        return [DeliveryClaim(tenant=key.tenant, delivery_id=key.delivery_id, sender=self.name) for key in keys]

    def slow(self) -> list[Key]:
        """Those whose answer is slow to come, as when they wait behind their tenant's long work."""
        before_s = time.monotonic() - _SLOW_ANSWER_S
        return [key for key, claim in self.open.items() if claim.grant is None and claim.made_s < before_s]

    def read(self, timeout_s: float) -> None:
        """Take in all that has arrived, so that a grant is never acted on with its withdrawal lying unread."""
        for message in self._arrived(timeout_s):
            if not self.open:
                continue
            envelope = read_envelope(message.value)
            claim = self.open.get(envelope.key)
            if claim and claim.grant is None and envelope.sender == self.name:
                answer = decode_outcome(message.topic, message.value)
                if isinstance(answer, DeliveryGranted):
                    claim.grant = answer
                else:
                    del self.open[envelope.key]
            elif envelope.type in ("notice.withdrawn", "notice.changed"):
                notice = envelope.tenant, envelope.notice_id
                for claim in self.open.values():
                    if claim.grant and (claim.grant.tenant, claim.grant.notice_id) == notice:
                        update = decode_outcome(message.topic, message.value)
                        assert isinstance(update, NoticeUpdate)
                        _follow(claim, claim.grant, update)
        overdue_s = time.monotonic() - _ANSWER_WITHIN_S
        self.open = {key: claim for key, claim in self.open.items() if claim.grant or claim.made_s > overdue_s}

    def close(self) -> None:
        self._reader.close()

    def _arrived(self, timeout_s: float) -> Iterator[Message]:
        while messages := self._reader.poll(timeout_s):
            yield from messages
            timeout_s = 0


def _follow(claim: Claim, grant: DeliveryGranted, update: NoticeUpdate) -> None:
    if update.type == "notice.changed":
        # The wording in the grant may since have been redacted, or its request cancelled while others stand.
        names = ("title", "body", "data", "count", "owner")
        claim.grant = grant.model_copy(update={name: getattr(update, name) for name in names})
    else:
        claim.withdrawn = True
        if claim.deadline is not None:
            claim.deadline.call_off(WITHDRAWN)
