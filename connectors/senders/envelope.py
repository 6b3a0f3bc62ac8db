"""The few fields that show a sender whether a notice outcome concerns it. Most do not."""

from typing import NamedTuple

import msgspec


class Key(NamedTuple):
    """Names a delivery, or with `recall` one message that was sent for it."""

    tenant: str
    delivery_id: str
    recall: bool = False
    handle: str = ""


class OutcomeEnvelope(msgspec.Struct):
    type: str
    tenant: str
    delivery_id: str | None = None
    notice_id: str | None = None
    channel: str | None = None
    sender: str | None = None

    @property
    def key(self) -> Key:
        return Key(self.tenant, self.delivery_id or "")


read_envelope = msgspec.json.Decoder(OutcomeEnvelope).decode
