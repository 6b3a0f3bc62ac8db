"""The few fields that show a sender whether a notice outcome concerns it. Most do not."""

from typing import NamedTuple

import msgspec


class Key(NamedTuple):
    """Names a delivery, or with `recall` one message that was or may have been sent for it."""

    tenant: str
    delivery_id: str
    recall: bool = False
    attempt: int = 0
    maybe_sent: bool = False


class OutcomeEnvelope(msgspec.Struct):
    type: str
    tenant: str
    delivery_id: str | None = None
    notice_id: str | None = None
    channel: str | None = None
    sender: str | None = None
    attempt: int = 0
    maybe_sent: bool = False

    @property
    def key(self) -> Key:
        return Key(self.tenant, self.delivery_id or "")

    @property
    def recall_key(self) -> Key:
        return Key(self.tenant, self.delivery_id or "", True, self.attempt, self.maybe_sent)


read_envelope = msgspec.json.Decoder(OutcomeEnvelope).decode
